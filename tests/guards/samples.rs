//! A made-up secret of every kind. They are built at run time, so that no scanner finds one in the repository.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::*;

/// `<a9>` stands for nine letters and digits, `<u9>` for upper-case ones, `<l9>` for lower-case ones, `<h9>` for hex
/// digits and `<d9>` for decimal ones. Where a shape has `«»`, only the part between them is the secret.
const SHAPES: &[(&str, &str)] = &[
    ("aws_access_key", "AKIA<u16>"),
    ("aws_bedrock_key", "ABSK<a0>QmVkcm9ja0FQSUtleS<a109>="),
    ("google_api_key", "AIza<a35>"),
    ("google_client_secret", "GOCSPX-<a28>"),
    ("google_access_token", "ya29.<a120>"),
    ("google_refresh_token", "1//0<a99>"),
    ("azure_client_secret", "<a3>8Q~<a34>"),
    ("alibaba_access_key", "LTAI<a20>"),
    ("digitalocean_token", "dop_v1_<h64>"),
    ("heroku_token", "HRKU-<a60>"),
    ("netlify_token", "nfp_<a36>"),
    ("fly_token", "fo1_<a43>"),
    ("tailscale_key", "tskey-auth-<a12>-<a32>"),
    ("github_token", "ghp_<a36>"),
    ("github_fine_grained_token", "github_pat_<a22>_<a59>"),
    ("gitlab_token", "glpat-<a20>"),
    ("gitlab_token", "glpat-<a27>.<l9>"),
    ("npm_token", "npm_<a36>"),
    ("pypi_token", "pypi-AgE<a150>"),
    ("rubygems_key", "rubygems_<h48>"),
    ("nuget_key", "oy2<l43>"),
    ("docker_token", "dckr_pat_<a27>"),
    ("circleci_token", "CCIPAT_<a22>_<h40>"),
    ("sonar_token", "squ_<h40>"),
    ("anthropic_key", "sk-ant-api03-<a93>AA"),
    ("openrouter_key", "sk-or-v1-<h64>"),
    ("openai_key", "sk-proj-<a120>"),
    ("openai_key", "sk-<a48>"),
    ("huggingface_token", "hf_<a34>"),
    ("groq_key", "gsk_<a52>"),
    ("xai_key", "xai-<a80>"),
    ("perplexity_key", "pplx-<a48>"),
    ("replicate_token", "r8_<a37>"),
    ("langsmith_key", "lsv2_pt_<h32>_<h10>"),
    ("pinecone_key", "pcsk_<a6>_<a63>"),
    ("stripe_key", "sk_live_<a24>"),
    ("webhook_secret", "whsec_<a32>"),
    ("square_token", "sq0atp-<a22>"),
    ("shopify_token", "shpat_<h32>"),
    ("slack_token", "xoxb-<d12>-<d13>-<a24>"),
    ("slack_webhook", "https://«hooks.slack.com/services/T<u8>/B<u8>/<a24>»"),
    ("discord_webhook", "https://«discord.com/api/webhooks/<d18>/<a68>»"),
    ("telegram_token", "<d10>:AA<a33>"),
    ("twilio_key", "SK<h32>"),
    ("sendgrid_key", "SG.<a22>.<a43>"),
    ("mailgun_key", "key-<h32>"),
    ("mailchimp_key", "<h32>-us12"),
    ("databricks_token", "dapi<h32>"),
    ("planetscale_token", "pscale_tkn_<a43>"),
    ("supabase_key", "sbp_<h40>"),
    ("vault_token", "hvs.<a90>"),
    ("terraform_token", "<a14>.atlasv1.<a67>"),
    ("pulumi_token", "pul-<h40>"),
    ("doppler_token", "dp.pt.<a43>"),
    ("onepassword_token", "ops_eyJ<a250>"),
    ("age_key", "AGE-SECRET-KEY-1<u58>"),
    ("grafana_token", "glsa_<a32>_<h8>"),
    ("sentry_token", "sntryu_<h64>"),
    ("new_relic_key", "NRAK-<u27>"),
    ("dynatrace_token", "dt0c01.<u24>.<u64>"),
    ("atlassian_token", "ATATT3<a186>"),
    ("linear_key", "lin_api_<a40>"),
    ("notion_token", "ntn_<d11><a35>"),
    ("postman_key", "PMAK-<h24>-<h34>"),
    ("figma_token", "figd_<a40>"),
    ("hubspot_token", "pat-na1-<h8>-<h4>-<h4>-<h4>-<h12>"),
    ("trunkline_token", "tlk_<a43>"),
    ("jwt", "eyJ<a17>.eyJ<a40>.<a43>"),
    ("private_key", "-----BEGIN PRIV<a0>ATE KEY-----\n<a64>\n<a64>\n<a10>==\n-----END PRIV<a0>ATE KEY-----"),
    ("url_password", "postgres://app:«<a14>»@db.test/shop"),
    ("aws_secret_key", "aws_secret_access_key = «<a40>»"),
    ("azure_access_key", "AccountName=shop;AccountKey=«<a86>==»;"),
    ("authorization_header", "Authorization: Bearer «<a32>»"),
    // It has no form of its own: `own_secret` puts it in the config.
    (OWN, "<a24>"),
];
const OWN: &str = "gateway_secret";

pub struct Sample {
    pub kind: &'static str,
    /// The secret, with any text that gives it away.
    pub text: String,
    pub redacted: String,
    /// A part of the secret that no encoding of JSON, HTML or CSV changes.
    pub core: String,
}

pub static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let (mut random, placeholder) = (fastrand::Rng::with_seed(19), Regex::new(r"<([aulhd])(\d+)>").unwrap());
    let build = |&(kind, shape): &(&'static str, &str)| {
        let mut core = String::new();
        let filled = placeholder.replace_all(shape, |found: &Captures| {
            let is_allowed = |it: &char| match &found[1] {
                "u" => !it.is_ascii_lowercase(),
                "l" => !it.is_ascii_uppercase(),
                "h" => matches!(it, '0'..='9' | 'a'..='f'),
                "d" => it.is_ascii_digit(),
                _ => true,
            };
            let characters = std::iter::repeat_with(|| random.alphanumeric()).filter(is_allowed);
            let part: String = characters.take(found[2].parse().unwrap()).collect();
            if part.len() > core.len() {
                core = part.clone();
            }
            part
        });
        let (before, rest) = filled.split_once('«').unwrap_or(("", &filled));
        let (secret, after) = rest.split_once('»').unwrap_or((rest, ""));
        let redacted = format!("{before}{}{after}", marker(kind));
        Sample { kind, text: format!("{before}{secret}{after}"), redacted, core: core[..12].into() }
    };
    SHAPES.iter().map(build).collect()
});

pub fn secret(kind: &str) -> &'static str {
    &SAMPLES.iter().find(|sample| sample.kind == kind).unwrap().text
}

/// Settings for an upstream, which make one of the samples a secret of the gateway's own.
pub fn own_secret() -> String {
    format!("headers: {{X-Api-Key: {}}}", secret(OWN))
}

/// One on each line. In JSON, the `n` of a line break then stands right before each.
pub fn lines(samples: &[Sample]) -> String {
    samples.iter().map(|sample| format!("\n{}", sample.text)).collect()
}

pub fn all_secrets() -> String {
    lines(&SAMPLES)
}

pub fn all_redacted() -> String {
    SAMPLES.iter().map(|sample| format!("\n{}", sample.redacted)).collect()
}

#[track_caller]
pub fn assert_no_secret(place: &str, text: &str) {
    let leaked: Vec<_> = SAMPLES.iter().filter(|it| text.contains(&it.core)).map(|it| it.kind).collect();
    assert!(leaked.is_empty(), "{place} shows {leaked:?}: {text:.600}");
}

/// In an error of the gateway's, its own secret is `***` before a guard sees it, and so gets no marker.
#[track_caller]
pub fn assert_marked(place: &str, text: &str, samples: &[Sample]) {
    assert_no_secret(place, text);
    let kinds = samples.iter().map(|sample| sample.kind);
    let missing: Vec<_> = kinds.filter(|kind| *kind != OWN && !text.contains(&marker(kind))).collect();
    assert!(missing.is_empty(), "{place} has no marker for {missing:?}: {text:.600}");
}

#[track_caller]
pub fn assert_redacted(place: &str, text: &str) {
    assert_marked(place, text, &SAMPLES);
}

#[test]
fn every_kind_in_the_source_has_a_sample_and_is_in_the_manual() {
    let read = |path| std::fs::read_to_string(repo().join(path)).unwrap();
    let (source, manual) = (read("gateway/src/detect/secret_rules.rs"), read("docs/guards.md"));
    let rule = Regex::new(r#"rule\("(\w+)""#).unwrap();
    let kinds: Vec<_> =
        rule.captures_iter(&source).map(|found| found[1].to_owned()).chain([OWN.into()]).collect();
    let mut sampled: Vec<_> = SAMPLES.iter().map(|sample| sample.kind).collect();
    sampled.dedup();
    assert_eq!(kinds, sampled);
    assert!(kinds.len() >= 40);
    for kind in kinds {
        assert_has(&manual, format!("`{kind}`"));
    }
}
