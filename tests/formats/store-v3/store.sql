-- What `trunkline serve` wrote with `trunkline.yaml`, under faketime on 1 January 2200, so that nothing in it expires.
-- Ann's refunds of 1, 2 and 3 were denied, and share one compressed block. Without `WITHOUT ROWID`, PostgreSQL takes it too.
BEGIN TRANSACTION;
CREATE TABLE trunkline (id TEXT PRIMARY KEY, version BIGINT NOT NULL, revision BIGINT NOT NULL, url TEXT NOT NULL);
INSERT INTO trunkline VALUES('store',3,0,'http://127.0.0.1:34711');
CREATE TABLE secrets (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL
);
INSERT INTO secrets VALUES('ab8651d7c5b70baf129ac02664b9f64c','AWU8GSYHY_wgg26gpt0c3NIhenXIqoDQNdNKLLEBf2G3U3BqPg');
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
CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    -- Null for a service key.
    user_id TEXT REFERENCES users (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL,
    last_used_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    -- Null for a link, and for a browser that came by one.
    user_id TEXT REFERENCES users (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE finished_flows (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE TABLE connections (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL,
    -- Random, and new at each write.
    version BIGINT NOT NULL,
    -- While a replica renews its tokens, or 0.
    lease_until BIGINT NOT NULL
);
CREATE TABLE upstream_clients (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL,
    version BIGINT NOT NULL,
    -- While a replica registers, or 0.
    lease_until BIGINT NOT NULL
);
CREATE TABLE connect_flows (
    id TEXT PRIMARY KEY,
    connection_id TEXT NOT NULL,
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE changes (
    revision BIGINT PRIMARY KEY,
    row_id TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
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
INSERT INTO calls VALUES('0699e991aca3f6e5ce82e1307f',7258118401709000,7258118401717000,-8946775801854597195,6871693472281026275,8782886549279469426,-8369970433137316975,'denied',1,1,3,21902,21096,'Ac0Lv08oUx4dSi-Xn2RT-BRAxOXuLeijnZKEfNB5hzUYQJXs2VfXOmci3yvnkhpgKPlLEQ1yzpWvu_E4i2J8iS-XLDyRwyXQSu474_gRKYyNK0ZDXQYC-vBu22kF-7ByQTxaph73I8a0rpMiPQ1XKGVAzJ_R3WnvQu9HNvLoh-CiiLCrXhQM1H_vK8SpdLHfpvu0d04JnR0LKvfk3uxVXXqj9hHwk3iiibFhFUb40A97BMjhSLtXXQ9HCE2YUZTL9eCJP3vetzXKhLRMjMNgDuvg3w77Kwpqg6ZHVG7JPj6UaCaQIEKENRt8m0MnI8mgVxgr3nz1jg6McUDuz4kk5-4HuKeV2bJjJ9iKtJA4rCTCTcpY8eV2-PJZYgfmjLGIcBysn6Z8jYSu2ret8wr6J9SjaNK3mHAGeWxt30b-JgV6K0CPFbO7mRgC7I2fYx0d1oxK7j3bQS9rnuqRR39OLpwT42s3voWgslM47YA-Cl-r4V_NqQ463JHM4Gmyf-XTZ4-vFehxlzN1XsfMMJiRmH8WyGQ25LO-8wQrDg-TI_1FjQUzpilF6o4OgpiuR0sZUfanm_ZrRDwCZKCqnsZEJ6wy4GyEnpcHyD35GsterhEp_Yyvk0EqdkaJcNxT5ZjWKfP2Odi52MYUa7I7MNcULhpyXKuLpSVeU6dhaxfl55qiIH8oo6LIgaUp_yV63m8ffiztj1K0uE1zeCQNTMRKpWz8zdYVxuWNxm4Uruuq0ADrvagPbgkgzYFM9a4BkK1jjJkRQ1xT-cX5hdCIu8IUUXYWpId6lvUu8Ab4CnFp9mY');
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
INSERT INTO call_names VALUES('83d6aacf6d6567b5','user',439871014023977835,-1775817042898469332,7258118401824,'AV_xftb2Cemu8sJ3VoW3_SMMVqXaGeYILXHDS92YP4hbDgEUzmykB-3_mJnBwaKuB6buKUbgiY_emHuT9egJz_GgM341Roen2wPnRHSm2op0lteODHRu0S3x_1NS79i1vcgaLV5QntY5u8EBKUQ8xuKrQ4lUwGNTNX7c4YXXXECZVUW3aXd2Q44pHkXBulWMxDXkgCUR8FujuN98cb2gtMF_j8X1lXpAHR1DIF3SDwI1PToBKKVssWOPNtoF5rncdH2jHOLtTU2E9QId9zuCLBVuQDyOlOh6dGM1Q3I54SXUAjr24iaoIXIbBHbiIq3sZDKiJomzaAvP0itBRdlFN24lVZUqRSe2M6MUbyvHuX6hNe8GswtFYXFjSGK0Sar93_jzo1uuA6DIDw');
INSERT INTO call_names VALUES('8bd7e43cb053eb91','tool',0,0,7258118401824,'AYaHcIY-gQC3w7GmHfLBS0R2ZLIEbt_CKTHFTY1BdY_SqGPkmyKvTCerFJCZgjZDku27hl725IGpQA');
INSERT INTO call_names VALUES('5f5d28ce24ae5ee3','team',0,0,7258118401823,'AX5g_2bfHZ3Cp6Uv74289QjpK-8WSJXIcvY_gd0cAXdnpF1T1nZ9ZKOH33nvnPfBngam0Q');
INSERT INTO call_names VALUES('79e314c8685bef72','upstream',0,0,7258118401824,'Aaldfng2aX3cAASRTL2ys1Q-POt6GcYeCfkTJ4yKUrAHHDCpts_SF-gxghzxRc5CN0c');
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
);
INSERT INTO call_usage VALUES(60,7258118400,1,0,6871693472281026275,0,3,3,21902,21096);
INSERT INTO call_usage VALUES(60,7258118400,2,0,-8946775801854597195,0,3,3,21902,21096);
INSERT INTO call_usage VALUES(60,7258118400,3,0,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(60,7258118400,4,-8946775801854597195,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(60,7258118400,5,6871693472281026275,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(60,7258118400,6,-8369970433137316975,6871693472281026275,0,3,3,21902,21096);
INSERT INTO call_usage VALUES(3600,7258118400,1,0,6871693472281026275,0,3,3,21902,21096);
INSERT INTO call_usage VALUES(3600,7258118400,2,0,-8946775801854597195,0,3,3,21902,21096);
INSERT INTO call_usage VALUES(3600,7258118400,3,0,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(3600,7258118400,4,-8946775801854597195,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(3600,7258118400,5,6871693472281026275,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(3600,7258118400,6,-8369970433137316975,6871693472281026275,0,3,3,21902,21096);
INSERT INTO call_usage VALUES(86400,7258118400,1,0,6871693472281026275,0,3,3,21902,21096);
INSERT INTO call_usage VALUES(86400,7258118400,2,0,-8946775801854597195,0,3,3,21902,21096);
INSERT INTO call_usage VALUES(86400,7258118400,3,0,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(86400,7258118400,4,-8946775801854597195,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(86400,7258118400,5,6871693472281026275,-8369970433137316975,8782886549279469426,3,3,21902,21096);
INSERT INTO call_usage VALUES(86400,7258118400,6,-8369970433137316975,6871693472281026275,0,3,3,21902,21096);
CREATE TABLE call_writers (
    id TEXT PRIMARY KEY,
    sequence BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
INSERT INTO call_writers VALUES('lO0W2up8fSrOKIlvUysN',1,7260710401830);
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
CREATE TABLE approval_arguments (
    id TEXT PRIMARY KEY REFERENCES approvals (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL
);
CREATE TABLE approvers (
    id TEXT PRIMARY KEY,
    approval_id TEXT NOT NULL REFERENCES approvals (id) ON DELETE CASCADE,
    -- Null for an approver who signed in by a link.
    user_id TEXT REFERENCES users (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX grants_by_user ON grants (user_id);
CREATE INDEX api_keys_by_user ON api_keys (user_id);
CREATE INDEX sessions_by_user ON sessions (user_id);
CREATE INDEX connect_flows_by_connection ON connect_flows (connection_id);
CREATE INDEX calls_by_time ON calls (failed, last_at);
CREATE INDEX calls_by_user ON calls (user_key, failed, last_at);
CREATE INDEX calls_by_team ON calls (team_key, failed, last_at);
CREATE INDEX calls_by_upstream ON calls (upstream_key, failed, last_at);
CREATE INDEX calls_by_tool ON calls (tool_key, failed, last_at);
CREATE INDEX call_names_by_kind ON call_names (kind, seen_at);
CREATE INDEX call_names_by_sub ON call_names (sub_key);
CREATE INDEX call_names_by_label ON call_names (label_key);
CREATE INDEX approvals_by_caller ON approvals (caller_id, created_at);
CREATE INDEX approvals_by_time ON approvals (created_at);
CREATE INDEX approvals_by_status ON approvals (status, open_until);
CREATE INDEX approvers_by_approval ON approvers (approval_id);
CREATE INDEX approvers_by_user ON approvers (user_id);
COMMIT;
