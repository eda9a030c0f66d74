//! The commands and their flags. Doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::error::CliError;
use crate::call_log::{Dimension, outcome_names};
use crate::config::{Config, HttpUrl, Listen, TimeSpan};
use crate::discovery;
use crate::telemetry::secrets;
use crate::wire::json::{Json, Kind};

/// Puts MCP servers and REST APIs behind one endpoint.
#[derive(Parser)]
#[command(name = "trunkline", version, after_help = examples(&[
    "demo", "import claude_desktop_config.json > trunkline.yaml", "check --connect", "serve",
]))]
pub struct Arguments {
    /// The config file
    #[arg(
        short,
        long,
        global = true,
        value_name = "FILE",
        env = "TRUNKLINE_CONFIG",
        default_value = "trunkline.yaml"
    )]
    pub config: PathBuf,
    /// Prints JSON, for programs
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    /// Loads the config, and has its secrets masked from now on.
    pub fn load(&self) -> Result<Config, CliError> {
        let config = Config::load(&self.config, Arc::default())?;
        secrets::add(&config.secrets);
        Ok(config)
    }

    /// As `load`, with the Services and addresses that can be found just now.
    pub async fn load_with_discovery(&self) -> Result<Config, CliError> {
        let (config, reports) = discovery::discover(self.load()?).await;
        for report in reports {
            if let Err(error) = report.outcome {
                tracing::warn!(
                    source = report.source,
                    error,
                    "discovery fails, so its upstreams may be missing"
                );
            }
        }
        Ok(config)
    }
}

fn examples(lines: &[&str]) -> String {
    lines.iter().fold("Examples:".into(), |text, line| format!("{text}\n  trunkline {line}"))
}

#[derive(Subcommand)]
pub enum Command {
    /// Runs the gateway
    #[command(after_help = examples(&["serve -c trunkline.yaml", "serve --listen 127.0.0.1:9000 --workers 2", "serve --stdio"]))]
    Serve(ServeArgs),
    /// Runs the gateway with built-in upstreams, and prints what to try
    #[command(after_help = examples(&["demo", "demo --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0"]))]
    Demo(ListenerArgs),
    /// Validates the config
    #[command(after_help = examples(&["check", "check --connect", "check --strict --no-secrets"]))]
    Check(CheckArgs),
    /// Lists the tools, as a caller sees them
    #[command(after_help = examples(&["tools", r#"tools --claims '{"sub": "ann", "groups": ["eng"]}'"#, r#"tools --url http://127.0.0.1:8080 --token "$TOKEN" --json"#]))]
    Tools(GatewayArgs),
    /// Shows the tools by category, or one tool's manual page
    #[command(after_help = examples(&["man", "man files__read_file"]))]
    Man {
        /// The tool whose page to show
        tool: Option<String>,
        /// Lists only this category
        #[arg(long, conflicts_with = "tool")]
        category: Option<String>,
        #[command(flatten)]
        gateway_args: GatewayArgs,
    },
    /// Calls a tool
    #[command(after_help = examples(&["call files__read_file path=README.md", r#"call graph__query --args '{"limit": 5}'"#]))]
    Call(CallArgs),
    /// Prints a config made from a client's MCP settings, with secrets turned into ${NAMES}
    #[command(after_help = examples(&["import claude_desktop_config.json > trunkline.yaml"]))]
    Import {
        /// The client's settings file
        file: PathBuf,
    },
    /// Says which rules decide a call, and where it would go
    #[command(after_help = examples(&[r#"explain --claims '{"sub": "ann"}' billing__refund --args '{"amount": 900}'"#]))]
    Explain(ExplainArgs),
    /// Shows which definitions changed, and accepts them into the lock file
    #[command(after_help = examples(&["pin", "pin --check"]))]
    Pin {
        /// Only compares, and fails if anything differs
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        caller: CallerArgs,
    },
    /// Makes a token for an issuer that has a `secret`, for trying things
    #[command(after_help = examples(&["token --sub ann", r#"token --sub ann --claims '{"groups": ["eng"]}' --ttl 8h"#]))]
    Token(TokenArgs),
    /// Makes, lists and revokes API keys that are kept in the store
    #[command(subcommand, after_help = examples(&["key new --sub ci", "key list"]))]
    Key(KeyCommand),
    /// Ends a user's signed-in clients, personal keys and browser sign-ins
    #[command(after_help = examples(&["revoke --sub ann@example.com"]))]
    Revoke {
        /// The user's `sub`, or their email
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        sub: String,
        /// Also disconnects their accounts at upstreams, as for someone who has left
        #[arg(long)]
        connections: bool,
    },
    /// Connects your account at an upstream, for a gateway on this machine with no `auth`
    #[command(after_help = examples(&["connect linear", "connect linear --no-browser --port 9000"]))]
    Connect(ConnectArgs),
    /// Revokes and forgets what `connect` got
    #[command(after_help = examples(&["disconnect linear"]))]
    Disconnect {
        /// The upstream
        name: String,
    },
    /// Prints a link that signs one browser in to the console, within 5 minutes
    #[command(after_help = examples(&["console", r#"console --claims '{"sub": "ann", "groups": ["eng"]}'"#]))]
    Console {
        /// Who it signs in [default: an admin]
        #[arg(long, value_name = "JSON", value_parser = json_object)]
        claims: Option<Json>,
    },
    /// Lists calls from the call log, newest first
    #[command(after_help = examples(&["calls --tool billing__refund", "calls --sub ann@example.com --outcome error --since 2h", "calls --since 2027-01-01 --json"]))]
    Calls {
        #[command(flatten)]
        filter: CallLogArgs,
        /// The most calls to list [default: 50, or all with --json]
        #[arg(long, value_name = "COUNT")]
        limit: Option<NonZeroUsize>,
    },
    /// Counts the tool calls in the call log
    #[command(after_help = examples(&["usage --by team", "usage --by user --tool 'billing__*' --since 7d --json"]))]
    Usage {
        /// What to count by
        #[arg(long, default_value = "tool")]
        by: Dimension,
        #[command(flatten)]
        filter: CallLogArgs,
    },
    /// Looks after the store
    #[command(subcommand, after_help = examples(&["store reseal"]))]
    Store(StoreCommand),
    /// Signs in to a running gateway through the browser, for --url and `bridge`
    #[command(after_help = examples(&["login https://mcp.example.com", "login https://mcp.example.com --scope files.write"]))]
    Login(LoginArgs),
    /// Revokes and forgets the tokens that `login` got
    #[command(after_help = examples(&["logout https://mcp.example.com"]))]
    Logout {
        /// The gateway
        url: HttpUrl,
    },
    /// Serves a running gateway on standard input and output, for a client that can't sign in
    #[command(after_help = examples(&["bridge https://mcp.example.com/mcp"]))]
    Bridge {
        /// The gateway, or one of its endpoints
        url: HttpUrl,
        /// A token or API key, in place of those that `login` got [env: TRUNKLINE_TOKEN]
        #[arg(long)]
        token: Option<String>,
    },
    /// Prints the config's JSON Schema
    #[command(after_help = examples(&["schema > trunkline.schema.json"]))]
    Schema,
    /// Prints a shell's completion script
    #[command(after_help = examples(&["completions bash > trunkline.bash"]))]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Makes a key for a service, and prints it this once
    #[command(after_help = examples(&["key new --sub ci", r#"key new --sub ci --claims '{"groups": ["bots"]}' --ttl 7d --json"#]))]
    New(NewKeyArgs),
    /// Lists the keys, personal ones too
    #[command(after_help = examples(&["key list", "key list --json"]))]
    List,
    /// Ends a key, at every replica within seconds
    #[command(after_help = examples(&["key revoke 5f0c2a9e41d7b3c8"]))]
    Revoke {
        /// Its id, or the key itself
        id: String,
    },
}

#[derive(Args)]
pub struct NewKeyArgs {
    /// Who the key signs in
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub sub: String,
    /// More claims, such as `groups` and `scopes`
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub claims: Option<Json>,
    /// How long it lasts [default: 30d, or `max_ttl` if that is less]
    #[arg(long, value_name = "DURATION")]
    pub ttl: Option<TimeSpan>,
    /// The one endpoint that it opens
    #[arg(long, value_name = "NAME")]
    pub endpoint: Option<String>,
    /// What it is for, to show in lists
    #[arg(long, value_name = "TEXT")]
    pub name: Option<String>,
}

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Seals every row with the first `cluster.secret`, so that the others can be dropped
    #[command(after_help = examples(&["store reseal"]))]
    Reseal {
        /// Deletes the rows that no listed secret opens, for when their secret is lost
        #[arg(long)]
        drop_unreadable: bool,
        /// Lets --drop-unreadable go ahead even if that deletes every row
        #[arg(long, requires = "drop_unreadable")]
        all: bool,
    },
}

/// Which calls of the call log a command is about.
#[derive(Args)]
pub struct CallLogArgs {
    /// How far back to look: a duration such as 24h, or a date or time in UTC [default: all that is kept]
    #[arg(long, value_name = "WHEN", value_parser = time_since)]
    pub since: Option<Duration>,
    /// Only this user's calls, by their `sub` or email
    #[arg(long, alias = "user", value_name = "NAME")]
    pub sub: Option<String>,
    /// Only calls to this tool, or to those that match a glob
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
    /// Only this team's calls
    #[arg(long, value_name = "NAME")]
    pub team: Option<String>,
    /// Only calls to this upstream
    #[arg(long, value_name = "NAME")]
    pub upstream: Option<String>,
    /// Only calls that ended so: `ok`, a code such as `denied`, or `error` for any failure
    #[arg(long, value_name = "NAME", hide_possible_values = true, value_parser = PossibleValuesParser::new(outcome_names()))]
    pub outcome: Option<String>,
}

#[derive(Args)]
pub struct LoginArgs {
    /// The gateway
    pub url: HttpUrl,
    /// One more scope to ask for; may be repeated
    #[arg(long, value_name = "NAME")]
    pub scope: Vec<String>,
    /// Only prints the address to open
    #[arg(long)]
    pub no_browser: bool,
    /// The loopback port that the browser returns to, as for an SSH tunnel [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    /// A client id, where clients can't register themselves. Its redirect URI is http://127.0.0.1/callback
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
}

#[derive(Args)]
pub struct ConnectArgs {
    /// The upstream
    pub name: String,
    /// Only prints the address to open
    #[arg(long)]
    pub no_browser: bool,
    /// The loopback port that the browser returns to [default: that of `listen` with a `client_id`, else a free one]
    #[arg(long)]
    pub port: Option<u16>,
}

#[derive(Args)]
pub struct ListenerArgs {
    /// Where callers connect, in place of `listen`; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<Listen>,
    /// Where metrics, health and the status page are, in place of `admin.listen`
    #[arg(long, value_name = "ADDRESS")]
    pub admin_listen: Option<Listen>,
    /// Threads that serve calls [default: one a core]
    #[arg(long, value_name = "COUNT")]
    pub workers: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct ServeArgs {
    #[command(flatten)]
    pub listeners: ListenerArgs,
    /// Serves one client on standard input and output, and opens no listener unless asked
    #[arg(long)]
    pub stdio: bool,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Also reaches each upstream, says what is wrong, and runs the config's `tests`
    #[arg(long)]
    pub connect: bool,
    /// Fails on warnings too
    #[arg(long)]
    pub strict: bool,
    /// Makes up the variables and secret files that are missing, as for a pull request
    #[arg(long, conflicts_with = "connect")]
    pub no_secrets: bool,
    #[command(flatten)]
    pub caller: CallerArgs,
}

/// Who a command acts as.
#[derive(Args)]
pub struct CallerArgs {
    /// The caller's claims, when working from the config [default: anonymous]
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub claims: Option<Json>,
    /// The caller's token or API key. With --url, it replaces TRUNKLINE_TOKEN and those that `login` got
    #[arg(long, conflicts_with = "claims")]
    pub token: Option<String>,
    /// A header that the caller sends, as for `forward_headers`; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    header_lines: Vec<String>,
}

impl CallerArgs {
    pub fn is_given(&self) -> bool {
        self.claims.is_some() || self.token.is_some() || !self.header_lines.is_empty()
    }

    /// The headers of `--header`. They are parsed here, since clap's own error would show a value that may be secret.
    pub fn headers(&self) -> Result<HeaderMap, CliError> {
        let parse = |line: &String| {
            let (name, value) = line.split_once([':', '='])?;
            Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
        };
        let invalid =
            || CliError::Usage("write --header 'Name: value', with no line break in the value".into());
        self.header_lines.iter().map(|line| parse(line).ok_or_else(invalid)).collect()
    }
}

/// Whether a command works from the config or against a running gateway, and as whom.
#[derive(Args)]
pub struct GatewayArgs {
    /// A running gateway to use, in place of the config
    #[arg(long, conflicts_with = "claims")]
    pub url: Option<HttpUrl>,
    #[command(flatten)]
    pub caller: CallerArgs,
}

#[derive(Args)]
pub struct CallArgs {
    /// The tool's exposed name
    pub tool: String,
    /// Arguments. A value is text, unless the tool's schema says otherwise
    #[arg(value_name = "NAME=VALUE")]
    pub pairs: Vec<String>,
    /// Arguments as a JSON object; pairs are added to it
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub args: Option<Json>,
    #[command(flatten)]
    pub gateway_args: GatewayArgs,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// The tool's exposed name
    pub tool: String,
    #[command(flatten)]
    pub caller: CallerArgs,
    /// The call's arguments, for rules that read them
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub args: Option<Json>,
    /// The labels that the caller has seen, with commas between them [default: none]
    #[arg(long, value_name = "LABELS", value_delimiter = ',')]
    pub seen: Vec<String>,
}

#[derive(Args)]
pub struct TokenArgs {
    /// Who the token signs in
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub sub: String,
    /// More claims. `iss` picks the issuer, if there are several
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub claims: Option<Json>,
    /// How long it lasts
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    pub ttl: TimeSpan,
}

pub fn token_or_from_environment(flag: Option<&str>) -> Option<String> {
    flag.map(String::from).or_else(|| std::env::var("TRUNKLINE_TOKEN").ok().filter(|token| !token.is_empty()))
}

fn time_since(text: &str) -> Result<Duration, &'static str> {
    if let Ok(TimeSpan(duration)) = text.parse() {
        return Ok(duration);
    }
    let time = ["", ":00", " 00:00:00"]
        .iter()
        .find_map(|rest| humantime::parse_rfc3339_weak(&format!("{}{rest}", text.trim())).ok());
    let time = time.ok_or(
        "expected a duration such as 24h or 7d, or a date or time in UTC such as 2027-01-31T09:00:00Z",
    )?;
    time.elapsed().map_err(|_| "that time is still to come; times are in UTC")
}

fn json_object(text: &str) -> Result<Json, String> {
    let json = Json::parse(text.to_owned().into())
        .map_err(|message| format!("it is not JSON ({message}); put it in single quotes"))?;
    if json.kind() != Kind::Object || json.is_deeper_than(512) {
        return Err(r#"expected a JSON object, such as '{"name": "value"}'"#.into());
    }
    Ok(json)
}
