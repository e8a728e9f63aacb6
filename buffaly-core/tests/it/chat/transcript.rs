//! The transcript and its pages.

use buffaly_core::{
    Error, ErrorKind, Intervention, Message, MessageContext,
    chat_log::{LoggedMessage, Role},
    model::{Block, ModelReply, TextBlock},
    testing::Step,
    tool::Effect,
};
use serde_json::json;

use super::{brief, shown};
use crate::support::*;

#[test]
fn it_leaves_out_instructions_contexts_signatures_and_rejected_attempts() {
    simulate(async |world| {
        let mut thought = TextBlock::new("The depot may know.");
        thought.opaque = Some(json!({"signature": "SECRET"}));
        let answer = Step::reply(ModelReply::new(vec![Block::Reasoning(thought), Block::text("It has left.")]));
        let failed = Step::fail(Error::new(ErrorKind::Unavailable, "SECRET is down"));
        world.script([failed, Step::say("Let me check the SECRET depot."), answer, Step::say("Here is proof.")]);
        let Process { session, .. } = world.start(profile().instructions("SECRET").tool(world.tool("look"))).await;
        let log = [(Role::System, "SECRET"), (Role::User, "Hi."), (Role::Assistant, "Hello.")];
        session.import(log.map(|(role, text)| LoggedMessage::new(role, text)).into()).await.unwrap();
        session
            .send(Message::new("Where?").context(MessageContext::new().with("a", "SECRET")).note("SECRET"))
            .await
            .unwrap();
        session.wait(&session.intervene(Intervention::ShowProof).await.unwrap()).await.unwrap();

        let page = json!(session.transcript(None, 100).await.unwrap()).to_string();
        assert!(!page.contains("SECRET") && page.contains("The depot may know."), "{page}");
        assert_eq!(
            shown(&session).await[..6],
            [
                "User: Hi.",
                "model: Hello.",
                "User: Where?",
                "model: It has left.",
                "Answered",
                "Intervention(ShowProof): "
            ]
        );
    });
}

#[test]
fn pages_of_any_size_have_whole_turns_and_add_up_to_the_transcript() {
    simulate(async |world| {
        world.respond(|request| match dialogue(request).last().unwrap().starts_with("user") {
            true => Step::calls([("look", json!({"seconds": 1})), ("look", json!({}))]),
            false => Step::say("Seen."),
        });
        let look = world.tool("look").effect(Effect::ReadOnly).polling();
        let Process { session, runtime, .. } = world.start(profile().tool(look)).await;
        for number in 0..30 {
            // These are queued in the middle of other turns.
            submit(&session, Message::new(format!("Look {number}.")).key(number.to_string())).await;
            if number % 7 == 6 {
                runtime.until_idle().await.unwrap();
                session
                    .send(Message::regenerate((number - 1).to_string().parse().unwrap()).key(format!("r{number}")))
                    .await
                    .unwrap();
            }
        }
        runtime.until_idle().await.unwrap();
        let whole = shown(&session).await;
        assert_eq!(whole.len(), (30 - 4) * 6);

        for limit in [1, 7, 50] {
            let (mut paged, mut page) = (Vec::new(), session.transcript(None, limit).await.unwrap());
            loop {
                assert!(page.items.len().is_multiple_of(6) && (1..limit + 6).contains(&page.items.len()), "{page:?}");
                paged.extend(page.items.iter().map(brief));
                let Some(older) = page.older else { break };
                page = session.transcript(Some(older), limit).await.unwrap();
            }
            paged.reverse();
            assert_eq!(paged, whole);
        }
        assert_fails(session.transcript(None, 0).await, ErrorKind::Invalid, "1 to 1000 items");
    });
}

#[test]
fn the_first_page_has_the_messages_that_wait() {
    simulate(async |world| {
        let Process { session, .. } = world.client().await;
        submit(&session, "Anyone?").await;
        let page = session.transcript(None, 10).await.unwrap();
        assert_eq!((page.items.len(), page.older, brief(&page.queued[0]).as_str()), (0, None, "User: Anyone?"));

        let _worker = world.start(profile()).await;
        assert_eq!(super::follow(&session, &page.queued[0].receipt().unwrap()).await.0.shown(), shown(&session).await);
    });
}
