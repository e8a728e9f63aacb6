use buffaly_core::{
    ErrorKind,
    tool::{Effect, Tool},
};
use buffaly_tools::Workspace;
use serde_json::json;

use crate::fixture::{Fixture, fails};

#[test]
fn a_workspace_must_be_a_folder() {
    let fixture = Fixture::new().with("file", "");
    let missing = Workspace::open(fixture.path("nowhere")).unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
    assert!(missing.to_string().contains("nowhere"));
    assert_eq!(Workspace::open(fixture.path("file")).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn tools_that_change_things_ask_first_and_never_run_twice() {
    for spec in Fixture::new().workspace.tools().iter().map(Tool::spec) {
        let reads = ["read_file", "list_files", "grep", "read_command"].contains(&spec.name());
        let expected = match spec.name() {
            "end_command" => (Effect::Idempotent, false),
            _ if reads => (Effect::ReadOnly, false),
            _ => (Effect::Once, true),
        };
        assert_eq!((spec.effect, spec.needs_approval), expected, "{}", spec.name());
    }
}

#[test]
fn the_definitions_stay_small() {
    let definitions = Fixture::new().workspace.tools().into_iter().map(|tool| tool.spec().definition);
    let is_occasional = |name: &str| ["apply_patch", "read_command", "end_command"].contains(&name);
    let (occasional, others): (Vec<_>, Vec<_>) = definitions.partition(|tool| is_occasional(&tool.name));
    for (definitions, most) in [(others, 1700), (occasional, 950)] {
        let json = serde_json::to_string(&definitions).unwrap();
        assert!(json.len() < most, "{} bytes: {json}", json.len());
    }
}

#[tokio::test]
async fn an_unknown_argument_is_refused_and_the_known_ones_named() {
    let fixture = Fixture::new().with("a", "text");
    fails(fixture.call("read_file", json!({"path": "a", "offset": 5})).await, "start_line");
}
