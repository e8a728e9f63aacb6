//! The forms that releases share, but that a finished database does not show. None may ever change.

use std::collections::BTreeSet;

use buffaly_core::{
    Attachment, Binding, Budget, Builtin, CallId, Cron, Decision, Message, MessageContext, Profile, Result, Seq,
    SessionState, Timestamp, async_trait,
    chat_log::{LoggedMessage, Role},
    companion::{CompanionSpec, Critic, Handling, TurnEvidence},
    entry::{Redaction, Selection},
    layers::{Evidence, Placement, PlanChange, StepChange, TaskChange, Waiver},
    store::{Enqueue, List, NewSession, Store},
    testing::Step,
};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use crate::{
    damage::id,
    data::spy::{Spy, records},
    support::*,
    workers::Loudspeaker,
};

/// Some JSON with its keys in order, and with placeholders for the numbers, times, ids and prompts that vary.
fn shape(value: Value) -> Value {
    let is_random = |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    match value {
        Value::Number(_) => json!(1),
        Value::String(text) if is_random(&text) => json!("ID"),
        Value::String(text) if text.trim_start_matches("call/").parse::<CallId>().is_ok() => json!("CALL"),
        Value::String(text) if text.parse::<Timestamp>().is_ok() => json!("TIME"),
        Value::String(text) if text.starts_with("Client B/") => json!("CHILD"),
        Value::String(text) if text.ends_with("Task: Pay.") => json!("PROMPT"),
        Value::Array(items) => items.into_iter().map(shape).collect(),
        Value::Object(mut fields) => {
            fields.sort_keys();
            fields.into_iter().map(|(name, field)| (name, shape(field))).collect()
        }
        other => other,
    }
}

fn shapes(texts: &str) -> BTreeSet<String> {
    serde_json::Deserializer::from_str(texts).into_iter().map(|value| shape(value.unwrap()).to_string()).collect()
}

fn samples(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/it/forms/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[track_caller]
fn assert_shapes(written: &str, expected: &str) {
    let (written, expected) = (shapes(written), shapes(expected));
    let lines = |one: &BTreeSet<String>, other| one.difference(other).cloned().collect::<Vec<_>>().join("\n");
    assert!(written == expected, "new:\n{}\ngone:\n{}", lines(&written, &expected), lines(&expected, &written));
}

struct Quiet;

#[async_trait]
impl Critic for Quiet {
    fn spec(&self) -> CompanionSpec {
        CompanionSpec::new(Profile::new("quiet"))
    }

    async fn review(&self, _: &TurnEvidence) -> Result<Handling> {
        Ok(Handling::decline("Nothing to see."))
    }
}

#[test]
fn every_kind_of_mail_and_a_rows_summary_keep_their_form() {
    simulate(async |world| {
        let (spy, pay) = (Spy::on(&world.store), world.tool("pay").needs_approval());
        let profile = profile().builtins(&[Builtin::Delegation]).tool(pay).tool(world.tool("order"));
        let runtime = world.builder(spy.clone()).profile(profile).companion(Quiet).start().await.unwrap();
        let session = runtime.session(KEY, "agent").await.unwrap();

        session.set_budget(Budget::new().turns(9)).await.unwrap();
        session.attach_companion("quiet").await.unwrap();
        session.import(vec![LoggedMessage::new(Role::User, "Earlier.")]).await.unwrap();
        let (delegate, order) = (json!({"name": "clerk", "task": "Pay."}), json!({"park": true}));
        let calls = [Step::call("delegate", delegate), Step::call("pay", json!({})), Step::say("Paid.")];
        world.script(calls.into_iter().chain([Step::call("order", order), Step::say("Done.")]));
        let receipt = submit(&session, Message::new("Go.").key("go").context(MessageContext::new().user("u-19"))).await;
        until(&session, 1, "approval.raised").await;
        let status = session.status().await.unwrap();
        session.decide(status.approvals[0].id, Decision::approve().by("u-19").because("Fine.")).await.unwrap();
        until(&session, 2, "call.parked").await;
        let (call, pdf) = (world.runs("order")[0].id(), Attachment::new("%PDF-").unwrap());
        session.complete_with(call, Ok("Delivered.".into()), vec![pdf]).await.unwrap();
        let turn = session.wait(&receipt).await.unwrap().turn;
        runtime.until_idle().await.unwrap();
        let companion = session.companion("quiet").await.unwrap().id().clone();
        let rows = world.store.list(List::new(9)).await.unwrap();
        let summaries = rows.into_iter().filter(|row| [id(), companion.clone()].contains(&row.session));
        let summaries: String = summaries.map(|row| row.summary).collect();

        let layers = session.layers();
        layers.plan().write(PlanChange::new().steps([StepChange::new("Pay")]), Seq(0)).await.unwrap();
        layers.scratch().append("Paid.", Seq(0)).await.unwrap();
        layers.write_file("a.md", "A.", Placement::Pinned, Seq(0)).await.unwrap();
        layers.save_artifact("text", b"Text.", Seq(0)).await.unwrap();
        layers.save_artifact("binary", b"\xff", Seq(0)).await.unwrap();
        layers.definitions("actions").write("ToPay", json!({"a": true}), Seq(0)).await.unwrap();
        let task = TaskChange::new().title("Pay").criterion("Paid").cite(1, Evidence::Artifact("text".into()));
        let task = layers.open_task(task).await.unwrap();
        task.waive(1, Waiver::new("u-19", "Later."), task.read().await.unwrap().revision).await.unwrap();

        session.detach_companion("quiet").await.unwrap();
        runtime.purge(&companion).await.unwrap();
        world.script([Step::call("pay", json!({})), Step::say("Paid.")]);
        let receipt = submit(&session, Message::new("Go.").key("again")).await;
        let call = session.approval_for(&receipt).await.unwrap().id;
        session.decide(call, Decision::approve().always()).await.unwrap();
        session.wait(&receipt).await.unwrap();
        session.revoke(call).await.unwrap();
        session.schedule("daily", Cron::new("@daily", "UTC").unwrap(), "Report.".into()).await.unwrap();
        session.unschedule("daily").await.unwrap();
        session.select_model(Some(Selection::new("scripted:b").context_tokens(9000))).await.unwrap();
        session.select_model(None).await.unwrap();
        let input = session.timeline().turn(turn).await.unwrap().into_iter().find(|entry| entry.kind() == "input");
        let input = input.unwrap().seq;
        session.exclude(input).await.unwrap();
        session.redact(Redaction::new(input, "u-19", "Private.")).await.unwrap();
        session.stop().await.unwrap();
        session.kill().await.unwrap();
        session.withdraw(&submit(&session, Message::new("Never.").key("never").steer()).await.id).await.unwrap();
        session.resume().await.unwrap();
        session.rebind(Binding::new(), Binding::new().with("folder", "/srv")).await.unwrap();
        session.rebind(Binding::new().with("folder", "/srv"), Binding::new()).await.unwrap();
        session.archive().await.unwrap();
        session.compact().await.unwrap();

        assert_eq!(texts(&session, "notice").await, [""; 0], "it reads all that it writes");
        assert_shapes(&(spy.all_mail() + &summaries), &(samples("mail") + &samples("summaries")));
    });
}

#[test]
fn a_relays_packet_keeps_its_form() {
    simulate(async |world| {
        let (channel, mut packets) = broadcast::channel(8);
        let relay = std::sync::Arc::new(Loudspeaker(channel));
        world.start_with(|builder| builder.profile(profile()).relay(relay)).await.session.send("Hello.").await.unwrap();

        let session = json!({"tenant": "default", "key": KEY});
        let mut packet = packets.recv().await.unwrap();
        while packet.contains("head") {
            assert_shapes(&packet, &json!({"sender": "ID", "session": session, "head": 1}).to_string());
            packet = packets.recv().await.unwrap();
        }
        let delta =
            json!({"sender": "ID", "session": session, "turn": 1, "after": 1, "position": 0, "delta": {"text": "OK."}});
        assert_shapes(&packet, &delta.to_string());
    });
}

/// Approvals are bound to the one, and the check for a repeated call to the other.
#[test]
fn a_calls_id_and_fingerprint_keep_their_digests() {
    simulate(async |world| {
        let summary = json!({
            "profile": "agent", "hidden": false, "state": "idle", "queued": 0, "queued_bytes": 0,
            "updated": "2026-01-01T00:00:00.000Z",
        });
        let mut row = NewSession::new("agent", summary.to_string());
        row.incarnation = "01234567-89ab-4def-8123-456789abcdef".parse().unwrap();
        let mut create = Enqueue::new(id(), "create", r#"{"create": {"profile": "agent"}}"#);
        create.create = Some(row);
        world.store.enqueue(create).await.unwrap();
        let to = json!(["Zoë", {"b": "\n", "a": true}]);
        world.script([Step::call("pay", json!({"to": to, "seconds": 999, "note": null, "cents": 5.0, "rate": 0.25}))]);
        let Process { session, .. } = world.start(profile().tool(world.tool("pay"))).await;
        submit(&session, "Pay.").await;
        until(&session, 1, "call.started").await;
        session.kill().await.unwrap();
        until_state(&session, SessionState::Halted).await;

        let result = records(&world.store, KEY).await.into_iter().find(|record| record.kind == "call.finished");
        let result: Value = serde_json::from_str(&result.unwrap().body).unwrap();
        assert_eq!(result["call"], "5-0-194239af85d5fa5a");
        assert_eq!(result["fingerprint"], 7_983_392_339_530_398_997_u64);
    });
}

/// A stored expression that no longer parsed would end its schedule without a word.
#[test]
fn a_stored_cron_expression_keeps_its_meaning() {
    let friday: Timestamp = "2026-03-27T12:00:00Z".parse().unwrap();
    for (expression, zone, next) in [
        ("30 9 * * MON-FRI", "Europe/Paris", "2026-03-30T07:30:00Z"),
        ("30 2 * * 0", "Europe/Paris", "2026-03-29T01:00:00Z"),
        ("0 0 * * 7", "UTC", "2026-03-29T00:00:00Z"),
        ("*/20 8-17 * * *", "UTC", "2026-03-27T12:20:00Z"),
        ("0 0 1,15 jan,jul *", "Asia/Kolkata", "2026-06-30T18:30:00Z"),
        ("0 0 13 * MON", "UTC", "2026-03-30T00:00:00Z"),
        ("0 0 L * *", "UTC", "2026-03-31T00:00:00Z"),
        ("0 0 * * TUE#2", "UTC", "2026-04-14T00:00:00Z"),
        ("0 0 29 2 *", "UTC", "2028-02-29T00:00:00Z"),
        ("@weekly", "America/New_York", "2026-03-29T04:00:00Z"),
    ] {
        let cron: Cron = serde_json::from_value(json!({"expression": expression, "zone": zone})).unwrap();
        assert_eq!(cron.next_after(friday), Some(next.parse().unwrap()), "{cron}");
    }
}

#[test]
fn the_mail_that_pauses_a_session_or_cancels_its_turn_keeps_its_form() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile()).await;
        let mail = [r#"{"pause":"It moved."}"#, r#"{"cancel":{"at":3,"aborts":true}}"#, r#""unpause""#];
        for body in mail {
            world.store.enqueue(Enqueue::new(id(), body, body)).await.unwrap();
        }
        until(&session, 1, "session.unpaused").await;
        assert_eq!(kinds(&entries(&session).await), ["session.created", "session.paused", "session.unpaused"]);
    });
}
