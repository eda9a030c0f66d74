//! Runs the quick start's commands as written, but for its ports, and an `npx` that downloads nothing.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::blocks;
use crate::support::*;

const SERVE: &str = "trunkline serve &\n";
const SERVE_ON_FREE_PORTS: &str = r#"trunkline serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 2> serve.log &
trap 'kill %1; wait' EXIT
until ADDRESS=$(grep '"listener":"mcp"' serve.log | grep -o '127[0-9.:]*'); do sleep 0.05; done
"#;

#[test]
fn the_quick_start_works_as_written() {
    let steps = blocks(&std::fs::read_to_string(repo().join("docs/quick-start.md")).unwrap(), "sh").concat();
    assert_has(&steps, SERVE);
    let script = steps.replace(SERVE, SERVE_ON_FREE_PORTS).replace("127.0.0.1:8080", "$ADDRESS");
    let server = repo().join(".tools/node/node_modules/.bin/mcp-server-filesystem");
    let npx = format!(
        "#!/bin/sh\n[ \"$2\" = @modelcontextprotocol/server-filesystem ] && shift 2 && exec '{}' \"$@\"\n",
        server.display()
    );
    let setup = Setup::empty().file("bin/npx", npx);
    std::fs::set_permissions(setup.path("bin/npx"), std::fs::Permissions::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink(binary(), setup.path("bin/trunkline")).unwrap();

    let mut shell = Command::new("bash");
    shell.args(["-ec", &script]).current_dir(setup.path("")).env("XDG_STATE_HOME", setup.path("state"));
    let shell = Process::start(
        shell.env("PATH", format!("{}:{}", setup.path("bin").display(), std::env::var("PATH").unwrap())),
    );
    shell.close_input();
    // Five of the commands each start Node.
    let output = shell.wait_up_to(PATIENCE * 5);

    assert_eq!(output.status, 0, "{}\n{}", output.stdout, output.stderr);
    assert_eq!(
        output.stdout.lines().filter(|line| *line == "Hello from trunkline.").count(),
        2,
        "{}",
        output.stdout
    );
    assert_has(&output.stdout, "files__write_file: deny");
    assert_has(
        parse(output.stdout.lines().last().unwrap())["content"][0]["text"].as_str().unwrap(),
        "Hello from trunkline.",
    );
}
