-- Version 2 of the store: the call log and approvals. It is released as it stands: a change is a new file.
-- A column named `..._key` holds a `call_log::Key`, which is a digest of a name, or 0 for none.

-- Audit lines, in blocks. The lines of one block agree in every column here, and ended at about the same time.
CREATE TABLE calls (
    -- It starts with the time that is in its calls' ids.
    id TEXT PRIMARY KEY,
    -- When its first and last calls ended, in Unix microseconds.
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    user_key BIGINT NOT NULL,
    team_key BIGINT NOT NULL,
    upstream_key BIGINT NOT NULL,
    tool_key BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    failed BIGINT NOT NULL,
    -- A `call_log::LineKind`.
    kind BIGINT NOT NULL,
    call_count BIGINT NOT NULL,
    total_us BIGINT NOT NULL,
    max_us BIGINT NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX calls_by_time ON calls (failed, last_at);
CREATE INDEX calls_by_user ON calls (user_key, failed, last_at);
CREATE INDEX calls_by_team ON calls (team_key, failed, last_at);
CREATE INDEX calls_by_upstream ON calls (upstream_key, failed, last_at);
CREATE INDEX calls_by_tool ON calls (tool_key, failed, last_at);

-- What each key stands for.
CREATE TABLE call_names (
    -- The key, in hex.
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    -- For a user, the keys of their `sub` and their email.
    sub_key BIGINT NOT NULL,
    label_key BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX call_names_by_kind ON call_names (kind, seen_at);
CREATE INDEX call_names_by_sub ON call_names (sub_key);
CREATE INDEX call_names_by_label ON call_names (label_key);

-- Rollups of tool calls. A row covers `span` seconds from `bucket`, in Unix seconds. Its `breakdown` says what
-- `scope_key` and `item_key` stand for.
CREATE TABLE call_usage (
    span BIGINT NOT NULL,
    bucket BIGINT NOT NULL,
    breakdown BIGINT NOT NULL,
    scope_key BIGINT NOT NULL,
    item_key BIGINT NOT NULL,
    -- Where the item is a tool, its upstream.
    upstream_key BIGINT NOT NULL,
    call_count BIGINT NOT NULL,
    error_count BIGINT NOT NULL,
    total_us BIGINT NOT NULL,
    max_us BIGINT NOT NULL,
    PRIMARY KEY (span, bucket, breakdown, scope_key, item_key)
) /* WITHOUT ROWID */;

-- The last addition to `call_usage` that each process has made, so that one which is sent twice counts once.
CREATE TABLE call_writers (
    id TEXT PRIMARY KEY,
    sequence BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- Requests for approval.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    -- A digest of the caller's id.
    caller_id TEXT NOT NULL,
    -- A digest of the caller, the tool and the arguments, while equal calls belong to this request. Then null.
    match_key TEXT UNIQUE,
    -- An `approvals::Status`.
    status TEXT NOT NULL,
    -- Random, and new at each write.
    version BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    open_until BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX approvals_by_caller ON approvals (caller_id, created_at);
CREATE INDEX approvals_by_time ON approvals (created_at);
CREATE INDEX approvals_by_status ON approvals (status, open_until);

-- The arguments of each request, which lists of requests seldom need.
CREATE TABLE approval_arguments (
    id TEXT PRIMARY KEY REFERENCES approvals (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL
);

-- Approvals that have been given, and not yet used. Revoking the approver deletes the row.
CREATE TABLE approvers (
    id TEXT PRIMARY KEY,
    approval_id TEXT NOT NULL REFERENCES approvals (id) ON DELETE CASCADE,
    -- Null for an approver who signed in by a link.
    user_id TEXT REFERENCES users (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX approvers_by_approval ON approvers (approval_id);
CREATE INDEX approvers_by_user ON approvers (user_id);
