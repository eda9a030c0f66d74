//! The formats of secrets, from the prefixes that their vendors document.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

/// Bounds the memory that hostile text can make one pattern take, on each thread.
const MAX_DFA_SIZE: usize = 64 << 10;

pub struct SecretRule {
    pub kind: &'static str,
    /// Every match holds one of these. For a rule in `IN_CONTEXT` there are none.
    pub keywords: &'static [&'static str],
    pattern: &'static str,
    compiled: OnceLock<Regex>,
}

impl SecretRule {
    /// The pattern, whose first group is the secret. It is compiled on first use, since most text needs few of them.
    pub fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| match self.keywords {
            [] => compile(self.pattern),
            // A token starts a word. In a URL, an escape such as `%3D` may stand before it.
            _ => compile(&format!("(?:^|[^A-Za-z0-9]|%[0-9A-Fa-f]{{2}})({})", self.pattern)),
        })
    }
}

/// Compiles one of the gateway's own patterns. With Unicode on, each would take fifty times the memory.
#[expect(clippy::expect_used, reason = "the patterns are fixed, and a test compiles each")]
pub fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).dfa_size_limit(MAX_DFA_SIZE).build().expect("a valid pattern")
}

const fn rule(kind: &'static str, keywords: &'static [&'static str], pattern: &'static str) -> SecretRule {
    SecretRule { kind, keywords, pattern, compiled: OnceLock::new() }
}

/// Secrets that are one long word, which `secrets::long_words` finds. Where two match, the earlier names the kind.
#[rustfmt::skip]
pub static TOKENS: [SecretRule; 66] = [
    // Clouds and hosting.
    rule("aws_access_key", &["AKIA", "ASIA", "ABIA", "ACCA"], r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b"),
    rule("aws_bedrock_key", &["ABSK"], r"ABSKQmVkcm9ja[A-Za-z0-9+/]{40,}=*"),
    rule("google_api_key", &["AIza"], r"AIza[\w-]{35,}"),
    rule("google_client_secret", &["GOCSPX-"], r"GOCSPX-[\w-]{24,}"),
    rule("google_access_token", &["ya29."], r"ya29\.(?:[a-z]\.)?[\w-]{30,}"),
    rule("google_refresh_token", &["1//0"], r"1//0[\w-]{40,}"),
    rule("azure_client_secret", &["7Q~", "8Q~"], r"[\w~.-]{3}[78]Q~[\w~.-]{31,34}"),
    rule("alibaba_access_key", &["LTAI"], r"LTAI[A-Za-z0-9]{16,20}\b"),
    rule("digitalocean_token", &["dop_v1_", "doo_v1_", "dor_v1_"], r"do[por]_v1_[0-9a-f]{64,}"),
    rule("heroku_token", &["HRKU-"], r"HRKU-[\w-]{36,}"),
    rule("netlify_token", &["nfp_"], r"nfp_[A-Za-z0-9]{36,}"),
    rule("fly_token", &["fo1_", "fm2_"], r"fo1_[\w-]{43,}|fm2_[A-Za-z0-9+/]{60,}=*"),
    rule("tailscale_key", &["tskey-"], r"tskey-[a-z]+-[A-Za-z0-9]{6,}-[A-Za-z0-9]{16,}"),
    // Code and packages.
    rule("github_token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], r"gh[pousr]_[A-Za-z0-9]{36,}|ghs_[0-9]+_[\w.-]{36,}"),
    rule("github_fine_grained_token", &["github_pat_"], r"github_pat_\w{50,}"),
    rule("gitlab_token", &["glpat-", "gldt-", "glrt-", "glptt-", "gloas-", "glcbt-", "glagent-"], r"gl(?:pat|dt|rt|ptt|oas|cbt|agent)-[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9}|\.[0-9a-z]{9})?"),
    rule("npm_token", &["npm_"], r"npm_[A-Za-z0-9]{36,}"),
    rule("pypi_token", &["pypi-AgE"], r"pypi-AgE[\w-]{50,}"),
    rule("rubygems_key", &["rubygems_"], r"rubygems_[0-9a-f]{48,}"),
    rule("nuget_key", &["oy2"], r"oy2[a-z0-9]{43}\b"),
    rule("docker_token", &["dckr_pat_", "dckr_oat_"], r"dckr_[po]at_[\w-]{27,}"),
    rule("circleci_token", &["CCIPAT_", "CCIPRJ_"], r"CCIP(?:AT|RJ)_\w{40,}"),
    rule("sonar_token", &["squ_", "sqp_", "sqa_"], r"sq[upa]_[0-9a-f]{40,}"),
    // Models.
    rule("anthropic_key", &["sk-ant-"], r"sk-ant-[\w-]{32,}"),
    rule("openrouter_key", &["sk-or-v1-"], r"sk-or-v1-[0-9a-f]{64,}"),
    rule("openai_key", &["sk-"], r"sk-(?:proj|svcacct|admin)-[\w-]{40,}|sk-[A-Za-z0-9]{32,}"),
    rule("huggingface_token", &["hf_"], r"hf_[A-Za-z0-9]{34,}"),
    rule("groq_key", &["gsk_"], r"gsk_[A-Za-z0-9]{48,}"),
    rule("xai_key", &["xai-"], r"xai-[A-Za-z0-9]{60,}"),
    rule("perplexity_key", &["pplx-"], r"pplx-[A-Za-z0-9]{40,}"),
    rule("replicate_token", &["r8_"], r"r8_[A-Za-z0-9]{37,}"),
    rule("langsmith_key", &["lsv2_"], r"lsv2_(?:pt|sk)_[0-9a-f]{32}_[0-9a-f]{10,}"),
    rule("pinecone_key", &["pcsk_"], r"pcsk_[A-Za-z0-9]{4,}_[A-Za-z0-9]{40,}"),
    // Payments and shops.
    rule("stripe_key", &["k_live_", "k_test_"], r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    rule("webhook_secret", &["whsec_"], r"whsec_[A-Za-z0-9+/]{24,}=*"),
    rule("square_token", &["sq0atp-", "sq0csp-"], r"sq0(?:atp|csp)-[\w-]{22,}"),
    rule("shopify_token", &["shpat_", "shpca_", "shppa_", "shpss_"], r"shp(?:at|ca|pa|ss)_[0-9A-Fa-f]{32,}"),
    // Messages.
    rule("slack_token", &["xox", "xapp-"], r"(?:xoxe\.)?(?:xox[abeprs]|xapp)-[0-9]+-[A-Za-z0-9-]{16,}"),
    rule("slack_webhook", &["hooks.slack.com/"], r"hooks\.slack\.com/(?:services|workflows|triggers)/[A-Za-z0-9/]{30,}"),
    rule("discord_webhook", &["/api/webhooks/"], r"discord(?:app)?\.com/api/webhooks/[0-9]{17,20}/[\w-]{60,}"),
    rule("telegram_token", &[":AA"], r"(?:bot)?[0-9]{8,10}:AA[\w-]{33,}"),
    rule("twilio_key", &["SK"], r"SK[0-9a-f]{32}\b"),
    rule("sendgrid_key", &["SG."], r"SG\.[\w-]{22}\.[\w-]{43,}"),
    rule("mailgun_key", &["key-"], r"key-[0-9a-f]{32}\b"),
    rule("mailchimp_key", &["-us"], r"[0-9a-f]{32}-us[0-9]{1,2}\b"),
    // Data, infrastructure and monitoring.
    rule("databricks_token", &["dapi"], r"dapi[0-9a-f]{32}(?:-[0-9])?\b"),
    rule("planetscale_token", &["pscale_"], r"pscale_(?:tkn|pw|oauth)_[\w-]{32,}"),
    rule("supabase_key", &["sbp_", "sb_secret_"], r"sbp_[0-9a-f]{40,}|sb_secret_[\w-]{30,}"),
    rule("vault_token", &["hvs.", "hvb."], r"hv[sb]\.[\w-]{24,}"),
    rule("terraform_token", &[".atlasv1."], r"[A-Za-z0-9]{14}\.atlasv1\.[\w-]{60,}"),
    rule("pulumi_token", &["pul-"], r"pul-[0-9a-f]{40,}"),
    rule("doppler_token", &["dp."], r"dp\.(?:pt|st|sa|ct|scim|audit)\.(?:[a-z0-9_-]+\.)?[A-Za-z0-9]{40,}"),
    rule("onepassword_token", &["ops_eyJ"], r"ops_eyJ[\w+/-]{60,}=*"),
    rule("age_key", &["AGE-SECRET-KEY-1"], r"AGE-SECRET-KEY-1[A-Z0-9]{58,}"),
    rule("grafana_token", &["glsa_", "glc_"], r"glsa_[A-Za-z0-9]{32}_[0-9A-Fa-f]{8}|glc_[A-Za-z0-9+/]{32,}=*"),
    rule("sentry_token", &["sntrys_", "sntryu_"], r"sntry[su]_[\w+/=]{50,}"),
    rule("new_relic_key", &["NRAK-"], r"NRAK-[A-Z0-9]{27,}"),
    rule("dynatrace_token", &["dt0c01."], r"dt0c01\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{64,}"),
    // Office tools.
    rule("atlassian_token", &["ATATT3", "ATCTT3"], r"AT[AC]TT3[\w=-]{60,}"),
    rule("linear_key", &["lin_api_"], r"lin_api_[A-Za-z0-9]{40,}"),
    rule("notion_token", &["ntn_", "secret_"], r"ntn_[A-Za-z0-9]{40,}|secret_[A-Za-z0-9]{43}\b"),
    rule("postman_key", &["PMAK-"], r"PMAK-[0-9a-f]{24}-[0-9a-f]{34,}"),
    rule("figma_token", &["figd_"], r"figd_[\w-]{40,}"),
    rule("hubspot_token", &["pat-na", "pat-eu"], r"pat-(?:na|eu)[0-9]-[0-9a-f-]{36}"),
    // This gateway's issued keys and access tokens, and any issuer's JWTs.
    rule("trunkline_token", &["tlk_", "tla_", "tlr1_"], r"tl(?:k|a|r1)_[\w-]{32,}"),
    rule("jwt", &["eyJ"], r"eyJ[\w-]{8,}\.ey[\w-]{8,}\.[\w-]{8,}"),
];

/// Secrets that only the text around them gives away. Each pattern starts with a literal, which is searched for first.
/// `\xFF` is `escapes::STRING_EDGE`, and stands between a member's name and its value.
#[rustfmt::skip]
pub static IN_CONTEXT: [SecretRule; 5] = [
    // A key that is cut short has no last line, and then ends with its last long line of base64.
    // Each line may start with a few signs or digits, as in a diff, a quotation or a listing with line numbers.
    rule("private_key", &[], concat!(
        r"(-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s+[A-Za-z-]+: [ -!#-,./-\[\]-~][ -!#-\[\]-~]{0,80})*",
        r#"(?:\s*(?:\n[^\n\xFF\\"A-Za-z]{1,12})?[A-Za-z0-9+/=]{16,})+"#,
        r#"(?:(?:[A-Za-z0-9+/=\s]{0,64}|(?:\r?\n[^\n\xFF\\"A-Za-z]{1,12}[A-Za-z0-9+/=]{0,15}){1,3})-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?)"#,
    )),
    rule("url_password", &[], r#"://[\w.%+~@-]{0,128}:([^\s/?#"\\<>`\x00-\x1F\xFF]{3,256})@[\w\[]"#),
    rule("aws_secret_key", &[], r#"(?i:secret[_ -]?access[_ -]?key)["'\xFF]?\s{0,8}[:=]\s{0,8}["'\xFF]?([A-Za-z0-9+/]{40,})"#),
    rule("azure_access_key", &[], r"(?:AccountKey|SharedAccessKey)=([A-Za-z0-9+/]{40,}=*)"),
    rule("authorization_header", &[], r#"(?i:authorization)["'\xFF]?\s{0,8}[:=]\s{0,8}["'\xFF]?(?i:bearer|basic|token) ([\w.~+/-]{16,}=*)"#),
];
