//! Reading chat logs as people have them.

mod agents;
mod exports;

use buffaly_core::{
    ErrorKind, Message,
    chat_log::{Conversation, Log, LoggedMessage, Omission, Role, parse},
};
use serde_json::{Value, json};

const TEXT: &str = "  Grüße 😀\r\n\t\"quoted\" \u{2028}\u{FEFF} ";

fn lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\n")).collect()
}

fn one(message: Value) -> LoggedMessage {
    let [message] = parse(message.to_string().as_bytes()).unwrap().try_into().unwrap();
    message
}

fn only(log: impl AsRef<[u8]>) -> Conversation {
    Log::parse(log.as_ref()).unwrap().single().unwrap()
}

/// Each message as `role/name: text`.
fn said(conversation: &Conversation) -> Vec<String> {
    let name = |message: &LoggedMessage| message.name.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
    conversation.messages.iter().map(|one| format!("{:?}{}: {}", one.role, name(one), one.text)).collect()
}

fn left_out(conversation: &Conversation) -> Vec<(Omission, usize)> {
    conversation.left_out.counts().collect()
}

fn dated(times: &[Value]) -> String {
    lines(&times.iter().map(|time| json!({"role": "user", "content": "x", "timestamp": time})).collect::<Vec<_>>())
}

fn times(times: &[Value]) -> Vec<String> {
    parse(dated(times).as_bytes()).unwrap().iter().map(|message| message.at.unwrap().to_string()).collect()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[track_caller]
fn refused(log: impl AsRef<[u8]>, line: usize, words: &[&str]) {
    let error = parse(log.as_ref()).unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(message.starts_with(&format!("line {line} ")) && message.len() < 500, "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in {message}");
}

#[test]
fn every_layout_and_encoding_gives_the_same_messages() {
    let messages = [json!({"role": "user", "content": TEXT}), json!({"role": "user", "content": ""})];
    let expected = [LoggedMessage::new(Role::User, TEXT), LoggedMessage::new(Role::User, "")];
    let [first, second] = &messages;
    let layouts = [
        lines(&messages),
        format!("```jsonl\n// exported today\n{first} // one\n{second}\n```\n"),
        format!("\n \n{first}\n\n\u{FEFF}{second}"),
        format!("{first:#}\n{second:#}\n"),
        format!("[{first},\n{second},\n]"),
        format!("{:#}", json!(messages)),
        format!("{:#}", json!({"id": 7, "Messages": messages, "type": "chat"})),
        lines(&[json!({"messages": [first]}), json!({"messages": [second]})]),
    ];
    for layout in layouts {
        for text in [layout.replace('\n', "\r\n"), layout.replace('\n', "\r"), format!("\u{FEFF}{layout}"), layout] {
            for bytes in [utf16(&text, u16::to_le_bytes), utf16(&text, u16::to_be_bytes), text.clone().into_bytes()] {
                assert_eq!(parse(&bytes).unwrap(), expected, "{text}");
            }
        }
    }
}

#[test]
fn keys_and_roles_may_have_any_case_and_their_usual_synonyms() {
    for (message, role) in [
        (json!({"ROLE": " Human ", "Content": "x"}), Role::User),
        (json!({"from": "gpt", "value": "x", "history": []}), Role::Assistant),
        (json!({"role": "model", "parts": [{"text": "x"}]}), Role::Assistant),
        (json!({"type": "AI", "content": null, "text": "x"}), Role::Assistant),
        (json!({"author": {"role": "developer"}, "content": {"content_type": "text", "parts": ["x"]}}), Role::System),
        (json!({"type": "user", "message": {"role": "user", "content": "x"}}), Role::User),
        (json!({"type": "user", "text": "x", "payload": {}, "mapping": {}}), Role::User),
        (json!({"role": "function", "content": "x", "history": []}), Role::Tool),
    ] {
        assert_eq!(one(message), LoggedMessage::new(role, "x"));
    }
    let named = one(json!({"role": "user", "content": "x", "Name": "Ada", "createdAt": "2024-03-05"}));
    assert!(named.name.as_deref() == Some("Ada") && named.at.is_some());
    assert_eq!(parse(serde_json::to_string(&named).unwrap().as_bytes()).unwrap(), [named]);
}

#[test]
fn what_is_not_text_leaves_a_mention() {
    let parts = json!([
        {"type": "text", "text": "Look:"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "file", "file": {"filename": "a.pdf"}},
        {"type": "thinking", "thinking": "hm"},
        {"type": "tool_use", "name": "find", "input": {"id": 7}},
        {"type": "tool_result", "content": [{"type": "text", "text": "found"}]},
        {"functionCall": {"name": "ping"}},
        {"type": "hologram"},
        {"odd": 1},
    ]);
    let expected = "Look:\n[image]\n[file: a.pdf]\n[reasoning]\n[tool call: find {\"id\":7}]\n[tool result]\nfound\n\
                    [tool call: ping]\n[hologram]\n[data: {\"odd\":1}]";
    assert_eq!(one(json!({"role": "user", "content": parts})).text, expected);

    let calls = json!([{"function": {"name": "write", "arguments": "x".repeat(9000)}}]);
    let text = one(json!({"role": "assistant", "content": null, "tool_calls": calls, "images": ["AAAA"]})).text;
    assert_eq!(text, format!("[tool call: write {}]\n[image]", "x".repeat(9000)));
}

#[test]
fn content_that_is_data_keeps_its_spelling() {
    for content in ["1.50", "true", r#"{"z": 1, "a": [2]}"#, r#"[{"id": 1}, {"id": 2}]"#] {
        assert_eq!(parse(format!(r#"{{"role": "tool", "content": {content}}}"#).as_bytes()).unwrap()[0].text, content);
    }
}

#[test]
fn common_spellings_of_a_time_agree() {
    let spellings = json!([
        "2024-03-05T14:30:00Z",
        "2024-03-05t15:30:00+01:00",
        "2024-03-05 14:30",
        " 2024/3/5 14:30:00 UTC ",
        "2024-03-05 15:30:00 +0100 CET",
        "20240305T143000",
        "Tue, 05 Mar 2024 09:30:00 -0500",
        "Tue, 5 Mar 24 09:30 EST",
        "Tue Mar  5 14:30:00 2024",
        "Tue Mar 05 2024 20:00:00 GMT+0530 (India Standard Time)",
        "March 5th, 2024 at 2:30\u{202F}p.m.",
        "14:30:00, 5 MARCH 2024",
        "05-Mar-24 14:30",
        "1709649000",
        "1709649000000",
        1_709_649_000,
        1_709_649_000_000_i64,
        1_709_649_000_000_000_000_i64,
    ]);
    for spelling in spellings.as_array().unwrap() {
        assert_eq!(times(std::slice::from_ref(spelling)), ["2024-03-05T14:30:00.000Z"], "{spelling}");
    }
    let fractions = [json!(1_709_649_000.12), json!("2024-03-05 14:30:00,120"), json!("2024-03-05T14:30:00.12")];
    assert_eq!(times(&fractions), ["2024-03-05T14:30:00.120Z"; 3]);
    let midnights = [json!("2024-03-05"), json!(20_240_305), json!("Mar. 5, 2024"), json!("5 Mar 2024 12am")];
    assert_eq!(times(&midnights), ["2024-03-05T00:00:00.000Z"; 4]);
    let split = one(json!({"role": "user", "content": "x", "date": "2024-03-05", "time": "14:30"}));
    assert_eq!(split.at.unwrap().to_string(), "2024-03-05T14:30:00.000Z");
    let unknown = parse(dated(&[json!(null), json!(" "), json!(0)]).as_bytes()).unwrap();
    assert!(unknown.iter().all(|message| message.at.is_none()));
}

#[test]
fn an_ambiguous_date_follows_the_order_that_other_lines_prove() {
    let ambiguous = || json!("01/02/2024");
    assert_eq!(times(&[ambiguous(), json!("25/02/2024")])[0], "2024-02-01T00:00:00.000Z");
    assert_eq!(times(&[json!("12/25/23 9:00 PM"), ambiguous()])[1], "2024-01-02T00:00:00.000Z");
    assert_eq!(times(&[json!("02.02.2024")]), ["2024-02-02T00:00:00.000Z"]);
    let unproven = dated(&[json!("2024-01-25"), json!("02/02/2024"), ambiguous()]);
    refused(unproven, 3, &["01/02/2024", "2024-02-01", "2024-01-02", "year first"]);
    refused(dated(&[json!("25/01/2024"), ambiguous(), json!("01/25/2024")]), 2, &["both orders"]);
}

#[test]
fn a_time_that_would_be_a_guess_is_refused() {
    let spellings = json!([
        "yesterday",
        "2024-02-30",
        "2024-03-05 25:00",
        "2024-03-05 14:30 IST",
        "2024-03-05 14:30 (Paris)",
        "2024-03-05T14:30[Europe/Paris]",
        "24-03-05",
        "March 2024",
        "14:30",
        "NaN",
        45356.6,
        -1,
        true,
    ]);
    for spelling in spellings.as_array().unwrap() {
        refused(dated(&[json!(null), spelling.clone()]), 2, &[&spelling.to_string(), "Write it like"]);
    }
}

#[test]
fn a_broken_file_names_its_line_the_value_and_the_fix() {
    let good = r#"{"role": "user", "content": "x"}"#;
    for (line, words) in [
        (r#"{"role": "wizard", "content": "x"}"#, ["wizard", "Use user"]),
        (r#"{"content": "lonely"}"#, ["lonely", "no role"]),
        (r#"{"role": "user", "prose": "x"}"#, ["prose", "no content"]),
        (r#"{"role": "user", "content": "a", "Content": "b"}"#, ["twice", "Remove one"]),
        (r#"{"role": "user", "content": "cut sh"#, ["cut sh", "Close the string"]),
        (r#"{"role": "user", "content": "x""#, ["expected `,` or `}`", "Correct"]),
        (r#"{"role": "user", "content": ["x""#, ["expected `,` or `]`", "Correct"]),
        (r#"{"role": "user", "content": "C:\docs"}"#, [r"C:\docs", "backslash"]),
        (r#"{"role": "user", "content": "\ud83d"}"#, ["ud83d", "half a character"]),
        ("{'role': 'user'}", ["'role'", "double quotes"]),
        ("role,content", ["role,content", "not a message"]),
    ] {
        for ending in ["\n", "\r\n"] {
            refused([good, "", line, good].join(ending), 3, &words);
        }
    }
    refused(format!("[\n{good},\n{{\n\"content\": \"x\",\n\"role\": 7\n}}\n]"), 5, &["the role 7"]);
    refused(format!("[\n{good},\n{good}\n"), 3, &["cut short"]);
    refused([good.as_bytes(), b"\n\"caf\xE9\""].concat(), 2, &["0xE9", "UTF-8"]);
    refused(format!(r#"{{"role": "user", "content": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000)), 1, &["limit"]);
    for empty in ["", "\u{FEFF}\n", "[]", r#"{"messages": []}"#] {
        refused(empty, 1, &["no messages"]);
    }
}

#[test]
fn a_message_may_be_as_long_as_one_that_is_sent() {
    let of_size = |size| json!({"role": "user", "content": "x".repeat(size)});
    assert_eq!(one(of_size(Message::MAX_BYTES)).text.len(), Message::MAX_BYTES);
    refused(lines(&[of_size(1), of_size(Message::MAX_BYTES + 1)]), 2, &["1048577 bytes", "Split"]);
}

#[test]
fn a_mutated_log_is_read_or_refused_by_line_and_never_panics() {
    let parts = json!([{"type": "text", "text": TEXT}, {"type": "tool_result", "content": ["é"]}]);
    let nested = format!("{:#}", json!({"messages": [{"role": "ai", "content": parts, "tool_calls": [{}]}]}));
    let seeds = [
        dated(&[json!("Tue, 5 Mar 2024 2:30:00.5 pm GMT+01:00 (x)")]).into_bytes(),
        dated(&[json!("9999-12-31 23:59:60 -2359"), json!("25/01/24"), json!(1.7e9), json!("20240305T1430")])
            .into_bytes(),
        utf16(&nested, u16::to_le_bytes),
        nested.into_bytes(),
        exports::chat("a", "😀", "x").to_string().into_bytes(),
        agents::claude_code().into_bytes(),
        agents::codex().into_bytes(),
    ];
    let pieces: Vec<_> =
        "{ } [ ] \" , : \\ \\u \n \r \0 é 😀 − ( ) - + . / 0 9 99999999999 e T pm".split(' ').collect();
    let mut state = 0x9E37_79B9_7F4A_7C15_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    let is_explained = |error: &str| error.starts_with("line ") || error.contains("a session takes one");
    let mut read = 0;
    for _ in 0..20_000 {
        let mut log = seeds[below(seeds.len())].clone();
        for _ in 0..=below(3) {
            let at = below(log.len() + 1);
            match below(8) {
                0 => log.truncate(at),
                1 => log.insert(at, below(256) as u8),
                2 | 3 => drop(log.drain(at..log.len().min(at + below(6)))),
                _ => drop(log.splice(at..at, pieces[below(pieces.len())].bytes())),
            }
        }
        match parse(&log) {
            Ok(_) => read += 1,
            Err(error) => assert!(error.kind() == ErrorKind::Invalid && is_explained(&error.to_string())),
        }
    }
    assert!(read > 100, "only {read} mutants were read, so the rest of the parser went untried");
}

#[test]
fn a_system_prompt_beside_the_messages_comes_first() {
    let messages = json!([{"role": "user", "content": "Hi."}]);
    for log in [
        json!({"system": "Be brief.", "messages": messages}),
        json!({"contents": messages, "config": {"temperature": 0, "system_instruction": "Be brief."}}),
    ] {
        let read = parse(log.to_string().as_bytes()).unwrap();
        assert_eq!((read.len(), read[0].role, read[0].text.as_str()), (2, Role::System, "Be brief."));
    }
}
