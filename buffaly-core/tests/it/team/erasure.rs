//! Redaction reaches what the runtime copied to other sessions.

use buffaly_core::{Seq, entry::Redaction};

use super::*;

const CARD: &str = "4111-1111-1111-1111";

/// Where the card stands, as `session: kind`.
async fn traces(runtime: &Runtime) -> Vec<String> {
    let mut traces = Vec::new();
    for key in keys(runtime).await {
        let entries = entries(&runtime.find(&*key).await.unwrap()).await;
        let holders = entries.iter().filter(|entry| format!("{entry:?}").contains(CARD));
        traces.extend(holders.map(|entry| format!("{key}: {}", entry.kind())));
    }
    traces
}

async fn redact(session: &Arc<dyn Session>, kind: &str) -> Seq {
    let is_wanted = |entry: &buffaly_core::entry::Entry| entry.kind() == kind && format!("{entry:?}").contains(CARD);
    let seq = entries(session).await.into_iter().find(is_wanted).unwrap().seq;
    session.redact(Redaction::new(seq, "Ann", "A card number.")).await.unwrap();
    seq
}

#[test]
fn a_reply_goes_with_the_brief_that_it_gave_a_child() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world)).await;
        let brief = json!({"name": "a", "task": format!("Charge {CARD}.")});
        world.script([Step::call("delegate", brief), Step::say("Charged."), Step::say("Done.")]);
        session.send("Go.").await.unwrap();
        assert!(traces(&runtime).await.iter().any(|trace| trace.starts_with("Client B/")));

        redact(&session, "reply").await;
        assert_eq!(traces(&runtime).await, [""; 0]);
    });
}

#[test]
fn a_childs_answer_goes_from_its_parent_too() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world)).await;
        let brief = json!({"name": "a", "task": "Find the card."});
        world.script([Step::call("delegate", brief), Step::say(format!("It is {CARD}.")), Step::say("Done.")]);
        session.send("Go.").await.unwrap();

        redact(&child(&runtime, &session, 0).await, "reply").await;
        assert_eq!(traces(&runtime).await, [""; 0]);
    });
}

#[test]
fn a_message_goes_from_a_companions_digest_and_from_another_sessions_search() {
    simulate(async |world| {
        let quotation = format!("The user said \"My card is {CARD}\"");
        let search =
            FnTool::new("search_history", "Searches.", async || Ok::<_, ToolError>(format!("4: My card is {CARD}")));
        let lead = lead(world).tool(search);
        let Process { session, runtime, .. } =
            world.start_with(|builder| builder.profile(lead).companion(always(Handling::ask(quotation)))).await;
        session.attach_companion("watch").await.unwrap();
        session.send(format!("My card is {CARD}")).await.unwrap();
        let other = runtime.session("Other", "agent").await.unwrap();
        runtime.until_idle().await.unwrap();
        world.script([Step::call("search_history", json!({})), Step::say("Found.")]);
        other.send("Look it up.").await.unwrap();
        assert_eq!(traces(&runtime).await, ["Client B: input", "Client B-watch: input", "Other: call.finished"]);

        redact(&session, "input").await;
        assert_eq!(traces(&runtime).await, [""; 0]);
    });
}
