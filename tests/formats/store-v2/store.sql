-- What `trunkline serve` wrote with `trunkline.yaml`, under faketime on 1 January 2200, so that nothing in it expires.
-- Ann asked for refunds of 1 and of 2, and Fay approved the second. Without `WITHOUT ROWID`, PostgreSQL takes it too.
BEGIN TRANSACTION;
CREATE TABLE trunkline (id TEXT PRIMARY KEY, version BIGINT NOT NULL, revision BIGINT NOT NULL, url TEXT NOT NULL);
INSERT INTO trunkline VALUES('store',2,1,'http://127.0.0.1:42049');
CREATE TABLE secrets (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL
);
INSERT INTO secrets VALUES('ab8651d7c5b70baf129ac02664b9f64c','AXrkVkbMLAr84nMq3ahGPAgjNM8u5zg20ZtMNPaDmXgU6ZTaIg');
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
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    -- Null for a link, and for a browser that came by one.
    user_id TEXT REFERENCES users (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
INSERT INTO sessions VALUES('ad05bce24a3bed13db3dfc1ed5f063d20184c5af9553073436884296bb71b9d1',NULL,'AYsY5uGgu94h5y-d7eC8k6Qf0brpklF6QA6ezbyRTwMcHMwGtpVCFJ4riiutBtN4vNvwnZ4AdGetT-eGCRTWDsPEqnEuEFEaO0Y-FprZnX2-NX7sAwXBOIm6mh76YA',7258147202276);
CREATE INDEX sessions_by_user ON sessions (user_id);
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
CREATE INDEX connect_flows_by_connection ON connect_flows (connection_id);
CREATE TABLE changes (
    revision BIGINT PRIMARY KEY,
    row_id TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
INSERT INTO changes VALUES(1,'9yGZs6LUHPikZbdbkZkz',7258122002308);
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
INSERT INTO calls VALUES('0699e991b0d5b127b4c963141d',7258118402160000,7258118402160000,-8946775801854597195,6871693472281026275,8782886549279469426,-8369970433137316975,'approval_pending',0,1,1,3053,3053,'AY_-GKb5GVJNqEUL10r5hDCEvmyVOsycyGwpKeDBHuNx1hyIZHLhMFsaBNyQhDEw1oOLIDIFS30dZY1sBx5QzJVoj5vWOl4Irbb2VoJRBiAbhRJG8F5mWydyfAhyrV8-J4j2vSO-W85lOr-zI6_YTMZwRCRGkN8gRz7IN_GmGZlO3ZLaTeHQuD250U5VVxVQRvauxi2GhuiTOxFGAs6J4_JDhYYjEgL4_K70KutX8qXhh0-q1Phdc4lVJwQPJD4dyql5qSaCP2Aat-iW_V49P_NGfA8V0aCdbvSpihPFjTT4QKAeRgY8RfXehDBhIZSSjm73TAr8qYBgjMw9DKwPy5hBNreXG1qLqh8oJGSV37rDgNFWvCcfB-2BqBMObUvaTVJRp4dr5VAjJRwYQOpSsRwmTLyZFtOhuLrTm-A8Lg2CpTmYqDmkc_sSUB4PT7kni-WyVoQZL0BbL-4TGq8CyZVgt7E0U7iVUW3VA6AQs39pX14oASbfXN-iLhNKjYfaXERXiIKW_qIElvy_swj8KoOVuMxaOZalH7XgBGqB-8H2vuwnaLCV-c9iHrEMgWLqwOlEIdOCULpNIFgtknMX-H7ntmGdkJC-2WD1We5FsoNKp5e_5wiSTnMx97cV8-sTX35uLiBMUWyyrykA1F0YMHrcOqzR-YgM9ypGuaEd1Cttjr_pktRSyc35wMoi-ZIWPiFZRdFSwudhxl8N5iwPCnf4Uc6PIUufGUGX-MA9D4uZwZYLe_wntuIzD9ObQQM7yn-agZJLFGWEJwbB6vuyndjjbJh-eYxnJETTWVeOW52Uxe2jk-J-STFlo29KIJJO3xoGz8CflJxCZqZUw5BX2YoJh827flNUl7NuvnuZp46svaVzDcnk3HGLbbzqIcsC_zvnugqiu3jQznQT-SUw4WBoyw5hAR8_1Ec84QGR-ocqrbplyVefFQU7P3spI4Pe8Rj5Dm64-hpLyTBG3sV9Anxf2ck');
INSERT INTO calls VALUES('0699e991afdcc4f3e4bc656abf',7258118402034000,7258118402034000,-8946775801854597195,6871693472281026275,8782886549279469426,-8369970433137316975,'approval_pending',0,1,1,13214,13214,'AQQ4N-XbW0-Sry-v-UqhRRCL8xGxdCJ8icLpOPXfGJFErvSq4Qw02aOphW2BbhSp9knGmvnNA-fGc40qLxHClIGV8F2-dFXSQAPx4xoIpghhiksCyAjC1Hpfx6UolMB1tYIy5qoJVr2qKSkCTjcrwKER-PlL9bWhEYG1ONwrZGhBhyKyz1K3Ch0GDsC3ZyIIrC3kNv-FNxkryFH-lZnqIGrR2ZU02E3BwGwaAB2b5KxaVnek9Il-Dd4qvJ3LzPWGxwkAGdj8wwQPi8AEgFzmMGazSihj8nqqxHQ5nEeD83LlW8-mcyuaYIh0fyahtwnzJUc9A6VMaPLCD03oO-jdbsy-adGvvC-FlFXDz3LZ7Q_vpxKTXMd6Zary1hlOEr65vT-Psi2A_FZFSKAJuayjL55-FS_u8ShwdpzNstzf8eMZqgefMVa6X-e1gRATPqVCV5VMGhbNWKMs3ZwpU-3a1vxQzKb3MkqauI0B4mdDB9VbsgSukmwFaF8zCLjtAOI9QhG_ULAiNpTy3hBuSpZIUCPpUfhPGczCDJKaQVqQJQb7gxez4dZYH29HnshL8fsaL0y6gtj9Y5NIPNLLvF1_397qBpNACmMpTAeOXKwmyDxWJH-DpZPQ--vFFmKcSJf9GkGk49chLFQnsRKLMinTo7zQS0_0SwkW0d8vW1GfAobwmBOCSBN_bpIU3dEMywcYuFtx1Kxp6HZCxBo9MB-kky5VMQSV5AXs240mhfEWF5V0oZrohZ6nWvwIJCFMRe4ccM5-s7A6dWId7UDe5mvZiE0_aXtgNtdNskSBUeDyZLMRpRlkXNR-FYxlt7TA2PhYn44KvGZuWnBnyykTYxK9pmPoSn0auPG2Egnb6it0wnVXPwJIZMzKFtDTT1anrGmXfvJFFlTlougW2zaoaBcSOQUFomsxVYVoyXK81gw2cLkHRsst_PoVw5FgKvm44qSQDKuw6yQoxWIvPJ3wqq5HBs0VleN1');
CREATE INDEX calls_by_time ON calls (failed, last_at);
CREATE INDEX calls_by_user ON calls (user_key, failed, last_at);
CREATE INDEX calls_by_team ON calls (team_key, failed, last_at);
CREATE INDEX calls_by_upstream ON calls (upstream_key, failed, last_at);
CREATE INDEX calls_by_tool ON calls (tool_key, failed, last_at);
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
INSERT INTO call_names VALUES('83d6aacf6d6567b5','user',439871014023977835,-1775817042898469332,7258118402277,'AeRW0ykwh7HCoyO4g4Ot_F95mnzKqWi4oLetsrVjc2zbDOKCinlWV6qsiiXd_InzmPyYsGD4_t9nhmdcSkSqrMLd4HP9b3NeRu2ureFMWW1_dPi7jZWeNmE5DZswp52-MvjM_-_tZP_KrA2coctl_-wkAp9up3eRne7MTip33La18uqu22a-F2EYCFUHU9SOJXLtjeeZQDqQNRUmLLj7G0-9kirZ_iWNAQKlEJq50ZohD7vKwkP6ewxCEJOeHDL0NDpJScwSX9_JTu8NV-qDrXWORgUf5Gi2KpOACvcxh2HxGatTcCqU5P2PxyTpZzKiYtHmUlTMopqjBBPDzvuOPP8IymNyb2AaM1ywoMKwIiJnuCyYhaZvZezw998FlfiHydC_ZXrh3dFurA');
INSERT INTO call_names VALUES('8bd7e43cb053eb91','tool',0,0,7258118402277,'AVqNRYRurJzBDwxMlJROFDVXO-xwG9rp0VklNR5w5JzP4iKfYmLh7BSdJHY6cwctzE59kpZV9ipevg');
INSERT INTO call_names VALUES('5f5d28ce24ae5ee3','team',0,0,7258118402277,'ASXvHLfriaTJoeefxfCsMcIGOUuj81L41DTnsByOGB9wUGFn3dh3CD2jPiL92vpRl1IavQ');
INSERT INTO call_names VALUES('79e314c8685bef72','upstream',0,0,7258118402277,'AcfxZxuBcLhDudIe6w-EVdHhKauN__XGW2K4kaP4GPxwgD2okv98ykMvw7h7od3qdcE');
CREATE INDEX call_names_by_kind ON call_names (kind, seen_at);
CREATE INDEX call_names_by_sub ON call_names (sub_key);
CREATE INDEX call_names_by_label ON call_names (label_key);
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
INSERT INTO call_usage VALUES(60,7258118400,1,0,6871693472281026275,0,2,0,16267,13214);
INSERT INTO call_usage VALUES(60,7258118400,2,0,-8946775801854597195,0,2,0,16267,13214);
INSERT INTO call_usage VALUES(60,7258118400,3,0,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(60,7258118400,4,-8946775801854597195,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(60,7258118400,5,6871693472281026275,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(60,7258118400,6,-8369970433137316975,6871693472281026275,0,2,0,16267,13214);
INSERT INTO call_usage VALUES(3600,7258118400,1,0,6871693472281026275,0,2,0,16267,13214);
INSERT INTO call_usage VALUES(3600,7258118400,2,0,-8946775801854597195,0,2,0,16267,13214);
INSERT INTO call_usage VALUES(3600,7258118400,3,0,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(3600,7258118400,4,-8946775801854597195,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(3600,7258118400,5,6871693472281026275,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(3600,7258118400,6,-8369970433137316975,6871693472281026275,0,2,0,16267,13214);
INSERT INTO call_usage VALUES(86400,7258118400,1,0,6871693472281026275,0,2,0,16267,13214);
INSERT INTO call_usage VALUES(86400,7258118400,2,0,-8946775801854597195,0,2,0,16267,13214);
INSERT INTO call_usage VALUES(86400,7258118400,3,0,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(86400,7258118400,4,-8946775801854597195,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(86400,7258118400,5,6871693472281026275,-8369970433137316975,8782886549279469426,2,0,16267,13214);
INSERT INTO call_usage VALUES(86400,7258118400,6,-8369970433137316975,6871693472281026275,0,2,0,16267,13214);
CREATE TABLE call_writers (
    id TEXT PRIMARY KEY,
    sequence BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
INSERT INTO call_writers VALUES('KoIlpueH0fzTbtCIeJWA',1,7260710402279);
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
INSERT INTO approvals VALUES('6Vof78FfNmFB67kseNQy','6ae4dbb4f23734a8f9338d9a470c7fc8166e9d6b04d3b1bbff92a81327073cf8','1c71b312433eeb0b87cde3a3aaac15badc8e7557b61a1149090e76731376114a','pending',6274770924815474568,7258118402032,7258204802032,7258809602032,'ASLufwRab8ODm0nDkGj5fx00giAmliLEUQn4MYNIx9ZmdXABra9c1CCCmkTpQAURbxA3u8vcomeWia9mWx9D7zqjw3Ux943yYdSoHmKHfPHQuBy0S9L076ne3Ruxo6loNeZv1JXbaXfWEqAvAxxdgj4MhBHGv_GGKcb7S9kCqIRKAO6-h1IzCgvd_A9hH5j3IJ0v61QMBD2ca-b8WEtV3kvK056j4oqya54mESWs3xeEQ-0uY-CU_DXbgurLoOv_rDK3B0vgLryFJ-oakHbOaPaFQlKaoAuNpf_oSoyS9vlwUdqfnQTcgjtvJvND2Lb4DvxFW42S9zd3JbhIQ0q-7-8yjY1dLvS0qsZXAswpYi4b2JqY3__YS63Xik9LnwExCU271OvBOxgKd1UgWq599SUq32YBN_xmBQBPL07NOkItcJbADCx-YtcPQMHUES5Er1IaCoQv_6KYez1mQJBx-0LrPn28Or7xQzNV49ixtbuf5kC3VEYm_kxNHMoHK54uwT1yGHCPUt7iqlJlnYRQ4v_3dYOVAcPRgJBtRXW0G7c0zggi2J4cP1CsCceUqjrUMUBrjBDFNc1g7RWtAjyKVRF19odkua_acm8-wXr2upensIiWND9e8emAwKdIRsCxt_YOW7oc9CJ2SeeQ4zz0bqZeAuULq7oLDB2j0JBIcRVxO5Anwym4UsTXS5KvItS8ybfgYREbZDG9gkFdE4w69ETbQrgjywAbv2fi6gd9zx7_f2lNtXCzNCWOqtoI7AT1mpFfmd43s60I7KpeutjDkzJvr7ZKnGp2Us6OVf-zJM-HfAOYUWb6KphBU-OPuyfaVZkWIacm3c61bOYPK6mc34moe7VfgAyc7vWy_zDM9W_IsKX0iVmPVRVejatXzw');
INSERT INTO approvals VALUES('9yGZs6LUHPikZbdbkZkz','6ae4dbb4f23734a8f9338d9a470c7fc8166e9d6b04d3b1bbff92a81327073cf8','0ad914d69b39e3d6fb4484e97572a544a30e9df5fbfdfdc30698b179111393f1','approved',4751042660062037122,7258118402159,7258204802159,7258809602159,'AQaePtK7mQItadarvblOngHh_Hq15Ep08v28hbIhzIf1lV8WSqujtQqf-dlYihb9ICrWxc3LEZuE4PbUbxmJkZo6IzdJSFKjihw4HeopiEFNS67RLi8Yr3SZCVJ2e6oau5YMtVyQfkXsHwpSXZMoa2kzaWK31gQoAw-zvuFDSFZTy1nqP-JUkBTSBgza5NkrARHC2lZlOb14Lkhr1hb4abrL5bgCOYe5bcYObsVa4Or_V9t5fZRi-2WALL3oApTUpIYclY3eHtg7EY2ss2vR8elXQF4z8K4ccscA_OBqtr6DAsGJLSDEPBrmUw9t-m-dKgFCacT1TGAom5b5RGmSnwKfamIEOD_zU-F8HGT1UK41x-xZE78ei6UzE2rNlQzlQUbF2Zy7zdhv-K8UAQ8-kiVQe9CXQH6ecP_kz6DcvpJ9SDcmMkoHd1NwpgCyo-M7vBYWkjk6Pcp3JPEJJaSEdOWlXXtgYkizNfjCpnEp_uyvD6keBhIcJ8Of87B8OuKXAZtIqFdT6h8TWZgECpKy93B_r5uScuKBg_OmRVXaT1Hp0nfvOV5jfYfsj2bokcIpJtnvldVnWFSkYD-53z3eKm2t5kFV0L6dx2pnhFblfvLkIcKmApRDnSNrDCYQPSI5XZxkuanCdZXAl5RxfTpM_Vp1QI5pZ67CRk5SerkB4G8SuyHNtoQdxai5NzaOPaeTT8vcJAeyQnv2L695ocxgW_EBKrKGZf0uyzCz_CkRVFOjfU3Rurzj3lMNI102kWOXTpFpQSqVLR6fskij7Nq2VKzycVmEg_WyT4Ijj1N7V0zlxsJZrRJ60ZPLV3Fj5WWbB99VBXGzqH_t332m-YeYVXfTvSbhJBjCH3cVn3rRrwTj5D4Zw-hn9Sxhc3CwyLu3vNluyZUI1jDm1OymfdGj6tZqniQcu7kLHkEcbfWBTXVuhDEFthxwYgsRrZYsPkoeI1FJfwEDljPwRInufbNRFnJnjU82Z4OADEnCtov-p48D6OnpY58P-92vmmP4Yz5L9HM3vvO_4zaHSALzBUuskmPBRsgTEJOQB_wO0vN2_zu89unGuQ');
CREATE INDEX approvals_by_caller ON approvals (caller_id, created_at);
CREATE INDEX approvals_by_time ON approvals (created_at);
CREATE INDEX approvals_by_status ON approvals (status, open_until);
CREATE TABLE approval_arguments (
    id TEXT PRIMARY KEY REFERENCES approvals (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL
);
INSERT INTO approval_arguments VALUES('6Vof78FfNmFB67kseNQy','AUO044dV0JryiMyVsSXTM_suweleTi3u5SbaB5oAVwl1TK5B3WCEOmJeCk6Sflc94-MnhgX4seSnGOLAnjMO9w_cCL5rC1P-lGJLcyp56DOUYg');
INSERT INTO approval_arguments VALUES('9yGZs6LUHPikZbdbkZkz','AZdVJNpGeztfG9ZNrkSpRZPOTDxpzkfJS_VIPyCT4k2Sajs0C766Br50ah3ldXehI4_ZQKMh2Luu83lKle6bxW2Ciwns5xx3g3AYEP2vToRXPg');
CREATE TABLE approvers (
    id TEXT PRIMARY KEY,
    approval_id TEXT NOT NULL REFERENCES approvals (id) ON DELETE CASCADE,
    -- Null for an approver who signed in by a link.
    user_id TEXT REFERENCES users (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL,
    sealed TEXT NOT NULL
);
INSERT INTO approvers VALUES('2612df652e13f37fb4fad1928068614ba12b4df2a64d3e98f4e704ca505bbbfc','9yGZs6LUHPikZbdbkZkz',NULL,7258204802159,'ATSm2CahBBc5uP-y2cA1nqoGaj_MALjmS5iR4jGkfESFZA1t2BVCN3djqje8RWN5q-73XUAWP7kdfFLQCw6Se6yia6EzrRt63MX8i3I1');
CREATE INDEX approvers_by_approval ON approvers (approval_id);
CREATE INDEX approvers_by_user ON approvers (user_id);
COMMIT;
