//! MCP servers that are down, take secrets or ask questions.

use serde_json::{Value, json};

use crate::desk::{Desk, Reply, asked, feed, run, say};

const SERVER: &str = include_str!("format-1/server.sh");

#[test]
fn servers_that_cannot_be_used_are_named_and_the_others_work() {
    let desk = Desk::new([Reply::Calls(vec![("notes__look", json!({})), ("old__find", json!({}))])]);
    desk.write("server.sh", SERVER);
    let servers = json!({
        "notes": {"command": "sh", "args": ["server.sh"]},
        "crm": {"command": "./no-such-program"},
        "old": {"type": "sse", "url": "http://office.invalid/sse"},
    });
    desk.write("mcp.json", json!({"mcpServers": servers}).to_string());
    let send =
        |allowed| desk.run(&["send", "s", "go", "--mcp-config=mcp.json", "--discoverable=crm", "--allow", allowed]);

    send("notes__lock").fails(2, "notes__lock");
    let sent = send("notes__look,crm__find");
    assert_eq!(sent.err.matches("Going on without \"crm\"").count(), 1, "{}", sent.err);
    sent.fails(0, "\"old\" uses the legacy SSE transport");
    let told = desk.last_request()["messages"].to_string();
    assert!(told.contains("Seen by the server.") && told.contains("legacy SSE"), "{told}");
}

#[test]
fn a_chat_takes_up_a_server_that_returns() {
    let desk = Desk::scripted(|request| match asked(request) {
        Some(text) if text.contains("mend") => Reply::Call("run_command", json!({"command": "mv spare.sh server.sh"})),
        Some(_) => Reply::Call("notes__look", json!({})),
        None => say("done"),
    });
    desk.write("spare.sh", SERVER);
    desk.write(
        "buffaly.toml",
        "allow = ['run_command', 'notes__look']\n[mcp.notes]\ncommand = 'sh'\nargs = ['server.sh']",
    );

    feed(desk.start(&["chat", "s"]), format!("mend\n{}", "look\n".repeat(10))).fails(0, "\"notes\" is working now");
    assert!(desk.last_request()["messages"].to_string().contains("Seen by the server."));
}

#[test]
fn a_secret_by_name_reaches_its_server_and_nothing_else() {
    let desk = Desk::new([Reply::Call("run_command", json!({"command": "echo \"<$NOTES>\""}))]);
    desk.write("server.sh", SERVER);
    let server = "[mcp.notes]\ncommand = 'sh'\nargs = ['server.sh']\nenv = { SUBJECT = '${secret:NOTES}' }";
    desk.write("buffaly.toml", format!("allow = ['run_command']\n{server}"));

    run(desk.command(&["send", "s", "go"]).env("NOTES", "open sesame")).ok();
    let sent = desk.last_request().to_string();
    assert!(sent.contains("Has the [secret].") && sent.contains("<>") && !sent.contains("sesame"), "{sent}");
    desk.run(&["send", "s", "go"]).fails(0, "needs the secret \"NOTES\", which is not set");
}

#[test]
fn a_servers_question_is_answered_by_another_command() {
    let server = Desk::scripted(|request| {
        let form = json!({"type": "object", "properties": {"seats": {"type": "integer"}}});
        let question =
            json!({"method": "elicitation/create", "params": {"message": "How many?", "requestedSchema": form}});
        let result = match (request["method"].as_str().unwrap(), &request["params"]["inputResponses"]["table"]) {
            ("server/discover", _) => json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
                "ttlMs": 0, "cacheScope": "private",
            }),
            ("tools/list", _) => json!({"tools": [{"name": "book", "inputSchema": {"type": "object"}}]}),
            (_, Value::Null) => json!({"resultType": "input_required", "inputRequests": {"table": question}}),
            (_, answer) => {
                json!({"content": [{"type": "text", "text": format!("Booked {}.", answer["content"]["seats"])}]})
            }
        };
        Reply::Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    });
    let desk = Desk::new([Reply::Call("inn__book", json!({}))]);
    let settings =
        format!("allow = ['inn__book']\ntools = ['inn__book']\n[mcp.inn]\nurl = '{}'\nmay-ask = true", server.url);
    desk.write("buffaly.toml", settings);

    desk.run(&["send", "s", "go"]).fails(3, "How many?");
    let status = desk.status("s");
    desk.run(&["approve", "s", status["approvals"][0]["id"].as_str().unwrap(), "--arguments", r#"{"seats": 4}"#]).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert!(desk.last_request()["messages"].to_string().contains("Booked 4."));
}
