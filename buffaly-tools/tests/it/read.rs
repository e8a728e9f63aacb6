use buffaly_core::{
    Attachment,
    tool::{Tool, ToolCall},
};
use serde_json::json;

use crate::fixture::{Fixture, fails, utf16};

#[tokio::test]
async fn a_short_file_is_given_verbatim() {
    for content in ["a", "one\ntwo", "één\r\n二\r\n"] {
        assert_eq!(Fixture::new().with("a", content).read("a").await.unwrap(), content);
    }
    assert_eq!(Fixture::new().with("a", "").read("a").await.unwrap(), "[The file is empty.]\n");
}

#[tokio::test]
async fn a_range_includes_both_ends() {
    let fixture = Fixture::new().with("a", "1\n2\n3\n4\n");
    let range = |start, end| fixture.call("read_file", json!({"path": "a", "start_line": start, "end_line": end}));
    assert_eq!(range(2, 3).await.unwrap(), "2\n3\n[Above is the text of lines 2-3 of the file, which has more.]\n");
    assert_eq!(range(4, 99).await.unwrap(), "4\n");
    assert_eq!(range(0, 0).await.unwrap(), "1\n2\n3\n4\n");
    fails(range(5, 9).await, "ends at line 4");
    fails(range(3, 2).await, "before start_line");
}

#[tokio::test]
async fn the_pages_of_a_long_file_add_up_to_it() {
    let content: String = (0..20_000).map(|n| format!("línea {n}\n")).collect();
    let fixture = Fixture::new().with("a", &content);
    let (mut joined, mut start) = (String::new(), 1);
    loop {
        let page = fixture.call("read_file", json!({"path": "a", "start_line": start})).await.unwrap();
        assert!(page.len() < 32 << 10);
        let Some((text, note)) = page.split_once("[Lines ") else { break joined.push_str(&page) };
        joined.push_str(text);
        start = note.trim_end_matches(".]\n").rsplit(' ').next().unwrap().parse().unwrap();
    }
    assert!(joined == content);
}

#[tokio::test]
async fn an_endless_line_is_cut_between_characters() {
    let text = Fixture::new().with("a", "€".repeat(1_000_000)).read("a").await.unwrap();
    let (kept, note) = text.split_once('\n').unwrap();
    assert!(kept.len() <= 1 << 20 && kept.chars().all(|c| c == '€'));
    assert_eq!(note, format!("[Line 1 has {} more bytes, which are left out.]\n", 3_000_000 - kept.len()));
}

#[tokio::test]
async fn marked_encodings_are_decoded() {
    let text = "é😀\nb\n";
    for bytes in [format!("\u{FEFF}{text}").into_bytes(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)]
    {
        assert_eq!(Fixture::new().with("a", bytes).read("a").await.unwrap(), text);
    }
}

#[tokio::test]
async fn bytes_that_are_not_utf8_are_shown_and_explained() {
    let text = Fixture::new().with("a", b"caf\xE9\n").read("a").await.unwrap();
    assert_eq!(text, "caf\\xE9\n[Bytes that are not UTF-8 are shown as \\xNN.]\n");
}

#[tokio::test]
async fn what_is_not_a_text_file_is_refused_with_the_reason() {
    let fixture = Fixture::new().with("src/image", b"BM\x10\0\0\0").with("utf32", b"\xFF\xFE\0\0a\0\0\0");
    fails(fixture.read("src/image").await, "binary");
    fails(fixture.read("utf32").await, "UTF-32");
    fails(fixture.read("src").await, "is a folder");
    fails(fixture.read("").await, "is a folder");
    fails(fixture.read("missing").await, "does not exist");
    fails(fixture.read("a\0b").await, "NUL");
}

const PNG: &[u8] = b"\x89PNG\r\n\x1A\n\0\0\0\0IEND\xAE\x42\x60\x82";

#[tokio::test]
async fn an_image_or_pdf_is_attached_whatever_its_name() {
    for (bytes, media_type) in [
        (PNG, "image/png"),
        (b"\xFF\xD8\xFF\xE0\0\x10JFIF\xFF\xD9", "image/jpeg"),
        (b"GIF89a\x01\0\x01\0;", "image/gif"),
        (b"RIFF\x04\0\0\0WEBP", "image/webp"),
        (b"%PDF-1.4\n%%EOF\n", "application/pdf"),
    ] {
        let fixture = Fixture::new().with("docs/a.txt", bytes);
        let call = ToolCall::for_test(json!({"path": "docs/a.txt"}));
        let output = fixture.workspace.read_file().call(call).await.unwrap();
        assert_eq!(output.attachments(), [Attachment::new(bytes).unwrap().named("a.txt")]);
        assert!(output.as_text().unwrap().contains(media_type));
    }
}

#[tokio::test]
async fn what_a_model_server_would_refuse_is_not_attached() {
    let huge = [PNG, &vec![0; Attachment::MAX_BYTES]].concat();
    let fixture = Fixture::new().with("cut", &PNG[..12]).with("huge", huge).with("notes", "GIF89a is old.");
    fails(fixture.read("cut").await, "cut short");
    fails(fixture.read("huge").await, "smaller copy");
    assert_eq!(fixture.read("notes").await.unwrap(), "GIF89a is old.");
    fails(fixture.with(".buffaly/a.png", PNG).read(".buffaly/a.png").await, "protected");
}
