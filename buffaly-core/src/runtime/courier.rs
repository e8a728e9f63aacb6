//! Taking a session's outbox to other sessions' inboxes. Each letter has the same key every time, so
//! delivering it again after a crash changes nothing.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;
use tracing::Instrument;

use super::{Link, pool, roster, seat::Seat, summary::Summary};
use crate::{
    Ancestor, Error, ErrorKind, Lineage, Relation, Result, Seq, SessionId, Timestamp,
    entry::{Body, Failure, Selection, SessionCreated, TeamApproval},
    machine::{Answered, Content, Letter, Machine, Owed, Request, State},
    model::Finish,
};

/// How long letters wait for a session that cannot take them yet, as during its restore.
const PUT_OFF: Duration = Duration::from_secs(10);

/// What came of one round.
pub(super) struct Delivered {
    /// The last entry whose letters have all gone or come back for good.
    through: Option<Seq>,
    returned: Vec<(Letter, Failure)>,
    /// The last entry whose letters were tried.
    tried: Seq,
}

/// A runner's deliveries. They are apart from its tasks, since Kill must not end them.
#[derive(Default)]
pub(super) struct Post {
    round: JoinSet<Delivered>,
    /// After letters were put off: the last entry that was tried, and when to try again.
    put_off: Option<(Seq, Timestamp)>,
}

impl Post {
    /// When the outbox, which must not be empty, is next due. With `None`, it is now.
    pub(super) fn due_at(&self, state: &State, now: Timestamp) -> Option<Timestamp> {
        let last = state.outbox.back()?.from;
        self.put_off.filter(|(tried, until)| *tried == last && now < *until).map(|(_, until)| until)
    }

    /// Begins to deliver what a committed state has, unless a round is under way or must wait.
    pub(super) fn start(&mut self, seat: &Arc<Seat>, link: &Link, state: &State) {
        if self.round.is_empty()
            && self.due_at(state, seat.shared.clock.now()).is_none()
            && let Some(round) = Courier::round(seat, link, state)
        {
            self.round.spawn(round.in_current_span());
        }
    }

    pub(super) fn is_under_way(&self) -> bool {
        !self.round.is_empty()
    }

    /// The end of the round, or `None` at once if there is none.
    pub(super) async fn next(&mut self) -> Option<Delivered> {
        self.round.join_next().await?.ok()
    }

    pub(super) fn report(
        &mut self,
        Delivered { through, returned, tried }: Delivered,
        machine: &mut Machine,
        now: Timestamp,
    ) {
        self.put_off = (through != Some(tried)).then(|| (tried, now.after(PUT_OFF)));
        through.into_iter().for_each(|through| machine.delivered(through, returned.clone()));
    }
}

struct Courier {
    seat: Arc<Seat>,
    link: Link,
    own: SessionCreated,
    selection: Option<Selection>,
}

impl Courier {
    /// Delivers all that a committed state has in its outbox, in order.
    fn round(seat: &Arc<Seat>, link: &Link, state: &State) -> Option<impl Future<Output = Delivered> + use<>> {
        let (tried, letters) = (state.outbox.back()?.from, state.outbox.clone());
        let (own, selection) = (state.created.clone()?, state.frame.selection.clone());
        let courier = Self { seat: Arc::clone(seat), link: link.clone(), own, selection };
        Some(async move {
            let (mut returned, mut put_off) = (Vec::new(), None);
            for letter in &letters {
                match courier.seat.persist(|| courier.deliver(letter)).await {
                    Ok(()) => {}
                    Err(error)
                        if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Corrupt) =>
                    {
                        returned.push((letter.clone(), Failure::from(&error)));
                    }
                    Err(error) => {
                        tracing::warn!(%error, to = %letter.to, "a message to another session is put off");
                        put_off.get_or_insert(letter.from);
                    }
                }
            }
            let is_done = |from: &Seq| put_off.is_none_or(|first| *from < first);
            returned.retain(|(letter, _)| is_done(&letter.from));
            Delivered { through: letters.iter().map(|letter| letter.from).rfind(is_done), returned, tried }
        })
    }

    async fn deliver(&self, Letter { from, to, content }: &Letter) -> Result<()> {
        let (shared, me) = (&self.link.shared, self.link.id());
        let to = me.beside(to);
        let approval = |call| TeamApproval { session: me.key.clone(), call };
        let request = match content.clone() {
            Content::Assignment(assigned) => {
                self.link.create_below(&self.own, &to, assigned.profile, assigned.relation).await?;
                if assigned.relation == Relation::Bounded && self.selection.is_some() {
                    shared.post(&to, "select".to_owned(), Request::Select(self.selection.clone()), None).await?;
                }
                Request::Input(assigned.input)
            }
            Content::Event(name, event) => {
                self.link.create_below(&self.own, &to, name, Relation::Companion).await?;
                let Some(event) = event else { return Ok(()) };
                Request::Event(event)
            }
            Content::Stop | Content::Kill | Content::Cancel(_) => {
                self.link.check_own(&to, &Summary::of(&shared.row(&to).await?)?)?;
                shared.adopt(&to);
                match content {
                    Content::Cancel(order) => Request::Cancel(*order),
                    Content::Stop => Request::Stop,
                    _ => Request::Kill,
                }
            }
            Content::Guidance(input) => Request::Input(*input),
            Content::Answer(owed) => Request::Answer(self.answer(owed).await?),
            Content::Raise(call) => Request::Raise(approval(call)),
            Content::Settle(call) => Request::Settle(approval(call)),
        };
        let key = match request {
            Request::Input(_) | Request::Answer(_) => request.key(),
            Request::Event(_) => Request::event_key(*from),
            _ => format!("from/{}/{from}", self.seat.lease.incarnation),
        };
        shared.post(&to, key, request, None).await.map(drop)
    }

    async fn answer(&self, Owed { call, turn, reply, contexts, hops, doubts }: Owed) -> Result<Answered> {
        let (text, failure) = match reply {
            Ok(seq) => match self.link.entry(seq).await?.body {
                Body::Reply(reply) if reply.finish == Finish::Complete => (reply.text(), None),
                Body::Reply(reply) => (reply.text() + "\n[This answer was cut short.]", None),
                _ => (String::new(), None),
            },
            Err(failure) => (String::new(), Some(failure)),
        };
        let (from, spent) = (self.link.id().key.clone(), self.link.shared.spent_by(self.link.id()).await?);
        Ok(Answered { from, call, turn, text, failure, spent, contexts, hops, doubts })
    }
}

impl Link {
    /// Creates a session below this one, or makes sure that the one with its key is that.
    pub(super) async fn create_below(
        &self,
        own: &SessionCreated,
        id: &SessionId,
        profile: String,
        relation: Relation,
    ) -> Result<()> {
        let (shared, me) = (&self.shared, self.id());
        let mut ancestors = own.lineage.ancestors.clone();
        ancestors.push(Ancestor { key: me.key.clone(), profile: own.profile.clone() });
        let hidden = relation == Relation::Companion
            || own.hidden
            || shared.profiles.get(&profile).is_some_and(|own| own.hidden);
        let created = SessionCreated {
            profile,
            hidden,
            lineage: Lineage { ancestors, relation: Some(relation) },
            binding: own.binding.clone(),
        };
        let row = match shared.find_row(id).await? {
            Some(row) => row,
            None => {
                if relation != Relation::Companion {
                    shared.check_unreserved(id)?;
                }
                let own_pool = shared.row(me).await?.pool;
                let pool = pool::stored(
                    &roster::listed_as(&created.profile, &created.lineage),
                    pool::parts(&own_pool).1,
                    &own.binding,
                );
                shared.create(id, &pool, created.clone()).await?;
                shared.row(id).await?
            }
        };
        let found = Summary::of(&row)?;
        self.check_own(id, &found)?;
        if (&found.profile, found.lineage.relation) != (&created.profile, Some(relation)) {
            return Err(taken(id));
        }
        shared.adopt(id);
        Ok(())
    }

    fn check_own(&self, id: &SessionId, summary: &Summary) -> Result<()> {
        (summary.lineage.parent() == Some(&self.id().key)).then_some(()).ok_or_else(|| taken(id))
    }
}

fn taken(id: &SessionId) -> Error {
    Error::invalid(format!("another session has the key {id}; purge that one, or choose another name"))
}
