use crate::desk::{Desk, Reply, run};

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let desk = Desk::new([]);
    desk.write("buffaly.toml", "model = 'openai-chat:file'");
    run(&mut desk.bare(&["send", "s", "go"])).ok();
    desk.run(&["send", "s", "go"]).ok();
    desk.run(&["send", "s", "go", "--model", "openai-chat:flag"]).ok();
    let models: Vec<_> = desk.requests().iter().map(|request| request["model"].clone()).collect();
    assert_eq!(models, ["file", "main", "flag"]);
    assert_eq!(desk.status("s")["epoch"], 3);
}

#[test]
fn a_session_keeps_its_profile_which_inherits_from_the_top_of_the_file() {
    let (desk, other) = (Desk::new([]), Desk::new([]));
    let server = format!("[providers.other]\nprotocol = 'openai-chat'\nbase-url = '{}/v1'", other.url);
    let profile =
        format!("instructions = 'Only read.'\nbuiltins = []\ntools = 'read_file, grep'\nmodel = 'other:m'\n{server}");
    desk.write("buffaly.toml", format!("model = 'openai-chat:m'\ntemperature = 0\n[profiles.reader]\n{profile}"));
    run(&mut desk.bare(&["send", "s", "go", "--profile", "reader"])).ok();
    run(&mut desk.bare(&["send", "s", "again"])).ok();
    assert_eq!((desk.requests().len(), other.requests().len()), (0, 2));
    let request = other.last_request();
    assert_eq!(
        (&request["messages"][0]["content"], request["temperature"].as_f64()),
        (&"Only read.".into(), Some(0.0))
    );
    assert!(request["tools"].to_string().contains("grep") && !request["tools"].to_string().contains("run_command"));
    desk.run(&["send", "s", "go", "--profile", "default"]).fails(1, "has the profile \"reader\"");
}

#[test]
fn the_file_is_read_as_windows_saves_it() {
    let text = "\u{feff}model = \"openai-chat:é\"\r\nallow = [\"grep\"]\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let desk = Desk::new([]);
        desk.write("buffaly.toml", bytes);
        run(&mut desk.bare(&["send", "s", "go"])).ok();
        assert_eq!(desk.last_request()["model"], "é");
    }
}

#[test]
fn the_items_of_a_list_are_not_split_at_commas() {
    let desk = Desk::new([]);
    std::fs::create_dir(desk.path("a,b")).unwrap();
    desk.write("buffaly.toml", "skills = ['a,b']");
    desk.run(&["send", "s", "go"]).ok();
    desk.write("buffaly.toml", "skills = 'a,b'");
    assert_eq!(desk.run(&["send", "s", "go"]).status, 2);
}

#[test]
fn with_no_model_a_vendor_key_chooses_one() {
    for (key, field) in [("ANTHROPIC_API_KEY", "messages"), ("OPENAI_API_KEY", "input"), ("GEMINI_API_KEY", "contents")]
    {
        let desk = Desk::new([Reply::Refuse(401, "heard you")]);
        let ran = run(desk.bare(&["send", "s", "go"]).env(key, "sk-test"));
        assert!(ran.err.contains(&format!("{key} is set")), "{}", ran.err);
        ran.fails(1, "heard you");
        assert!(desk.last_request()[field].is_array(), "{key} chose another protocol");
    }
}

#[test]
fn with_no_model_and_nothing_to_detect_it_says_what_to_do() {
    let desk = Desk::new([]);
    run(&mut desk.bare(&["send", "s", "go"])).fails(1, "ollama pull");
    assert!(!desk.has_store());
}

#[test]
fn a_wrong_setting_is_named() {
    let desk = Desk::new([]);
    for (file, cause) in [
        ("modle = 'x'", "there is no key `modle`; did you mean `model`?"),
        ("context-tokens = 'many'", "line 1"),
        ("allow = ['run_comand']", "run_comand"),
        ("temperature = -1.0", "temperature"),
        ("base-url = 'junk'", "http://"),
        ("[providers.openai-chat]\nkey-variable = 'TEAM_KEY'", "TEAM_KEY"),
        ("with = 'nobody'", "the companions are: level-2"),
        ("companion-model = 'qwen3'", "provider:name"),
        ("companion-fallback = ['qwen3']", "provider:name"),
        ("[profiles.ops]\ncompanion-reasoning = 'low'", "top level"),
        ("specialists = { dba = 'Tunes queries.' }", "no [profiles.dba]"),
        ("budget = { dollars = -1 }", "from 0 up"),
        ("budget = { token = 5 }", "there is no key `token`"),
        ("answer-timeout-seconds = 0", "from 1 up"),
        ("[profiles.ops]\ncompanion-model = 'openai-chat:m'", "top level"),
        ("lease-seconds = 0", "lease-seconds"),
        ("profile = 'ops'", "[profiles.ops]"),
        ("workspace = 'nowhere'", "nowhere"),
        ("[profiles.ops]\nstore = 'x.db'", "top level"),
    ] {
        desk.write("buffaly.toml", file);
        desk.run(&["send", "s", "go"]).fails(2, cause);
    }
    desk.write("buffaly.toml", "api-key = 'sk-secret'");
    assert!(!desk.run(&["sessions"]).err.contains("sk-secret"));
    desk.write("buffaly.toml", "");
    desk.run(&["send", "s", "go", "--model", "qwen3"]).fails(2, "provider:name");
    assert!(run(desk.command(&["sessions"]).env("BUFFALY_MODLE", "x")).err.contains("did you mean BUFFALY_MODEL"));
}

#[test]
fn a_wrong_value_is_explained_in_the_words_of_the_file_and_never_quoted() {
    let desk = Desk::new([]);
    for (file, cause) in [
        ("\ncontext-tokens = '8000'", "line 2: `context-tokens` must be a whole number from 0 up, without quotes"),
        ("max-rounds = -1", "`max-rounds` must be a whole number from 0 up\n"),
        ("max-rounds = 99_999_999_999", "too large"),
        ("temperature = true", "`temperature` must be a number"),
        ("workspace = 5", "`workspace` must be text in quotes"),
        ("budget = 5", "`budget` must be a table"),
        ("builtins = 'plan'", "`builtins` must be a list"),
        ("allow = 5", "`allow` must be a list of names"),
        ("search = 'sk-secret'", "`search` must be one of: hybrid, keyword"),
        ("search = true", "`search` must be text in quotes"),
        ("[models.m]\nimages = 'no'", "`images` must be true or false, without quotes"),
        ("[models.m]\nprices = { input = 1 }", "`prices` needs the key `output`"),
        ("[providers.p]\nheaders = 'Bearer sk-secret'", "`headers` must be a table"),
        ("model = sk-secret", "line 1: `model` is not a number, true, false or text in quotes"),
        ("context-tokens = 32k", "`context-tokens` is not a number"),
        ("workspace = \"C:\\Users\\me\"", "backslashes in 'single quotes'"),
        ("workspace = \"C:\\work\"", "backslashes in 'single quotes'"),
        ("\ntemperature = 0,2", "line 2: unexpected key or value"),
        ("tenant: acme", "line 1: key with no value, expected `=`"),
    ] {
        desk.write("buffaly.toml", file);
        let ran = desk.run(&["sessions"]);
        assert!(!ran.err.contains("sk-secret"), "{}", ran.err);
        ran.fails(2, cause);
    }
}

#[test]
fn a_secret_whose_variable_is_not_set_gets_a_warning() {
    let desk = Desk::new([]);
    desk.write("buffaly.toml", "secrets = ['DB_PASSWORD', 'DB_PASWORD', 'hunter2!']");
    let ran = run(desk.command(&["send", "s", "go"]).env("DB_PASSWORD", "long enough to scrub"));
    assert!(ran.err.matches("warning").count() == 2 && !ran.err.contains("hunter2"), "{}", ran.err);
    ran.fails(0, "`secrets` names DB_PASWORD, which is not set");
}

#[test]
fn a_path_that_begins_with_a_tilde_is_in_the_home_folder() {
    let desk = Desk::new([Reply::Call("write_file", serde_json::json!({"path": "a.txt", "content": "x"}))]);
    std::fs::create_dir_all(desk.path("home/work/skills")).unwrap();
    desk.write("home/mcp.json", r#"{"mcpServers": {}}"#);
    desk.write(
        "home/b.toml",
        "store = '~/db/s.db'\nworkspace = '~/work'\nskills = '~/work/skills'\nmcp-config = '~/mcp.json'",
    );
    for line in [&["send", "s", "go", "--allow=write_file"][..], &["index"]] {
        let mut command = desk.command(line);
        command.envs(["HOME", "USERPROFILE"].map(|name| (name, desk.path("home"))));
        run(command.env("BUFFALY_CONFIG", "~/b.toml").arg("--index=~/index.db")).ok();
    }
    assert!(["home/db/s.db", "home/work/a.txt", "home/index.db"].iter().all(|file| desk.path(file).exists()));
    assert!(!desk.path("~").exists() && !desk.path("home/~").exists());
}
