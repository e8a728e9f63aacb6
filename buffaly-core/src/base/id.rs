//! Names of tenants, sessions, entries, turns, inputs and calls.

use std::{fmt, str::FromStr, sync::Arc};

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::{Error, Result, json};

pub(crate) fn check_name(what: &str, text: &str, max_bytes: usize) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("the {what} is empty")));
    }
    if text.len() > max_bytes {
        let size = text.len();
        return Err(Error::invalid(format!("the {what} has {size} bytes; the limit is {max_bytes}")));
    }
    if text.chars().any(char::is_control) {
        return Err(Error::invalid(format!("the {what} {text:?} contains a control character")));
    }
    Ok(())
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $what:literal, $max:literal) => {
        $(#[$doc])*
        ///
        #[doc = concat!("Text in any script, of at most ", $max, " bytes, without control characters.")]
        /// It compares as bytes, so case and spaces matter.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(description = $what)]
        pub struct $name(Arc<str>);

        impl $name {
            /// The longest allowed, in bytes.
            pub const MAX_BYTES: usize = $max;

            /// Checks the text.
            pub fn new(text: impl AsRef<str>) -> Result<Self> {
                check_name($what, text.as_ref(), Self::MAX_BYTES)?;
                Ok(Self(text.as_ref().into()))
            }

            /// The text as given.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, text: &str) -> bool {
                self.as_str() == text
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, text: &&str) -> bool {
                self.as_str() == *text
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl FromStr for $name {
            type Err = Error;
            fn from_str(text: &str) -> Result<Self> {
                Self::new(text)
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;
            fn try_from(text: String) -> Result<Self> {
                Self::new(text)
            }
        }
    };
}

name!(
    /// The owner of a set of sessions. The default is `default`.
    Tenant, "tenant", 128
);
name!(
    /// A session's name within its tenant, such as `Client B`.
    SessionKey, "session key", 512
);
name!(
    /// Identifies one input of a session: the sender's idempotency key, or else a random one.
    InputId, "idempotency key", 200
);

impl Default for Tenant {
    fn default() -> Self {
        Self("default".into())
    }
}

impl InputId {
    /// That of a message that a call sends, and of the answer that comes back.
    pub(crate) fn of_call(call: CallId) -> Self {
        Self(format!("call/{call}").into())
    }

    /// That of a message that begins at an entry of a session.
    pub(crate) fn of_entry(session: u64, entry: Seq) -> Self {
        Self(format!("entry/{entry}-{session:016x}").into())
    }

    pub(crate) fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string().into())
    }
}

/// A session's full name. A key alone converts to one in the default tenant, and so does a pair
/// `(tenant, key)` in that tenant. For a key that a session's status gives, use [`beside`](Self::beside).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId {
    /// Whose session it is.
    pub tenant: Tenant,
    /// Its name within the tenant.
    pub key: SessionKey,
}

impl SessionId {
    /// Another session of its tenant.
    #[must_use]
    pub fn beside(&self, key: &SessionKey) -> Self {
        Self { tenant: self.tenant.clone(), key: key.clone() }
    }

    /// Checks both parts.
    pub fn new(tenant: impl AsRef<str>, key: impl AsRef<str>) -> Result<Self> {
        Ok(Self { tenant: Tenant::new(tenant)?, key: SessionKey::new(key)? })
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.key)?;
        if self.tenant != Tenant::default() {
            write!(f, " of tenant \"{}\"", self.tenant)?;
        }
        Ok(())
    }
}

impl From<&SessionId> for SessionId {
    fn from(id: &SessionId) -> Self {
        id.clone()
    }
}

impl From<SessionKey> for SessionId {
    fn from(key: SessionKey) -> Self {
        Self { tenant: Tenant::default(), key }
    }
}

impl From<&SessionKey> for SessionId {
    fn from(key: &SessionKey) -> Self {
        key.clone().into()
    }
}

impl TryFrom<&str> for SessionId {
    type Error = Error;
    fn try_from(key: &str) -> Result<Self> {
        Ok(Self { tenant: Tenant::default(), key: SessionKey::new(key)? })
    }
}

impl TryFrom<&String> for SessionId {
    type Error = Error;
    fn try_from(key: &String) -> Result<Self> {
        key.as_str().try_into()
    }
}

impl TryFrom<String> for SessionId {
    type Error = Error;
    fn try_from(key: String) -> Result<Self> {
        key.as_str().try_into()
    }
}

impl<T: AsRef<str>, K: AsRef<str>> TryFrom<(T, K)> for SessionId {
    type Error = Error;
    fn try_from((tenant, key): (T, K)) -> Result<Self> {
        Self::new(tenant, key)
    }
}

/// An entry's position in its session. The first is 1, and there are no gaps.
/// As the head of a session, 0 means that it has no entries.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    schemars::JsonSchema,
)]
#[display("{}", self.0)]
pub struct Seq(pub u64);

impl Seq {
    /// The position of a session's first entry.
    pub const FIRST: Self = Self(1);

    /// The position after this one.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// Identifies a turn by the position of its `turn.started` entry.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, schemars::JsonSchema,
)]
#[display("{}", self.0)]
pub struct TurnKey(pub Seq);

/// Identifies a tool call, its approval and its result, and is the tool's idempotency key.
///
/// It reads `12-0-9f3a1c2b4d5e6f70`: the position of the reply that made the call, the call's place
/// in that reply, and a digest of the session's incarnation, the tool's name and the arguments. So
/// it differs between sessions, and an approval of it cannot apply to other arguments.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    derive_more::Debug,
    schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[display("{}-{}-{:016x}", self.reply, self.index, self.digest)]
#[debug("CallId({})", self)]
pub struct CallId {
    pub(crate) reply: Seq,
    pub(crate) index: u32,
    pub(crate) digest: u64,
}

impl CallId {
    /// The position of the reply that made the call, or of its `call.nested` entry.
    pub fn reply(self) -> Seq {
        self.reply
    }

    /// Stands for a further answer to this call, which a child gives unasked in one of its turns.
    pub(crate) fn afterword(self, turn: TurnKey) -> Self {
        Self { index: u32::MAX, digest: json::digest(&[&self.to_string(), &turn.to_string()]), ..self }
    }

    pub(crate) fn is_afterword(self) -> bool {
        self.index == u32::MAX
    }
}

impl FromStr for CallId {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (reply, rest) = text.trim().split_once('-')?;
            let (index, digest) = rest.split_once('-').filter(|(_, digest)| digest.len() == 16)?;
            let digest = u64::from_str_radix(digest, 16).ok()?;
            Some(Self { reply: Seq(reply.parse().ok()?), index: index.parse().ok()?, digest })
        };
        parse()
            .ok_or_else(|| Error::invalid(format!("{text:?} is not a call id; one looks like 12-0-9f3a1c2b4d5e6f70")))
    }
}

impl TryFrom<String> for CallId {
    type Error = Error;
    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<CallId> for String {
    fn from(id: CallId) -> Self {
        id.to_string()
    }
}

impl SessionKey {
    /// One of our own, which needs no check.
    pub(crate) fn fixed(key: &'static str) -> Self {
        Self(key.into())
    }
}

/// Checks a name that becomes part of a key or a label.
pub(crate) fn check_word(what: &str, word: &str) -> Result<()> {
    check_name(what, word, 64)?;
    if word.contains(['/', '@', '[', ']']) {
        return Err(Error::invalid(format!("the {what} {word:?} contains one of / @ [ ]; leave those out")));
    }
    Ok(())
}
