//! The manual is true: its configs load, its commands parse, its links lead somewhere, and its quick start runs.

mod approvals_and_audit;
mod isolation;
mod quick_start;
mod reference;
mod rollout;

use std::path::PathBuf;

use regex::Regex;

use crate::support::*;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(repo().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths =
        docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain([repo().join("README.md")]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks(text: &str, language: &str) -> Vec<String> {
    let fenced = Regex::new(&format!(r"(?ms)^ *```{language}\n(.*?)^ *```")).unwrap();
    fenced.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// A folder with the files that configs in the manual name.
fn with_named_files() -> Setup {
    let certificates = Certificates::generate();
    let api =
        json!({"openapi": "3.1.0", "servers": [{"url": "http://127.0.0.1:1"}], "paths": {"/a": {"get": {}}}});
    let key = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "A".repeat(43)}]});
    Setup::empty()
        .file("cert.pem", &certificates.cert)
        .file("key.pem", &certificates.key)
        .file("ca.pem", &certificates.ca)
        .file("jwks.json", key.to_string())
        .file("secret.txt", "s".repeat(40))
        .file("openapi.yaml", api.to_string())
}

#[test]
fn every_config_loads() {
    let (variable, mut checked) = (Regex::new(r"\$\{([A-Z_][A-Z0-9_]*)\}").unwrap(), 0);
    let folder = with_named_files();
    for (path, text) in pages() {
        for config in blocks(&text, "yaml") {
            let setup = folder.clone().file(CONFIG_FILE, &config);
            let setup = variable
                .captures_iter(&config)
                .fold(setup, |setup, name| setup.env(&name[1], &"v".repeat(40)));
            let output = setup.run(&["check"]);
            assert_eq!(output.status, 0, "in {}:\n{config}\n{}", path.display(), output.stderr);
            checked += 1;
        }
    }
    assert!(checked > 20, "only {checked} configs were found");
}

#[test]
fn every_command_and_flag_exists() {
    let (command, flag) = (
        Regex::new(r"(?m)(?:^|`|\$\()trunkline ((?:key|store) [a-z]+|[a-z]+)([^`\n|]*)").unwrap(),
        Regex::new(r" (--[a-z-]+)").unwrap(),
    );
    let (mut helps, mut checked) = (std::collections::HashMap::new(), 0);
    for (path, text) in pages() {
        let inline = text.lines().filter(|line| !line.starts_with("trunkline ")).map(String::from);
        for line in blocks(&text, "sh").into_iter().chain(inline) {
            for found in command.captures_iter(&line) {
                let help = helps.entry(found[1].to_owned()).or_insert_with(|| {
                    Setup::empty().run(&["help"].into_iter().chain(found[1].split(' ')).collect::<Vec<_>>())
                });
                assert_eq!(help.status, 0, "in {}: {}", path.display(), &found[0]);
                flag.captures_iter(&found[2]).for_each(|flag| assert_has(&help.stdout, &flag[1]));
                checked += 1;
            }
        }
    }
    assert!(checked > 20, "only {checked} commands were found");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^):#]+)(?:#[^)]*)?\)").unwrap();
    let readme = std::fs::read_to_string(repo().join("README.md")).unwrap();
    for (path, text) in pages() {
        for target in link.captures_iter(&text) {
            assert!(path.with_file_name(&target[1]).exists(), "{} links to {}", path.display(), &target[1]);
        }
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || readme.contains(&format!("(docs/{name})")),
            "the README leaves out {name}"
        );
    }
}
