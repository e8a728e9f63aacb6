//! `read_history`.

use buffaly_core::{
    CallId, Scope, Seq, TurnKey,
    entry::{Body, Entry},
    tool::ToolError,
};
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{page::Page, search::Citation};
use crate::{Times, semdb::Parts, text};

pub(super) const DESCRIPTION: &str = "Reads past entries exactly. Give one of seq, turn, call and date.";

/// How many positions to either side of an entry are shown with it.
const AROUND: u64 = 4;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// Default: this session.
    session: Option<String>,
    /// An entry, with those around it.
    seq: Option<u64>,
    /// With seq: that entry alone, from this byte.
    offset: Option<usize>,
    turn: Option<u64>,
    call: Option<String>,
    /// Such as 2026-03-14, in UTC.
    date: Option<String>,
    /// The seq to go on from.
    from: Option<u64>,
}

enum Wanted {
    Around(u64),
    Rest(u64, usize),
    Turn(TurnKey),
    Call(CallId),
    Day(Times),
}

impl Wanted {
    fn of(arguments: &Arguments) -> Result<Self, ToolError> {
        let [call, date] =
            [&arguments.call, &arguments.date].map(|text| text.as_deref().filter(|text| !text.is_empty()));
        Ok(match (arguments.seq, arguments.turn, call, date) {
            // A hit cites its turn too, and models pass both.
            (Some(seq), _, None, None) => arguments.offset.map_or(Self::Around(seq), |offset| Self::Rest(seq, offset)),
            (None, Some(turn), None, None) => Self::Turn(TurnKey(Seq(turn))),
            (None, None, Some(call), None) => Self::Call(call.parse()?),
            (None, None, None, Some(date)) => Self::Day(Times::parse(Some(date), Some(date))?),
            _ => return Err("give exactly one of seq, turn, call and date".into()),
        })
    }

    /// The first and last positions that may be wanted.
    fn span(&self) -> (u64, u64) {
        match *self {
            Self::Around(seq) => (seq.saturating_sub(AROUND), seq.saturating_add(AROUND)),
            Self::Rest(seq, _) => (seq, seq),
            Self::Turn(turn) => (turn.0.0, u64::MAX),
            Self::Call(call) => (call.reply().0, u64::MAX),
            Self::Day(_) => (0, u64::MAX),
        }
    }

    /// Whether an entry is wanted, and whether it is the last that can be.
    fn judge(&self, entry: &Entry) -> (bool, bool) {
        let ends_a_turn = matches!(entry.body, Body::TurnCompleted(_));
        match (self, &entry.body) {
            (Self::Around(_) | Self::Rest(..), _) => (true, false),
            (Self::Turn(turn), _) => (entry.turn == Some(*turn), ends_a_turn),
            (Self::Call(call), Body::Reply(reply)) => (reply.call_ids.contains(call), false),
            (Self::Call(call), Body::CallNested(nested)) => (nested.call == *call, false),
            (Self::Call(call), Body::CallFinished(result)) => (result.call == *call, result.call == *call),
            (Self::Call(_), _) => (false, ends_a_turn),
            (Self::Day(times), _) => (times.contains(entry.at), false),
        }
    }
}

pub(super) async fn run(parts: &Parts, arguments: Arguments, scope: &Scope) -> Result<String, ToolError> {
    let wanted = Wanted::of(&arguments)?;
    let key = arguments.session.as_deref().filter(|key| !key.is_empty()).unwrap_or(scope.session().key.as_str());
    let listed = parts.reach(scope, Some(key), None).await?.swap_remove(0);
    let (session, timeline) = (&listed.info?.session, parts.source.timeline(&listed.session));
    let ((first, last), mut page) = (wanted.span(), Page::new(scope));
    let mut entries = timeline.stream(Seq(first.max(arguments.from.unwrap_or(0)))..=Seq(last));
    while let Some(entry) = entries.try_next().await? {
        let (is_wanted, is_last) = wanted.judge(&entry);
        let pieces = if is_wanted { text::pieces(&parts.source, session, &entry).await? } else { Vec::new() };
        if let Some(piece) = pieces.first() {
            let whole = pieces.iter().map(|piece| piece.text.as_str()).collect::<Vec<_>>().join("\n");
            let (offset, share) = match wanted {
                Wanted::Rest(_, offset) if offset >= whole.len() => {
                    return Err(format!("the entry has only {} bytes; give a smaller offset", whole.len()).into());
                }
                Wanted::Rest(_, offset) => (text::head(&whole, offset).len(), page.limit()),
                Wanted::Around(seq) if seq != entry.seq.0 => (0, page.limit() / 16),
                Wanted::Around(_) | Wanted::Call(_) => (0, page.limit() / 2),
                Wanted::Turn(_) | Wanted::Day(_) => (0, page.limit() / 8),
            };
            let (Entry { seq, turn, at, .. }, shown) = (entry, Some(offset).filter(|offset| *offset > 0));
            let citation =
                Citation { session: &session.key, seq, turn, at, kind: piece.kind, label: &piece.label, offset: shown };
            if !page.add(&citation, &whole[offset..], offset, share.max(400)) {
                return Ok(page.end(&format!("There is more: call again with from {seq}.")));
            }
        }
        if is_last {
            break;
        }
    }
    let sentence = if page.is_empty() { "There is no such text in this session." } else { "That is all." };
    Ok(page.end(sentence))
}
