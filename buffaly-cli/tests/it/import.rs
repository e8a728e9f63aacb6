//! Importing an export of many conversations.

use serde_json::{Value, json};

use crate::desk::Desk;

fn export(desk: &Desk, topics: &[&str]) {
    let chat = |topic: &&str| {
        let said = |text| json!({"author": {"role": "user"}, "content": {"content_type": "text", "parts": [text]}});
        let mapping = json!({"a": {"message": said(format!("about {topic}"))}, "b": {"message": said("oops".into())}});
        json!({"id": topic, "title": topic.to_uppercase(), "current_node": "a", "mapping": mapping})
    };
    desk.write("conversations.json", Value::from_iter(topics.iter().map(chat)).to_string());
}

fn texts(desk: &Desk, session: &str) -> Vec<String> {
    desk.json(&["timeline", session]).iter().filter_map(|entry| Some(entry["text"].as_str()?.to_owned())).collect()
}

#[test]
fn many_conversations_are_refused_with_a_list_until_one_is_chosen() {
    let desk = Desk::new([]);
    export(&desk, &["bread", "tax"]);
    let refused = desk.run(&["import", "s", "conversations.json"]);
    assert!(refused.err.contains("BREAD") && refused.err.contains("--each"), "{}", refused.err);
    refused.fails(1, "2 conversations");
    assert_eq!(desk.run(&["import", "s", ".", "--list"]).ok().lines().count(), 2);
    assert!(!desk.has_store());
    let chosen = desk.run(&["import", "s", ".", "--conversation", "2"]);
    assert!(chosen.err.contains("Left out: messages that were replaced or rewound (1)."), "{}", chosen.err);
    assert_eq!(texts(&desk, "s"), ["about tax"]);
}

#[test]
fn each_conversation_gets_a_session_once_and_a_bad_one_costs_only_itself() {
    let desk = Desk::new([]);
    export(&desk, &["bread"]);
    assert!(desk.run(&["import", "gpt", "conversations.json", "--each"]).ok().starts_with("gpt-bread "));
    export(&desk, &["no\tkey", "tax", "bread"]);
    desk.run(&["import", "gpt", "conversations.json", "--each"]).fails(1, "Imported 1 of 3");
    assert_eq!([texts(&desk, "gpt-bread"), texts(&desk, "gpt-tax")], [["about bread"], ["about tax"]]);
    assert_eq!(desk.json(&["search", "tax"])[0]["hits"][0]["session"], "gpt-tax");
}

#[test]
fn conversations_without_ids_are_told_apart_from_those_of_another_file() {
    let desk = Desk::new([]);
    for topics in [["bread", "tax"], ["rain", "wool"]] {
        export(&desk, &topics);
        let mut chats: Vec<Value> = serde_json::from_str(&desk.read("conversations.json")).unwrap();
        chats.iter_mut().for_each(|chat| chat.as_object_mut().unwrap().retain(|key, _| !key.ends_with("id")));
        desk.write("conversations.json", Value::from(chats).to_string());
        let ran = desk.run(&["import", "gpt", "conversations.json", "--each"]);
        assert!(ran.err.contains("Imported 2 of 2"), "{}", ran.err);
    }
}
