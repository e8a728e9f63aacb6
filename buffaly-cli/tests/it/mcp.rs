//! MCP servers that are down, take secrets, ask questions or want a sign-in.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
};

use serde_json::{Value, json};

use crate::desk::{Desk, Reply, asked, feed, run, say};

const SERVER: &str = include_str!("format-1/server.sh");

fn discovered() -> Value {
    json!({
        "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
        "ttlMs": 0, "cacheScope": "private",
    })
}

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
            ("server/discover", _) => discovered(),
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

/// An MCP server with one tool that wants a token, and its authorization server.
fn guarded_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let respond = {
        let origin = origin.clone();
        move |head: &str, request: Value| match head.split(' ').nth(1).unwrap() {
            "/.well-known/oauth-authorization-server" => {
                let [page, token, register] = ["in", "token", "register"].map(|path| format!("{origin}/{path}"));
                (
                    200,
                    json!({"issuer": origin, "authorization_endpoint": page, "token_endpoint": token, "registration_endpoint": register}),
                )
            }
            "/register" => (201, json!({"client_id": "us", "redirect_uris": []})),
            "/token" => (200, json!({"token_type": "Bearer", "access_token": "the-long-token"})),
            "/mcp" if !head.contains("Bearer the-long-token") => (401, json!({})),
            "/mcp" => (
                200,
                json!({"jsonrpc": "2.0", "id": request["id"], "result": match request["method"].as_str() {
                    Some("server/discover") => discovered(),
                    _ => json!({"tools": [{"name": "find", "inputSchema": {"type": "object"}}]}),
                }}),
            ),
            _ => (404, json!({})),
        }
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (mut reader, mut head) = (BufReader::new(&stream), String::new());
            while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap() > 0 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            reader.read_exact(&mut body).unwrap();
            let (status, body) = respond(&head, serde_json::from_slice(&body).unwrap_or_default());
            write!(&stream, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n{body}")
                .unwrap();
        }
    });
    origin
}

#[test]
fn a_person_signs_in_to_a_server_in_a_browser_or_by_pasting() {
    let desk = Desk::new([]);
    desk.write("buffaly.toml", format!("[mcp.crm]\nurl = '{}/mcp'", guarded_server()));
    desk.run(&["mcp", "login", "wiki"]).fails(2, "[\"crm\"]");

    for has_browser in [true, false] {
        desk.run(&["send", "s", "go"]).fails(0, "buffaly mcp login");
        let (mut login, mut address) = (desk.start(&["mcp", "login", "crm"]), String::new());
        BufReader::new(login.stdout.as_mut().unwrap()).read_line(&mut address).unwrap();
        let after = |start: &str, end| address.trim().split_once(start).unwrap().1.split(end).next().unwrap();
        let (port, back) = (after("127.0.0.1%3A", '%'), format!("/callback?code=1&state={}", after("state=", '&')));
        if has_browser {
            let _unused = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
            for (path, status) in [("/callback?code=2&state=forged", "404"), (&back, "200")] {
                let mut browser = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
                write!(browser, "GET {path} HTTP/1.1\r\n\r\n").unwrap();
                assert!(std::io::read_to_string(browser).unwrap().contains(status));
            }
        }
        let pasted = if has_browser { String::new() } else { format!("nonsense\nhttp://127.0.0.1:{port}{back}\n") };
        feed(login, pasted).fails(0, "Signed in to \"crm\"");

        desk.run(&["send", "s", "go"]).ok();
        assert!(desk.last_request()["tools"].to_string().contains("crm__find"));
        desk.run(&["mcp", "logout", "crm"]).ok();
    }
}
