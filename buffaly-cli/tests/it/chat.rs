//! What `chat` shows, as a terminal's screen has it, and its commands.

use rexpect::session::{PtySession, spawn_command};
use serde_json::json;

use crate::{
    desk::{Desk, Reply, as_written, assert_in_order, feed, say},
    terminal::on_terminal,
};

struct Screen {
    chat: PtySession,
    terminal: vt100::Parser,
}

impl Screen {
    fn open(desk: &Desk, variables: &[(&str, &str)]) -> Self {
        let mut command = on_terminal(desk, &["chat", "s"]);
        command.envs(variables.iter().copied());
        let [rows, columns] = [60, 120].map(|size: u16| size.try_into().unwrap());
        let mut screen = Self {
            chat: spawn_command(command, Some(60_000)).unwrap(),
            terminal: vt100::Parser::new(rows, columns, 0),
        };
        screen.ends_with("\n>");
        screen
    }

    fn until(&mut self, is_there: impl Fn(&str) -> bool) -> String {
        loop {
            let screen = self.terminal.screen().contents();
            if is_there(screen.trim_end()) {
                return screen;
            }
            let (_, more) = self.chat.exp_regex("(?s).+").unwrap_or_else(|_| panic!("the screen stays:\n{screen}"));
            // The reader takes each byte for a character.
            self.terminal.process(&more.chars().map(|byte| byte as u8).collect::<Vec<_>>());
        }
    }

    fn ends_with(&mut self, end: &str) -> String {
        self.until(|screen| screen.ends_with(end))
    }

    fn press(&mut self, keys: &str) {
        self.chat.send(keys).unwrap();
        self.chat.flush().unwrap();
    }

    fn leave(mut self) {
        self.press("/exit\n");
        self.chat.exp_eof().unwrap();
    }
}

fn last_message(desk: &Desk) -> String {
    as_written(desk.last_request()["messages"].as_array().unwrap().last().unwrap()).to_owned()
}

#[test]
fn a_turn_that_runs_while_the_user_types_is_shown_above_the_line() {
    let desk = Desk::new([say("**Seen.**"), say("Mine.")]);
    let mut screen = Screen::open(&desk, &[]);
    screen.press("half a thou");
    screen.ends_with("> half a thou");
    desk.run(&["send", "s", "From elsewhere"]).ok();
    screen.ends_with("\n[user] From elsewhere\nSeen.\n> half a thou");
    screen.press("ght\n");
    screen.ends_with("Seen.\n> half a thought\nMine.\n>");
    assert_eq!(last_message(&desk), "half a thought");
}

#[test]
fn what_was_typed_before_a_call_began_to_wait_never_approves_it() {
    let desk = Desk::new([Reply::Call("write_file", json!({"path": "a.txt", "content": "x"}))]);
    let mut screen = Screen::open(&desk, &[]);
    desk.run(&["send", "s", "Write it", "--no-wait"]).ok();
    screen.until(|screen| screen.contains("A call waits for approval."));
    screen.press("y\n");
    screen.until(|screen| screen.contains("Allow?"));
    assert!(!desk.path("a.txt").exists());
}

#[test]
fn turns_that_ran_while_the_user_was_away_are_shown_once() {
    let desk = Desk::new([say("Hello."), say("All green."), Reply::Refuse(400, "no credit")]);
    let mut screen = Screen::open(&desk, &[]);
    screen.press("Hi\n");
    screen.ends_with("Hello.\n>");
    screen.leave();
    desk.run(&["send", "s", "Run the tests"]).ok();
    desk.run(&["send", "s", "Again"]).fails(1, "no credit");
    let mut screen = Screen::open(&desk, &[]);
    let shown = screen.ends_with(">");
    assert_in_order(&shown, &["While you were away", "[user] Run the tests\nAll green.", "[user] Again", "no credit"]);
    assert!(!shown.contains("Hello."), "{shown}");
    screen.leave();
    assert!(!Screen::open(&desk, &[]).ends_with(">").contains("All green."));
}

#[test]
fn markdown_is_rendered_only_on_a_terminal_with_colours_and_escapes_stay_text() {
    const REPLY: &str = "# Title\n- **bold** `\u{1b}[2J`";
    let desk = Desk::scripted(|_| say(REPLY));
    let mut screen = Screen::open(&desk, &[]);
    screen.press("go\n");
    screen.ends_with("> go\nTitle\n• bold \\u001b[2J\n>");
    let cell = |column| screen.terminal.screen().cell(3, column).unwrap().bold();
    assert!(cell(2) && !cell(6));
    screen.leave();
    let mut screen = Screen::open(&desk, &[("NO_COLOR", "1")]);
    screen.press("go\n");
    screen.ends_with("# Title\n- **bold** `\\u001b[2J`\n>");
    screen.leave();
    assert_eq!(feed(desk.start(&["chat", "s"]), "go\n").ok(), format!("{REPLY}\n"));
}

#[test]
fn a_mistyped_command_is_never_sent_but_a_path_or_an_escaped_slash_is() {
    let desk = Desk::new([]);
    let ran = feed(desk.start(&["chat", "s"]), "/modle gpt\n/plan the trip\n/foo-bar2\n /?\n/\n");
    assert_in_order(&ran.err, &["Did you mean /model?", "/tasks", "/plan takes nothing", "no command /foo-bar2"]);
    assert!(ran.status == 1 && desk.requests().is_empty());
    for (typed, sent) in
        [("/etc/hosts is wrong", "/etc/hosts is wrong"), ("//tmp is full", "/tmp is full"), ("// why", "// why")]
    {
        feed(desk.start(&["chat", "s"]), typed).ok();
        assert_eq!(last_message(&desk), sent);
    }
}

#[test]
fn commands_show_and_change_the_session_and_one_that_fails_ends_nothing() {
    let desk = Desk::new([]);
    desk.run(&["plan", "s", "--step", "Knead"]).ok();
    desk.run(&["tasks", "open", "s", "Bake", "--criterion", "It is brown"]).ok();
    let typed = "/model\n/plan\n/tasks\n/tasks 1\n/model nobody:x\n/model openai-chat:other 64000\none\n/model reset\ntwo\n/compact\n/help\n";
    let ran = feed(desk.start(&["chat", "s"]), typed);
    assert_in_order(&ran.out, &["openai-chat:main\n", "Knead", "Bake", "It is brown", "done\ndone\n"]);
    assert_in_order(&ran.err, &["error: ", "nobody", "uses openai-chat:other", "Compacted", "/compact "]);
    assert_eq!([&desk.requests()[0]["model"], &desk.requests()[1]["model"]], ["other", "main"]);
}
