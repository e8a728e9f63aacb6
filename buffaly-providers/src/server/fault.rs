//! Everything that can go wrong in one exchange, and the error that tells a person about it.

use std::time::Duration;

use buffaly_core::{Error, ErrorKind, Secret};

use super::refusal::Cause;
use super::{Address, Refusal, Server};

/// The most characters of a server's own words in a message.
const QUOTED_CHARS: usize = 600;
/// Servers that need no key are given placeholders such as `x`, and hiding those garbles messages.
const SHORTEST_SECRET: usize = 4;
const SIGN_IN: &str = "Sign in to the cloud as someone who may use the model, or give the provider a key.";

/// A failure that does not yet say where it happened.
pub(crate) enum Fault {
    /// The host's identity gave no token or keys, so nothing was sent.
    SignIn(Error),
    /// No response began.
    Unreachable(Error),
    Redirected(Option<Address>),
    Refused(Refusal),
    Idle(Duration),
    /// The response ended before the reply did.
    BrokeOff(Option<Error>),
    /// The model wrote a reply, which the server then gave up for this reason.
    Spoilt(String),
    TooLarge {
        what: &'static str,
        limit: usize,
    },
    /// The response, which opens with this text, is not the protocol at all.
    Foreign(String),
    Json(serde_json::Error),
    /// Valid JSON that breaks the protocol in this way.
    Violation(&'static str),
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}

/// What to do about failures whose cure depends on the protocol. Each is a sentence.
#[derive(Debug)]
pub(crate) struct Advice {
    pub(crate) address: &'static str,
    pub(crate) unreachable: &'static str,
    /// `{model}` stands for the model's name.
    pub(crate) model: &'static str,
}

/// Where an exchange took place.
pub(super) struct Scene<'a> {
    pub(super) server: &'a Server,
    pub(super) model: Option<&'a str>,
    pub(super) address: &'a Address,
    pub(super) key: Option<&'a Secret>,
    /// The secrets that an identity sent, if that stood in for a key.
    pub(super) proofs: Option<&'a [Secret]>,
}

impl Scene<'_> {
    pub(super) fn explain(&self, fault: Fault) -> Error {
        let Advice { address, unreachable, .. } = &self.server.protocol.advice;
        let protocol = |what: String| self.error(ErrorKind::Protocol, &what, address);
        match fault {
            Fault::SignIn(error) => {
                let what = format!("was not asked, since signing in failed: {}", self.quote(&error.to_string()));
                let advice = if error.kind().is_transient() { "Try again later." } else { SIGN_IN };
                self.error(error.kind(), &what, advice)
            }
            Fault::Unreachable(error) => {
                let what = format!("cannot be reached: {}", self.quote(&error.to_string()));
                // A lasting failure is the transport's to advise on.
                let advice = if error.kind().is_transient() { unreachable } else { "" };
                self.error(error.kind(), &what, advice).with_source(error)
            }
            Fault::Redirected(target) => {
                let target = target.map_or("another address".into(), |target| self.quote(&target.to_string()));
                let advice = "Redirects are not followed: if that is the right server, set its address.";
                self.error(ErrorKind::Invalid, &format!("redirects to {target}"), advice)
            }
            Fault::Refused(refusal) => self.refused(&refusal),
            Fault::Idle(limit) => {
                let advice = "Check the server, or raise the provider's idle timeout if it is only slow.";
                self.error(ErrorKind::Timeout, &format!("sent no data for {limit:?}"), advice)
            }
            Fault::BrokeOff(source) => {
                let advice = "Try again; if it keeps happening, look at the server's log.";
                let error = self.error(ErrorKind::Unavailable, "broke off before the end of its reply", advice);
                source.into_iter().fold(error, Error::with_source)
            }
            Fault::Spoilt(reason) => {
                let what = format!("ended its reply with the reason {}", self.quote(&reason));
                self.error(ErrorKind::Unavailable, &what, "Try again.")
            }
            Fault::TooLarge { what, limit } => {
                let what = format!("sent more than {} MiB in {what}", limit >> 20);
                self.error(ErrorKind::Protocol, &what, "Cap the output tokens, or check the server.")
            }
            Fault::Foreign(opening) => protocol(format!("answered in another protocol: {}", self.quote(&opening))),
            // Not attached as a source, since it can quote the server.
            Fault::Json(error) => protocol(format!("sent unreadable JSON: {}", self.quote(&error.to_string()))),
            Fault::Violation(what) => self.error(ErrorKind::Protocol, what, "Look at the server's log."),
        }
    }

    fn refused(&self, refusal: &Refusal) -> Error {
        let cause = refusal.cause();
        let usual = self.server.key_variable.map(|name| format!("; the usual variable is {name}"));
        let key_advice = format!("Give the provider a valid key{}.", usual.unwrap_or_default());
        let model_advice = self.server.protocol.advice.model.replace("{model}", self.model.unwrap_or_default());
        let (what, advice) = match cause {
            Cause::BadKey if self.proofs.is_some() => ("refused the identity", SIGN_IN),
            Cause::BadKey if self.key.is_none() => ("refused a request without a key", &*key_advice),
            Cause::BadKey => ("refused the key", &*key_advice),
            Cause::NoCredit => ("says that the account has no credit", "Add credit, or use another key."),
            Cause::SpendingCap => {
                ("says that the account has reached its spending cap", "Raise it, or use another key.")
            }
            Cause::Forbidden => ("forbids the request by its policy", "Asking again will not help."),
            Cause::RateLimit => ("is limiting requests", "Try again later."),
            Cause::Overflow => {
                ("says that the request does not fit the model's window", "Send less, or use a larger window.")
            }
            Cause::Opaque => ("refused reasoning or a summary that it was sent back", "Send the request without it."),
            Cause::NoMemory => ("has too little memory", "Use a smaller model, or fewer context tokens."),
            Cause::NoModel => ("does not have that model", &*model_advice),
            Cause::NoRoute => ("has no such route", self.server.protocol.advice.address),
            Cause::Timeout => ("timed out", "Try again later."),
            Cause::Overloaded | Cause::Outage => {
                ("failed", "Try again later; if it keeps happening, look at the server's log.")
            }
            Cause::BadRequest => ("refused the request", "Check the model's options, and that it can use tools."),
        };
        let status = refusal.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let words = self.quote(&refusal.message);
        let colon = if words.is_empty() { "" } else { ": " };
        let error =
            self.error(cause.kind(), &format!("{what}{status}{colon}{words}"), advice).with_outlook(cause.outlook());
        let window = if let Cause::Overflow = cause { refusal.window() } else { None };
        let error = window.into_iter().fold(error, Error::with_window);
        refusal.retry_after.into_iter().fold(error, Error::with_retry_after)
    }

    fn error(&self, kind: ErrorKind, what: &str, advice: &str) -> Error {
        let (provider, address) = (&self.server.name, self.address);
        let model = self.model.map(|model| format!(":{model}")).unwrap_or_default();
        let stop = if what.ends_with(['.', '?', '!', '…']) { "" } else { "." };
        Error::new(kind, format!("{provider}{model}: the server at {address} {what}{stop} {advice}").trim_end())
    }

    /// Outside text as one short line, without secrets or terminal controls.
    fn quote(&self, text: &str) -> String {
        let secrets = self.key.into_iter().chain(self.server.headers.iter().map(|(_, value)| value));
        let secrets = secrets.chain(self.proofs.unwrap_or_default());
        let secrets = secrets.map(|secret| secret.expose().trim().to_owned()).chain(self.address.private_parts());
        let text = secrets
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .fold(text.to_owned(), |text, secret| text.replace(&secret, "[hidden]"));
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let line = words.collect::<Vec<_>>().join(" ");
        match line.char_indices().nth(QUOTED_CHARS) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => line,
        }
    }
}
