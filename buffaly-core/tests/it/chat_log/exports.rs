//! ChatGPT's export, and other logs of many conversations.

use std::{fs, io::Write};

use buffaly_core::chat_log::{Log, Omission, parse};
use serde_json::{Map, Value, json};

use super::{left_out, lines, only, refused, said};

fn message(role: &str, content: Value) -> Value {
    json!({"author": {"role": role, "name": null}, "create_time": 1_709_649_000.5, "content": content, "recipient": "all"})
}

fn text(role: &str, text: &str) -> Value {
    message(role, json!({"content_type": "text", "parts": [text]}))
}

fn with(mut message: Value, key: &str, value: Value) -> Value {
    message[key] = value;
    message
}

/// Nodes are an id, its parent's and a message.
fn tree(current: &str, nodes: Vec<(&str, &str, Value)>) -> Value {
    let node = |(id, parent, message)| (String::from(id), json!({"id": id, "parent": parent, "message": message}));
    let mut mapping: Map<_, _> = nodes.into_iter().map(node).collect();
    mapping.insert("root".into(), json!({"id": "root", "parent": null, "message": null}));
    json!({"title": null, "mapping": mapping, "current_node": current})
}

pub(super) fn chat(id: &str, title: &str, question: &str) -> Value {
    let tree = tree("a", vec![("z", "root", text("user", question)), ("a", "z", text("assistant", "Yes."))]);
    with(with(tree, "title", title.into()), "conversation_id", id.into())
}

#[test]
fn chatgpt_gives_the_current_branch_as_the_user_saw_it() {
    let hidden = json!({"is_visually_hidden_from_conversation": true});
    let picture =
        json!({"content_type": "multimodal_text", "parts": [{"content_type": "image_asset_pointer"}, "Sum it."]});
    let spoken = json!({"content_type": "multimodal_text", "parts": [{"content_type": "audio_transcription", "text": "Thanks"}]});
    let cite = "\u{E200}cite\u{E202}turn0search1\u{E201}";
    let cited =
        json!({"content_references": [{"matched_text": cite, "alt": "([A](https://a.test))"}, {"matched_text": " "}]});
    let output = message("tool", json!({"content_type": "execution_output", "text": "3"}));
    let nodes = vec![
        ("9", "root", with(text("system", ""), "metadata", hidden.clone())),
        ("8", "9", message("user", json!({"content_type": "user_editable_context", "user_profile": "A baker"}))),
        ("old", "8", text("user", "Sun it.")),
        ("older", "old", text("assistant", "Pardon?")),
        ("7", "8", with(message("user", picture), "metadata", json!({"attachments": [{"name": "a.csv"}]}))),
        ("6", "7", message("assistant", json!({"content_type": "thoughts", "thoughts": [{"content": "hm"}]}))),
        (
            "5",
            "6",
            with(message("assistant", json!({"content_type": "code", "text": "1+2"})), "recipient", "python".into()),
        ),
        ("4", "5", with(output, "author", json!({"role": "tool", "name": "python"}))),
        ("3", "4", with(text("tool", "Now answer."), "metadata", hidden)),
        ("2", "3", with(text("assistant", &format!("It is 3 {cite}")), "metadata", cited)),
        ("1", "2", message("user", spoken)),
        ("0", "1", message("assistant", json!({"content_type": "hologram"}))),
    ];
    let tree = tree("0", nodes);
    for export in [json!([tree]).to_string(), format!("{tree:#}"), json!({"conversations": [tree]}).to_string()] {
        let conversation = only(export);
        let expected = [
            "User: [image]\nSum it.\n[file: a.csv]",
            "Assistant: [tool call: python 1+2]",
            "Tool/python: 3",
            "Assistant: It is 3 ([A](https://a.test))",
            "User: Thanks",
            "Assistant: [hologram]",
        ];
        assert_eq!(said(&conversation), expected);
        assert_eq!(
            left_out(&conversation),
            [(Omission::Abandoned, 2), (Omission::Reasoning, 1), (Omission::Context, 2)]
        );
        assert_eq!(conversation.messages[0].at.unwrap().to_string(), "2024-03-05T14:30:00.500Z");
    }
}

#[test]
fn a_tree_with_no_current_node_ends_at_its_newest_leaf_and_a_cycle_ends() {
    let later = with(text("user", "new"), "create_time", json!(1_709_650_000));
    assert_eq!(
        said(&only(tree("gone", vec![("a", "root", later), ("b", "root", text("user", "old"))]).to_string())),
        ["User: new"]
    );
    let cycle = tree("a", vec![("a", "b", text("assistant", "2")), ("b", "a", text("user", "1"))]);
    assert_eq!(said(&only(cycle.to_string())), ["User: 1", "Assistant: 2"]);
}

#[test]
fn many_conversations_are_listed_and_one_is_chosen_by_number_id_or_title() {
    let export =
        json!([chat("x", "Bread", "Rye?"), tree("root", vec![]), chat("y", "Tax", "May?"), chat("z", "Tax", "June?")]);
    let refusal = parse(export.to_string().as_bytes()).unwrap_err().to_string();
    assert!(
        refusal.contains("3 conversations") && refusal.contains("1  2024-03-05     2 messages  Bread"),
        "{refusal}"
    );
    let log = Log::parse(export.to_string().as_bytes()).unwrap();
    assert_eq!(log.left_out.counts().collect::<Vec<_>>(), [(Omission::EmptyConversation, 1)]);
    for (name, question) in [("2", "May?"), ("z", "June?"), ("BREAD", "Rye?")] {
        assert_eq!(log.clone().choose(name).unwrap().messages[0].text, question);
    }
    assert!(log.clone().choose("tax").unwrap_err().to_string().contains("names 2 conversations"));
    assert!(log.choose("4").unwrap_err().to_string().contains("from 1 to 3"));
}

#[test]
fn an_array_of_wrappers_is_an_export_and_wrappers_in_a_row_can_be_kept_apart() {
    let wrapper = |name| json!({"uuid": name, "name": name, "chat_messages": [{"sender": "human", "text": name}]});
    let wrappers = [wrapper("one"), wrapper("two")];
    assert!(parse(json!(wrappers).to_string().as_bytes()).unwrap_err().to_string().contains("2 conversations"));
    assert_eq!(said(&only(lines(&wrappers))), ["User: one", "User: two"]);
    assert_eq!(said(&Log::parse(lines(&wrappers).as_bytes()).unwrap().choose("two").unwrap()), ["User: two"]);
}

fn zip(files: &[(&str, String)]) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, content) in files {
        let path = format!("export/{name}");
        let file = archive.new_file(path.as_str()).compression_method(rawzip::CompressionMethod::DEFLATE);
        let (mut entry, config) = file.start().unwrap();
        let mut writer = config.wrap(flate2::write::DeflateEncoder::new(&mut entry, flate2::Compression::none()));
        writer.write_all(content.as_bytes()).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

#[test]
fn a_download_is_read_from_its_archive_or_its_folder_with_all_its_parts() {
    let files = [
        ("conversations-001.json", json!([chat("y", "Second", "b")]).to_string()),
        ("chat.html", "<html>".to_owned()),
        ("shared_conversations.json", json!([{"id": "x"}]).to_string()),
        ("conversations-000.json", json!([chat("x", "First", "a")]).to_string()),
    ];
    let folder = tempfile::tempdir().unwrap();
    let (archive, failure) = (folder.path().join("download.zip"), |path| Log::open(path).unwrap_err().to_string());
    assert!(failure(folder.path()).contains("no conversations.json"));
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    let mut bytes = zip(&files);
    fs::write(&archive, &bytes).unwrap();
    for path in [folder.path(), &archive] {
        let titles: Vec<_> =
            Log::open(path).unwrap().conversations.into_iter().map(|one| (one.number, one.title.unwrap())).collect();
        assert_eq!(titles, [(1, "First".into()), (2, "Second".into())]);
    }
    let title = bytes.windows(6).position(|word| word == b"Second").unwrap();
    bytes[title] = b'X';
    fs::write(&archive, &bytes).unwrap();
    assert!(failure(&archive).starts_with("in conversations-001.json"), "a wrong checksum is noticed");
    fs::write(&archive, &bytes[..title]).unwrap();
    assert!(failure(&archive).contains("Download it again"));
    refused("<html>", 1, &["conversations.json"]);
}
