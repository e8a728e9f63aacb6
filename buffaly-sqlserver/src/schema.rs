//! The schema's name, its tables and their upgrades.

use buffaly_core::{Error, ErrorKind, Result};

use crate::{
    batch::{Statement, statement},
    connection::Connection,
    error::{Fault, Outcome},
    sql::Columns,
};

pub(crate) const DEFAULT: &str = "buffaly";
pub(crate) const VERSION: usize = 2;

/// Each changes nothing if it has been applied, so an administrator can run them all.
fn migrations() -> [Statement<'static>; VERSION] {
    [statement!("schema_1"), statement!("schema_2")]
}

/// A name that is safe inside brackets and string literals.
#[derive(Clone, Debug)]
pub(crate) struct Schema(String);

impl Schema {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        if name.len() <= 63 && name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_plain) {
            return Ok(Self(name.into()));
        }
        let message = "the SQL Server schema's name is not usable; \
                       give 1 to 63 ASCII letters, digits and underscores, with no digit first";
        Err(Error::new(ErrorKind::Invalid, message))
    }

    pub(crate) fn apply(&self, sql: &str) -> String {
        sql.replace(DEFAULT, &self.0)
    }

    pub(crate) fn ddl(&self) -> String {
        let parts = [statement!("settings"), statement!("begin")].into_iter().chain(migrations());
        let parts: Vec<_> = parts.chain([statement!("commit")]).map(|part| part.text).collect();
        self.apply(&parts.join("\n"))
    }
}

/// Undoes its transaction if a newer release has upgraded the schema.
pub(crate) fn stop_if_newer() -> Statement<'static> {
    statement!("stop_if_newer", VERSION as i64)
}

/// Only reads if the schema is current.
pub(crate) async fn migrate(db: &mut Connection) -> Outcome<()> {
    if version(db).await? == VERSION {
        return Ok(());
    }
    db.script(statement!("begin")).await?;
    let answer = db.script(statement!("schema_lock")).await?.pop().ok_or(Fault::Locked)?;
    if Columns::of(answer).next::<i64>()? < 0 {
        return Err(Fault::Locked);
    }
    for migration in migrations().into_iter().skip(version(db).await?) {
        db.script(migration).await?;
    }
    if version(db).await? != VERSION {
        return Err(Fault::Damaged("its table `migrations` is not Buffaly's".into()));
    }
    db.script(statement!("commit")).await.map(drop)
}

async fn version(db: &mut Connection) -> Outcome<usize> {
    let Some(row) = db.script(statement!("schema_version")).await?.pop() else { return Ok(0) };
    let found = Columns::of(row).optional::<i64>()?.unwrap_or(0);
    usize::try_from(found).ok().filter(|found| *found <= VERSION).ok_or(Fault::Newer(found))
}
