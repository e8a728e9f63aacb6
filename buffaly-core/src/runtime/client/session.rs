//! What a host does with a session.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use crate::base::{Attachment, CallId, Error, ErrorKind, InputId, Result, Sealed, Seq, SessionId, SessionKey, TurnKey};
use crate::model::ModelMessage;
use crate::plugin::layers::Layers;
use crate::plugin::tool::{ToolError, ToolSpec};
use crate::plugin::{Recovery, Status, WaitingCall};
use crate::record::entry::{Body, Entry, Input, Redaction, Selection, Snapshot};
use crate::record::{Answer, Binding, Budget, Cron, Decision, Intervention, LoggedMessage, Message, Receipt, Timeline};
use crate::runtime::chat::{Page, Updates};
use crate::runtime::event::{Event, Events};

/// A named, durable conversation with an agent. Get one from [`Runtime::session`](crate::Runtime::session).
///
/// Every method works whichever process runs the session, and whether or not one does. A method
/// that changes something returns once the change is on disk, and dropping its future undoes
/// nothing. The runtime alone implements this trait; `dyn Session` adds [`send`](#method.send),
/// [`submit`](#method.submit) and other conveniences.
#[async_trait]
pub trait Session: Sealed + fmt::Debug + Send + Sync {
    /// Its tenant and key.
    fn id(&self) -> &SessionId;

    /// Everything that it has done.
    fn timeline(&self) -> &Arc<dyn Timeline>;

    /// Its entries from this position on, first from the store and then as they are committed,
    /// each once and in order. Streamed text comes between them, beginning with the reply so far.
    fn events(&self, from: Seq) -> Events;

    /// What a person sees come of one message: all so far, then each change, up to a clear [end](crate::chat::End).
    /// Any process can follow it, any number of times. Dropping the stream does nothing to the turn.
    async fn follow(&self, receipt: &Receipt) -> Result<Updates>;

    /// The same for the whole session and without end, so also for the turns that guidance, schedules and specialists
    /// begin. It starts with the turn that has the entry `from`, or else with the latest. While a child waits for approval it
    /// starts earlier, and always at most 1,000 items back.
    async fn updates(&self, from: Option<Seq>) -> Result<Updates>;

    /// The conversation as people see it, newest first: about `limit` items, up to 1,000, and always whole turns. For
    /// the next page, give this one's [`older`](Page::older) as `before`. Its cost does not depend on the session's age.
    async fn transcript(&self, before: Option<Seq>, limit: usize) -> Result<Page>;

    /// Where it stands.
    async fn status(&self) -> Result<Status>;

    /// The form of `submit` that a trait object can have.
    #[doc(hidden)]
    async fn submit_message(&self, message: Message) -> Result<Receipt>;

    /// The form of `send` that a trait object can have.
    #[doc(hidden)]
    async fn send_message(&self, message: Message) -> Result<Answer>;

    /// Waits for the turn that takes a message to end, through restarts of other workers, approvals,
    /// parked calls and outages of its model. For a turn that has ended it returns at once.
    ///
    /// The error's kind is that of the turn's failure; or [`Stopped`](crate::ErrorKind::Stopped) or
    /// [`Halted`](crate::ErrorKind::Halted) if the turn was ended, or the message is held in the
    /// queue; or [`Withdrawn`](crate::ErrorKind::Withdrawn).
    async fn wait(&self, receipt: &Receipt) -> Result<Answer>;

    /// The second half of `send`.
    #[doc(hidden)]
    async fn wait_unless_parked(&self, receipt: &Receipt) -> Result<Answer>;

    /// The messages that wait, in the order of their turns.
    async fn queued(&self) -> Result<Vec<Input>>;

    /// Takes back a message that waits. Success means that the model never sees it. Fails with
    /// [`NotFound`](crate::ErrorKind::NotFound) if it is not in the queue, as when its turn has begun.
    async fn withdraw(&self, id: &InputId) -> Result<()>;

    /// Ends the running turn before its next step.
    ///
    /// A reply that is streaming is cut short and its text is kept. Running tools finish, and other
    /// calls are closed. The queue then waits for [`resume`](Self::resume) or for a new message,
    /// which goes first. Children end the work that they do for it: bounded ones are stopped too, and specialists stay usable.
    async fn stop(&self) -> Result<()>;

    /// Aborts the running turn and its tools at once, and halts the session until
    /// [`resume`](Self::resume). Messages sent meanwhile are queued. Bounded children are killed too.
    /// Specialists abort the work that they do for it, and stay usable.
    async fn kill(&self) -> Result<()>;

    /// Lifts a stop, a halt or an archiving, so that queued messages run. The turn that was ended stays ended.
    /// After a [restore](crate::Runtime::restore) it lets the team's unfinished work go on.
    async fn resume(&self) -> Result<()>;

    /// Decides a call that waits for approval: its own or, at a root, any of its team. The first decision holds: the same one again is
    /// harmless, and the opposite fails with [`Conflict`](crate::ErrorKind::Conflict).
    async fn decide(&self, call: CallId, decision: Decision) -> Result<()>;

    /// Takes back a [standing approval](Status::standing), so that calls which have not started are asked about again.
    /// It is [`NotFound`](crate::ErrorKind::NotFound) if the session has none with this id.
    async fn revoke(&self, standing: CallId) -> Result<()>;

    /// Gives the result of a call that its tool [parked](crate::tool::ToolOutput::park), or is about
    /// to park. The first result holds: the same one again is harmless, and another fails with
    /// [`Conflict`](crate::ErrorKind::Conflict), as it does once the call has timed out.
    async fn complete(&self, call: CallId, result: Result<String, ToolError>) -> Result<()>;

    /// As [`complete`](Self::complete), with images and documents for the model.
    async fn complete_with(
        &self,
        call: CallId,
        result: Result<String, ToolError>,
        attachments: Vec<Attachment>,
    ) -> Result<()>;

    /// Its Plan, Scratch, tasks, files drawer and artifacts.
    fn layers(&self) -> Layers;

    /// Every tool of its profile, discoverable ones included, in order of name. This runtime must have the profile.
    async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>>;

    /// Replaces the conversation so far with a summary, before the model's next step or between turns.
    ///
    /// Waits for that and gives its record. If it cannot happen now, because the session waits, is
    /// halted or has no worker, it stays due and this gives `None`.
    async fn compact(&self) -> Result<Option<Snapshot>>;

    /// The `epoch.started` entry of each epoch, oldest first.
    async fn epochs(&self) -> Result<Vec<Entry>>;

    /// The messages that the model saw in an epoch, by its number, less anything redacted since.
    /// This replays the timeline up to there.
    async fn messages(&self, epoch: u32) -> Result<Vec<ModelMessage>>;

    /// Takes a message, a reply with its calls, or a result out of the model's context from its next
    /// step on, in a new epoch. The timeline keeps it.
    async fn exclude(&self, entry: Seq) -> Result<()>;

    /// Gives the session a model of its own, or with `None` its profile's again, from its next step
    /// on, in a new epoch.
    ///
    /// This runtime must have the provider. A model that its server lacks, whose window is unknown
    /// and not given, or that cannot call the profile's tools is refused, and nothing is stored.
    async fn select_model(&self, selection: Option<Selection>) -> Result<()>;

    /// The evidence for picking the work up again. It changes nothing.
    async fn recover(&self) -> Result<Recovery>;

    /// Gives a diagnostic order, which steers the running turn or starts one. What it forbids is
    /// refused from the moment that this returns; calls that are already running finish. An order
    /// that forbids something also ends the work that children do for the session.
    async fn intervene(&self, order: Intervention) -> Result<Receipt>;

    /// Appends a conversation from elsewhere, which the model then sees as history: all of it, up
    /// to 32 MiB as JSON, or nothing. It is a [`Conflict`](crate::ErrorKind::Conflict) during a turn,
    /// and for an archived session.
    async fn import(&self, messages: Vec<LoggedMessage>) -> Result<()>;

    /// Erases an entry's content for good, and records who asked and why.
    ///
    /// The copies that the runtime made go too: a queued message's twin, the same text in a layer's
    /// other revisions and in the calls that wrote it, announcements, what built-in tools showed of
    /// it, and every summary that covers it, so that part is compacted anew. So do the copies in other sessions:
    /// messages within its team, what companions read and wrote of it, and results of history tools. What a model
    /// or a tool repeated in other entries needs redactions of its own. This reads the whole team's timelines.
    async fn redact(&self, redaction: Redaction) -> Result<()>;

    /// The session of a companion that this one has or has had, by its agent name. Its timeline holds the ledger.
    ///
    /// A companion that the profile declares is [`NotFound`](crate::ErrorKind::NotFound) before the first turn.
    async fn companion(&self, name: &str) -> Result<Arc<dyn Session>>;

    /// Gives the session a companion by its agent name, until [`detach_companion`](Self::detach_companion). It must be one that
    /// this runtime [has](crate::RuntimeBuilder::companion). Attaching it again changes nothing.
    /// Its session exists on return, so that it can be given a model before its first event.
    async fn attach_companion(&self, companion: &str) -> Result<()>;

    /// Tells a companion nothing more, even one that the profile declares. Its session stays.
    async fn detach_companion(&self, companion: &str) -> Result<()>;

    /// Gives a companion the `turn.completed` event of a past turn, whether or not it has had that.
    async fn replay_to_companion(&self, companion: &str, turn: TurnKey) -> Result<()>;

    /// Purges a companion's session, with its ledger and the events that wait for it, and makes it
    /// anew with the model that was selected for it. What it has written to this session stays.
    async fn reset_companion(&self, companion: &str) -> Result<()>;

    /// Sends the session a message at recurring times, in place of any schedule of this name. Setting
    /// the same one again changes nothing, so a host can do that at every start.
    ///
    /// Each time fires once, whichever workers run. Times that passed while none did, or while the
    /// session was stopped, halted or archived, become one message when it next runs. A time is
    /// skipped while the message of the last still waits in the queue.
    async fn schedule(&self, name: &str, cron: Cron, message: Message) -> Result<()>;

    /// Ends a schedule. It is [`NotFound`](crate::ErrorKind::NotFound) if there is none of this name.
    async fn unschedule(&self, name: &str) -> Result<()>;

    /// Limits what the session and its team spend from now on, in place of any earlier budget, its
    /// profile's included. One that renews counts all of the current day or month. [`Budget::new`] lifts it.
    async fn set_budget(&self, budget: Budget) -> Result<()>;

    /// Gives the session and its team another [binding](Binding), so that other workers run them from their next step.
    /// It is a [`Conflict`](crate::ErrorKind::Conflict) if the session's binding is by now neither of the two.
    async fn rebind(&self, from: Binding, to: Binding) -> Result<()>;

    /// Gives the session another profile, from its next turn on, in a new epoch. Its history, queue and team stay.
    ///
    /// It is a [`Conflict`](crate::ErrorKind::Conflict) during a turn. A child's profile is its parent's to choose.
    async fn move_to(&self, profile: &str) -> Result<()>;

    /// Ends the work of one of its [specialists](Status::children) and archives that session, which frees its place.
    /// The agent gets a new one if it asks again. It is [`NotFound`](crate::ErrorKind::NotFound) if there is no such specialist.
    async fn dismiss(&self, specialist: &SessionKey) -> Result<()>;

    /// Hides an idle session and refuses messages for it, until [`resume`](Self::resume).
    async fn archive(&self) -> Result<()>;
}

impl dyn Session + '_ {
    /// Accepts a message and returns without waiting for its turn.
    ///
    /// After an error from the store the message may or may not have been accepted. Give it a
    /// [key](Message::key) to make sending it again safe.
    pub async fn submit(&self, message: impl Into<Message>) -> Result<Receipt> {
        self.submit_message(message.into()).await
    }

    /// Sends a message and [waits](Session::wait) for the answer.
    ///
    /// If an outage or a limit [parks](crate::Retry::parked) the turn, one ahead of it or a child that it waits for, this fails
    /// at once, with an error that [may pass](ErrorKind::is_transient) and says [for how long](Error::retry_after). The message
    /// stays stored and its turn goes on by itself, so do not send it again without a [key](Message::key).
    /// To wait that out, use [`submit`](#method.submit) and [`wait`](Session::wait).
    pub async fn send(&self, message: impl Into<Message>) -> Result<Answer> {
        self.send_message(message.into()).await
    }

    /// The first call that waits for approval, whoever's message led to it, as soon as there is one.
    pub async fn next_approval(&self) -> Result<WaitingCall> {
        self.first_approval(None).await
    }

    /// The first call that waits for approval in the turn of this message, as soon as there is one. To answer a request
    /// with whichever comes first, `select!` between this and [`wait`](Session::wait).
    pub async fn approval_for(&self, receipt: &Receipt) -> Result<WaitingCall> {
        let mut events = self.events(receipt.after.next());
        let is_taken = |entry: &Entry| matches!(&entry.body, Body::Input(input) if input.id == receipt.id);
        let turn = next_entry(&mut events, is_taken).await?.turn;
        drop(events);
        self.first_approval(turn).await
    }

    async fn first_approval(&self, turn: Option<TurnKey>) -> Result<WaitingCall> {
        loop {
            let Status { approvals, head, latest_turn, children, .. } = self.status().await?;
            let is_of = |turn: TurnKey, call: &WaitingCall| {
                let is_below = |key: &str| {
                    call.session.as_str().strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                };
                let mut asked =
                    children.iter().filter(|child| child.unanswered.first().is_some_and(|call| call.reply() > turn.0));
                latest_turn.as_ref().is_some_and(|latest| latest.key == turn)
                    && (call.session == self.id().key || asked.any(|child| is_below(child.key.as_str())))
            };
            if let Some(call) = approvals.into_iter().find(|call| turn.is_none_or(|turn| is_of(turn, call))) {
                return Ok(call);
            }
            let asks = |entry: &Entry| matches!(entry.body, Body::ApprovalRequested(_) | Body::ApprovalRaised(_));
            next_entry(&mut self.events(head.next()), asks).await?;
        }
    }

    /// Lets a waiting call run.
    pub async fn approve(&self, call: CallId) -> Result<()> {
        self.decide(call, Decision::approve()).await
    }

    /// Refuses a waiting call, and tells the model why.
    pub async fn deny(&self, call: CallId, reason: impl Into<String>) -> Result<()> {
        self.decide(call, Decision::deny().because(reason)).await
    }
}

async fn next_entry(events: &mut Events, is_wanted: impl Fn(&Entry) -> bool) -> Result<Arc<Entry>> {
    loop {
        match events.next().await {
            Some(Ok(Event::Entry { entry, .. })) if is_wanted(&entry) => return Ok(entry),
            Some(Err(error)) if !error.kind().is_transient() => return Err(error),
            Some(_) => {}
            None => return Err(Error::new(ErrorKind::Unavailable, "the runtime has shut down")),
        }
    }
}
