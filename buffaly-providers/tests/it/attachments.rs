//! Images and documents in messages and tool results.

use buffaly_core::model::{ModelMessage, ModelRequest, RequestOptions, ResultMessage, UserMessage};
use buffaly_core::{Attachment, ErrorKind};
use serde_json::{Value, json};

use crate::support::Protocol::{self, Chat, Gemini, Messages, Ollama, Responses};
use crate::support::{call, continued, image, pdf, request, result, set};

const IMAGE: &str = "iVBORw==";
const PDF: &str = "JVBERi0=";

fn in_message(attachments: Vec<Attachment>) -> ModelRequest {
    let mut input = UserMessage::new("see");
    input.attachments = attachments;
    continued(request(), [ModelMessage::User(input)])
}

/// The attachments are on the first of two results.
fn in_result(attachments: Vec<Attachment>) -> ModelRequest {
    let mut first = ResultMessage::new("a", "look", "see");
    first.attachments = attachments;
    let calls = ModelMessage::assistant(vec![call("a", "look", json!({})), call("b", "look", json!({}))]);
    continued(request(), [calls, ModelMessage::Result(first), result("b", "look")])
}

async fn sent(protocol: Protocol, request: ModelRequest) -> Value {
    protocol.encode(request).await.unwrap()[protocol.history()].take()
}

#[tokio::test]
async fn chat_completions_shows_the_attachments_of_results_after_the_last_result() {
    let parts = [
        json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{IMAGE}")}}),
        json!({"type": "file", "file": {"filename": "a.pdf", "file_data": format!("data:application/pdf;base64,{PDF}")}}),
    ];
    assert_eq!(sent(Chat, in_message(vec![image(), pdf()])).await[2]["content"].as_array().unwrap()[1..], parts);
    let messages = sent(Chat, in_result(vec![image(), pdf()])).await;
    assert_eq!([2, 3, 4, 5].map(|at| &messages[at]["role"]), ["tool", "tool", "assistant", "user"]);
    assert_eq!(messages[5]["content"].as_array().unwrap()[1..], parts);
}

#[tokio::test]
async fn responses_carries_both_kinds_in_both_places() {
    let parts = json!([
        {"type": "input_text", "text": "see"},
        {"type": "input_image", "image_url": format!("data:image/png;base64,{IMAGE}"), "detail": "auto"},
        {"type": "input_file", "filename": "a.pdf", "file_data": format!("data:application/pdf;base64,{PDF}")},
    ]);
    assert_eq!(sent(Responses, in_message(vec![image(), pdf()])).await[1]["content"], parts);
    assert_eq!(sent(Responses, in_result(vec![image(), pdf()])).await[3]["output"], parts);
}

#[tokio::test]
async fn messages_carries_both_kinds_in_both_places() {
    let parts = [
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}}),
        json!({"type": "document", "title": "a.pdf", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}}),
    ];
    assert_eq!(sent(Messages, in_message(vec![image(), pdf()])).await[0]["content"].as_array().unwrap()[1..3], parts);
    let messages = sent(Messages, in_result(vec![image(), pdf()])).await;
    assert_eq!(messages[2]["content"][0]["content"].as_array().unwrap()[..2], parts);
}

#[tokio::test]
async fn gemini_puts_attachments_in_a_result_or_for_older_models_after_it() {
    let parts = [
        json!({"inlineData": {"mimeType": "image/png", "data": IMAGE}}),
        json!({"inlineData": {"mimeType": "application/pdf", "data": PDF}}),
    ];
    assert_eq!(sent(Gemini, in_message(vec![image(), pdf()])).await[0]["parts"].as_array().unwrap()[2..], parts);
    let on = |model| sent(Gemini, set(in_result(vec![image(), pdf()]), model, RequestOptions::new()));
    assert_eq!(on("gemini-3.5-flash").await[2]["parts"][0]["functionResponse"]["parts"], json!(parts));
    assert_eq!(on("gemini-2.5-flash").await[3]["parts"].as_array().unwrap()[1..], parts);
}

#[tokio::test]
async fn ollama_carries_images_and_refuses_documents_by_name() {
    assert_eq!(sent(Ollama, in_message(vec![image()])).await[2]["images"], json!([IMAGE]));
    assert_eq!(sent(Ollama, in_result(vec![image()])).await[2]["images"], json!([IMAGE]));
    for request in [in_message(vec![pdf()]), in_result(vec![pdf()])] {
        let error = Ollama.encode(request).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("a.pdf"), "{error}");
    }
}

#[tokio::test]
async fn gemini_refuses_a_new_gif_by_name_and_is_told_of_any_other() {
    let gif = || vec![Attachment::new(b"GIF89a").unwrap().named("a.gif")];
    let error = Gemini.encode(in_message(gif())).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("Convert a.gif to PNG"), "{error}");
    for request in [
        continued(in_message(gif()), [ModelMessage::user("Never mind.")]),
        set(in_result(gif()), "gemini-3.5-flash", RequestOptions::new()),
        set(in_result(gif()), "gemini-2.5-flash", RequestOptions::new()),
    ] {
        let contents = sent(Gemini, request).await.to_string();
        assert!(contents.contains("A GIF image is left out") && !contents.contains("inlineData"), "{contents}");
    }
}
