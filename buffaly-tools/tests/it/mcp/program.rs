//! The fake server as a program: this test binary, run again.
//!
//! Each run connects to the test's socket, reports there what it receives, and shares the socket with
//! its own children. So the socket closes only when all of them are gone.

use std::{
    env,
    io::{self, Write},
    os::{
        fd::OwnedFd,
        unix::{net, process::CommandExt},
    },
    process::{self, Command},
    thread,
    time::Duration,
};

use buffaly_tools::mcp::McpServer;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::{UnixListener, UnixStream},
    time::timeout,
};

use super::{call, fake};

pub(super) const ARGUMENTS: [&str; 3] = ["--exact", "mcp::program::a_program_answers_despite_noise", "--nocapture"];
const PATIENCE: Duration = Duration::from_secs(60);

/// Also the way in to the server, whose output therefore starts with the test harness's own.
#[test]
fn a_program_answers_despite_noise() {
    if let Ok(socket) = env::var("FAKE_SOCKET") {
        serve(&net::UnixStream::connect(socket).unwrap(), &env::var("FAKE_MOOD").unwrap_or_default());
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let program = Program::new();
        let mcp = program.server().env("FAKE_MOOD", "noisy").connect().await.unwrap();
        assert_eq!(call(&mcp, "echo", json!({"a": "é\n"})).await.unwrap(), r#"echo {"a":"é\n"}"#);
    });
}

fn serve(mut socket: &net::UnixStream, mood: &str) -> ! {
    start_children(socket);
    println!();
    let mut subscription = Value::Null;
    let mut pages = env::var("FAKE_PAGES").map_or(fake::usual_pages(), |pages| serde_json::from_str(&pages).unwrap());
    match mood {
        "noisy" => eprintln!("{}{}", "a line\n".repeat(20_000), "x".repeat(1 << 20)),
        "mute" => {
            eprintln!("waiting for the database");
            freeze();
        }
        "dying" => {
            eprintln!("{}the key {} is wrong", "early line\n".repeat(100), env::var("TOKEN").unwrap());
            process::exit(3);
        }
        _ => {}
    }
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let _ = socket.write_all(format!("{message}\n").as_bytes());
        let answer = match (mood, message["method"].as_str().unwrap_or("answer"), message["params"]["name"].as_str()) {
            (_, _, Some("crash")) => process::exit(1),
            (_, _, Some("freeze")) => freeze(),
            ("rude", "initialize", _) => Some(fake::error(&message, -32603, "come back tomorrow")),
            ("new", "initialize", _) | ("bare", "tools/list", _) => {
                let code = env::var("FAKE_CODE").map_or(-32601, |code| code.parse().unwrap());
                Some(fake::error(&message, code, "no such method"))
            }
            // The question takes the id of its call, so that the answer leads back to that.
            ("", _, Some("book")) => {
                let question = &message["params"]["arguments"]["table"];
                Some(json!({"jsonrpc": "2.0", "id": message["id"], "method": "elicitation/create", "params": question}))
            }
            (_, "answer", _) => {
                let heard = json!({"table": message.get("result").unwrap_or(&message["error"])});
                Some(json!({"jsonrpc": "2.0", "id": message["id"], "result": fake::text(&heard.to_string())}))
            }
            (_, _, Some("raw")) => {
                io::stdout().write_all(&[fake::raw(&message).unwrap(), b"\n".into()].concat()).unwrap();
                None
            }
            (_, "subscriptions/listen", _) => {
                subscription = json!({"io.modelcontextprotocol/subscriptionId": message["id"]});
                let accepted = json!({"notifications": message["params"]["notifications"], "_meta": subscription});
                Some(
                    json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": accepted}),
                )
            }
            (_, _, Some("relist")) => {
                pages = vec![message["params"]["arguments"].clone()];
                let params = if mood == "new" { json!({"_meta": subscription}) } else { json!({}) };
                if mood != "new" || !subscription.is_null() {
                    println!(
                        "{}",
                        json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": params})
                    );
                }
                fake::answer(&message, &pages)
            }
            ("new", "server/discover", _) => Some(json!({"jsonrpc": "2.0", "id": message["id"], "result": {
                "resultType": "complete", "supportedVersions": ["2026-07-28"],
                "capabilities": {"tools": {"listChanged": true}}, "ttlMs": 0, "cacheScope": "private",
            }})),
            _ => fake::answer(&message, &pages),
        };
        if let Some(answer) = answer {
            println!("{answer}");
        }
    }
    let _ = writeln!(socket, "{}", json!({"method": "end of input"}));
    if mood == "clingy" { freeze() } else { process::exit(0) }
}

/// They hold the server's pipes too, and ignore a polite signal.
#[allow(clippy::zombie_processes, reason = "the client under test must end them")]
fn start_children(socket: &net::UnixStream) {
    for has_own_group in [false, cfg!(target_os = "linux")] {
        let mut child = Command::new("/bin/sh");
        child.args(["-c", "trap '' TERM; exec sleep 300"]).stdin(OwnedFd::from(socket.try_clone().unwrap()));
        if has_own_group {
            child.process_group(0);
        }
        child.spawn().unwrap();
    }
}

fn freeze() -> ! {
    thread::sleep(Duration::from_secs(300));
    process::exit(0)
}

pub(super) struct Program {
    pub(super) folder: TempDir,
    listener: UnixListener,
}

impl Program {
    pub(super) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { listener: UnixListener::bind(folder.path().join("socket")).unwrap(), folder }
    }

    pub(super) fn server(&self) -> McpServer {
        self.named("fake")
    }

    pub(super) fn named(&self, name: &str) -> McpServer {
        self.adopt(McpServer::stdio(name, env::current_exe().unwrap()).args(ARGUMENTS))
    }

    pub(super) fn adopt(&self, server: McpServer) -> McpServer {
        server.env("FAKE_SOCKET", self.folder.path().join("socket"))
    }

    pub(super) fn listing(&self, name: &str, pages: Value) -> McpServer {
        self.named(name).env("FAKE_PAGES", pages.to_string())
    }

    pub(super) async fn next_run(&self) -> Run {
        let (socket, _) = timeout(PATIENCE, self.listener.accept()).await.expect("no server started").unwrap();
        Run(BufReader::new(socket).lines())
    }
}

pub(super) struct Run(Lines<BufReader<UnixStream>>);

impl Run {
    pub(super) async fn receives(&mut self, method: &str) -> Value {
        loop {
            let message = self.next().await.unwrap_or_else(|| panic!("the server ended without {method}"));
            if message["method"] == method {
                return message;
            }
        }
    }

    /// Waits until all its processes are gone, and gives the methods that it received meanwhile.
    pub(super) async fn ends(mut self) -> Vec<String> {
        let mut methods = Vec::new();
        while let Some(message) = self.next().await {
            methods.push(message["method"].as_str().unwrap().into());
        }
        methods
    }

    async fn next(&mut self) -> Option<Value> {
        let line = timeout(PATIENCE, self.0.next_line()).await.expect("a process lives on in silence").unwrap()?;
        Some(serde_json::from_str(&line).unwrap())
    }
}
