use crate::desk::{Desk, Reply, run};

#[test]
fn a_swapped_model_is_checked_stored_and_used_until_it_is_reset() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "one"]).ok();
    desk.run(&["model", "s", "openai-chat:other"]).fails(1, "state the window");
    desk.run(&["model", "s", "nowhere:other"]).fails(2, "no provider");
    desk.run(&["model", "s", "openai-chat:other", "--context-tokens", "50000"]).ok();
    assert_eq!(desk.run(&["model", "s"]).ok(), "openai-chat:other\n");
    // Nothing is detected for a session that has a model of its own.
    run(&mut desk.bare(&["send", "s", "two"])).ok();
    assert_eq!(
        (&desk.last_request()["model"], &desk.status("s")["context"]["context_tokens"]),
        (&"other".into(), &50_000.into())
    );
    desk.run(&["model", "s", "--reset"]).ok();
    desk.run(&["send", "s", "three"]).ok();
    assert_eq!(desk.last_request()["model"], "main");
}

#[test]
fn a_provider_of_the_file_takes_over_from_one_that_is_down() {
    let (desk, spare) = (Desk::new([Reply::Refuse(503, "down"), Reply::Refuse(503, "down")]), Desk::new([]));
    let provider = format!("[providers.spare]\nprotocol = 'openai-chat'\nbase-url = '{}/v1'", spare.url);
    desk.write("buffaly.toml", format!("fallback = ['spare:small']\n{provider}"));
    let ran = desk.run(&["send", "s", "go"]);
    assert!(ran.err.contains("spare:small: fallback"), "{}", ran.err);
    assert_eq!((ran.ok().as_str(), &spare.last_request()["model"]), ("done\n", &"small".into()));
}

#[test]
fn an_attachment_is_sent_or_refused_by_what_the_catalogue_says() {
    let desk = Desk::new([]);
    desk.write("a.png", b"\x89PNG\r\n\x1a\n");
    desk.write("a.txt", "text");
    desk.run(&["send", "s", "look", "--attach", "a.txt"]).fails(2, "cannot attach a.txt");
    desk.run(&["send", "s", "look", "--attach", "a.png"]).ok();
    assert!(desk.last_request().to_string().contains("data:image/png;base64,"));
    desk.write("buffaly.toml", "[models.'openai-chat:main']\nimages = false");
    desk.run(&["send", "t", "look", "--attach", "a.png"]).fails(1, "cannot read a.png");
    desk.run(&["send", "t", "never mind"]).ok();
    assert_eq!(desk.json(&["models"])[0]["model"], "openai-chat:main");
}

#[test]
fn an_address_goes_with_the_model_beside_it_or_else_with_the_sessions_own() {
    let (desk, private) = (Desk::new([]), Desk::new([]));
    let url = format!("{}/v1", private.url);
    desk.write("buffaly.toml", "model = 'anthropic:main'");
    run(&mut desk.bare(&["send", "s", "private matter", "--no-wait"])).ok();
    run(&mut desk.bare(&["model", "s", "openai-chat:m", "--context-tokens", "50000", "--base-url", &url])).ok();
    run(&mut desk.bare(&["send", "s", "go", "--base-url", &url])).ok();
    assert_eq!((desk.requests().len(), private.requests().len()), (0, 2));

    desk.write(
        "buffaly.toml",
        format!("model = 'openai-chat:m'\nbase-url = '{url}'\nsummary-model = 'anthropic:small'"),
    );
    run(&mut desk.bare(&["compact", "s"])).ok();
    assert_eq!((&desk.last_request()["model"], private.requests().len()), (&"small".into(), 2));
}

#[cfg(not(feature = "bedrock"))]
#[test]
fn a_cloud_that_was_not_built_names_its_feature() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "go", "--model", "bedrock:m"]).fails(2, "--features bedrock");
    desk.write("buffaly.toml", format!("[providers.eu]\nprotocol = 'bedrock'\nbase-url = '{}'", desk.url));
    desk.run(&["send", "s", "go"]).fails(2, "--features bedrock");
}

#[cfg(unix)]
#[test]
fn the_web_is_searched_only_if_the_settings_ask_and_the_cited_pages_are_shown() {
    let page = serde_json::json!({"type": "url_citation", "url": "https://plums.invalid/", "title": "All\nplums"});
    let said = serde_json::json!({"type": "message", "content": [{"text": "Ripe.", "annotations": [page]}]});
    let desk = Desk::new([(); 3].map(|()| Reply::Json(serde_json::json!({"output": [said]}))));
    let send = |more: &[&str]| desk.run(&[&["send", "s", "Ripe?", "--model", "openai:m"], more].concat());
    let searches = || desk.last_request()["tools"].as_array().unwrap().iter().any(|tool| tool["type"] == "web_search");
    send(&[]).ok();
    assert!(!searches());
    desk.write("buffaly.toml", "web-search = true");
    let ran = send(&[]);
    assert!(searches() && ran.err.contains("Source: All plums https://plums.invalid/"), "{}", ran.err);
    assert_eq!(ran.ok(), "Ripe.\n");
    assert!(send(&["--json"]).ok().contains(r#""citations":[{"#));
    assert!(desk.run(&["timeline", "s"]).ok().contains("https://plums.invalid/"));
}
