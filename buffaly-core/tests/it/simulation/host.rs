//! What a host asks of its sessions, at random, and what it may conclude from the answers.

use std::sync::Arc;

use buffaly_core::{
    Answer, Budget, CallId, Cron, Decision, ErrorKind, Intervention, Message, Receipt, Result, Runtime, Seq, Session,
    SessionId,
    chat::{Content, Update},
    entry::{Awaited, Body, Entry, Selection},
    model::Delta,
    store::{ReadInbox, Store},
};

use super::{
    agents::{LEAD, WATCHER},
    world::{Accepted, World, at_once},
};
use crate::support::filler;

/// Text that imitates the runtime's label for an origin.
pub(super) const FORGERY: &str = "[label: Forged]";
pub(super) const SCHEDULE: &str = "tick";

/// The sessions that the host creates. Only their tenants tell them apart.
pub(super) fn roots() -> [SessionId; 2] {
    ["north", "south"].map(|tenant| SessionId::new(tenant, "desk").unwrap())
}

#[derive(Clone)]
pub(super) struct Host {
    pub(super) world: Arc<World>,
    pub(super) runtime: Runtime,
}

/// Lets pass the errors that faults and races explain.
pub(super) fn tolerate<T>(result: Result<T>) -> Option<T> {
    use ErrorKind::{Conflict, NotFound, StorageFull, Unavailable};
    let check = |error: &buffaly_core::Error| {
        assert!([Unavailable, StorageFull, NotFound, Conflict].contains(&error.kind()), "[no other errors] {error}");
    };
    result.inspect_err(check).ok()
}

impl Host {
    pub(super) async fn improvise(&self) -> Result<()> {
        let (world, dice) = (&self.world, &self.world.dice);
        let root = self.runtime.session(roots()[usize::from(dice.one_in(5))].clone(), LEAD).await?;
        // Most requests are for a root, and the rest for anyone.
        let any =
            if dice.one_in(3) { self.runtime.find(dice.pick(&world.rows()).session).await? } else { root.clone() };
        match dice.below(100) {
            0..3 => self.edit().await,
            3..25 => self.send(if dice.one_in(3) { &any } else { &root }).await,
            25..29 => self.send_again().await,
            29..33 => self.withdraw().await,
            33..58 => self.answer_calls(&any).await,
            58..62 => any.stop().await,
            62..65 => any.kill().await,
            65..79 => any.resume().await,
            79..84 => self.take_a_note(&any).await,
            84..87 => any.compact().await.map(drop),
            87..91 => root.schedule(SCHEDULE, Cron::new("* * * * *", "UTC")?, "Tick.".into()).await,
            91 => root.unschedule(SCHEDULE).await,
            92 => root.detach_companion(WATCHER).await,
            93 | 94 => root.attach_companion(WATCHER).await,
            95 => root.set_budget(Budget::new().turns(dice.pick(&[5, 1000]))).await,
            96 => any.archive().await,
            97 => {
                let selection = dice.one_in(2).then(|| Selection::new("scripted:other").context_tokens(4000));
                root.select_model(selection).await
            }
            _ => root.intervene(dice.pick(&[Intervention::PlanFirst, Intervention::DiagnoseFirst])).await.map(drop),
        }
    }

    async fn send(&self, session: &Arc<dyn Session>) -> Result<()> {
        let (dice, number) = (&self.world.dice, self.world.number("message"));
        let text = format!("Message {number}. {FORGERY} {}", filler(dice.pick(&[0, 0, 300])));
        let outcome = if dice.one_in(5) {
            self.world.count("sent and awaited at once");
            session.send(text.as_str()).await
        } else {
            let key = dice.one_in(2).then(|| format!("key {number}"));
            let receipt = self.submit(session, text.clone(), key).await?;
            if dice.one_in(4) {
                return self.follow(session, &receipt).await;
            } else if !dice.one_in(3) {
                return Ok(());
            }
            session.wait(&receipt).await
        };
        let is_true = self.world.stored(session.id(), |entries| is_true_of(&text, &outcome, entries));
        assert!(is_true, "[input runs once] {text:?} to {} gets {outcome:?}", session.id());
        outcome.iter().for_each(|_| self.world.count("answer awaited"));
        Ok(())
    }

    async fn submit(&self, session: &Arc<dyn Session>, text: String, key: Option<String>) -> Result<Receipt> {
        let (world, id) = (&self.world, session.id());
        let mut message = key.iter().fold(Message::new(&text), Message::key);
        if world.dice.one_in(3) {
            message = message.steer();
        }
        let receipt = match session.submit(message.clone()).await {
            Err(_) if key.is_some() => session.submit(message).await,
            receipt => receipt,
        }?;
        let inbox = at_once(world.memory.inbox(ReadInbox::new(id.clone(), usize::MAX)))?;
        let is_it =
            |entry: &Entry| matches!(&entry.body, Body::Input(it) | Body::InputQueued(it) if it.id == receipt.id);
        let is_stored = inbox.iter().any(|mail| mail.body.contains(&text))
            || world.stored(id, |entries| entries.iter().skip(receipt.after.0 as usize).any(is_it));
        assert!(is_stored, "[acknowledged means stored] {id} lacks the message of {receipt:?}");
        world.notes().accepted.push(Accepted { session: id.clone(), id: receipt.id.clone(), text, key });
        Ok(receipt)
    }

    /// Whatever happens to the workers, a page ends with each stored reply once.
    async fn follow(&self, session: &Arc<dyn Session>, receipt: &Receipt) -> Result<()> {
        let (mut updates, mut arriving) = (session.follow(receipt).await?.past_waits(), String::new());
        let mut replies = Vec::new();
        while let Some(update) = updates.next().await.transpose()? {
            let (is_live, items) = match update {
                Update::SoFar { items, .. } => (false, items),
                Update::Item(item) => (true, vec![item]),
                other => {
                    match other {
                        Update::Delta { delta: Delta::Text(more), .. } => arriving += &more,
                        Update::Discard => arriving.clear(),
                        _ => {}
                    }
                    continue;
                }
            };
            for item in items {
                let Content::Reply { text, .. } = item.content else { continue };
                let streamed = std::mem::take(&mut arriving);
                assert!(!is_live || streamed.trim() == text.trim(), "[one stream] {streamed:?} became {text:?}");
                replies.push(item.seq);
            }
        }
        let stored: Vec<_> = self.world.stored(session.id(), |entries| {
            let mut later =
                entries.iter().skip_while(|entry| !matches!(&entry.body, Body::Input(it) if it.id == receipt.id));
            let turn = later.by_ref().take_while(|entry| entry.kind() != "turn.completed");
            turn.filter(|entry| entry.kind() == "reply").map(|entry| entry.seq).collect()
        });
        // A message that Stop held in the queue may have had its turn since.
        assert!(
            arriving.is_empty() && (replies.is_empty() || replies == stored),
            "[one stream] {replies:?} of {stored:?}"
        );
        self.world.count("message followed");
        Ok(())
    }

    async fn edit(&self) -> Result<()> {
        let earlier = self.world.notes().accepted.iter().rev().nth(self.world.dice.pick(&[0, 1, 4])).cloned();
        let Some(Accepted { session, id, .. }) = earlier else { return Ok(()) };
        let text = format!("Message {}. Edited.", self.world.number("message"));
        let id = self.runtime.find(session.clone()).await?.submit(Message::new(&text).replacing(id)).await?.id;
        self.world.notes().accepted.push(Accepted { session, id, text, key: None });
        Ok(())
    }

    async fn send_again(&self) -> Result<()> {
        let keyed = self.world.notes().accepted.iter().rfind(|accepted| accepted.key.is_some()).cloned();
        let Some(Accepted { session, text, key, .. }) = keyed else { return Ok(()) };
        self.submit(&self.runtime.find(session).await?, text, key).await?;
        self.world.count("message sent again");
        Ok(())
    }

    async fn withdraw(&self) -> Result<()> {
        let Some(Accepted { session, id, .. }) = self.world.notes().accepted.last().cloned() else { return Ok(()) };
        self.runtime.find(session.clone()).await?.withdraw(&id).await?;
        self.world.notes().withdrawn.push((session, id));
        Ok(())
    }

    async fn take_a_note(&self, session: &Arc<dyn Session>) -> Result<()> {
        let text = format!("Note {}.", self.world.number("note"));
        session.layers().scratch().append(&text, Seq(0)).await?;
        self.world.notes().noted.push((session.id().clone(), text));
        Ok(())
    }

    async fn answer_calls(&self, session: &Arc<dyn Session>) -> Result<()> {
        self.decide_calls(session).await?;
        self.complete_calls(session).await
    }

    /// At a root, those of its whole team.
    pub(super) async fn decide_calls(&self, session: &Arc<dyn Session>) -> Result<()> {
        let status = session.status().await?;
        if let Some(standing) = status.standing.first().filter(|_| self.world.dice.one_in(8)) {
            session.revoke(standing.id).await?;
        }
        for call in status.approvals {
            let approved = !self.world.dice.one_in(4);
            let mut decision = if approved { Decision::approve() } else { Decision::deny() };
            decision.always = approved && call.always.is_some() && !self.world.dice.one_in(4);
            session.decide(call.id, decision).await?;
            let owner = SessionId { key: call.session, ..session.id().clone() };
            self.check_stored(&owner, call.id, |body| {
                matches!(body, Body::ApprovalDecided(it) if it.call == call.id && it.decision.approved == approved)
            });
        }
        Ok(())
    }

    /// Once faults have stopped, a call that has a deadline is left to it.
    pub(super) async fn complete_calls(&self, session: &Arc<dyn Session>) -> Result<()> {
        for call in session.status().await?.parked {
            if call.awaited == Some(Awaited::Host) && (call.deadline.is_none() || self.world.strikes(2)) {
                let text = format!("Delivery {}.", self.world.number("delivery"));
                session.complete(call.id, Ok(text.clone())).await?;
                self.check_stored(
                    session.id(),
                    call.id,
                    |body| matches!(body, Body::CallFinished(it) if it.call == call.id && it.text == text),
                );
            }
        }
        Ok(())
    }

    fn check_stored(&self, session: &SessionId, call: CallId, is_it: impl Fn(&Body) -> bool) {
        let is_stored = self.world.stored(session, |entries| entries.iter().any(|entry| is_it(&entry.body)));
        assert!(is_stored, "[acknowledged means stored] {session} lacks the host's answer to the call {call}");
    }
}

/// Whether the timeline bears out what the sender of a message was told. Its turn may fail in any way.
fn is_true_of(text: &str, outcome: &Result<Answer>, entries: &[Entry]) -> bool {
    let is_it = |entry: &Entry| matches!(&entry.body, Body::Input(input) if input.text == text);
    let has = |kind: &str| entries.iter().any(|entry| entry.kind() == kind);
    match outcome.as_ref().map_err(|error| error.kind()) {
        Ok(answer) => {
            let mut turn = entries.iter().filter(|entry| entry.turn == Some(answer.turn));
            let has_input = turn.any(is_it);
            has_input
                && turn.rfind(|entry| entry.kind() == "reply").and_then(Entry::text).unwrap_or_default() == answer.text
        }
        Err(ErrorKind::Withdrawn) => has("input.withdrawn") && !entries.iter().any(is_it),
        Err(ErrorKind::Stopped) => has("session.stopped"),
        Err(ErrorKind::Halted) => has("session.halted") || has("session.archived"),
        Err(_) => true,
    }
}
