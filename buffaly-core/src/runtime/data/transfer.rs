//! Moving whole sessions: export, restore and fork.
//!
//! An export is JSON Lines: a header, each record as stored with its values before it, pending
//! mail, and an end line whose digest covers all that. A team is a line that names its sessions, and then each of those.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::base::{Error, ErrorKind, Result, Seq, SessionId, SessionKey, Timestamp, TurnKey, json};
use crate::record::entry::codec;
use crate::runtime::{Link, RowSummary, load};
use crate::storage::{Mail, Read};

/// Version 2 added teams. The lines of a single session are still those of version 1.
pub(super) const FORMAT_VERSION: u32 = 2;
/// How often a team that is at work is looked at for a quiet moment.
const ATTEMPTS: usize = 100;

/// One line of an export. Users keep these, so the JSON form never changes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    BuffalyTeam { version: u32, sessions: Vec<SessionKey> },
    BuffalySession { version: u32, session: SessionId, pool: String, reader_version: u32, summary: String },
    Value { name: String, base64: String },
    Record { seq: Seq, turn: Option<TurnKey>, kind: String, at: Timestamp, body: String },
    Mail { key: String, body: String },
    End { sha256: String },
}

/// A digest of lines that does not depend on how a file spells them.
#[derive(Default)]
pub(super) struct Checksum(Sha256);

impl Checksum {
    /// Counts a line, and gives its text.
    pub(crate) fn add(&mut self, line: &Line) -> String {
        let text = json::to_text(line) + "\n";
        self.0.update(&text);
        text
    }

    pub(crate) fn finish(&self) -> String {
        format!("{:x}", self.0.clone().finalize())
    }
}

/// How much of a session is exported.
pub(super) enum Extent {
    /// All of it, with its pending mail.
    Whole,
    /// Up to an entry, with this mail.
    Until(Seq, Vec<Mail>),
}

/// Writes a session with all that are below it, as they stood at one moment.
pub(crate) async fn export_team(root: &Link, mut output: impl AsyncWrite + Unpin) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let heads = heads_of_team(root).await?;
        if heads.len() == 1 {
            return export(root, Extent::Whole, None, output).await;
        }
        let mut extents = Vec::new();
        for (key, head) in &heads {
            extents.push(Extent::Until(*head, load::inbox(&*root.shared.store, &root.id().beside(key)).await?));
        }
        // If nobody has written meanwhile, each piece of mail is in an outbox, an inbox or a timeline of the export.
        if heads_of_team(root).await? == heads {
            let sessions = heads.iter().map(|(key, _)| key.clone()).collect();
            let mut first = Some(Line::BuffalyTeam { version: FORMAT_VERSION, sessions });
            for ((key, _), extent) in heads.iter().zip(extents) {
                export(&root.beside(key), extent, first.take(), &mut output).await?;
            }
            return Ok(());
        }
        root.shared.pause().await?;
    }
    Err(Error::new(
        ErrorKind::Conflict,
        format!("the team of session {} is too busy to export; stop it first", root.id()),
    ))
}

pub(crate) async fn heads_of_team(root: &Link) -> Result<Vec<(SessionKey, Seq)>> {
    let key = &root.id().key;
    let mut heads = vec![(key.clone(), root.shared.row(root.id()).await?.head)];
    for row in root.shared.rows_after(root.id()).await? {
        let is_member = match RowSummary::of(&row) {
            Err(damage) if row.session.key.as_str()[key.as_str().len()..].starts_with('/') => return Err(damage),
            summary => summary.is_ok_and(|summary| summary.lineage.is_below(key)),
        };
        heads.extend(is_member.then_some((row.session.key, row.head)));
    }
    Ok(heads)
}

/// Writes one session, after the `first` line of its team if it begins one.
pub(super) async fn export(
    link: &Link,
    extent: Extent,
    first: Option<Line>,
    output: impl AsyncWrite + Unpin,
) -> Result<()> {
    let (store, session) = (&*link.shared.store, link.id());
    let row = link.shared.row(session).await?;
    let (mut output, mut checksum) = (tokio::io::BufWriter::new(output), Checksum::default());
    let failed = |cause: std::io::Error| {
        Error::new(ErrorKind::Other, format!("cannot write the export of session {session}")).because(cause)
    };
    let (until, mut mail) =
        if let Extent::Until(until, mail) = extent { (Some(until), mail) } else { Default::default() };
    let (pool, reader_version, summary) = (row.pool, row.reader_version, row.summary);
    let mut lines = Vec::from_iter(first);
    lines.push(Line::BuffalySession { version: 1, session: session.clone(), pool, reader_version, summary });
    let (mut written, mut from, mut is_done) = (HashSet::new(), Seq::FIRST, false);
    while !is_done {
        // Mail is read first: if no record follows, none of it has been consumed meanwhile.
        if until.is_none() && from > row.head {
            mail = load::inbox(store, session).await?;
        }
        let mut records = store.read(Read::new(session.clone(), from, 256)).await?;
        records.retain(|record| until.is_none_or(|until| record.seq <= until));
        is_done = records.is_empty();
        if is_done {
            if from <= until.unwrap_or(row.head) {
                return Err(codec::damaged(session, format!("entry {from} is missing")));
            }
            lines.extend(mail.drain(..).map(|mail| Line::Mail { key: mail.key, body: mail.body }));
        }
        for record in records {
            // Text that only looks like a value's name has no value, and is passed over.
            for name in codec::value_names(&record.body).filter(|name| written.insert((*name).to_owned())) {
                let value = store.get(session, name).await?;
                lines.extend(
                    value.map(|data| Line::Value { name: name.to_owned(), base64: BASE64_STANDARD.encode(data) }),
                );
                for line in lines.drain(..) {
                    output.write_all(checksum.add(&line).as_bytes()).await.map_err(failed)?;
                }
            }
            from = record.seq.next();
            lines.push(Line::Record {
                seq: record.seq,
                turn: record.turn,
                kind: record.kind,
                at: record.at,
                body: record.body,
            });
        }
        for line in lines.drain(..) {
            output.write_all(checksum.add(&line).as_bytes()).await.map_err(failed)?;
        }
    }
    let end = Line::End { sha256: checksum.finish() };
    output.write_all(checksum.add(&end).as_bytes()).await.map_err(failed)?;
    output.flush().await.map_err(failed)
}
