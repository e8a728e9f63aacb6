//! The statement of each request, and the conversions between Rust's types and the columns'.

mod ledger;
mod read;
mod write;

use std::{borrow::Cow, sync::Arc, time::Duration};

use buffaly_core::{SessionId, store::Incarnation};
use tokio_postgres::Row;

use crate::{
    error::{Fault, Outcome},
    pool::Pool,
    schema::Schema,
};

#[derive(Clone)]
pub(crate) struct Database {
    pub(crate) pool: Arc<Pool>,
    pub(crate) schema: Schema,
}

/// A column cannot hold U+0000, so U+0001 escapes it. Valid JSON has neither, and is stored as it is.
fn escape(text: &str) -> Cow<'_, str> {
    if text.contains('\0') || text.contains('\u{1}') {
        return text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0").into();
    }
    text.into()
}

fn text(row: &Row, column: usize) -> Outcome<String> {
    let text: String = row.try_get(column)?;
    Ok(if text.contains('\u{1}') { text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}") } else { text })
}

/// No position or count reaches the largest `bigint`, so it stands for anything above.
fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn number<T: TryFrom<i64>>(row: &Row, column: usize) -> Outcome<T> {
    let number: i64 = row.try_get(column)?;
    number.try_into().map_err(|_| Fault::Damaged(format!("the stored number {number} is out of range")))
}

/// A century stands for any longer time, which would overflow a timestamp.
fn seconds(duration: Duration) -> f64 {
    duration.as_secs_f64().min(100.0 * 365.0 * 86_400.0)
}

/// From a row that begins with the tenant, the key and the incarnation.
fn identity(row: &Row) -> Outcome<(SessionId, Incarnation)> {
    let damaged = |cause: buffaly_core::Error| Fault::Damaged(cause.to_string());
    let session = SessionId::new(text(row, 0)?, text(row, 1)?).map_err(damaged)?;
    Ok((session, text(row, 2)?.parse().map_err(damaged)?))
}
