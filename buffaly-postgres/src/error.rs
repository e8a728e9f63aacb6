//! Turns what went wrong into an error that names the database and the remedy.

use std::{error::Error as StdError, io, iter, time::Duration};

use buffaly_core::{Error, ErrorKind};

use crate::schema;

pub(crate) type Outcome<T> = Result<T, Fault>;

/// A failure that does not yet know which database it is about.
#[derive(Debug)]
pub(crate) enum Fault {
    Driver(tokio_postgres::Error),
    Late(Duration),
    Newer(i32),
    Encoding(String),
    Damaged(String),
}

impl From<tokio_postgres::Error> for Fault {
    fn from(cause: tokio_postgres::Error) -> Self {
        Self::Driver(cause)
    }
}

type Verdict = (ErrorKind, &'static str);

const UNAVAILABLE: Verdict = (ErrorKind::Unavailable, "check the server and the network, and try again");
const NEWER: Verdict = (ErrorKind::Incompatible, "upgrade to a newer release of Buffaly");
const LOGIN: Verdict = (ErrorKind::Unauthorized, "check the user, the password and the server's pg_hba.conf");
const ENCODING: Verdict = (ErrorKind::Invalid, "use a database created with ENCODING 'UTF8'");
const DAMAGED: Verdict =
    (ErrorKind::Corrupt, "the schema is damaged or is not Buffaly's, so restore a backup or choose another");

impl Fault {
    /// `action` completes "cannot … the database".
    pub(crate) fn explain(self, action: &str, place: &str) -> Error {
        let error = |(kind, advice): Verdict, cause: String| {
            Error::new(kind, format!("cannot {action} the PostgreSQL database {place}: {cause}; {advice}"))
        };
        match self {
            Self::Driver(cause) => error(judge(&cause), describe_error(&cause)).with_source(cause),
            Self::Late(limit) => error(UNAVAILABLE, format!("no answer within {limit:?}")),
            Self::Newer(version) => {
                error(NEWER, format!("its schema is version {version}, and this release reads {}", schema::VERSION))
            }
            Self::Encoding(name) => error(ENCODING, format!("its encoding is {name}")),
            Self::Damaged(cause) => error(DAMAGED, cause),
        }
    }
}

/// A driver's error in one line. It leaves out the server's details, which can quote the rows involved.
pub fn describe_error(error: &tokio_postgres::Error) -> String {
    if let Some(error) = error.as_db_error() {
        return format!("{} ({})", error.message(), error.code().code());
    }
    let causes = iter::successors(Some(error as &dyn StdError), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn judge(error: &tokio_postgres::Error) -> Verdict {
    let Some(code) = error.code().map(|state| state.code()) else { return judge_driver(error) };
    match (code.get(..2).unwrap_or_default(), code) {
        (_, "BF001") => NEWER,
        (_, "53100") => (ErrorKind::StorageFull, "free some space on the server's disk and try again"),
        (_, "53300") => (ErrorKind::Unavailable, "lower the pool size or raise the server's max_connections"),
        (_, "25006") => (ErrorKind::Unavailable, "connect to the primary server, or wait until it takes writes"),
        (_, "42501") => (ErrorKind::Unauthorized, "grant the right, or have an administrator apply the store's DDL"),
        (_, "3D000") => (ErrorKind::Invalid, "create the database or name another"),
        (_, "22P05" | "22021") => ENCODING,
        ("28", _) => LOGIN,
        ("54", _) => (ErrorKind::Invalid, "store less in one item"),
        ("22", _) => (ErrorKind::Invalid, "check the request and the connection's options"),
        // Our statements are fixed, so an unknown name or a broken constraint means altered tables.
        ("23" | "3F" | "42", _) | (_, "XX001" | "XX002") => DAMAGED,
        _ => UNAVAILABLE,
    }
}

/// The driver tells its own kinds of error apart only in words.
fn judge_driver(error: &tokio_postgres::Error) -> Verdict {
    let network = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    let refused =
        network.is_none_or(|cause| matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput));
    match error.to_string() {
        text if text.contains("TLS") && refused => (
            ErrorKind::Unauthorized,
            "check the server's certificate, sslrootcert and sslmode, which for a remote server is verify-full unless you set it",
        ),
        text if text.contains("authentication") || text.contains("configuration") => LOGIN,
        text if text.contains("deserializing") => DAMAGED,
        text if text.contains("serializing") => (ErrorKind::Invalid, "store less in one commit"),
        _ => UNAVAILABLE,
    }
}
