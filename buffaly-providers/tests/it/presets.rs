//! The common Chat Completions services, and where they differ.

use buffaly_core::model::{Deltas, Effort, ModelMessage, ModelRequest, Provider, RequestOptions};
use buffaly_providers::{OpenAiChat, Preset, for_model};
use serde_json::{Value, json};

use crate::mock::{Mock, Offline, Reply};
use crate::support::Protocol::Chat;
use crate::support::{after, ask, call, continued, pdf, request, result, set};

const FOREIGN_ID: &str = "functions.look:0/an id that is longer than forty characters";

async fn sent_to(preset: &str, request: ModelRequest) -> Value {
    let mock = Mock::always(Chat.says("a")).await;
    Preset::named(preset).unwrap().provider_at(&mock.url).respond(request, Deltas::default()).await.unwrap();
    mock.last().body
}

fn foreign_history() -> ModelRequest {
    let reply = ModelMessage::assistant(vec![call(FOREIGN_ID, "look", json!({}))]);
    continued(request(), [reply, result(FOREIGN_ID, "look"), ModelMessage::user("more")])
}

#[tokio::test]
async fn a_preset_names_its_provider_and_its_key_variable() {
    let mock = Mock::always(Reply::status(401, "")).await;
    assert!(Preset::all().is_sorted_by_key(Preset::name) && Preset::named("absent").is_none());
    for preset in Preset::all() {
        let error = ask(&preset.provider_at(&mock.url)).await.unwrap_err().to_string();
        assert!(error.starts_with(preset.name()) && error.contains(preset.key_variable()), "{error}");
        assert!(url::Url::parse(preset.base_url()).is_ok());
    }
}

#[tokio::test]
async fn deepseek_gets_its_reasoning_back_and_an_empty_one_in_every_foreign_reply() {
    let delta = json!({"reasoning_content": "Hmm.", "tool_calls": [{"id": "a", "function": {"name": "look"}}]});
    let reply = Chat.decode(Chat.streams([json!({"choices": [{"delta": delta}]})])).await.unwrap();
    assert_eq!(sent_to("deepseek", after(request(), &reply)).await["messages"][1]["reasoning_content"], "Hmm.");
    assert_eq!(sent_to("deepseek", foreign_history()).await["messages"][1]["reasoning_content"], "");
    let answered = after(request(), &Chat.decode(Chat.says("a")).await.unwrap());
    assert_eq!(sent_to("deepseek", answered).await["messages"][1]["reasoning_content"], "");
    assert_eq!(sent_to("groq", foreign_history()).await["messages"][1].get("reasoning_content"), None);
}

#[tokio::test]
async fn mistral_gets_short_ids_and_an_answer_between_results_and_input() {
    let body = sent_to("mistral", foreign_history()).await;
    let (messages, id) = (&body["messages"], body["messages"][2]["tool_call_id"].as_str().unwrap());
    assert!(id.len() == 9 && id.chars().all(char::is_alphanumeric) && messages[1]["tool_calls"][0]["id"] == id);
    assert_eq!([2, 3, 4].map(|at| &messages[at]["role"]), ["tool", "assistant", "user"]);
    assert_eq!(body.get("stream_options"), None);
}

#[tokio::test]
async fn mistral_gets_a_pdf_as_a_document_url() {
    let mut message = ModelMessage::user("");
    if let ModelMessage::User(user) = &mut message {
        user.attachments.push(pdf());
    }
    let part = json!({"type": "document_url", "document_url": "data:application/pdf;base64,JVBERi0=", "document_name": "a.pdf"});
    assert_eq!(sent_to("mistral", continued(request(), [message])).await["messages"][2]["content"], json!([part]));
}

#[tokio::test]
async fn openrouter_is_asked_to_cache_for_claude_alone() {
    let asked = json!({"type": "ephemeral"});
    for (preset, model, expected) in
        [("openrouter", "anthropic/a", Some(&asked)), ("openrouter", "openai/a", None), ("groq", "anthropic/a", None)]
    {
        let body = sent_to(preset, set(request(), model, RequestOptions::new())).await;
        assert_eq!(body.get("cache_control"), expected, "{preset} {model}");
    }
}

#[tokio::test]
async fn a_new_address_keeps_the_name_the_key_and_the_dialect_of_a_preset() {
    let (old, new) = (Mock::always(Chat.says("a")).await, Mock::always(Chat.says("a")).await);
    let provider = Preset::named("deepseek").unwrap().provider_at(&old.url).api_key("sk-kept").base_url(&new.url);
    provider.respond(foreign_history(), Deltas::default()).await.unwrap();
    assert_eq!((Provider::name(&provider), &*new.last().headers["authorization"]), ("deepseek", "Bearer sk-kept"));
    assert!(new.last().body["messages"][1]["reasoning_content"] == "" && old.requests().is_empty());
}

#[test]
fn a_models_name_gives_its_provider_or_an_error_that_lists_them() {
    let protocols = ["anthropic", "gemini", "ollama", "openai", "openai-chat"];
    for name in protocols.into_iter().chain(Preset::all().iter().map(Preset::name)) {
        assert_eq!(for_model(&format!("{name}:a:4b")).unwrap().name(), name);
    }
    for model in ["ollama", "absent:a", ":a", ""] {
        let error = for_model(model).map(drop).unwrap_err().to_string();
        assert!(error.contains("provider:name") && error.contains("openai-chat, cerebras"), "{error}");
    }
}

#[tokio::test]
async fn an_effort_goes_in_the_field_that_the_service_reads() {
    for (preset, effort, place, expected) in [
        ("openrouter", Effort::Low, "/reasoning/effort", json!("low")),
        ("deepseek", Effort::None, "/thinking/type", json!("disabled")),
        ("llamacpp", Effort::None, "/chat_template_kwargs/enable_thinking", json!(false)),
        ("mistral", Effort::None, "/reasoning_effort", json!("none")),
        ("mistral", Effort::Low, "/reasoning_effort", json!("high")),
        ("together", Effort::None, "/reasoning/enabled", json!(false)),
        ("together", Effort::Low, "/reasoning_effort", json!("low")),
        ("xai", Effort::High, "/reasoning_effort", json!("high")),
    ] {
        let body = sent_to(preset, set(request(), "m", RequestOptions::new().reasoning(effort))).await;
        assert_eq!(body.pointer(place), Some(&expected), "{preset}");
    }
}

#[tokio::test]
async fn a_service_is_also_known_by_its_address() {
    let sent = async |address: &str| {
        let mut options = RequestOptions::new().max_output_tokens(9);
        options.output_schema = Some(json!({"type": "object", "properties": {}}));
        let transport = Offline::new(Chat.says("a"));
        let provider = OpenAiChat::new(address).transport(transport.clone());
        provider.respond(set(foreign_history(), "gpt-4o", options), Deltas::default()).await.unwrap();
        serde_json::from_slice::<Value>(transport.requests.lock().unwrap()[0].body()).unwrap()
    };
    let (own, other) = (sent("https://api.openai.com/v1").await, sent("https://openai.com.invalid/v1").await);
    assert_eq!((&own["max_completion_tokens"], &other["max_tokens"]), (&json!(9), &json!(9)));
    assert_eq!((&own["response_format"]["json_schema"]["strict"], other.get("response_format")), (&json!(true), None));
    assert!(own["messages"][2]["tool_call_id"] != FOREIGN_ID && other["messages"][2]["tool_call_id"] == FOREIGN_ID);
}

#[tokio::test]
async fn only_a_provider_under_its_own_name_names_the_usual_key_variable() {
    let mock = Mock::always(Reply::status(401, "")).await;
    let (plain, groq) = (OpenAiChat::new(&mock.url), Preset::named("groq").unwrap().provider_at(&mock.url));
    for (provider, advice) in [
        (plain.clone(), "the usual variable is OPENAI_API_KEY."),
        (groq, "the usual variable is GROQ_API_KEY."),
        (plain.name("office"), "Give the provider a valid key."),
    ] {
        let error = ask(&provider).await.unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}
