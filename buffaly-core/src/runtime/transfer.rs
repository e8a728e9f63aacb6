//! Moving whole sessions: export, restore and fork.
//!
//! An export is JSON Lines: a header, each record as stored with its values before it, pending
//! mail, and an end line whose digest covers all that.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{Link, load};
use crate::{Error, ErrorKind, Result, Seq, SessionId, Timestamp, TurnKey, entry::codec, json, store::Read};

pub(super) const FORMAT_VERSION: u32 = 1;

/// One line of an export. Users keep these, so the JSON form never changes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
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
    pub(super) fn add(&mut self, line: &Line) -> String {
        let text = json::to_text(line) + "\n";
        self.0.update(&text);
        text
    }

    pub(super) fn finish(&self) -> String {
        format!("{:x}", self.0.clone().finalize())
    }
}

/// Writes a session: up to an entry, or else all of it with its pending mail.
pub(super) async fn export(link: &Link, until: Option<Seq>, output: impl AsyncWrite + Unpin) -> Result<()> {
    let (store, session) = (&*link.shared.store, link.id());
    let row = link.shared.row(session).await?;
    let (mut output, mut checksum) = (tokio::io::BufWriter::new(output), Checksum::default());
    let failed = |cause: std::io::Error| {
        Error::new(ErrorKind::Other, format!("cannot write the export of session {session}")).because(cause)
    };
    let (version, pool, reader_version, summary) = (FORMAT_VERSION, row.pool, row.reader_version, row.summary);
    let mut lines = vec![Line::BuffalySession { version, session: session.clone(), pool, reader_version, summary }];
    let (mut written, mut from, mut is_done) = (HashSet::new(), Seq::FIRST, false);
    while !is_done {
        // Mail is read first: if no record follows, none of it has been consumed meanwhile.
        let mail = if until.is_none() && from > row.head { load::inbox(store, session).await? } else { Vec::new() };
        let mut records = store.read(Read::new(session.clone(), from, 256)).await?;
        records.retain(|record| until.is_none_or(|until| record.seq <= until));
        is_done = records.is_empty();
        if is_done {
            if from <= until.unwrap_or(row.head) {
                return Err(codec::damaged(session, format!("entry {from} is missing")));
            }
            lines.extend(mail.into_iter().map(|mail| Line::Mail { key: mail.key, body: mail.body }));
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
