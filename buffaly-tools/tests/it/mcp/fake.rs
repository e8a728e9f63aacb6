//! What the tests' own server answers, on either transport. It is written without an MCP library.

use serde_json::{Value, json};

/// The answer to a message, if it gets one. A cursor is a page's index, and an empty one leads to the second page.
pub(super) fn answer(message: &Value, pages: &[Value]) -> Option<Value> {
    let (id, parameters) = (message.get("id")?, &message["params"]);
    let arguments = &parameters["arguments"];
    let result = match (message["method"].as_str()?, parameters["name"].as_str()) {
        ("initialize", _) => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}, "resources": {}},
            "instructions": std::env::var("FAKE_INSTRUCTIONS").ok(),
            "serverInfo": {"name": "fake", "version": "1"},
        }),
        ("ping", _) => json!({}),
        ("tools/list", _) => pages[parameters["cursor"].as_str().map_or(0, |page| page.parse().unwrap_or(1))].clone(),
        ("resources/list", _) => match parameters["cursor"].as_str() {
            None => json!({"resources": [{"uri": "memo://1", "name": "memo"}], "nextCursor": "2"}),
            Some(page) => json!({"resources": [{"uri": format!("memo://{page}"), "name": "memo"}]}),
        },
        ("resources/templates/list", _) => {
            json!({"resourceTemplates": [{"uriTemplate": "memo://{number}", "name": "any memo"}]})
        }
        ("resources/read", _) if parameters["uri"] == "x" => return Some(error(message, -32002, "no such resource")),
        ("resources/read", _) => json!({"contents": [{"uri": parameters["uri"], "text": "Buy milk."}]}),
        // It asks the questions in its arguments, and gives back the answers.
        ("tools/call", Some("book")) if parameters["requestState"] == "asked" => {
            text(&parameters["inputResponses"].to_string())
        }
        ("tools/call", Some("book")) => {
            let ask = |(key, question): (&String, &Value)| {
                (key.clone(), json!({"method": "elicitation/create", "params": question}))
            };
            let questions: Value = arguments.as_object()?.iter().map(ask).collect();
            json!({"resultType": "input_required", "inputRequests": questions, "requestState": "asked"})
        }
        ("tools/call", Some("hang")) => return None,
        ("tools/call", Some("give")) => arguments.clone(),
        ("tools/call", Some("refuse")) => return Some(error(message, arguments["code"].as_i64()?, "not like that")),
        ("tools/call", Some("variable")) => {
            let value = std::env::var(arguments["name"].as_str()?).unwrap_or("unset".into());
            text(&if arguments["backwards"] == true { value.chars().rev().collect() } else { value })
        }
        ("tools/call", Some("slow")) if parameters["requestState"] != "++" => {
            let state = format!("{}+", parameters["requestState"].as_str().unwrap_or_default());
            json!({"resultType": "input_required", "requestState": state})
        }
        ("tools/call", Some("flood")) => text(&"x".repeat(17 << 20)),
        ("tools/call", Some("pid")) => text(&std::process::id().to_string()),
        ("tools/call", Some(name)) => text(&format!("{name} {arguments}")),
        _ => return Some(error(message, -32601, "no such method")),
    };
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

/// The bytes that a call of `raw` asks for, with its id for `ID` and a byte that is not UTF-8 for `¤`.
pub(super) fn raw(message: &Value) -> Option<Vec<u8>> {
    let answer = message["params"]["arguments"]["answer"].as_str().filter(|_| message["params"]["name"] == "raw")?;
    let answer = answer.replace("ID", &message["id"].to_string());
    Some(answer.split('¤').map(str::as_bytes).collect::<Vec<_>>().join(&0xE9))
}

pub(super) fn error(request: &Value, code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}})
}

pub(super) fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub(super) fn listed(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

pub(super) fn usual_pages() -> Vec<Value> {
    let tools = [
        "echo", "give", "refuse", "variable", "pid", "hang", "freeze", "crash", "flood", "raw", "relist", "slow",
        "book",
    ]
    .map(listed);
    vec![json!({"tools": tools})]
}
