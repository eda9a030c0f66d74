//! The variables that expressions can read, and sets of them.

/// A set of variables, as bits.
pub type Variables = u16;
pub const CALLER: Variables = 1;
pub const TOOL: Variables = 1 << 1;
pub const ARGS: Variables = 1 << 2;
/// `call.id`, which is unique to a call and the same on each attempt.
pub const CALL: Variables = 1 << 3;
/// The parsed body of a REST backend's reply.
pub const RESPONSE: Variables = 1 << 4;
/// The HTTP status of that reply.
pub const STATUS: Variables = 1 << 5;
/// The parsed reply that started a polled job.
pub const CREATED: Variables = 1 << 6;
/// The result of a look-up in a tool's `defaults`, which `pick` reads.
pub const RESULT: Variables = 1 << 7;
/// A token's own claims, from which an issuer's `claims` setting adds to `caller`.
pub const CLAIMS: Variables = 1 << 8;
/// The headers of a REST backend's reply, by their names in lower case.
pub const HEADERS: Variables = 1 << 9;
/// The values that the caller has entered for an upstream's `user_secrets`.
pub const SECRETS: Variables = 1 << 10;
/// The claims of someone who would decide a request for approval.
pub const APPROVER: Variables = 1 << 11;
/// A new request for approval, for `approvals.notify`.
pub const APPROVAL: Variables = 1 << 12;
/// The labels of what the caller has been given lately.
pub const SEEN: Variables = 1 << 13;
/// The variables that exist while a call is being prepared.
pub const CALL_VARIABLES: Variables = CALLER | TOOL | ARGS | CALL;
/// The variables that exist once a REST backend has replied.
pub const REPLY_VARIABLES: Variables = CALL_VARIABLES | RESPONSE | STATUS | HEADERS | CREATED;

/// The variables' names, in the order of their bits.
pub const VARIABLE_NAMES: [&str; 14] = [
    "caller", "tool", "args", "call", "response", "status", "created", "result", "claims", "headers",
    "secrets", "approver", "approval", "seen",
];
