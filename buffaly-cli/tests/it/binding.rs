//! A session keeps its folder, its model and its address in every later process.

use serde_json::json;

use crate::desk::{Desk, Reply, run};

fn waiting_in(folder: &str) -> Desk {
    let desk = Desk::new([Reply::Call("write_file", json!({"path": "out", "content": "x"}))]);
    std::fs::create_dir(desk.path(folder)).unwrap();
    let place = desk.path(folder).canonicalize().unwrap();
    desk.run(&["send", "s", "go", "--workspace", folder])
        .fails(3, &format!("in {}", place.to_str().unwrap().escape_debug()));
    desk.approve("s");
    desk
}

#[test]
fn a_later_worker_acts_in_the_folder_that_was_asked_for() {
    let desk = waiting_in("meant");
    desk.run(&["work", "--until-idle"]).ok();
    assert!(desk.path("meant/out").exists() && !desk.path("out").exists());
}

#[test]
fn a_session_whose_folder_is_gone_is_left_alone_and_its_approval_does_not_move_with_it() {
    let desk = waiting_in("meant");
    std::fs::remove_dir(desk.path("meant")).unwrap();
    desk.run(&["work", "--until-idle"]).fails(1, "session s is left alone: it works in");
    desk.run(&["bind", "s"]).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert!(!desk.path("out").exists() && desk.last_request().to_string().contains("it was approved for"));
}

#[test]
fn a_session_keeps_its_model_and_private_address_and_a_new_key_does_not_follow_it_unasked() {
    let (desk, private) = (Desk::new([]), Desk::new([]));
    let address = format!("{}/v1", private.url);
    desk.run(&["send", "s", "one", "--model", "openai-chat:own", "--base-url", &address]).ok();
    run(&mut desk.bare(&["send", "s", "two", "--no-wait"])).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!((private.requests().len(), &private.last_request()["model"]), (2, &json!("own")));

    run(&mut desk.bare(&["send", "s", "three", "--no-wait"])).ok();
    let with_a_key = run(desk.command(&["work", "--until-idle"]).env("OPENAI_API_KEY", "sk-0123456789abcdefghij"));
    with_a_key.fails(1, "where you have not sent this key before");
    assert_eq!((private.requests().len(), desk.requests().len()), (2, 0));
}
