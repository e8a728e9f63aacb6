//! Answers that are not strict JSON, on each transport.

use buffaly_tools::mcp::Mcp;
use serde_json::json;

use super::{
    call, fake,
    http::{Web, usual},
    program::Program,
};

/// Each answer, in which `ID` stands for the request's id and `¤` for a byte that is not UTF-8, with what must come of it.
fn cases() -> Vec<(String, Result<&'static str, &'static str>)> {
    let answer = |result: &str| format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{result}}}"#);
    let text = |text: &str| answer(&format!(r#"{{"content":[{{"type":"text","text":"{text}"}}]}}"#));
    let data = |value: &str| answer(&format!(r#"{{"content":[],"structuredContent":{{"a":{value}}}}}"#));
    let deep = "[".repeat(200) + &"]".repeat(200);
    vec![
        (text(r"a\ud83d"), Ok("a\u{fffd}")),
        (text(r"\ude00 \ud83d\ud83d\ude00 \\ud83d"), Ok("\u{fffd} \u{fffd}😀 \\ud83d")),
        (text("caf¤ NaN"), Ok("caf\u{fffd} NaN")),
        (text("a\tb\x1b C:\\Users\\u"), Ok("a\tb\x1b C:\\Users\\u")),
        (data("[NaN,-Infinity,1e999,1.5e3,null]"), Ok(r#"{"a":["NaN","-Infinity","1e999",1500.0,null]}"#)),
        (format!("\u{feff}{}\0", text("a")), Ok("a")),
        (format!("50% done{}", text("a")), Ok("a")),
        (format!("{{'rows': 2}}{}", text("a")), Ok("a")),
        (format!("[{}]", text("a")), Ok("a")),
        (text("a").replace("ID", "\"ID\",\"error\":null").replace("\"jsonrpc\":\"2.0\",", ""), Ok("a")),
        (r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32602,"message":"no \ud83d"}}"#.into(), Err("no \u{fffd}")),
        (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"unread"}}"#.into(), Err("unread")),
        (r#"{"jsonrpc":"2.0","id":ID,"error":"no"}"#.into(), Err("malformed")),
        (r#"{"jsonrpc":"2.0","id":ID}"#.into(), Err("malformed")),
        (answer(r#"{"content":7}"#), Err("malformed")),
        (data(&deep), Err("not JSON")),
        (text(r#"a "quoted" word"#), Err("not JSON")),
        (r#"{"result":{"content":[undefined]},"jsonrpc":"2.0","id":ID}"#.into(), Err("not JSON")),
        (r#"{"result":{"content":[{"type":"te"#.into(), Err("not JSON")),
    ]
}

async fn check(mcp: Mcp) {
    for (answer, expected) in cases() {
        match (call(&mcp, "raw", json!({"answer": answer})).await, expected) {
            (Ok(text), Ok(expected)) if text == expected => {}
            (Err(error), Err(words)) if error.contains(words) => {}
            (outcome, _) => panic!("{answer} gave {outcome:?}"),
        }
    }
}

#[tokio::test]
async fn a_programs_answer_is_used_or_refused_at_once() {
    let program = Program::new();
    check(program.server().connect().await.unwrap()).await;
}

#[tokio::test]
async fn an_answer_over_http_is_used_or_refused_at_once() {
    for (kind, before, after) in
        [("application/json", "", ""), ("text/event-stream", ": hi\r\nnew: 1\r\ndata:", "\r\n\r\n")]
    {
        let head = format!("HTTP/1.1 200 -\r\nconnection: close\r\ncontent-type: {kind}\r\n\r\n{before}");
        let web = Web::of_bytes(move |request| match fake::raw(&request.body) {
            Some(answer) => Some([head.as_bytes(), &answer, after.as_bytes()].concat()),
            None => usual(request, 1).map(String::into_bytes),
        });
        check(web.await.server().connect().await.unwrap()).await;
    }
}

#[tokio::test]
async fn a_log_on_standard_output_is_not_taken_for_an_answer() {
    let program = Program::new();
    let mcp = program.server().connect().await.unwrap();
    let lines = [
        r#"{"level":"error","id":ID,"error":"slow disk"}"#,
        r#"got {"jsonrpc":"2.0","id":ID,"method":"tools/call"}"#,
        r#"sending {"jsonrpc":"2.0","id":ID,"result":{"cont…"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"no such notification"}}"#,
        r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"a"}]}}"#,
    ];
    assert_eq!(call(&mcp, "raw", json!({"answer": lines.join("\n")})).await.unwrap(), "a");
}
