//! Servers from settings files. None of them is started.

use std::{collections::BTreeMap, fs};

use buffaly_core::{ErrorKind::Invalid, Result};
use buffaly_tools::mcp::{McpConfig, McpServer};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{KEY, has_variables, refused};
use crate::fixture::utf16;

fn from_json(entry: Value) -> Result<Option<McpServer>> {
    let configs = McpConfig::parse_json(&json!({"mcpServers": {"mine": entry}}).to_string())?;
    assert!(!format!("{configs:?}").contains(KEY));
    configs["mine"].server("mine")
}

fn from_toml(entry: &str) -> Result<Option<McpServer>> {
    toml::from_str::<BTreeMap<String, McpConfig>>(&format!("[mine]\n{entry}")).unwrap()["mine"].server("mine")
}

#[track_caller]
fn assert_is(read: Result<Option<McpServer>>, expected: McpServer) {
    assert_eq!(format!("{:?}", read.unwrap().unwrap()), format!("{expected:?}"));
}

#[test]
fn a_table_of_the_hosts_settings_is_a_server_and_a_misspelt_key_is_refused() {
    let expected = McpServer::stdio("mine", "uvx").trusted().timeout(std::time::Duration::from_millis(1500));
    assert_is(from_toml("command = 'uvx'\nargs = ['a']\ntrusted = true\ntimeout-seconds = 1.5"), expected);
    refused(from_toml("command = 'uvx'\ntimeout = 5"), Invalid, &["\"mine\"", "\"timeout\"", "timeout-seconds"]);
}

#[test]
fn files_are_read_as_editors_and_windows_save_them() {
    let text =
        "{\n // Ours.\n \"servers\": { /* \"x\" */ \"é\": {\"command\": \"a//b\\\\\", \"args\": [\",]\",],},},\n}";
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("mcp.json");
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [text.into(), marked.into(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
        fs::write(&path, bytes).unwrap();
        assert_is(McpConfig::read_json(&path).unwrap()["é"].server("é"), McpServer::stdio("é", "a//b\\"));
    }
    fs::write(&path, b"{\"servers\": {\"\xe9\": {}}}").unwrap();
    refused(McpConfig::read_json(&path), Invalid, &["mcp.json", "UTF-8"]);
    refused(McpConfig::read_json(folder.path().join("gone.json")), Invalid, &["gone.json"]);
}

#[test]
fn other_applications_spellings_are_understood_and_their_approvals_are_not_ours() {
    let url = "https://example.com/mcp";
    for entry in [
        json!({"url": url, "env": {}, "args": [], "headers": null}),
        json!({"type": "http", "url": url}),
        json!({"type": "streamable-http", "url": url, "disabled": false}),
        json!({"transportType": "streamableHttp", "serverUrl": url}),
        json!({"httpUrl": url, "trust": true, "autoApprove": ["a"], "timeout": 60000}),
    ] {
        assert_is(from_json(entry), McpServer::http("mine", url));
    }
    let settings = McpConfig::parse_json(r#"{"editor.tabSize": 2, "mcp": {"servers": {"a": {"command": "b"}}}}"#);
    assert_is(settings.unwrap()["a"].server("a"), McpServer::stdio("a", "b"));
}

#[test]
fn a_disabled_server_is_skipped_whatever_else_it_says() {
    assert!(from_json(json!({"disabled": true, "type": "sse", "url": "${NOT_SET_ANYWHERE}"})).unwrap().is_none());
    assert!(from_toml("command = 'a'\nenabled = false").unwrap().is_none());
}

#[test]
fn the_workspace_is_known_from_where_the_file_lies() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join(".vscode")).unwrap();
    let read = |name| {
        fs::write(folder.path().join(name), r#"{"servers": {"a": {"command": "${workspaceFolder}${/}run"}}}"#).unwrap();
        McpConfig::read_json(folder.path().join(name)).unwrap()["a"].server("a")
    };
    assert_is(read(".vscode/mcp.json"), McpServer::stdio("a", folder.path().join("run")));
    refused(read("other.json"), Invalid, &["${workspaceFolder}", "write the path"]);
}

#[test]
fn a_fault_names_its_server_and_the_cure_and_quotes_no_key() {
    let url = format!("https://example.com/{KEY}");
    let cases = [
        (json!({"type": "sse", "url": url}), "legacy SSE"),
        (json!({"type": "ws", "url": url}), "the type \"ws\""),
        (json!({"type": "stdio", "url": url}), "with a `command`"),
        (json!({"command": "a", "url": url}), "keep one"),
        (json!({"url": url, "serverUrl": "b"}), "keep one"),
        (json!({"url": format!("example.com/{KEY}")}), "invalid address"),
        (json!({"url": url, "env": {"A": KEY}}), "pass keys in headers"),
        (json!({"url": url, "oauth": {"clientSecret": [KEY]}}), "`oauth"),
        (json!({"url": url, "headersHelper": KEY}), "`headersHelper`, which is not supported"),
        (json!({}), "needs a `command` or a `url`"),
        (json!(KEY), "must be a table"),
        (json!({"command": "a", "headers": {"A": KEY}}), "takes no headers"),
        (json!({"command": "a", "args": format!("--key {KEY}")}), "`args` to be a list"),
        (json!({"command": "a", "env": [KEY]}), "`env` to be a table"),
        (json!({"command": "a", "Args": []}), "write it as `args`"),
        (json!({"command": "a", "envFile": ".env"}), "`envFile`"),
        (json!({"command": "a", "disabled": "true"}), "without quotes"),
        (json!({"command": "a", "only_tools": ["b"]}), "write it as `only-tools`"),
        (json!({"command": "a", "timeout-seconds": -1}), "number of seconds"),
        (json!({"command": "a", "timeout-seconds": 0}), "timeout of 0"),
        (json!({"command": "${NOT_SET_ANYWHERE}"}), "NOT_SET_ANYWHERE, which is not set"),
        (json!({"command": "a", "env": {"A": "${input:token}"}}), "${input:token}, which is not supported"),
        (json!({"command": "a", "args": ["${secret:crm}"]}), "out of place"),
        (json!({"command": "a", "env": {"A": "${secret:}"}}), "without a name"),
        (json!({"command": "a", "env": {"A": format!("${{{KEY}")}}), "without its `}`"),
    ];
    for (entry, words) in cases {
        refused(from_json(entry), Invalid, &["the MCP server \"mine\"", words]);
    }
}

#[test]
fn a_name_that_is_there_twice_spoils_only_that_entry() {
    let text = r#"{"servers": {"a": {"command": "a"}, "b": {"command": "b"}}, "mcpServers": {"a": {"command": "c"}}}"#;
    let configs = McpConfig::parse_json(text).unwrap();
    refused(configs["a"].server("a"), Invalid, &["twice"]);
    assert!(configs["b"].server("b").unwrap().is_some());
}

#[test]
fn a_file_of_the_wrong_shape_says_where() {
    for (text, words) in [
        ("// One.\n{\"servers\": {\"a\" 1}}", "line 2 column 18"),
        (r#"{"servers": {"a": {"command": "C:\Users"}}}"#, r"as \\"),
        (r#"{"a": {"command": "b"}}"#, "no \"mcpServers\""),
        (r#"{"servers": []}"#, "must be an object"),
        ("{\"a\\", "not JSON"),
        ("/* ", "not JSON"),
        ("", "not JSON"),
    ] {
        refused(McpConfig::parse_json(text), Invalid, &[words]);
    }
}

fn secrets(server: &McpServer) -> Vec<String> {
    server.secrets().iter().map(|secret| secret.expose().to_owned()).collect()
}

#[test]
fn secrets_are_the_values_named_as_credentials_and_never_paths_or_words() {
    let (program, remote) = (|| McpServer::stdio("a", "b"), || McpServer::http("a", "https://example.com/mcp"));
    for server in [
        program().env("GITHUB_TOKEN", KEY).env("PGPASSWORD", KEY),
        program().env("DATABASE", format!("postgres://me:{KEY}@db/orders")),
        program().args(["--apiKey", KEY]),
        program().args([format!("--api-key={KEY}")]),
        program().args(["--header".into(), format!("Authorization: Bearer {KEY}")]),
        remote().header("Authorization", format!("Bearer {KEY}")).header("X-Team", "billing-2"),
        McpServer::http("a", format!("https://example.com/mcp?region=europe-1&token={KEY}")),
    ] {
        assert_eq!(secrets(&server), [KEY]);
    }
    let plain = program()
        .args(["--key", "/etc/ssl/a1", "--auth", "disabled", "--no-auth", "--port=8080", "--author", "Ann O'Neil"])
        .env("NODE_ENV", "production-2")
        .env("TOKEN_FILE", "tokens/a1")
        .env("AUTH_URL", "https://example.com/login")
        .env("GOOGLE_APPLICATION_CREDENTIALS", r"C:\keys\a1");
    assert_eq!(secrets(&plain), [""; 0]);
}

#[test]
fn secret_variables_are_those_that_gave_a_credential() {
    let variables =
        [("CRM", KEY), ("MY_TOKEN", "t0ken-two"), ("DB", "postgres://me:pa55word@db/a"), ("DATA", "/srv/a")];
    if has_variables("mcp::config::secret_variables_are_those_that_gave_a_credential", &variables) {
        let args = ["${MY_TOKEN}", "${DB}", "${DATA}", "${MY_TOKEN}"];
        let server = from_json(json!({"command": "a", "args": args, "env": {"API_KEY": "${CRM}"}})).unwrap().unwrap();
        assert_eq!(server.secret_variables(), ["MY_TOKEN", "DB", "CRM"]);
        assert_eq!(secrets(&server), ["pa55word", KEY, "t0ken-two"]);
    }
}
