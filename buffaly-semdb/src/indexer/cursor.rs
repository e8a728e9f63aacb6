//! How far a volume has read its session.

use buffaly_core::{
    Error, ErrorKind, Result, Seq,
    search::Volume,
    store::{Incarnation, Listed},
};

/// Changes with the way that entries become passages and terms, so that old volumes are built again.
const FORMAT: u32 = 2;

#[derive(Clone, Copy, derive_more::Display)]
#[display("{FORMAT} {} {} {} {}", self.incarnation, self.began, self.seq, self.at)]
pub(super) struct Cursor {
    pub(super) incarnation: Incarnation,
    /// The session's head when the volume began. Redactions up to there had been made by then.
    pub(super) began: Seq,
    /// The last entry that was read.
    pub(super) seq: Seq,
    /// That entry's time, which differs if the store has since gone back to a backup.
    pub(super) at: i64,
}

impl Cursor {
    /// The volume's cursor, unless it has none or was built from something else.
    ///
    /// A newer release's volume is an error. If it were built again, that release would do the same, without end.
    pub(super) fn of(volume: &Volume, incarnation: Incarnation) -> Result<Option<Self>> {
        let (format, fields) = volume.cursor.split_once(' ').unwrap_or((&volume.cursor, ""));
        match format.parse() {
            Ok(FORMAT) => Ok(Self::parse(fields).filter(|cursor| cursor.incarnation == incarnation)),
            Ok(format) if format > FORMAT => {
                let key = &volume.session.key;
                let message = format!("{key} was indexed by a newer release; upgrade, or rebuild the index");
                Err(Error::new(ErrorKind::Incompatible, message))
            }
            _ => Ok(None),
        }
    }

    fn parse(fields: &str) -> Option<Self> {
        let mut fields = fields.split(' ');
        Some(Self {
            incarnation: fields.next()?.parse().ok()?,
            began: Seq(fields.next()?.parse().ok()?),
            seq: Seq(fields.next()?.parse().ok()?),
            at: fields.next()?.parse().ok()?,
        })
    }
}

/// About how many entries must be read. Only a volume that needs nothing gives 0.
pub(super) fn unread(listed: &Listed, volume: Option<&Volume>) -> Result<u64> {
    let head = listed.info.as_ref().map_err(Clone::clone)?.head.0;
    Ok(match volume.map(|volume| Cursor::of(volume, listed.incarnation)).transpose()? {
        None => head,
        Some(None) => head.max(1),
        Some(Some(cursor)) => head.abs_diff(cursor.seq.0),
    })
}
