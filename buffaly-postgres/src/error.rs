//! Turns what went wrong into an error that names the database and the remedy.

use std::{error::Error as StdError, io, iter, time::Duration};

use buffaly_core::{Error, ErrorKind};

use crate::schema;

pub(crate) type Outcome<T> = Result<T, Fault>;

/// A failure that does not yet know which database it is about.
#[derive(Debug)]
pub(crate) enum Fault {
    Driver(tokio_postgres::Error),
    Lookup(io::Error),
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
const NO_DATABASE: Verdict = (ErrorKind::Invalid, "create the database or name another");
const ENCODING: Verdict = (ErrorKind::Invalid, "use a database created with ENCODING 'UTF8'");
const DAMAGED: Verdict =
    (ErrorKind::Corrupt, "the schema is damaged or is not Buffaly's, so restore a backup or choose another");

impl Fault {
    /// Whether the server was reached, and trying again would not help.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Driver(cause) if judge(cause).0 != ErrorKind::Unavailable)
    }

    /// `action` completes "cannot … the database".
    pub(crate) fn explain(self, action: &str, place: &str) -> Error {
        let error = |(kind, advice): Verdict, cause: String| {
            Error::new(kind, format!("cannot {action} the PostgreSQL database {place}: {cause}; {advice}"))
        };
        match self {
            Self::Driver(cause) => error(judge(&cause), describe_error(&cause)).with_source(cause),
            Self::Lookup(cause) => error(UNAVAILABLE, format!("cannot find its host: {cause}")).with_source(cause),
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
        (_, "3D000") => NO_DATABASE,
        (_, "08P01") => judge_pooler(error.as_db_error().map_or("", |error| error.message())),
        (_, "22P05" | "22021") => ENCODING,
        ("28", _) => LOGIN,
        ("54", _) => (ErrorKind::Invalid, "store less in one item"),
        ("22", _) => (ErrorKind::Invalid, "check the request and the connection's options"),
        // Our statements are fixed, so an unknown name or a broken constraint means altered tables.
        ("23" | "3F" | "42", _) | (_, "XX001" | "XX002") => DAMAGED,
        _ => UNAVAILABLE,
    }
}

/// PgBouncer gives one code to all of its own errors.
fn judge_pooler(message: &str) -> Verdict {
    let begins = |texts: &[&str]| texts.iter().any(|text| message.starts_with(text));
    if message.ends_with("authentication failed") || begins(&["no such user", "login rejected", "SSL required"]) {
        (ErrorKind::Unauthorized, "check the user, the password and sslmode against the pooler's settings")
    } else if begins(&["no such database"]) {
        NO_DATABASE
    } else if begins(&["unsupported startup parameter", "unsupported options"]) {
        (ErrorKind::Invalid, "a pooler cannot pass these on, so remove options and PGOPTIONS, and use ALTER ROLE … SET")
    } else if begins(&["transaction blocks not allowed"]) {
        (ErrorKind::Invalid, "put the pooler in transaction mode")
    } else {
        UNAVAILABLE
    }
}

/// The driver tells its own kinds of error apart only in words.
fn judge_driver(error: &tokio_postgres::Error) -> Verdict {
    let network = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    let refused =
        network.is_none_or(|cause| matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput));
    match error.to_string() {
        text if text.contains("TLS") && is_uncheckable(error) => (
            ErrorKind::Unauthorized,
            "only an X.509 version 3 certificate that is not itself an authority can be checked, so give the server \
             one, or check nothing with sslmode=require and no sslrootcert",
        ),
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

/// Whether the certificate was refused for its form, so that no root would help. rustls says so only in words.
fn is_uncheckable(error: &tokio_postgres::Error) -> bool {
    let text = describe_error(error);
    text.contains("UnsupportedCertVersion") || text.contains("CaUsedAsEndEntity")
}
