use futures::future::join_all;
use serde_json::json;

use crate::fixture::{Fixture, fails, utf16};

async fn edited(content: impl AsRef<[u8]>, old: &str, new: &str) -> Vec<u8> {
    let fixture = Fixture::new().with("a", content);
    fixture.edit("a", old, new).await.unwrap();
    fixture.bytes("a")
}

async fn refused(content: impl AsRef<[u8]>, old: &str, new: &str, reason: &str) {
    let fixture = Fixture::new().with("a", &content);
    fails(fixture.edit("a", old, new).await, reason);
    assert!(fixture.bytes("a") == content.as_ref());
}

#[tokio::test]
async fn an_edit_says_where_it_was_made() {
    let fixture = Fixture::new().with("a", "one\ntwo\nthree");
    assert_eq!(fixture.edit("a", "two", "2").await.unwrap(), "Edited `a` at line 2. That part now reads:\n2\n");
    assert_eq!(fixture.bytes("a"), b"one\n2\nthree");
}

#[tokio::test]
async fn missing_text_is_refused_with_a_hint() {
    refused("one\n", "two", "2", "not found").await;
    refused("one\n\tif x {\n\t\ty\n", "  if x {\n    y", "z", "first line is at line 2").await;
    refused("one\rtwo\r", "one\ntwo", "2", "lone CR").await;
    refused("", "one", "2", "file is empty").await;
    refused("one\n", "", "2", "empty").await;
    refused("one\n", "one", "one", "the same").await;
    fails(Fixture::new().edit("new/a", "x", "y").await, "does not exist");
}

#[tokio::test]
async fn ambiguous_text_is_refused_with_its_lines() {
    refused("x\ny\nx\n", "x", "z", "occurs 2 times (lines 1, 3)").await;
    refused("}\n}\n}\n", "}\n}", "z", "occurs 2 times (lines 1, 2)").await;
}

#[tokio::test]
async fn replace_all_follows_the_ending_of_each_line() {
    let fixture = Fixture::new().with("a", "x\r\nx\nx\r\nx");
    let arguments = json!({"path": "a", "old_text": "x", "new_text": "x\ny", "replace_all": true});
    assert_eq!(fixture.call("edit_file", arguments).await.unwrap(), "Edited `a` in 4 places.");
    assert_eq!(fixture.bytes("a"), b"x\r\ny\r\nx\ny\nx\r\ny\r\nx\r\ny");
}

#[tokio::test]
async fn any_lf_edit_of_a_crlf_file_is_that_of_its_lf_twin() {
    let text = "\na\nbc\n\nd\ne";
    for (start, end) in (0..text.len()).flat_map(|start| (start + 1..=text.len()).map(move |end| (start, end))) {
        let fixture = Fixture::new().with("a", text.replace('\n', "\r\n"));
        let old = &text[start..end];
        let arguments = json!({"path": "a", "old_text": old, "new_text": "X\nY", "replace_all": true});
        fixture.call("edit_file", arguments).await.unwrap();
        assert_eq!(fixture.bytes("a"), text.replace(old, "X\nY").replace('\n', "\r\n").as_bytes(), "{old:?}");
    }
}

#[tokio::test]
async fn a_carriage_return_in_the_old_text_makes_the_edit_literal() {
    assert_eq!(edited("a\r\nb\r\n", "a\r\n", "a\n").await, b"a\nb\r\n");
}

#[tokio::test]
async fn an_edit_keeps_the_mark_and_encoding() {
    assert_eq!(edited("\u{FEFF}a b", "a", "é").await, "\u{FEFF}é b".as_bytes());
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(edited(utf16("😀\r\na\r\nb", unit), "a\nb", "é\nc").await, utf16("😀\r\né\r\nc", unit));
    }
}

#[tokio::test]
async fn what_cannot_be_decoded_is_never_corrupted() {
    assert_eq!(edited(b"caf\xE9 = 1\n\xFF", "= 1", "= 2").await, b"caf\xE9 = 2\n\xFF");
    refused(b"caf\xE9 = 1", "1", "é", "two encodings").await;
    refused(b"caf\xE9 = 1", r"caf\xE9", "tea", "cannot be matched").await;
    refused(b"\x95\x5C", "\\", "/", "inside a character").await;
    refused(b"\xFF\xFEa\0\x00\xD8", "a", "b", "damaged").await;
    refused(b"\xFF\xFEa\0b", "a", "b", "damaged").await;
    refused(b"a\0\x01", "a", "b", "binary").await;
}

#[tokio::test]
async fn an_edit_cannot_grow_a_file_without_bound() {
    let fixture = Fixture::new().with("a", "x".repeat(10_000));
    let arguments = json!({"path": "a", "old_text": "x", "new_text": "y".repeat(1 << 20), "replace_all": true});
    fails(fixture.call("edit_file", arguments).await, "16 MiB");
    assert_eq!(fixture.bytes("a").len(), 10_000);
}

#[tokio::test]
async fn concurrent_edits_of_one_file_all_land() {
    let lines = |word: &str| (0..32).map(|n| format!("{word} {n}\n")).collect::<Vec<_>>();
    let (old, new) = (lines("old"), lines("new"));
    let fixture = Fixture::new().with("src/a", old.concat());
    let paths = ["src/a", "./src/../src/a"].into_iter().cycle();
    let edits = old.iter().zip(&new).zip(paths).map(|((old, new), path)| fixture.edit(path, old, new));
    assert!(join_all(edits).await.iter().all(Result::is_ok));
    assert_eq!(fixture.bytes("src/a"), new.concat().as_bytes());
}
