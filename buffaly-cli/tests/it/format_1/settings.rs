//! The checked-in `buffaly.toml`, and what its values do.

use serde_json::{Value, json};

use crate::desk::{Desk, Ran, Reply, asked, assert_in_order, run, say};

const FILE: &str = include_str!("../format-1/buffaly.toml");

/// A folder with the file and all that it names, and the file's two servers.
struct Site {
    main: Desk,
    /// The proxy of the provider `office`, and the MCP server `crm`.
    office: Desk,
}

impl Site {
    fn new(script: fn(&Value) -> Reply) -> Self {
        let office =
            Desk::scripted(move |request| if request["jsonrpc"].is_null() { script(request) } else { crm(request) });
        let main = Desk::scripted(script);
        let file = FILE.replace("http://main.invalid", &main.url).replace("http://office.invalid", &office.url);
        for folder in ["work", "office", "skills/tea"] {
            std::fs::create_dir_all(main.path(folder)).unwrap();
        }
        main.write("roots.pem", include_str!("../format-1/roots.pem"));
        main.write("server.sh", include_str!("../format-1/server.sh"));
        main.write("mcp.json", r#"{"mcpServers": {"wiki": {"command": "sh", "args": ["server.sh"]}}}"#);
        main.write("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea.\n---\nBoil water.");
        main.write("buffaly.toml", file);
        Self { main, office }
    }

    /// Runs the command with the models and addresses of the file alone.
    #[track_caller]
    fn run(&self, line: &str) -> Ran {
        let variables = [("DB_PASSWORD", "hunter2hunter2"), ("OFFICE_KEY", "office-key"), ("TEAM", "blue")];
        run(self.main.bare(&line.split(' ').collect::<Vec<_>>()).envs(variables))
    }

    #[track_caller]
    fn json(&self, line: &str) -> Vec<Value> {
        self.run(&format!("{line} --json")).ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn requests_to(&self, model: &str) -> Vec<Value> {
        let all = self.main.requests().into_iter().chain(self.office.requests());
        all.filter(|request| request["model"] == model).collect()
    }
}

fn crm(request: &Value) -> Reply {
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let (field, value) = match request["method"].as_str().unwrap() {
        _ if request["id"].is_null() => return Reply::Refuse(202, ""),
        "initialize" => {
            let about = json!({"name": "crm", "version": "1"});
            ("result", json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}))
        }
        "tools/list" => ("result", json!({"tools": [tool("look"), tool("erase")]})),
        _ => ("error", json!({"code": -32601, "message": "no such method"})),
    };
    Reply::Json(json!({"jsonrpc": "2.0", "id": request["id"], field: value}))
}

fn tools(request: &Value) -> Vec<&str> {
    request["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

fn options(request: &Value) -> Value {
    let limit = request.get("max_tokens").or(request.get("max_completion_tokens"));
    json!([request["temperature"], request["reasoning_effort"], limit, request["top_k"], request["seed"]])
}

fn delegate(name: &str) -> (&'static str, Value) {
    ("delegate", json!({"name": name, "task": "Count."}))
}

#[test]
fn the_file_has_every_key_that_the_command_reads() {
    let (desk, file) = (Desk::new([]), FILE.parse::<toml::Table>().unwrap());
    let coder = &file["models"]["office:coder"];
    for (heading, table) in [
        ("", &toml::Value::Table(file.clone())),
        ("[budget]", &file["budget"]),
        ("[providers.p]", &file["providers"]["office"]),
        ("[models.m]", coder),
        ("[models.m.prices]", &coder["prices"]),
    ] {
        desk.write("buffaly.toml", format!("{heading}\nnothing-like-a-key = 1"));
        let said = desk.run(&["sessions"]).err;
        for key in said.split_once("the keys here are: ").expect(&said).1.trim().split(", ") {
            assert!(table.get(key).is_some(), "add `{key}` to format-1/buffaly.toml");
        }
    }
}

#[test]
fn the_top_level_takes_effect_with_no_warning() {
    let site = Site::new(|request| match asked(request) {
        Some(_) if request["model"] == "main" => Reply::Calls(vec![
            ("run_command", json!({"command": "cat .env"})),
            ("find_actions", json!({"query": "to brew tea"})),
            ("notes__look", json!({})),
            ("sleep", json!({"seconds": 61})),
        ]),
        _ => say("Done."),
    });
    site.main.write("work/.env", "PASSWORD=hunter2hunter2");
    let ran = site.run("send s go --profile default");
    assert!(!ran.err.contains("warning"), "{}", ran.err);
    assert_eq!(ran.ok(), "Done.\n");

    let request = site.requests_to("main").pop().unwrap();
    assert_eq!(options(&request), json!([0.25, "low", 2000, 40, null]));
    let parts = ["Keep the books.", "PASSWORD=[secret]", "Brews tea.", "Seen by the server.", "60"];
    assert_in_order(&request["messages"].to_string(), &parts);
    let (tools, described) = (tools(&request), request["tools"].to_string());
    for tool in ["read_activity", "notes__look", "crm__look", "wiki__look", "write_plan", "run_action"] {
        assert!(tools.contains(&tool), "{tool} is not in {tools:?}");
    }
    assert!(!tools.contains(&"list_files") && !tools.contains(&"grep"), "{tools:?}");
    assert!(described.contains("clerk: Files the receipts.") && described.contains("Has the blue notes."));
    assert!(site.office.heads().iter().any(|head| head.contains("x-desk: front")));
    assert_eq!(site.requests_to("watcher")[0]["reasoning_effort"], "medium");

    let status = site.json("status s").remove(0);
    assert_eq!((&status["tenant"], &status["pool"]), (&json!("acme"), &json!("lab")));
    assert_eq!(status["context"]["context_tokens"], 64000);
    assert_eq!(
        status["budget"]["limit"],
        json!({"tokens": 2_000_000, "microdollars": 2_500_000, "turns": 200, "period": "month"})
    );
    assert!(site.run("compact s").ok().contains("by handoff") && site.requests_to("summary").len() == 1);
    site.run("search go").ok();
    assert!(site.main.path("data/sessions.db").exists() && site.main.path("data/index.db").exists());
    assert!(!site.main.has_store());
    for tool in ["notes__erase", "crm__erase"] {
        site.run(&format!("send s go --allow {tool}")).fails(2, "but the tools are");
    }
}

#[test]
fn the_fallbacks_take_over() {
    let site = Site::new(|request| match asked(request) {
        _ if request["model"] != "spare" => Reply::Refuse(503, "down"),
        Some(text) if text.contains("Begin.") && request.to_string().contains("Keep the books.") => {
            Reply::Call("run_command", json!({"command": "true"}))
        }
        _ => say("Done."),
    });
    assert_eq!(site.run("send s Begin. --profile default").ok(), "Done.\n");
    assert_eq!(site.json("status s")[0]["model"], "openai-chat:spare");
    assert_eq!(site.json("status s-level-two")[0]["model"], "openai-chat:spare");
}

#[test]
fn the_limits_of_a_team_hold() {
    let site = Site::new(|request| match (request["model"] == "watcher", asked(request)) {
        (true, Some(_)) => Reply::Call("ToSendMessageToObservedSessionAndReturn", json!({"message": "Check it."})),
        (false, Some(text)) if text.contains("Check it.") => Reply::Call("run_command", json!({"command": "true"})),
        (false, Some(_)) => Reply::Calls(vec![delegate("a"), delegate("b")]),
        (_, None) => say("Done."),
    });
    site.run("send s go --profile default").ok();
    let timeline = site.json("timeline s");
    let of_kind = |kind| timeline.iter().filter(move |entry| entry["kind"] == kind);
    assert_eq!(of_kind("child.assigned").count(), 1);
    assert!(of_kind("call.parked").next().unwrap()["deadline"].as_str().unwrap().starts_with("21"));
    assert_eq!((of_kind("turn.started").count(), of_kind("guidance.escalated").count()), (2, 1));
    assert_eq!(site.json("sessions").len(), 2, "a child had a child");
}

#[test]
fn a_profile_and_its_provider_and_model_take_effect_with_no_warning() {
    let site = Site::new(|request| match asked(request) {
        Some(text) if text.contains("Write.") => Reply::Call("write_file", json!({"path": "b", "content": "x"})),
        Some(_) => Reply::Calls(vec![("read_file", json!({"path": "a"})), delegate("a")]),
        None => Reply::Call("read_file", json!({"path": request["messages"].as_array().unwrap().len().to_string()})),
    });
    site.main.write("office/a", "In the office.");
    let ran = site.run("send s go");
    assert!(!ran.err.contains("warning"), "{}", ran.err);
    ran.fails(1, "3");
    let requests = site.requests_to("coder");
    assert_eq!((requests.len(), site.main.requests().len()), (3, 0));
    assert_eq!(options(&requests[0]), json!([1.0, "high", 1000, null, 7]));
    assert_in_order(&requests[1]["messages"].to_string(), &["Lead the office.", "In the office.", "0 messages have"]);
    assert!(tools(&requests[0]).iter().all(|tool| !["run_command", "write_scratch", "sleep"].contains(tool)));
    let head = site.office.heads().into_iter().find(|head| head.contains("/office/v1/chat/completions")).unwrap();
    assert!(head.contains("x-team: team-blue") && head.contains("authorization: Bearer office-key"), "{head}");

    let status = site.json("status s").remove(0);
    assert_eq!((&status["profile"], &status["context"]["context_tokens"]), (&json!("lead"), &json!(32000)));
    assert_eq!((&status["budget"]["limit"]["turns"], &status["companions"]), (&json!(9), &json!([])));
    assert!(site.run("compact s").ok().contains("by digest"));
    site.run("send t Write.").fails(3, "write_file waits");

    let model = site.json("models").into_iter().find(|model| model["model"] == "office:coder").unwrap();
    let facts = ["context_tokens", "tools", "images", "pdfs", "reasoning"].map(|fact| model[fact].clone());
    assert_eq!(json!(facts), json!([65536, true, false, false, true]));
    assert_eq!(
        model["prices"],
        json!({"input": 0.5, "output": 2.0, "cached_input": 0.25, "cache_write": 0.75, "web_searches": 10.0})
    );
    std::fs::remove_file(site.main.path("roots.pem")).unwrap();
    site.run("send u go").fails(2, "roots.pem");
}
