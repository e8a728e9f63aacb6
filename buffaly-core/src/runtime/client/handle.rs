//! A host's handle on a session.

use std::sync::Arc;

use async_trait::async_trait;

use super::intake::Route;
use super::session::Session;
use super::wait::IfParked;
use super::{context, intake, promoted, recovery, schedules, status, wait};
use crate::base::{
    Attachment, CallId, Error, ErrorKind, InputId, Limits, Result, Sealed, Seq, SessionId, SessionKey, TurnKey, json,
    text,
};
use crate::machine::{Stage, shown_result};
use crate::model::ModelMessage;
use crate::plugin::layers::Layers;
use crate::plugin::tool::{ToolError, ToolSpec};
use crate::plugin::{Builtin, Recovery, SessionAccess, SessionState, Status};
use crate::record::entry::{Author, Body, CallStatus, Entry, Input, Origin, Redaction, Selection, Snapshot};
use crate::record::{
    Answer, Binding, Budget, Cron, Decision, Intervention, LoggedMessage, Message, Receipt, Relation, Request, Timeline,
};
use crate::runtime::chat::{self, Page, Updates};
use crate::runtime::data::copies;
use crate::runtime::event::{Events, Listener};
use crate::runtime::team::{companions, orders};
use crate::runtime::worker::Interest;
use crate::runtime::{Link, RowSummary, Runtime, Shared, team};

#[derive(derive_more::Debug)]
#[debug("Session({:?})", self.id())]
pub(crate) struct Handle {
    /// Keeps the worker alive for as long as the host has the session.
    runtime: Runtime,
    _interest: Option<Arc<Interest>>,
    link: Link,
    takes_messages: bool,
}

impl Handle {
    pub(crate) async fn open(runtime: &Runtime, id: SessionId, summary: &RowSummary) -> Result<Arc<dyn Session>> {
        let shared = &runtime.shared;
        let handle = Self {
            runtime: runtime.clone(),
            link: Link::new(shared, &id),
            _interest: shared.open(id),
            takes_messages: !summary.lineage.is(Relation::Companion),
        };
        // Nothing else wakes a session whose parked call belongs to a tool that has been removed.
        if summary.state == SessionState::Waiting
            && let Ok(Some(profile)) = shared.prompt_profile(handle.id(), &summary.profile, &summary.lineage).await
            && handle
                .link
                .view()
                .await?
                .state
                .slots()
                .iter()
                .any(|slot| slot.is_open() && profile.offered(&slot.tool).is_none())
        {
            handle.deliver(Request::Wake).await?;
        }
        Ok(Arc::new(handle))
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.link.shared
    }

    async fn deliver(&self, request: Request) -> Result<()> {
        self.link.deliver(request).await.map(drop)
    }

    fn conflict(&self, call: CallId, fact: &str) -> Error {
        Error::new(ErrorKind::Conflict, format!("call {call} of session {} {fact}", self.id()))
    }

    /// A companion hears only from its source.
    fn check_sender(&self) -> Result<()> {
        if !self.takes_messages || promoted::is_promoted(&self.link) {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("session {} belongs to the runtime, and takes no messages", self.id()),
            ));
        }
        Ok(())
    }
}

impl Sealed for Handle {}

#[async_trait]
impl Session for Handle {
    fn id(&self) -> &SessionId {
        self.link.id()
    }

    fn timeline(&self) -> &Arc<dyn Timeline> {
        &self.link.timeline
    }

    fn events(&self, from: Seq) -> Events {
        Listener::new(self.shared(), self.id()).join(from)
    }

    async fn follow(&self, receipt: &Receipt) -> Result<Updates> {
        chat::follow(&self.link, receipt).await
    }

    async fn updates(&self, from: Option<Seq>) -> Result<Updates> {
        chat::subscribe(&self.link, from).await
    }

    async fn transcript(&self, before: Option<Seq>, limit: usize) -> Result<Page> {
        chat::page(&self.link, before, limit).await
    }

    async fn status(&self) -> Result<Status> {
        status::status(&self.link).await
    }

    async fn submit_message(&self, message: Message) -> Result<Receipt> {
        self.check_sender()?;
        Ok(intake::accept(&self.link, message).await?.0)
    }

    async fn send_message(&self, message: Message) -> Result<Answer> {
        self.check_sender()?;
        let listener = Listener::new(self.shared(), self.id());
        let (receipt, route) = intake::accept(&self.link, message).await?;
        let events = match route {
            Route::Direct => listener.live(receipt.after.next()),
            Route::Inbox => listener.replay(receipt.after.next()),
        };
        wait::for_answer(self.shared(), self, &receipt, events, IfParked::Fail).await
    }

    async fn wait(&self, receipt: &Receipt) -> Result<Answer> {
        wait::for_answer(self.shared(), self, receipt, self.events(receipt.after.next()), IfParked::Wait).await
    }

    async fn wait_unless_parked(&self, receipt: &Receipt) -> Result<Answer> {
        wait::for_answer(self.shared(), self, receipt, self.events(receipt.after.next()), IfParked::Fail).await
    }

    async fn queued(&self) -> Result<Vec<Input>> {
        Ok(self.link.view().await?.state.queue.into())
    }

    async fn withdraw(&self, id: &InputId) -> Result<()> {
        let is_it = |body: &Body| matches!(body, Body::InputWithdrawn(withdrawn) if withdrawn.id == *id);
        if self.queued().await?.iter().any(|input| input.id == *id)
            && self.link.deliver_and_find(Request::Withdraw(id.clone()), is_it).await?.is_some()
        {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::NotFound,
            format!("no message {id} waits in session {}; its turn may have begun", self.id()),
        ))
    }

    async fn stop(&self) -> Result<()> {
        orders::end_work(&self.link, Request::Stop).await
    }

    async fn kill(&self) -> Result<()> {
        orders::end_work(&self.link, Request::Kill).await
    }

    async fn resume(&self) -> Result<()> {
        team::resume(&self.link).await
    }

    async fn decide(&self, call: CallId, decision: Decision) -> Result<()> {
        decision.check()?;
        let (link, state) = team::maker_of(&self.link, call).await?;
        let mut wanted = (decision.approved, decision.arguments.clone(), decision.always);
        self.shared().secrets.scrub_all(&mut wanted);
        if let Some(slot) = state.slot(call).filter(|slot| matches!(slot.stage, Stage::AwaitingApproval(..))) {
            if decision.always && slot.always().is_none() {
                let message =
                    format!("call {call} of session {} cannot be approved always; approve it once", link.id());
                return Err(Error::invalid(message));
            }
            link.deliver(Request::Decide { call, decision }).await?;
        }
        match link.timeline.call(call).await?.decision {
            Some(first) if first.approved && wanted.2 && !first.always => {
                Err(self.conflict(call, "has already been approved, but only once"))
            }
            Some(first) if (first.approved, &first.arguments) == (wanted.0, &wanted.1) => Ok(()),
            Some(first) if first.approved && wanted.0 => {
                Err(self.conflict(call, "has already been approved with other arguments"))
            }
            Some(first) if first.approved => Err(self.conflict(call, "has already been approved")),
            Some(_) => Err(self.conflict(call, "has already been denied")),
            None => Err(self.conflict(call, "is not waiting for approval")),
        }
    }

    async fn revoke(&self, standing: CallId) -> Result<()> {
        if !self.link.view().await?.state.standing.iter().any(|one| one.id == standing) {
            let message = format!("session {} has no standing approval {standing}; its status lists them", self.id());
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        self.deliver(Request::Revoke(standing)).await
    }

    async fn complete(&self, call: CallId, result: Result<String, ToolError>) -> Result<()> {
        self.complete_with(call, result, Vec::new()).await
    }

    async fn complete_with(
        &self,
        call: CallId,
        result: Result<String, ToolError>,
        mut attachments: Vec<Attachment>,
    ) -> Result<()> {
        Attachment::check_all(&attachments)?;
        let (status, text) = match result {
            Ok(text) => (CallStatus::Succeeded, text),
            Err(error) => (error.status, error.to_string()),
        };
        let (size, limit) = (json::size(&text), Limits::MAX_OUTPUT_BYTES);
        if size > limit {
            return Err(Error::invalid(format!("the result has {size} bytes as JSON; the limit is {limit}")));
        }
        let state = self.link.state().await?;
        let whole = shown_result(status, &self.shared().secrets.scrub_result(&text));
        if state.slot(call).is_some_and(|slot| matches!(slot.stage, Stage::Started | Stage::Parked(..))) {
            self.deliver(Request::Complete { call, status, text, attachments: attachments.clone() }).await?;
        }
        let Some(first) = self.link.timeline.call(call).await?.result else {
            return Err(self.conflict(call, "has not started"));
        };
        self.shared().secrets.scrub_all(&mut attachments);
        if first.whole.as_ref().map_or(first.text == whole, |stored| stored.value == json::value_name(&whole))
            && first.attachments == attachments
        {
            return Ok(());
        }
        Err(self.conflict(call, &format!("already has another result: {}", text::shorten(&first.text, 300))))
    }

    fn layers(&self) -> Layers {
        Layers { access: Arc::new(self.link.clone()), author: Some(Author::Host) }
    }

    async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>> {
        SessionAccess::tools(&self.link).await
    }

    async fn compact(&self) -> Result<Option<Snapshot>> {
        context::compact(&self.link).await
    }

    async fn epochs(&self) -> Result<Vec<Entry>> {
        context::epochs(&self.link).await
    }

    async fn messages(&self, epoch: u32) -> Result<Vec<ModelMessage>> {
        context::messages(&self.link, epoch).await
    }

    async fn exclude(&self, entry: Seq) -> Result<()> {
        context::exclude(&self.link, entry).await
    }

    async fn select_model(&self, selection: Option<Selection>) -> Result<()> {
        if let Some(selection) = &selection {
            context::check_selection(&self.link, selection).await?;
        }
        self.deliver(Request::Select(selection)).await
    }

    async fn recover(&self) -> Result<Recovery> {
        recovery::recover(&self.link, None).await
    }

    async fn intervene(&self, order: Intervention) -> Result<Receipt> {
        let profile = self.link.customized_view().await?.profile;
        if order == Intervention::PlanFirst && !profile.has(Builtin::Plan) && !profile.has(Builtin::Scratch) {
            return Err(Error::invalid(format!(
                "session {} cannot plan first: its profile has neither Plan nor Scratch",
                self.id()
            )));
        }
        let mut message = Message::new(order.text()).steer();
        message.origin = Origin::Intervention(order);
        let receipt = self.submit_message(message).await?;
        // Mail is read in order, so once this has been, the order binds.
        self.deliver(Request::Wake).await.map(|()| receipt)
    }

    async fn import(&self, messages: Vec<LoggedMessage>) -> Result<()> {
        self.check_sender()?;
        let size = |message: &LoggedMessage| message.text.len().max(message.name.as_ref().map_or(0, String::len));
        if let Some(index) = messages.iter().position(|message| size(message) > Message::MAX_BYTES) {
            return Err(Error::invalid(format!(
                "message {} is over the limit of {} bytes; nothing was imported",
                index + 1,
                Message::MAX_BYTES
            )));
        }
        if messages.is_empty() {
            return Ok(());
        }
        let id = InputId::random();
        let imported = self
            .link
            .deliver_and_find(Request::Import { request: id.clone(), messages }, |body| body.request() == Some(&id));
        let busy = || {
            Error::new(
                ErrorKind::Conflict,
                format!("session {} is archived, or in the middle of a turn; nothing was imported", self.id()),
            )
        };
        imported.await?.map(drop).ok_or_else(busy)
    }

    async fn redact(&self, redaction: Redaction) -> Result<()> {
        copies::redact(&self.link, redaction).await
    }

    async fn companion(&self, name: &str) -> Result<Arc<dyn Session>> {
        self.runtime.find(companions::companion(&self.link, name).await?.id()).await
    }

    async fn attach_companion(&self, companion: &str) -> Result<()> {
        companions::attach_companion(&self.link, companion).await
    }

    async fn detach_companion(&self, companion: &str) -> Result<()> {
        companions::detach_companion(&self.link, companion).await
    }

    async fn replay_to_companion(&self, companion: &str, turn: TurnKey) -> Result<()> {
        companions::replay_to_companion(&self.link, companion, turn).await
    }

    async fn reset_companion(&self, companion: &str) -> Result<()> {
        companions::reset_companion(&self.link, companion).await
    }

    async fn schedule(&self, name: &str, cron: Cron, message: Message) -> Result<()> {
        self.check_sender()?;
        schedules::schedule(&self.link, name, cron, message).await
    }

    async fn unschedule(&self, name: &str) -> Result<()> {
        schedules::unschedule(&self.link, name).await
    }

    async fn set_budget(&self, budget: Budget) -> Result<()> {
        team::set_budget(&self.link, budget).await
    }

    async fn rebind(&self, from: Binding, to: Binding) -> Result<()> {
        team::rebind(&self.link, from, to).await
    }

    async fn move_to(&self, profile: &str) -> Result<()> {
        team::move_to(&self.link, profile).await
    }

    async fn dismiss(&self, specialist: &SessionKey) -> Result<()> {
        team::dismiss(&self.link, specialist).await
    }

    async fn archive(&self) -> Result<()> {
        let archived =
            self.link.deliver_and_find(Request::Archive, |body| matches!(body, Body::SessionArchived(_))).await?;
        let busy = || {
            Error::new(
                ErrorKind::Conflict,
                format!("session {} has a turn or queued messages; end those first", self.id()),
            )
        };
        archived.map(drop).ok_or_else(busy)
    }
}
