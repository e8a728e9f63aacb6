//! Redacting an entry together with what the runtime copied of it into other entries and other sessions.
//!
//! A message between sessions is found by its id. An excerpt, such as a search's hit or a line of a digest, is found by
//! its text, and only in entries that are made of excerpts.

use std::{collections::HashSet, time::Duration};

use futures::TryStreamExt;
use serde_json::Value;
use tokio::time::Instant;

use super::redact::gather_texts;
use crate::base::{Error, ErrorKind, InputId, Result, Seq, SessionKey, TurnKey};
use crate::record::entry::{Author, Body, ChildAssigned, Entry, GuidanceSent, Origin, Redaction, ValueRef};
use crate::record::{Relation, Request, tool_names};
use crate::runtime::{Link, RowSummary, spans};
use crate::storage::List;

/// How many letters and digits in a row make an excerpt. A shorter text must be there whole.
const RUN: usize = 16;
const SHORTEST: usize = 4;
/// How long a copy may stay in use, as by a review that is under way, before the redaction is refused.
const PATIENCE: Duration = Duration::from_secs(10);

/// The copies go first, so that a redaction which was interrupted can still find the rest.
pub(crate) async fn redact(link: &Link, redaction: Redaction) -> Result<()> {
    if [&redaction.by, &redaction.reason].iter().any(|text| text.trim().is_empty() || text.len() > 4096) {
        return Err(Error::invalid("a redaction says who asked for it and why, each in 1 to 4096 bytes"));
    }
    let entry = link.timeline.entry(redaction.entry).await?;
    if !entry.body.clone().erase(&no_value()) {
        return Err(Error::invalid(format!("entry {} of session {} has no content to redact", entry.seq, link.id())));
    }
    check_unused(link, &entry).await?;
    let (original, given_up) = (Original::of(link, &entry).await?, Instant::now() + PATIENCE);
    let copies = loop {
        match copies_of(link, &original).await {
            Err(error) if error.kind() == ErrorKind::Conflict && Instant::now() < given_up => {
                tokio::time::sleep(PATIENCE / 20).await
            }
            found => break found?,
        }
    };
    for (link, entry) in copies.into_iter().chain([(link.clone(), entry.seq)]) {
        link.deliver(Request::Redact(Redaction { entry, ..redaction.clone() })).await?;
        spans::erased(link.id());
    }
    // A store may wipe its old copies after the commit shows, but does so before the next.
    link.deliver(Request::Wake).await?;
    link.shared.store.wipe().await
}

async fn check_unused(link: &Link, entry: &Entry) -> Result<()> {
    let state = link.state().await?;
    let is_queued = matches!(&entry.body, Body::InputQueued(input) if state.is_pending(&input.id));
    if is_queued || state.turn.is_some_and(|turn| entry.turn == Some(turn.status.key)) {
        let advice = "is still in use; withdraw the message or stop the turn first";
        return Err(Error::new(ErrorKind::Conflict, format!("entry {} of session {} {advice}", entry.seq, link.id())));
    }
    Ok(())
}

/// Looks through the team, and through the other sessions that have searched history.
async fn copies_of(link: &Link, original: &Original) -> Result<Vec<(Link, Seq)>> {
    let lineage = RowSummary::of(&link.shared.row(link.id()).await?)?.lineage;
    let root = lineage.root().unwrap_or(&link.id().key);
    let (mut rows, mut copies) =
        (link.shared.rows(List { tenant: Some(link.id().tenant.clone()), ..List::new(256) }), Vec::new());
    while let Some(row) = rows.try_next().await? {
        let Ok(summary) = RowSummary::of(&row) else { continue };
        let (link, is_own) = (link.beside(&row.session.key), row.session == *link.id());
        if !(row.session.key == *root || summary.lineage.is_below(root) || summary.has_read_history) {
            continue;
        } else if row.mail > 0 && !is_own {
            link.deliver(Request::Wake).await?;
        }
        let is_companion = summary.lineage.is(Relation::Companion) && !is_own;
        let mut entries = link.timeline.stream(..);
        while let Some(entry) = entries.try_next().await? {
            let is_copy = match is_own {
                true => entry.seq > original.seq && original.is_quoted_in(&link, &entry, false).await?,
                false => original.is_sent_in(&entry.body) || original.is_quoted_in(&link, &entry, is_companion).await?,
            };
            if is_copy {
                check_unused(&link, &entry).await?;
                copies.push((link.clone(), entry.seq));
            }
        }
    }
    Ok(copies)
}

/// The entry that is being redacted, as its copies are recognised.
struct Original {
    seq: Seq,
    /// The messages between sessions that hold its content.
    messages: Vec<InputId>,
    /// The session and turn that it is the answer of.
    answer: Option<(SessionKey, TurnKey)>,
    /// Its texts as [`letters`], and runs from them.
    texts: Vec<String>,
    runs: HashSet<[u8; RUN]>,
}

impl Original {
    async fn of(link: &Link, entry: &Entry) -> Result<Self> {
        let messages = match &entry.body {
            Body::Reply(reply) => reply.call_ids.iter().copied().map(InputId::of_call).collect(),
            Body::CallNested(nested) => vec![InputId::of_call(nested.call)],
            body => message_in(body).cloned().into_iter().collect(),
        };
        let is_answer = matches!(&entry.body, Body::Reply(reply) if reply.call_ids.is_empty());
        let answer = entry.turn.filter(|_| is_answer).map(|turn| (link.id().key.clone(), turn));
        let texts = content(link, entry).await?;
        // Of a long text, only every so many runs are kept. An excerpt has at least two runs' worth.
        let stride = (texts.iter().map(String::len).sum::<usize>() >> 16).clamp(1, RUN);
        let runs = texts.iter().flat_map(|text| runs_of(text).step_by(stride)).collect();
        Ok(Self { seq: entry.seq, messages, answer, texts, runs })
    }

    fn is_sent_in(&self, body: &Body) -> bool {
        match (body, &self.answer) {
            (Body::ChildAnswered(answered), Some((child, turn))) => {
                answered.child == *child && answered.deliverable.turn == Some(*turn)
            }
            _ => message_in(body).is_some_and(|id| self.messages.contains(id)),
        }
    }

    /// All that a companion reads and writes is about its source.
    async fn is_quoted_in(&self, link: &Link, entry: &Entry, is_companion: bool) -> Result<bool> {
        let may_quote = match &entry.body {
            // A critic keeps its evidence with what it has learned. A shared phrase is no reason to forget that.
            Body::DefinitionWritten(written) if written.by == Author::Companion => {
                let is_quotation = |piece: &String| {
                    self.texts.iter().any(|text| piece.len() >= RUN.min(text.len()) && text.contains(piece))
                };
                return Ok(content(link, entry).await?.iter().any(is_quotation));
            }
            // A diff quotes the file, which an earlier call may have read or written.
            Body::ApprovalRequested(request) => request.preview.is_some(),
            Body::CallFinished(result) => {
                let tool = result.tool.as_str();
                tool_names::HISTORY.contains(&tool) || [tool_names::RUN_ACTION, "read_logs"].contains(&tool)
            }
            Body::Input(input)
            | Body::InputQueued(input)
            | Body::GuidanceStale(input)
            | Body::GuidanceEscalated(input) => {
                matches!(input.origin, Origin::Companion { .. })
            }
            _ => false,
        };
        let is_excerpt = |piece: &String| {
            runs_of(piece).any(|run| self.runs.contains(&run))
                || self.texts.iter().any(|text| text.len() < RUN && piece.contains(text))
        };
        Ok((may_quote || is_companion) && content(link, entry).await?.iter().any(is_excerpt))
    }
}

/// The id of the message from another session, or to one, that an entry holds.
fn message_in(body: &Body) -> Option<&InputId> {
    match body {
        Body::Input(input)
        | Body::InputQueued(input)
        | Body::GuidanceStale(input)
        | Body::GuidanceEscalated(input)
        | Body::GuidanceSent(GuidanceSent { input })
        | Body::ChildAssigned(ChildAssigned { input, .. }) => {
            matches!(input.origin, Origin::Parent | Origin::Companion { .. }).then_some(&input.id)
        }
        _ => None,
    }
}

/// The texts that a redaction would take out of an entry, as [`letters`].
async fn content(link: &Link, entry: &Entry) -> Result<Vec<String>> {
    let strings = |body: &Body| {
        let (mut fields, mut found): (Value, _) =
            (serde_json::from_str(&body.to_json()).unwrap_or_default(), Vec::new());
        gather_texts(&mut fields, &mut found);
        found.into_iter().map(std::mem::take).collect::<Vec<_>>()
    };
    let mut erased = entry.body.clone();
    erased.erase(&no_value());
    let (mut texts, kept) = (strings(&entry.body), strings(&erased));
    texts.retain(|text| !kept.contains(text) && !["text", "reasoning"].contains(&text.as_str()));
    if let Body::CallFinished(result) = &entry.body
        && result.whole.is_some()
    {
        texts.push(link.timeline.output(result).await?);
    }
    Ok(texts.iter().map(|text| letters(text)).filter(|text| text.len() >= SHORTEST).collect())
}

/// A text's letters and digits, which are the same however it was quoted or wrapped.
fn letters(text: &str) -> String {
    let unescaped = ["\\n", "\\r", "\\t"].iter().fold(text.to_owned(), |text, escape| text.replace(escape, ""));
    unescaped.chars().filter(|c| c.is_alphanumeric()).collect()
}

fn runs_of(text: &str) -> impl Iterator<Item = [u8; RUN]> {
    text.as_bytes().windows(RUN).filter_map(|run| run.try_into().ok())
}

fn no_value() -> ValueRef {
    ValueRef { value: String::new(), bytes: 0 }
}
