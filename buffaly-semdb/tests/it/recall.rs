//! Passages that come with a message, unasked.

use std::sync::Arc;

use buffaly_core::{
    Session,
    compaction::Digest,
    context::ContextItem,
    entry::{Body, Redaction},
};
use buffaly_semdb::SemDbBuilder;

use crate::support::*;

/// A session that was told these things, far behind its summary.
async fn after_hearing(search: fn(SemDbBuilder) -> SemDbBuilder, said: &[&str]) -> (World, Arc<dyn Session>) {
    let world = World::with(search, |profile| profile.compactor(Digest::new())).await;
    let chores: Vec<_> =
        (0..100).map(|n| format!("Routine check {n} of the mail queue found nothing to do.")).collect();
    world.import("s", said).await;
    let session = world.import("s", &chores).await;
    session.compact().await.unwrap();
    (world, session)
}

async fn recalled(session: &Arc<dyn Session>, message: &str) -> Vec<String> {
    let turn = session.timeline().turn(session.send(message).await.unwrap().turn).await.unwrap();
    let added = turn
        .into_iter()
        .flat_map(|entry| if let Body::ContextAdded(added) = entry.body { added.items } else { Vec::new() });
    added.filter_map(|item| if let ContextItem::Evidence { text, .. } = item { Some(text) } else { None }).collect()
}

#[tokio::test]
async fn a_message_brings_the_passages_that_bear_on_it_and_otherwise_none() {
    let said = ["The gate code of the Porto depot is 5521.", "Marta does our taxes.", "Please check the weather."];
    let (_world, session) = after_hearing(|search| search, &said).await;
    for message in ["Thanks!", "Continue.", "What is the capital of Peru?", "Please write a haiku about a garden gate."]
    {
        assert_eq!(recalled(&session, message).await, [""; 0], "{message}");
    }
    assert_eq!(
        recalled(&session, "Good morning. I am late and it rains. Which code opens the Porto gate?").await,
        [said[0]]
    );
    assert_eq!(recalled(&session, "Who is Marta?").await, [said[1]]);
}

#[tokio::test]
async fn nothing_is_recalled_that_the_model_can_see_or_that_another_session_said() {
    let (world, session) = after_hearing(|search| search, &["Hello."]).await;
    world.import("other", &["The gate code is 7733."]).await.compact().await.unwrap();
    session.send("The gate code is 5521.").await.unwrap();
    assert_eq!(recalled(&session, "What is the gate code?").await, [""; 0]);
}

#[tokio::test]
async fn the_newest_value_is_recalled_however_many_older_ones_match_better() {
    let mut said: Vec<_> = (1..20).map(|n| format!("Our monthly ads budget is {n}00 euros.")).collect();
    said.push("Change of plan, after a long meeting: the ads budget is now 9000.".to_owned());
    let (_world, session) = after_hearing(|search| search, &said.iter().map(String::as_str).collect::<Vec<_>>()).await;
    let found = recalled(&session, "What is our monthly ads budget?").await;
    assert!(found.contains(&said[19]) && found.len() <= 5, "{found:?}");
}

#[tokio::test]
async fn an_earlier_question_brings_its_answer_and_a_long_text_only_its_relevant_part() {
    let log = format!("{}The backup host is heron.\n{}", "Started a worker.\n".repeat(30), "Stopped it.\n".repeat(20));
    let (_world, session) = after_hearing(|search| search, &["Which port does staging use?", "8417.", &log]).await;
    assert_eq!(recalled(&session, "Remind me of the staging port.").await, ["8417.", "Which port does staging use?"]);
    let found = recalled(&session, "What is the backup host?").await;
    assert!(found.len() == 1 && found[0].contains("heron") && found[0].len() <= 400, "{found:?}");
}

#[tokio::test]
async fn a_passage_is_recalled_by_meaning() {
    let (world, session) =
        after_hearing(|search| search.embedder(Themes::new("themes")), &["My dog is called Rex."]).await;
    world.semdb.update(&all()).await.unwrap();
    assert_eq!(recalled(&session, "Name the puppy.").await, ["My dog is called Rex."]);
}

#[tokio::test]
async fn a_redacted_passage_leaves_its_copies_and_is_not_recalled_again() {
    let (_world, session) = after_hearing(|search| search, &["The gate code is 5521."]).await;
    assert_eq!(recalled(&session, "What is the gate code?").await.len(), 1);
    let entries = session.timeline().range(..).await.unwrap();
    let source = entries.iter().find(|entry| entry.kind() == "imported").unwrap().seq;
    session.redact(Redaction::new(source, "ann", "private")).await.unwrap();
    session.compact().await.unwrap();
    session.send("And the gate code again?").await.unwrap();
    assert!(!format!("{:?}", session.timeline().range(..).await.unwrap()).contains("is 5521"));
}

#[tokio::test]
async fn a_broken_index_does_not_fail_the_turn() {
    let (world, session) = after_hearing(|search| search, &["The gate code is 5521."]).await;
    std::fs::write(world.folder.path().join("search.db"), "not a database".repeat(100)).unwrap();
    assert_eq!(recalled(&session, "What is the gate code?").await, [""; 0]);
}

#[tokio::test]
async fn a_result_is_recalled_as_possibly_stale_and_not_at_all_if_its_call_was_excluded() {
    let (_world, session) = after_hearing(|search| search, &["Hello."]).await;
    produce(&session, "The depot alarm is off.").await;
    produce(&session, "The gate code is 5521.").await;
    let entries = session.timeline().range(..).await.unwrap();
    let makes_a_call = |body: &Body| matches!(body, Body::Reply(reply) if !reply.call_ids.is_empty());
    session.exclude(entries.iter().rfind(|entry| makes_a_call(&entry.body)).unwrap().seq).await.unwrap();
    session.compact().await.unwrap();

    assert_eq!(recalled(&session, "What is the gate code?").await, [""; 0]);
    assert_eq!(recalled(&session, "Is the depot alarm on?").await, ["The depot alarm is off."]);
    let entries = session.timeline().range(..).await.unwrap();
    assert!(entries.iter().filter_map(|entry| entry.text()).any(|text| text.ends_with("look again.")));
}

#[tokio::test]
async fn a_correction_in_other_words_comes_with_what_it_corrects() {
    let said = ["We're ordering 400 brochures for the fair.", "Scratch that, make it 900 brochures for the fair."];
    let (_world, session) = after_hearing(|search| search, &[said[0], said[1], "I like brochures."]).await;
    let mut found = recalled(&session, "How many brochures are we ordering?").await;
    found.sort_by(|a, b| b.cmp(a));
    assert_eq!(found, said);
}
