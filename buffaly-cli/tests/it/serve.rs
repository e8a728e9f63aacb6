//! `buffaly serve`. `scripts/chat-clients` drives its chat routes with the protocols' own clients.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Child,
};

use serde_json::json;

use crate::{
    desk::{Desk, Reply, finish, run, say},
    processes::signal,
};

const TOKEN: &str = "a-token-of-more-than-20-characters";

struct Server {
    process: Option<Child>,
    link: String,
}

impl Server {
    fn start(desk: &Desk, token: Option<&str>) -> Self {
        let mut command = desk.command(&["serve", "--address", "127.0.0.1:0"]);
        let mut process = command.envs(token.map(|token| ("BUFFALY_TOKEN", token))).spawn().unwrap();
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { link: line.strip_prefix("Open ").unwrap().to_owned(), process: Some(process) }
    }

    /// The whole response. A POST if there is a body.
    fn request(&self, path: &str, headers: &str, body: &str) -> String {
        let (host, method) = (self.link.split('/').nth(2).unwrap(), if body.is_empty() { "GET" } else { "POST" });
        let (mut connection, mut response) = (TcpStream::connect(host).unwrap(), String::new());
        let head = format!("host: {host}\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
        write!(connection, "{method} {path} HTTP/1.0\r\n{head}\r\n{headers}\r\n{body}").unwrap();
        connection.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

fn bearer(token: &str) -> String {
    format!("authorization: Bearer {token}\r\n")
}

#[test]
fn it_serves_the_console_to_all_and_the_api_to_whoever_has_its_token_and_origin() {
    let desk = Desk::new([]);
    let server = Server::start(&desk, None);
    let own = bearer(server.link.split_once("#token=").unwrap().1);

    assert!(server.request("/", "", "").contains("<!doctype html>"));
    let foreign = format!("{own}origin: https://other.example\r\n");
    for (headers, status) in [(own, " 200 "), (bearer(TOKEN), " 401 "), (String::new(), " 401 "), (foreign, " 403 ")] {
        assert!(server.request("/api/sessions", &headers, "").lines().next().unwrap().contains(status), "{headers}");
    }
    run(desk.command(&["serve", "--address", "127.0.0.1:0"]).env("BUFFALY_TOKEN", "short")).fails(2, "at least 20");
    desk.run(&["serve", "--address", server.link.split('/').nth(2).unwrap()]).fails(2, "cannot listen on");
}

#[test]
fn a_chat_is_a_session_of_the_command_whose_approvals_can_be_edited_and_have_a_deadline() {
    let desk = Desk::new([Reply::Call("run_command", json!({"command": "echo model > made"})), say("Made it.")]);
    desk.write("buffaly.toml", "approval-timeout-seconds = 600");
    let mut server = Server::start(&desk, Some(TOKEN));
    assert!(!server.link.contains(TOKEN));
    let message =
        json!({"id": "s", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Go."}]}]});
    assert!(server.request("/api/ai-sdk", &bearer(TOKEN), &message.to_string()).contains("tool-approval-request"));

    let call = desk.status("s")["approvals"][0].take();
    assert!(call["deadline"].is_string());
    let approve = |arguments| desk.run(&["approve", "s", call["id"].as_str().unwrap(), "--arguments", arguments]);
    approve("{command").fails(2, "--arguments");
    approve(r#"{"command": "echo person > made"}"#).ok();

    assert!(server.request("/api/ai-sdk/s/stream", &bearer(TOKEN), "").contains("Made it."));
    assert_eq!(desk.read("made"), "person\n");
    let process = server.process.take().unwrap();
    signal(&process, "-TERM");
    finish(process).ok();
}
