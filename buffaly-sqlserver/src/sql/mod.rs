//! The store's requests as statements, and its types as columns.
//!
//! Correctness rests on primary keys and guarded updates alone. Lock hints only save waiting.

pub(crate) mod commit;
pub(crate) mod inbox;
pub(crate) mod leases;
pub(crate) mod ledger;
pub(crate) mod sessions;

use std::{str::FromStr, time::Duration};

use buffaly_core::{Error, ErrorKind, Seq, SessionId, Tenant};
use tiberius::{FromSqlOwned, Row};

use crate::error::{Fault, Outcome};

/// Ends a label, which could otherwise equal another but for trailing zero bytes.
const LABEL_END: u8 = 1;
const MAX_LABEL_BYTES: usize = 255;

/// A session's primary key. Neither part has control characters, so names sort by tenant and then key.
fn name(session: &SessionId) -> Vec<u8> {
    [session.tenant.as_str().as_bytes(), &[0], session.key.as_str().as_bytes()].concat()
}

/// Bounds on the names of one tenant, or of all.
fn names_of(tenant: Option<&Tenant>) -> (Vec<u8>, Vec<u8>) {
    let prefix = tenant.map(|tenant| [tenant.as_str().as_bytes(), &[0]].concat()).unwrap_or_default();
    ([&prefix[..], &[1]].concat(), [&prefix[..], &[0xff]].concat())
}

/// A pool, a mail key, a value's name or the ledger's text, as it is stored.
fn label(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[LABEL_END]].concat()
}

/// A label to write.
fn new_label(what: &str, text: &str) -> Outcome<Vec<u8>> {
    if text.len() > MAX_LABEL_BYTES {
        let message = format!("the {what} has {} bytes; the limit is {MAX_LABEL_BYTES}", text.len());
        return Err(Fault::Refused(Error::new(ErrorKind::Invalid, message)));
    }
    Ok(label(text))
}

/// `bigint` is signed. No row lies at the largest, so it stands for any larger bound.
fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Rounded up, and small enough to add to the time.
fn millis(duration: Duration) -> i64 {
    integer(duration.as_nanos().div_ceil(1_000_000)).min(i64::MAX / 2)
}

/// Takes the columns of a row in order.
pub(crate) struct Columns(<Row as IntoIterator>::IntoIter);

impl Columns {
    pub(crate) fn of(row: Row) -> Self {
        Self(row.into_iter())
    }

    pub(crate) fn optional<T: FromSqlOwned>(&mut self) -> Outcome<Option<T>> {
        T::from_sql_owned(self.0.next().ok_or_else(|| damaged("is missing"))?)
            .map_err(|_| damaged("has the wrong type"))
    }

    pub(crate) fn next<T: FromSqlOwned>(&mut self) -> Outcome<T> {
        self.optional()?.ok_or_else(|| damaged("is NULL"))
    }

    fn unsigned(&mut self) -> Outcome<u64> {
        self.next().map(i64::cast_unsigned)
    }

    fn seq(&mut self) -> Outcome<Seq> {
        self.unsigned().map(Seq)
    }

    fn parsed<T: FromStr<Err = Error>>(&mut self) -> Outcome<T> {
        self.next::<String>()?.parse().map_err(|error: Error| Fault::Damaged(error.to_string()))
    }

    fn label(&mut self) -> Outcome<String> {
        let mut bytes: Vec<u8> = self.next()?;
        bytes.pop();
        String::from_utf8(bytes).map_err(|_| damaged("is not UTF-8"))
    }

    fn session(&mut self) -> Outcome<SessionId> {
        let name = String::from_utf8(self.next()?).map_err(|_| damaged("is not UTF-8"))?;
        let session = name.split_once('\0').and_then(|(tenant, key)| SessionId::new(tenant, key).ok());
        session.ok_or_else(|| damaged("is not a session's name"))
    }
}

fn damaged(problem: &str) -> Fault {
    Fault::Damaged(format!("a column {problem}"))
}

fn decode<T>(rows: Vec<Row>, mut read: impl FnMut(&mut Columns) -> Outcome<T>) -> Outcome<Vec<T>> {
    rows.into_iter().map(|row| read(&mut Columns::of(row))).collect()
}
