//! A credential that is fetched again before it expires.

use std::time::{Duration, SystemTime};

use buffaly_core::{Error, ErrorKind, Result};
use tokio::{sync::Mutex, time::timeout};

/// How long before its end a credential is renewed.
const MARGIN: Duration = Duration::from_secs(300);
/// How long one is kept that names no end, so that a key which was replaced in its file is noticed.
const UNDATED: Duration = Duration::from_secs(900);
const PATIENCE: Duration = Duration::from_secs(60);
/// While a credential still serves: how long a renewal may hold requests up, and the pause after one that failed.
const SHORT_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(30);

/// Times are the wall clock's, which goes on while the machine sleeps.
pub(super) struct Renewed<T>(Mutex<State<T>>);

struct State<T> {
    /// With its end, if it names one.
    held: Option<(T, Option<SystemTime>)>,
    renew_at: SystemTime,
    has_worked: bool,
}

impl<T> Default for Renewed<T> {
    fn default() -> Self {
        Self(Mutex::new(State { held: None, renew_at: SystemTime::UNIX_EPOCH, has_worked: false }))
    }
}

impl<T: Clone> Renewed<T> {
    /// The credential at hand, or else the one that `fetch` gives with its end. Callers share one fetch.
    pub(super) async fn get(&self, fetch: impl Future<Output = Result<(T, Option<SystemTime>)>>) -> Result<T> {
        let mut state = self.0.lock().await;
        let patience = match state.lasting() {
            Some(credential) if SystemTime::now() < state.renew_at => return Ok(credential),
            Some(_) => SHORT_PATIENCE,
            None => PATIENCE,
        };
        let late = |_| Err(Error::new(ErrorKind::Timeout, format!("no answer came in {patience:?}")));
        match timeout(patience, fetch).await.unwrap_or_else(late) {
            Ok((credential, end)) => {
                let renew_at = end.map_or(SystemTime::now() + UNDATED, |end| end.checked_sub(MARGIN).unwrap_or(end));
                *state = State { held: Some((credential.clone(), end)), renew_at, has_worked: true };
                Ok(credential)
            }
            Err(error) if state.has_worked => {
                state.renew_at = SystemTime::now() + PAUSE;
                state.lasting().ok_or(error)
            }
            // Each cloud's last resort is the machine's metadata service, whose absence looks like an outage.
            Err(error) => Err(Error::new(ErrorKind::Unauthorized, error.to_string())),
        }
    }

    pub(super) async fn forget(&self) {
        self.0.lock().await.held = None;
    }
}

impl<T: Clone> State<T> {
    fn lasting(&self) -> Option<T> {
        let (credential, end) = self.held.as_ref()?;
        end.is_none_or(|end| end > SystemTime::now()).then(|| credential.clone())
    }
}

/// A failure to sign in, in the words of the vendor's crate and of all its causes.
pub(super) fn failure(kind: ErrorKind, error: &(dyn std::error::Error + 'static)) -> Error {
    let mut words = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string) {
        if !words.contains(&cause) {
            words = if words.is_empty() { cause } else { format!("{words}: {cause}") };
        }
    }
    Error::new(kind, words)
}
