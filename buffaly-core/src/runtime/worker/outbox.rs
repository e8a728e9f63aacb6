//! Taking a session's outbox to other sessions' inboxes. Each piece of mail has the same key every time, so
//! delivering it again after a crash changes nothing.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;
use tracing::Instrument;

use super::leases::LeaseGuard;
use crate::base::{Error, ErrorKind, Result, Seq, SessionId, Timestamp};
use crate::machine::{Machine, OutgoingMail, Payload, PendingAnswer, State};
use crate::model::Finish;
use crate::record::entry::{Body, Failure, Selection, SessionCreated, TeamApproval};
use crate::record::{Answered, MessageContext, Relation, Request};
use crate::runtime::team::members;
use crate::runtime::{Link, RowSummary};

/// How long mail waits for a session that cannot take it yet, as during its restore.
const PUT_OFF: Duration = Duration::from_secs(10);
/// How many poll intervals later mail may wait behind a dismissal, before that is put off.
const QUIET_POLLS: usize = 5;

/// What came of one round.
pub(super) struct Delivered {
    /// The last entry whose mail has all gone or come back for good.
    through: Option<Seq>,
    returned: Vec<(OutgoingMail, Failure)>,
    /// The last entry whose mail was tried.
    tried: Seq,
}

/// A runner's deliveries. They are apart from its tasks, since Kill must not end them.
#[derive(Default)]
pub(super) struct Deliveries {
    round: JoinSet<Delivered>,
    /// After mail was put off: the last entry that was tried, and when to try again.
    put_off: Option<(Seq, Timestamp)>,
}

impl Deliveries {
    /// When the outbox, which must not be empty, is next due. With `None`, it is now.
    pub(super) fn due_at(&self, state: &State, now: Timestamp) -> Option<Timestamp> {
        let last = state.team.outbox.back()?.from;
        self.put_off.filter(|(tried, until)| *tried == last && now < *until).map(|(_, until)| until)
    }

    /// Begins to deliver what a committed state has, unless a round is under way or must wait.
    pub(crate) fn start(&mut self, guard: &Arc<LeaseGuard>, link: &Link, state: &State, trace: &Option<String>) {
        if self.round.is_empty()
            && self.due_at(state, guard.shared.clock.now()).is_none()
            && let Some(round) = OutboxSender::round(guard, link, state, trace)
        {
            self.round.spawn(round.in_current_span());
        }
    }

    pub(super) fn is_under_way(&self) -> bool {
        !self.round.is_empty()
    }

    /// The end of the round, or `None` at once if there is none.
    pub(crate) async fn next(&mut self) -> Option<Delivered> {
        self.round.join_next().await?.ok()
    }

    pub(crate) fn report(
        &mut self,
        Delivered { through, returned, tried }: Delivered,
        machine: &mut Machine,
        now: Timestamp,
    ) {
        self.put_off = (through != Some(tried)).then(|| (tried, now.after(PUT_OFF)));
        if let Some(through) = through {
            machine.delivered(through, returned);
        }
    }
}

struct OutboxSender {
    guard: Arc<LeaseGuard>,
    link: Link,
    own: SessionCreated,
    selection: Option<Selection>,
    /// The `traceparent` of the turn that sends the mail.
    trace: Option<String>,
}

impl OutboxSender {
    /// Delivers all that a committed state has in its outbox, in order.
    fn round(
        guard: &Arc<LeaseGuard>,
        link: &Link,
        state: &State,
        trace: &Option<String>,
    ) -> Option<impl Future<Output = Delivered> + use<>> {
        let (tried, outgoing) = (state.team.outbox.back()?.from, state.team.outbox.clone());
        let (own, selection) = (state.created.clone()?, state.context.selection.clone());
        let sender = Self { guard: Arc::clone(guard), link: link.clone(), own, selection, trace: trace.clone() };
        Some(async move {
            let (mut returned, mut put_off) = (Vec::new(), None);
            for mail in &outgoing {
                match sender.guard.retry(|| sender.deliver(mail)).await {
                    Ok(()) => {}
                    Err(error)
                        if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Corrupt) =>
                    {
                        returned.push((mail.clone(), Failure::from(&error)));
                    }
                    Err(error) => {
                        tracing::warn!(%error, to = %mail.to, "a message to another session is put off");
                        put_off.get_or_insert(mail.from);
                    }
                }
            }
            let is_done = |from: &Seq| put_off.is_none_or(|first| *from < first);
            returned.retain(|(mail, _)| is_done(&mail.from));
            Delivered { through: outgoing.iter().map(|mail| mail.from).rfind(is_done), returned, tried }
        })
    }

    async fn deliver(&self, OutgoingMail { from, to, payload }: &OutgoingMail) -> Result<()> {
        let (shared, me) = (&self.link.shared, self.link.id());
        // A replayed turn reaches no other session.
        if shared.playback.is_some() {
            return Ok(());
        }
        let to = me.beside(to);
        let approval = |call| TeamApproval { session: me.key.clone(), call };
        let request = match payload.clone() {
            Payload::Assignment(mut assigned) => {
                members::create_below(&self.link, &self.own, &to, assigned.profile, assigned.relation).await?;
                if assigned.relation == Relation::Bounded && self.selection.is_some() {
                    shared.post(&to, "select".to_owned(), Request::Select(self.selection.clone()), None).await?;
                }
                self.sign(Some(&mut assigned.input.context));
                Request::Input(assigned.input)
            }
            Payload::Event(name, event) => {
                members::create_below(&self.link, &self.own, &to, name, Relation::Companion).await?;
                let Some(mut event) = event else { return Ok(()) };
                self.sign(event.contexts.first_mut());
                Request::Event(event)
            }
            Payload::Stop | Payload::Kill | Payload::Cancel(_) | Payload::Dismissal | Payload::Moved(_) => {
                members::check_own(&self.link, &to, &RowSummary::of(&shared.row(&to).await?)?)?;
                shared.adopt(&to);
                match payload {
                    Payload::Cancel(order) => Request::Cancel(*order),
                    Payload::Moved(profile) => Request::Move(profile.clone()),
                    Payload::Dismissal => Request::Dismissed,
                    Payload::Stop => Request::Stop,
                    _ => Request::Kill,
                }
            }
            Payload::Guidance(input) => Request::Input(*input),
            Payload::Answer(owed) => Request::Answer(self.answer(owed).await?),
            Payload::Raise(call) => Request::Raise(approval(call)),
            Payload::Settle(call) => Request::Settle(approval(call)),
        };
        let key = match request {
            Request::Input(_) | Request::Answer(_) => request.key(),
            Request::Event(_) => Request::event_key(*from),
            _ => format!("from/{}/{from}", self.guard.lease.incarnation),
        };
        shared.post(&to, key, request, None).await?;
        if *payload == Payload::Dismissal {
            self.until_quiet(&to).await?;
            shared.post(me, format!("dismissed/{from}"), shared.farewell(&to).await?, None).await?;
        }
        Ok(())
    }

    /// What a dismissed specialist has spent is known only once its work, and that below it, has ended.
    async fn until_quiet(&self, top: &SessionId) -> Result<()> {
        let shared = &self.link.shared;
        for _ in 0..QUIET_POLLS {
            if !shared.tree(top).await?.iter().any(|(row, _)| row.leased || row.mail > 0 && shared.serves(row)) {
                return Ok(());
            }
            shared.pause().await?;
        }
        Err(Error::new(ErrorKind::Conflict, format!("session {top} is still ending its work")))
    }

    /// Work that a turn gives out is traced from that turn, and no longer from the message that began it.
    fn sign(&self, context: Option<&mut MessageContext>) {
        if let Some(context) = context.filter(|_| self.trace.is_some()) {
            context.trace_parent.clone_from(&self.trace);
        }
    }

    async fn answer(
        &self,
        PendingAnswer { call, turn, reply, contexts, hops, uncertain }: PendingAnswer,
    ) -> Result<Answered> {
        let (text, failure) = match reply {
            Ok(seq) => match self.link.timeline.entry(seq).await?.body {
                Body::Reply(reply) if reply.finish == Finish::Complete => (reply.text(), None),
                Body::Reply(reply) => (reply.text() + "\n[This answer was cut short.]", None),
                _ => (String::new(), None),
            },
            Err(failure) => (String::new(), Some(failure)),
        };
        let (from, spent) = (self.link.id().key.clone(), self.link.shared.spent_by(self.link.id()).await?);
        Ok(Answered { from, call, turn, text, failure, spent, contexts, hops, uncertain })
    }
}
