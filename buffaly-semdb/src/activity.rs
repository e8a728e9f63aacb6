//! A complete account of what sessions did, read from their timelines.

use std::str::FromStr;

use buffaly_core::{
    Error, ErrorKind, Result, Seq, SessionInfo, SessionKey, Timeline, Timestamp, TurnKey,
    entry::{Body, Entry, Outcome},
    store::Listed,
};
use futures::TryStreamExt;
use serde::Serialize;

use crate::{SemDb, Sessions, Times, semdb::Parts};

/// How far the clocks of a session's writers may differ without an entry being missed.
const SKEW_MILLIS: i64 = 60 * 60 * 1000;

/// One thing that a session did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// The session.
    pub session: SessionKey,
    /// The entry that records it.
    pub seq: Seq,
    /// Its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnKey>,
    /// When.
    pub at: Timestamp,
    /// What.
    #[serde(rename = "deed")]
    pub kind: ActivityKind,
    /// The whole text, which [`ActivityKind`] names.
    pub text: String,
}

/// What an [`Activity`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActivityKind {
    /// It took up a message, which is the text.
    Asked,
    /// It ended a turn with a final reply, which is the text.
    Answered,
    /// A turn ended without one. The text says why.
    Unanswered,
    /// It closed or superseded a task. The text is the task.
    ClosedTask,
    /// It saved an artifact. The text is its name.
    SavedArtifact,
}

/// Where a page of an account ends. It displays and parses as `seq:key`.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}:{}", self.1, self.0)]
pub struct Place(SessionKey, Seq);

impl Activity {
    /// The place to ask for the next page after.
    pub fn place(&self) -> Place {
        Place(self.session.clone(), self.seq)
    }
}

/// Which page of an account to give.
#[derive(Clone, Debug)]
pub struct ActivityQuery {
    times: Times,
    after: Option<Place>,
    limit: usize,
}

impl ActivityQuery {
    /// The first hundred things, of any time.
    pub fn new() -> Self {
        Self { times: Times::default(), after: None, limit: 100 }
    }

    /// Lists only what was done in this time.
    #[must_use]
    pub fn during(self, times: Times) -> Self {
        Self { times, ..self }
    }

    /// Starts after the place at which an earlier page ended.
    #[must_use]
    pub fn after(self, place: Place) -> Self {
        Self { after: Some(place), ..self }
    }

    /// Sets the most things to give.
    #[must_use]
    pub fn limit(self, things: usize) -> Self {
        Self { limit: things, ..self }
    }
}

impl Default for ActivityQuery {
    fn default() -> Self {
        Self::new()
    }
}

impl SemDb {
    /// A page of what these sessions did, in order of key and then of position. Fewer things than the
    /// query's limit means that there are no more.
    ///
    /// It reads timelines and not the index, and fails rather than leave a session out. Imported
    /// messages are not things that a session did, and are not listed.
    pub async fn activity(&self, sessions: &Sessions, query: &ActivityQuery) -> Result<Vec<Activity>> {
        self.parts.activity(&sessions.list(&self.parts.source).await?, query).await
    }
}

impl Parts {
    pub(crate) async fn activity(&self, sessions: &[Listed], query: &ActivityQuery) -> Result<Vec<Activity>> {
        let (times, after, limit) = (query.times, query.after.as_ref(), query.limit);
        let mut page = Vec::new();
        for listed in sessions.iter().filter(|listed| after.is_none_or(|after| listed.session.key >= after.0)) {
            let (info, timeline) = (listed.info.as_ref().map_err(Clone::clone)?, self.source.timeline(&listed.session));
            let from = match after.filter(|after| after.0 == listed.session.key) {
                Some(after) => after.1.next(),
                None => first_since(&*timeline, info, times.since).await?,
            };
            let (mut entries, mut last_reply) = (timeline.stream(from..=info.head), None);
            while page.len() < limit
                && let Some(entry) = entries.try_next().await?
                && !is_past(&entry, times.until)
            {
                if let Body::Reply(reply) = &entry.body {
                    last_reply = Some((entry.turn, reply.text()));
                } else if times.contains(entry.at)
                    && let Some((kind, text)) = describe(&*timeline, &entry, last_reply.as_ref()).await?
                {
                    let Entry { seq, turn, at, .. } = entry;
                    page.push(Activity { session: listed.session.key.clone(), seq, turn, at, kind, text });
                }
            }
            if page.len() == limit {
                break;
            }
        }
        Ok(page)
    }
}

async fn describe(
    timeline: &dyn Timeline,
    entry: &Entry,
    last_reply: Option<&(Option<TurnKey>, String)>,
) -> Result<Option<(ActivityKind, String)>> {
    Ok(Some(match &entry.body {
        Body::Input(input) => (ActivityKind::Asked, input.text.clone()),
        Body::TaskWritten(written) if !written.task.status.is_live() => {
            (ActivityKind::ClosedTask, written.task.to_string())
        }
        Body::ArtifactSaved(saved) if saved.content.is_some() => (ActivityKind::SavedArtifact, saved.name.clone()),
        Body::TurnCompleted(completed) => match (&completed.outcome, last_reply, entry.turn) {
            (Outcome::Answered, Some((turn, text)), _) if *turn == entry.turn => (ActivityKind::Answered, text.clone()),
            (Outcome::Answered, _, Some(turn)) => {
                let reply = timeline.turn(turn).await?.into_iter().rfind(|entry| matches!(entry.body, Body::Reply(_)));
                (ActivityKind::Answered, reply.and_then(|reply| Some(reply.text()?.into_owned())).unwrap_or_default())
            }
            (Outcome::Failed(failure), ..) => (ActivityKind::Unanswered, failure.message.clone()),
            (Outcome::Killed, ..) => (ActivityKind::Unanswered, "it was killed".to_owned()),
            _ => (ActivityKind::Unanswered, "it was stopped".to_owned()),
        },
        _ => return Ok(None),
    }))
}

/// The time by a writer's clock. An imported message has the time of its log instead.
fn written(entry: &Entry) -> Option<i64> {
    (!matches!(entry.body, Body::Imported(_))).then_some(entry.at.unix_millis())
}

fn is_past(entry: &Entry, until: Option<Timestamp>) -> bool {
    until.zip(written(entry)).is_some_and(|(until, at)| at >= until.unix_millis() + SKEW_MILLIS)
}

/// A position before which nothing was written since a time. Times are only nearly in order, so
/// it steps back from the head, ever further, until it meets an entry that is well before.
async fn first_since(timeline: &dyn Timeline, info: &SessionInfo, since: Option<Timestamp>) -> Result<Seq> {
    let Some(long_before) = since.map(|since| since.unix_millis() - SKEW_MILLIS) else { return Ok(Seq::FIRST) };
    if info.updated.unix_millis() < long_before {
        return Ok(info.head.next());
    }
    let mut back = 16;
    while let Some(seq) = info.head.0.checked_sub(back).map(Seq) {
        if timeline.page(seq, 1).await?.first().and_then(written).is_some_and(|at| at < long_before) {
            return Ok(seq);
        }
        back *= 2;
    }
    Ok(Seq::FIRST)
}

impl FromStr for Place {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let place = text.split_once(':').and_then(|(seq, key)| Some(Self(key.parse().ok()?, Seq(seq.parse().ok()?))));
        place.ok_or_else(|| Error::new(ErrorKind::Invalid, format!("{text:?} is not a place that a page ended at")))
    }
}
