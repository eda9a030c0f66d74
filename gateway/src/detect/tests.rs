use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::secret_rules::{IN_CONTEXT, TOKENS};
use super::{Detector, Scanner, has_marker, redact};

const ALL: [Detector; 6] = [
    Detector::Secrets,
    Detector::HiddenText,
    Detector::Cards,
    Detector::Ibans,
    Detector::Ssns,
    Detector::Emails,
];

fn scanner() -> Scanner {
    let pattern = regex::bytes::Regex::new(r"E[0-9]{6}\b").unwrap();
    Scanner::new(ALL.into(), vec![("employee".into(), pattern)], &["own \"quoted\" secret".into()])
}

fn redacted_json(scanner: &Scanner, json: &str) -> String {
    String::from_utf8(redact(json.as_bytes(), &scanner.find(json.as_bytes()).unwrap())).unwrap()
}

fn redacted(text: &str) -> String {
    serde_json::from_str(&redacted_json(&scanner(), &Value::from(text).to_string())).unwrap()
}

fn token() -> String {
    format!("ghp_{}", "a1B2".repeat(9))
}

#[test]
fn every_rule_compiles_with_a_group_and_has_a_bit_of_its_own() {
    assert!(TOKENS.len() <= u128::BITS as usize);
    for rule in TOKENS.iter().chain(&IN_CONTEXT) {
        assert_eq!(rule.regex().captures_len(), 2, "{}", rule.kind);
    }
}

#[test]
fn hidden_text_goes_and_what_scripts_and_emoji_need_stays() {
    let wales = "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}";
    for kept in [
        "👩\u{200d}💻 ❤\u{fe0f}",
        "می\u{200c}خواهم",
        wales,
        "a\tb\r\n",
        r"\frac\b \u001b[0m \u202e",
        "1\u{fe0f}\u{20e3}",
    ] {
        assert_eq!(redacted(kept), kept);
    }
    let cases = [
        ("a\u{e0049}\u{e0047}b".into(), "ab"),
        (format!("{wales}\u{e0041}"), wales),
        ("\u{1f3f4}\u{e0067}\u{e0062}\u{e0078}\u{e007f}".into(), "\u{1f3f4}"),
        ("a\u{202e}b\u{2066}c\u{0}\u{9b}".into(), "abc"),
        ("a\u{fe00}\u{e0100}\u{fe0f}b".into(), "ab"),
        ("a\u{fe0f}\u{1}\u{fe00}\u{1}\u{fe01}".into(), "a\u{fe0f}"),
        ("\u{1b}[1;31mred\u{1b}(B\u{1b}]8;;https://x\u{1b}\\link\u{1b}]0;t\u{7}\u{1b}[".into(), "redlink["),
        (r#"{"a":"x\udb40\udc41"}"#.into(), r#"{"a":"x"}"#),
    ];
    for (text, expected) in cases {
        assert_eq!(redacted(&text), expected, "{text:?}");
    }
}

#[test]
fn a_secret_is_found_behind_escapes_colours_and_hidden_characters() {
    let (token, marker) = (token(), "[redacted:github_token]");
    assert_eq!(redacted(&format!("\u{1b}[32m{token}\u{1b}[0m.")), format!("{marker}."));
    assert_eq!(redacted(&token.replacen('a', "a\u{e0020}", 3)), marker);
    assert_eq!(redacted(&format!("?t%3D{token}&x{token}")), format!("?t%3D{marker}&x{token}"));
    let nested = |text: &str| (0..3).fold(format!("key:\n{text}\n"), |text, _| Value::from(text).to_string());
    assert_eq!(redacted(&nested(&token)), nested(marker));
    assert_eq!(redacted(&nested("ann@example.com")), nested("[redacted:email]"));
    assert_eq!(redacted(&nested("own \"quoted\" secret")), nested("[redacted:gateway_secret]"));
    assert_eq!(redacted(r"db:\/\/ann:h4x0r!@db\/main"), r"db:\/\/ann:[redacted:url_password]@db\/main");
}

#[test]
fn a_private_key_goes_whole_even_if_it_is_cut_short() {
    let key = format!("-----BEGIN RSA PRIVATE KEY-----\n{}", format!("{}\n", "MIIE".repeat(16)).repeat(3));
    let whole = format!("{key}AB==\n-----END RSA PRIVATE KEY-----");
    assert_eq!(redacted(&format!("{whole}\nnext")), "[redacted:private_key]\nnext");
    assert_eq!(redacted(&format!("{key}and so on")), "[redacted:private_key]\nand so on");
    assert_eq!(redacted(&Value::from(whole).to_string()), "\"[redacted:private_key]\"");
    let mention = "It starts with -----BEGIN PRIVATE KEY----- and is long.";
    assert_eq!(redacted(mention), mention);
}

#[test]
fn a_private_key_goes_whatever_starts_its_lines() {
    let lines = [
        "-----BEGIN PRIVATE KEY-----",
        &"MIIE".repeat(16),
        &"MIIE".repeat(16),
        "AB==",
        "-----END PRIVATE KEY-----",
    ];
    for start in ["-", "> ", "    12\t", "   7→", "# "] {
        let text: String = lines.iter().map(|line| format!("{start}{line}\n")).collect();
        assert_eq!(redacted(&text), format!("{start}[redacted:private_key]\n"));
    }
}

#[test]
fn hidden_text_beside_or_around_a_secret_does_not_hide_it() {
    let (token, key_id) = (token(), format!("AKIA{}", "A1B2".repeat(4)));
    assert_eq!(redacted(&format!("ID={key_id}\0HOME=/")), "ID=[redacted:aws_access_key]HOME=/");
    assert_eq!(redacted(&format!("token\u{1b}[1m{token}")), "token[redacted:github_token]");
    let link = Value::from(format!("\u{1b}]8;;https://x/?t={token}\u{7}link")).to_string();
    let only_secrets = Scanner::new(vec![Detector::Secrets], Vec::new(), &[]);
    assert_eq!(redacted_json(&only_secrets, &link), link.replace(&token, "[redacted:github_token]"));
}

#[test]
fn a_file_in_base64_stays_whole() {
    let image = format!("{0}+AIza{0}", "iVBO".repeat(256));
    assert_eq!(redacted(&image), image);
}

#[test]
fn personal_data_must_pass_its_checks() {
    let cases = [
        ("2026 4111 1111 1111 1111 12/30", "2026 [redacted:card] 12/30"),
        ("3782-822463-10005, 5555555555554444.", "[redacted:card], [redacted:card]."),
        ("DE89 3704 0044 0532 0130 00 EUR", "[redacted:iban] EUR"),
        ("GB82WEST12345698765432", "[redacted:iban]"),
        ("SSN 123-45-6789", "SSN [redacted:ssn]"),
        ("<josé.o'neil+x@mail.example.org>.", "<[redacted:email]>."),
    ];
    for (text, expected) in cases {
        assert_eq!(redacted(text), expected);
    }
    let harmless = "4111111111111112 1735689600004 0.4111111111111111 DE89370400440532013001 DE893704004405320130000 \
                    000-45-6789 1-123-45-6789 logo@2x.png git@example.com:a/b pkg@1.2.3 db://user:${PASSWORD}@db";
    assert_eq!(redacted(harmless), harmless);
}

#[test]
fn numbers_and_blobs_stay_and_a_members_name_can_give_a_secret_away() {
    let blob = "/E123456".repeat(32);
    let same = format!(r#"{{"card":4111111111111111,"n":1E123456,"data":"{blob}"}}"#);
    assert_eq!(redacted_json(&scanner(), &same), same);
    let json = format!(r#"{{"SecretAccessKey": "{}"}}"#, "a1/B".repeat(10));
    assert_eq!(redacted_json(&scanner(), &json), r#"{"SecretAccessKey": "[redacted:aws_secret_key]"}"#);
}

#[test]
fn the_marker_is_recognised_however_it_is_escaped() {
    assert!(has_marker(br#"{"a":"x [redacted:aws_access_key]"}"#) && has_marker(br#""\u005bredacted:a]""#));
    assert!(!has_marker(br#"["[redacted]", "[redacted:", "a]"]"#));
}

/// A piece of a string, as it comes and as it must leave.
fn piece() -> impl Strategy<Value = (String, String)> {
    let found = |text: String, kind: &str| Just((format!(" {text} "), format!(" [redacted:{kind}] ")));
    prop_oneof![
        6 => "[a-m \"/\n\t{}:,é😀]{0,12}".prop_map(|text| (text.clone(), text)),
        1 => Just((r" \ ".into(), r" \ ".into())),
        1 => found(token(), "github_token"),
        1 => found("4111-1111-1111-1111".into(), "card"),
        1 => found("E123456".into(), "employee"),
        1 => prop_oneof![Just("\u{e0041}"), Just("\u{202e}"), Just("\u{1b}[0m"), Just("\u{8}")]
            .prop_map(|hidden| (hidden.into(), String::new())),
    ]
}

/// A JSON string before and after. The seed decides how each character is escaped.
fn string() -> impl Strategy<Value = (String, String)> {
    (prop::collection::vec(piece(), 0..6), any::<u64>()).prop_map(|(pieces, seed)| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut write = |character: char| match character {
            _ if random.u8(..5) == 0 => {
                character.encode_utf16(&mut [0; 2]).iter().map(|it| format!("\\u{it:04X}")).collect()
            }
            '/' if random.bool() => r"\/".to_owned(),
            _ => {
                let quoted = Value::from(character.to_string()).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
        };
        let (mut before, mut after) = (String::new(), String::new());
        for (text, expected) in pieces {
            let written: Vec<String> = text.chars().map(&mut write).collect();
            before += &written.concat();
            after += &match (text == expected, &written[..]) {
                (true, _) => written.concat(),
                (false, [space, .., last_space]) if !expected.is_empty() => {
                    [space, expected.trim(), last_space].concat()
                }
                _ => String::new(),
            };
        }
        (format!("\"{before}\""), format!("\"{after}\""))
    })
}

fn document() -> impl Strategy<Value = (String, String)> {
    let scalars = ["1.0", "4111111111111111", "123456789012345678901234567890", "1E123456", "null", "true"];
    let scalar = prop::sample::select(scalars.to_vec()).prop_map(|text| (text.to_owned(), text.to_owned()));
    prop_oneof![3 => string(), 1 => scalar].prop_recursive(4, 32, 4, |value| {
        let join = |parts: Vec<(String, String)>, [open, close]: [&str; 2]| {
            let (before, after): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
            (format!("{open}{}{close}", before.join(" ,\n")), format!("{open}{}{close}", after.join(" ,\n")))
        };
        let member = (string(), value.clone())
            .prop_map(|(key, value)| (key.0 + ": " + &value.0, key.1 + ": " + &value.1));
        prop_oneof![
            prop::collection::vec(value, 0..4).prop_map(move |items| join(items, ["[", "]"])),
            prop::collection::vec(member, 0..4).prop_map(move |members| join(members, ["{", "}"])),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Config::with_cases(300) })]

    #[test]
    fn only_what_matches_changes_and_every_other_byte_stays((before, after) in document()) {
        prop_assert_eq!(redacted_json(&scanner(), &before), after);
    }

    #[test]
    fn any_text_leaves_valid_json(parts in prop::collection::vec(prop::sample::select(vec![
        "\\", "\\\\", "\\u", "d83d", "\\udb40\\udc41", "\"", "n", "\u{1b}", "[", "]", "m", "\u{7}", "\u{fe0f}", "é", "@",
        "a.bc", "://", ":", "pw1", "E123456", "4111111111111111", " ", "\",\"", "authorization: basic ", "Z2F0ZXdheTpzZWNyZXQ",
    ]), 0..24)) {
        let json = serde_json::to_string(&parts.concat().split("\",\"").collect::<Vec<_>>()).unwrap();
        let [before, after] = [json.clone(), redacted_json(&scanner(), &json)].map(|it| serde_json::from_str::<Vec<String>>(&it));
        prop_assert_eq!(after.unwrap().len(), before.unwrap().len());
    }
}
