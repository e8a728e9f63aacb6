//! Turns what went wrong into an error that names the server and the remedy.

use std::{io, time::Duration};

use buffaly_core::{Error, ErrorKind};

use crate::schema;

pub(crate) type Outcome<T> = Result<T, Fault>;

/// A failure that does not yet know which server it is about.
#[derive(Debug)]
pub(crate) enum Fault {
    Driver(tiberius::error::Error),
    Network(io::Error),
    Tls(rustls::Error),
    Untrusted {
        refusal: rustls::CertificateError,
        advice: &'static str,
    },
    /// The server hung up during the TLS handshake, as Windows does when it has nothing in common with a client.
    HungUp(io::Error),
    Unencrypted,
    Silent(Duration),
    Busy(Duration),
    Locked,
    Newer(i64),
    Damaged(String),
    /// Complete as it is.
    Refused(Error),
}

impl From<tiberius::error::Error> for Fault {
    fn from(cause: tiberius::error::Error) -> Self {
        Self::Driver(cause)
    }
}

impl From<rustls::Error> for Fault {
    fn from(cause: rustls::Error) -> Self {
        Self::Tls(cause)
    }
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        cause.downcast().map_or_else(Self::Network, Self::Tls)
    }
}

const REACH: &str = "check that the server is running and can be reached, and try again";
const DAMAGED: &str = "its tables are damaged or are not Buffaly's, so restore a backup or choose another schema";
const UPGRADE: &str = "upgrade to a newer release of Buffaly";
const CIPHERS: &str = "if it lasts, check that the server has TLS 1.2 with ECDHE and AES-GCM, which for an RSA certificate \
                       takes Windows Server 2016 or later, and that its certificate is not signed with SHA-1";

impl Fault {
    /// Whether the server undid the transaction in favour of another: a deadlock, or a duplicate key.
    pub(crate) fn lost_race(&self) -> bool {
        matches!(self, Self::Driver(cause) if matches!(cause.code(), Some(1205 | 2601 | 2627)))
    }

    /// `action` completes "cannot … SQL Server".
    pub(crate) fn explain(self, action: &str, place: &str) -> Error {
        let error = |(kind, advice): (ErrorKind, &str), cause: &str| {
            Error::new(kind, format!("cannot {action} SQL Server at {place}: {cause}; {advice}"))
        };
        let unavailable = (ErrorKind::Unavailable, REACH);
        match self {
            Self::Refused(error) => error,
            Self::Driver(tiberius::error::Error::Server(cause)) => {
                let text = format!("{} (error {})", cause.message().trim_end_matches('.'), cause.code());
                error(judge(cause.code()), &text).with_source(tiberius::error::Error::Server(cause))
            }
            Self::Driver(cause) => error(unavailable, &cause.to_string()).with_source(cause),
            Self::Network(cause) => error(unavailable, &cause.to_string()).with_source(cause),
            Self::Untrusted { refusal, advice } => {
                let cause = rustls::Error::InvalidCertificate(refusal);
                error((ErrorKind::Unauthorized, advice), &cause.to_string()).with_source(cause)
            }
            Self::HungUp(cause) => {
                error((ErrorKind::Unavailable, CIPHERS), "it hung up during the TLS handshake").with_source(cause)
            }
            Self::Tls(cause) => {
                error((ErrorKind::Unavailable, CIPHERS), &format!("TLS failed: {cause}")).with_source(cause)
            }
            Self::Unencrypted => {
                let advice = "give it a certificate, or on a network that you trust set `Encrypt=false`";
                error((ErrorKind::Unauthorized, advice), "it does not offer encryption")
            }
            Self::Silent(limit) => error(unavailable, &format!("it did not answer in {limit:?}")),
            Self::Busy(limit) => {
                let advice = "check the server's load, or raise `Max Pool Size`";
                error((ErrorKind::Unavailable, advice), &format!("no connection came free in {limit:?}"))
            }
            Self::Locked => error((ErrorKind::Unavailable, "try again"), "another process is upgrading the schema"),
            Self::Newer(version) => {
                let cause = format!("its schema is version {version}, and this release reads {}", schema::VERSION);
                error((ErrorKind::Incompatible, UPGRADE), &cause)
            }
            Self::Damaged(cause) => error((ErrorKind::Corrupt, DAMAGED), &cause),
        }
    }
}

/// An unknown number counts as passing, since the outcome of its write is unknown.
fn judge(number: u32) -> (ErrorKind, &'static str) {
    match number {
        1101 | 1105 | 9002 | 40544 => (ErrorKind::StorageFull, "make room in the database or its log, and try again"),
        18452 | 18456 | 18470 | 18486..=18488 => (ErrorKind::Unauthorized, "check the user, password and database"),
        229 | 230 | 262 | 297 | 916 | 2760 | 15247 => {
            (ErrorKind::Unauthorized, "grant the right, or have an administrator apply `SqlServerStore::ddl`")
        }
        911 => (ErrorKind::Invalid, "create the database, or name another"),
        // A database that is still recovering gives this too.
        4060 => (ErrorKind::Unavailable, "check that the database exists and is online, and that this user may use it"),
        207 | 208 | 2714 | 823 | 824 => (ErrorKind::Corrupt, DAMAGED),
        // A race ends after a retry. A duplicate that outlasts them all is a row that should not be there.
        2601 | 2627 => (ErrorKind::Corrupt, DAMAGED),
        // Thrown by `stop_if_newer.sql`.
        51001 => (ErrorKind::Incompatible, UPGRADE),
        2628 | 8152 => (ErrorKind::Invalid, "store less in one item"),
        _ => (ErrorKind::Unavailable, "try again, and see the server's log if it lasts"),
    }
}
