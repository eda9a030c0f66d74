-- Version 1 of the store. It is released as it stands: a change is a new file.
-- Times are Unix milliseconds. `sealed` holds a row's content, and the other columns serve queries.

-- One row for each secret that may have sealed a row. A config must open them all, and a reseal leaves one.
CREATE TABLE secrets (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL
);

CREATE TABLE users (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL,
    -- Random, and new at each write.
    version BIGINT NOT NULL,
    -- While a replica renews the provider's tokens. 
    lease_until BIGINT NOT NULL,
    -- When the provider last vouched for the user, and when it is next asked for the sake of their keys.
    checked_at BIGINT NOT NULL,
    retry_at BIGINT NOT NULL
);

CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL,
    -- 0 until the code is used, and then the number of the current refresh token.
    generation BIGINT NOT NULL,
    -- When the reply with that refresh token was sent, or 0.
    delivered_at BIGINT NOT NULL,
    -- When a call with its token was last refused for lack of a scope, or 0.
    lacked_scope_at BIGINT NOT NULL,
    last_used_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX grants_by_user ON grants (user_id);

CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    -- Null for a service key.
    user_id TEXT REFERENCES users (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL,
    last_used_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_user ON api_keys (user_id);

-- Browsers that are signed in to the console, and links that sign one in.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    -- Null for a link, and for a browser that came by one.
    user_id TEXT REFERENCES users (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_user ON sessions (user_id);

-- Sign-ins that have come back from the provider, so that none does twice.
CREATE TABLE finished_flows (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- What one user has given the gateway for one upstream. It outlasts their sign-ins, so it refers to no other row.
CREATE TABLE connections (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL,
    -- Random, and new at each write.
    version BIGINT NOT NULL,
    -- While a replica renews its tokens, or 0.
    lease_until BIGINT NOT NULL
);

-- The gateway's own registrations at upstreams' authorization servers.
CREATE TABLE upstream_clients (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL,
    version BIGINT NOT NULL,
    -- While a replica registers, or 0.
    lease_until BIGINT NOT NULL
);

-- Sign-ins at an upstream that are under way.
CREATE TABLE connect_flows (
    id TEXT PRIMARY KEY,
    connection_id TEXT NOT NULL,
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX connect_flows_by_connection ON connect_flows (connection_id);

-- The ids of rows that replicas must read again.
CREATE TABLE changes (
    revision BIGINT PRIMARY KEY,
    row_id TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
