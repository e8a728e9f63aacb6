//! A folder, a scripted Chat Completions server, and the command.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

#[derive(Clone)]
pub(crate) enum Reply {
    Say(String),
    Call(&'static str, Value),
    Calls(Vec<(&'static str, Value)>),
    /// Streams this text and then stays silent until the client leaves.
    Stall(&'static str),
    Refuse(u16, &'static str),
    /// The answer of an MCP server.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only a test for Unix has one"))]
    Json(Value),
}

pub(crate) fn say(text: &str) -> Reply {
    Reply::Say(text.to_owned())
}

/// The text of a request's last message, or nothing if that is a tool's result.
pub(crate) fn asked(request: &Value) -> Option<String> {
    let last = request["messages"].as_array().unwrap().last().unwrap();
    (last["role"] != "tool").then(|| last["content"].to_string())
}

/// A message's text without the time that follows it.
pub(crate) fn as_written(message: &Value) -> &str {
    message["content"].as_str().unwrap().rsplit_once("\n\n<system_note>").unwrap().0
}

#[track_caller]
pub(crate) fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, rest)) => rest,
        None => panic!("{part:?} is not in its place in:\n{text}"),
    });
}

pub(crate) struct Desk {
    folder: tempfile::TempDir,
    pub(crate) home: tempfile::TempDir,
    pub(crate) url: String,
    /// Each with its request line and headers.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}", self.err);
        self.out
    }

    #[track_caller]
    pub(crate) fn fails(self, status: i32, cause: &str) {
        assert_eq!(self.status, status, "{}", self.err);
        assert!(self.err.contains(cause), "{cause:?} is not in: {}", self.err);
    }
}

impl Desk {
    /// The server gives these replies in order, and "done" ever after.
    pub(crate) fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::scripted(move |_| replies.next().unwrap_or_else(|| say("done")))
    }

    /// The server answers each request by what it says, for sessions that run side by side.
    pub(crate) fn scripted(mut script: impl FnMut(&Value) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some((head, request)) = read_request(&stream) else { continue };
                let reply = script(&request);
                seen.lock().unwrap().push((head, request));
                std::thread::spawn(move || answer(stream, reply));
            }
        });
        Self { folder: tempfile::tempdir().unwrap(), home: tempfile::tempdir().unwrap(), url, requests }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A file of the project's data folder.
    pub(crate) fn data(&self, name: &str) -> PathBuf {
        let home =
            self.home.path().join(if cfg!(target_os = "macos") { "Library/Application Support" } else { "data" });
        let projects = home.join("buffaly/projects");
        let own = std::fs::read_dir(&projects).into_iter().flatten().flatten().next();
        own.map_or(projects, |own| own.path()).join(name)
    }

    pub(crate) fn has_store(&self) -> bool {
        self.data("buffaly.db").exists()
    }

    /// The user trusts the settings that they write themselves.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
        if name == "buffaly.toml" {
            self.run(&["trust"]);
        }
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }

    #[cfg(unix)]
    pub(crate) fn heads(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|(head, _)| head.clone()).collect()
    }

    pub(crate) fn last_request(&self) -> Value {
        self.requests().pop().unwrap()
    }

    /// The command with no model set. Every address that it could detect is this desk's server.
    pub(crate) fn bare(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_buffaly"));
        command.args(arguments).current_dir(self.folder.path()).env_clear();
        command.envs(["PATH", "SYSTEMROOT"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("OLLAMA_HOST", &self.url).env("OPENAI_BASE_URL", format!("{}/v1", self.url));
        command.env("HF_ENDPOINT", &self.url).env("HF_HOME", self.path("hub"));
        command.env("HOME", self.home.path()).env("XDG_DATA_HOME", self.home.path().join("data"));
        command.env("BUFFALY_SEARCH", "keyword");
        command.env("ANTHROPIC_BASE_URL", &self.url).env("GOOGLE_GEMINI_BASE_URL", &self.url);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.bare(arguments);
        command.env("BUFFALY_MODEL", "openai-chat:main");
        command
    }

    pub(crate) fn start(&self, arguments: &[&str]) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        finish(self.start(arguments))
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &[&str]) -> Vec<Value> {
        let out = self.run(&[arguments, &["--json"]].concat()).ok();
        out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(crate) fn approve(&self, session: &str) {
        self.run(&["approve", session, self.status(session)["approvals"][0]["id"].as_str().unwrap()]).ok();
    }

    pub(crate) fn status(&self, session: &str) -> Value {
        self.json(&["status", session]).remove(0)
    }
}

pub(crate) fn run(command: &mut Command) -> Ran {
    finish(command.spawn().unwrap())
}

pub(crate) fn feed(mut child: Child, input: impl AsRef<[u8]>) -> Ran {
    // The command may refuse the input before it has read it all.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    finish(child)
}

pub(crate) fn finish(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
}

#[track_caller]
pub(crate) fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The head and the body of a chat request. Anything else is answered with 404.
fn read_request(mut stream: &TcpStream) -> Option<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    if head.first()?.contains("POST ") && !head.first()?.contains("/api/show") {
        return Some((head.join("\n"), serde_json::from_slice(&body).ok()?));
    }
    write!(stream, "HTTP/1.1 404 Not Found\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").ok().and(None)
}

fn answer(mut stream: TcpStream, reply: Reply) -> std::io::Result<()> {
    let event = |delta: Value, finish: Value| {
        format!("data: {}\n\n", json!({"choices": [{"delta": delta, "finish_reason": finish}]}))
    };
    let (status, body) = match &reply {
        Reply::Say(text) => (200, event(json!({"content": text}), json!("stop")) + "data: [DONE]\n\n"),
        Reply::Call(name, arguments) => return answer(stream, Reply::Calls(vec![(name, arguments.clone())])),
        Reply::Calls(calls) => {
            let call = |(index, (name, arguments)): (usize, &(&str, Value))| {
                let function = json!({"name": name, "arguments": arguments.to_string()});
                json!({"index": index, "id": format!("call_{index}"), "function": function})
            };
            let calls: Vec<_> = calls.iter().enumerate().map(call).collect();
            (200, event(json!({"tool_calls": calls}), json!("tool_calls")) + "data: [DONE]\n\n")
        }
        Reply::Stall(text) => (200, event(json!({"content": text}), Value::Null)),
        Reply::Refuse(status, message) => (*status, json!({"error": {"message": message}}).to_string()),
        Reply::Json(body) => (200, body.to_string()),
    };
    let kind = if matches!(reply, Reply::Json(_)) { "application/json" } else { "text/event-stream" };
    write!(stream, "HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n{body}")?;
    if matches!(reply, Reply::Stall(_)) {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
