//! The transcripts of Claude Code and Codex.

use buffaly_core::{
    Message,
    chat_log::{Log, Omission::*},
};
use serde_json::{Value, json};

use super::{left_out, lines, only, refused, said};

/// A parent of `-` is none.
fn line(id: &str, parent: &str, role: &str, content: Value) -> Value {
    let (parent, message) = (Some(parent).filter(|id| *id != "-"), json!({"role": role, "content": content}));
    json!({"type": role, "uuid": id, "parentUuid": parent, "sessionId": "s", "timestamp": "2026-03-02T09:00:00Z", "message": message})
}

fn marked(mut line: Value, mark: &str) -> Value {
    line[mark] = true.into();
    line
}

pub(super) fn claude_code() -> String {
    let call = |id| json!([{"type": "tool_use", "id": id, "name": id, "input": {"n": 1}}]);
    let result = |id, failed| json!([{"type": "tool_result", "tool_use_id": id, "content": "out", "is_error": failed}]);
    let typed = json!([{"type": "text", "text": "<ide_opened_file>a.rs</ide_opened_file>"}, {"type": "text", "text": "Fix it 😀"}]);
    let queued = json!({"type": "queued_command", "prompt": "And test it"});
    lines(&[
        json!({"type": "file-history-snapshot", "snapshot": {}}),
        marked(line("meta", "-", "user", "Caveat".into()), "isMeta"),
        line("1", "meta", "user", typed),
        line("2", "1", "assistant", json!([{"type": "thinking", "thinking": "hm"}])),
        line("3", "2", "assistant", call("Read")),
        line("4", "3", "assistant", call("Task")),
        marked(line("side", "-", "user", "Look around".into()), "isSidechain"),
        line("5", "3", "user", result("Read", false)),
        line("6", "4", "user", result("Task", true)),
        json!({"type": "attachment", "uuid": "7", "parentUuid": "6", "sessionId": "s", "attachment": queued}),
        line("8", "7", "assistant", "Fixed.".into()),
        line("regret", "8", "user", "Delete it".into()),
        line("regret2", "regret", "assistant", "Deleted.".into()),
        line("9", "8", "user", "<command-message>ship</command-message>\n<command-name>/ship</command-name>\n<command-args>now</command-args>".into()),
        json!({"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": null, "logicalParentUuid": "9"}),
        marked(line("10", "b", "user", "What happened so far".into()), "isCompactSummary"),
        line("8", "7", "assistant", "Fixed.".into()),
        line("11", "lost", "assistant", "Shipped.".into()),
        json!({"type": "summary", "summary": "Of some other session", "leafUuid": "x"}),
    ])
}

#[test]
fn claude_code_keeps_parallel_results_and_leaves_out_what_was_rewound() {
    let conversation = only(claude_code());
    let expected = [
        "User: Fix it 😀",
        r#"Assistant: [tool call: Read {"n":1}]"#,
        r#"Assistant: [tool call: Task {"n":1}]"#,
        "Tool/Read: out",
        "Tool/Task: [error] out",
        "User: And test it",
        "Assistant: Fixed.",
        "User: /ship now",
        "Assistant: Shipped.",
    ];
    assert_eq!(said(&conversation), expected);
    let omitted = [(Abandoned, 2), (SideChain, 1), (Reasoning, 1), (Context, 2), (Summary, 1), (Bookkeeping, 4)];
    assert_eq!(left_out(&conversation), omitted);
    assert_eq!(conversation.messages[0].at.unwrap().to_string(), "2026-03-02T09:00:00.000Z");
}

#[test]
fn a_summary_or_a_side_chain_is_kept_where_the_file_has_nothing_in_its_place() {
    let continued =
        [marked(line("1", "-", "user", "So far".into()), "isCompactSummary"), line("2", "1", "user", "Go".into())];
    assert_eq!(said(&only(lines(&continued))), ["System: So far", "User: Go"]);
    assert_eq!(said(&only(lines(&[marked(line("1", "-", "user", "Look".into()), "isSidechain")]))), ["User: Look"]);
}

fn item(payload: Value) -> Value {
    json!({"timestamp": "2026-03-02T09:00:00Z", "type": "response_item", "payload": payload})
}

fn speech(role: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})
}

pub(super) fn codex() -> String {
    let event = |payload| json!({"type": "event_msg", "payload": payload});
    lines(&[
        json!({"type": "session_meta", "payload": {"id": "fork"}}),
        json!({"type": "session_meta", "payload": {"id": "origin"}}),
        item(speech("developer", "Ask before writing.")),
        item(speech("user", "# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>\nTabs.\n</INSTRUCTIONS>")),
        item(speech("user", "<environment_context>\n<cwd>/a</cwd>\n</environment_context>")),
        item(speech("user", "<b>Fix it</b>")),
        event(json!({"type": "user_message", "message": "<b>Fix it</b>"})),
        item(json!({"type": "reasoning", "summary": [], "encrypted_content": "AAAA"})),
        item(json!({"type": "function_call", "name": "shell", "arguments": "{\"cmd\":\"ls\"}", "call_id": "c"})),
        item(json!({"type": "custom_tool_call", "name": "apply_patch", "input": "*** Begin", "call_id": "d"})),
        item(json!({"type": "function_call_output", "call_id": "c", "output": "a.rs"})),
        item(
            json!({"type": "custom_tool_call_output", "call_id": "d", "output": [{"type": "input_text", "text": "ok"}]}),
        ),
        item(speech("user", "Delete it")),
        item(speech("assistant", "Deleted.")),
        event(json!({"type": "thread_rolled_back", "num_turns": 1})),
        json!({"type": "compacted", "payload": {"message": "So far", "replacement_history": [speech("user", "Fix it")]}}),
        item(speech("assistant", "Fixed 😀")),
    ])
}

#[test]
fn codex_gives_each_message_once_without_its_context_or_what_was_rolled_back() {
    let conversation = only(codex());
    let expected = [
        "User: <b>Fix it</b>",
        r#"Assistant: [tool call: shell {"cmd":"ls"}]"#,
        "Assistant: [tool call: apply_patch *** Begin]",
        "Tool/shell: a.rs",
        "Tool/apply_patch: ok",
        "Assistant: Fixed 😀",
    ];
    assert_eq!(said(&conversation), expected);
    assert_eq!(left_out(&conversation), [(Abandoned, 2), (Reasoning, 1), (Context, 3), (Summary, 1), (Bookkeeping, 3)]);
    let bare = [json!({"id": "a", "instructions": null}), json!({"record_type": "state"}), speech("user", "Hi")];
    assert_eq!(said(&only(lines(&bare))), ["User: Hi"]);
}

#[test]
fn a_last_line_may_be_cut_anywhere_but_no_other_line() {
    let (whole, last) = (codex(), item(speech("user", "More 😀 \"\u{1}")).to_string());
    for length in 1..last.len() {
        let conversation = only([whole.as_bytes(), &last.as_bytes()[..length]].concat());
        assert_eq!(conversation.messages, only(&whole).messages);
        assert!(left_out(&conversation).contains(&(Unfinished, 1)), "{length}");
    }
    refused(format!("{whole}{}\n{last}\n", &last[..30]), 18, &["broken"]);
}

#[test]
fn half_a_character_or_a_huge_result_costs_only_itself() {
    let halves =
        line("1", "-", "user", "TEXT".into()).to_string().replace("TEXT", r"\ud83d \ud83d\ude00 \\ud83d \ude00");
    let conversation =
        only(format!("{halves}\n{}", line("2", "1", "assistant", "é".repeat(Message::MAX_BYTES).into())));
    assert_eq!(conversation.messages[0].text, "\u{FFFD} 😀 \\ud83d \u{FFFD}");
    assert!(conversation.messages[1].text.len() <= Message::MAX_BYTES);
    assert_eq!(left_out(&conversation), [(TooLong, 1), (HalfCharacter, 2)]);
}

#[test]
fn transcripts_that_were_joined_stay_apart() {
    let mut other = line("x", "-", "user", "Hi".into());
    other["sessionId"] = "t".into();
    let another = lines(&[json!({"type": "session_meta", "payload": {"id": "t"}}), item(speech("user", "Hi"))]);
    for joined in [claude_code() + &other.to_string(), codex() + &another] {
        assert_eq!(said(&Log::parse(joined.as_bytes()).unwrap().choose("t").unwrap()), ["User: Hi"]);
    }
}
