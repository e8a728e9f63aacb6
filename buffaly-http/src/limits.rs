//! How much of the server a client may take.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::http::StatusCode;
use buffaly_core::Tenant;

use crate::{
    access::{Access, Permission},
    error::{ApiError, Result},
};

/// The bounds on a router's requests.
///
/// ```
/// let mut limits = buffaly_http::Limits::default();
/// limits.body_bytes = 1 << 20;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of a request's body; 16 MiB by default, which holds a message with the largest attachments.
    pub body_bytes: usize,
    /// Requests at once, open streams included; 10,000 by default.
    pub requests: usize,
    /// The same for each user who is not an operator; 32 by default.
    pub requests_per_user: usize,
    /// How long a client may take to send a body, or leave a stream unread; 60 seconds by default.
    pub client_timeout: Duration,
    /// The silence after which a stream gets a comment, so that proxies keep it open; 15 seconds by default.
    pub keep_alive: Duration,
    /// How long `/updates` stays open before its client must connect, and so show who it is, again; 15 minutes by default.
    pub subscription: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 16 << 20,
            requests: 10_000,
            requests_per_user: 32,
            client_timeout: Duration::from_secs(60),
            keep_alive: Duration::from_secs(15),
            subscription: Duration::from_secs(15 * 60),
        }
    }
}

/// The requests that are under way.
#[derive(Clone, Default)]
pub(crate) struct Places(Arc<Mutex<Taken>>);

#[derive(Default)]
struct Taken {
    total: usize,
    by_user: HashMap<(Tenant, String), usize>,
}

/// One request's, until this is dropped.
pub(crate) struct Place {
    places: Places,
    user: (Tenant, String),
}

impl Places {
    pub(crate) fn take(&self, access: &Access, limits: &Limits) -> Result<Place> {
        let (user, mut taken) = ((access.tenant.clone(), access.user.clone()), self.lock());
        let own = taken.by_user.get(&user).copied().unwrap_or(0);
        if own >= limits.requests_per_user && !access.may(Permission::Operate) {
            let message = format!("you have {own} requests and streams open, which is the limit; close one");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        if taken.total >= limits.requests {
            let message = format!("{} requests and streams are open, which is the limit", taken.total);
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        taken.total += 1;
        taken.by_user.insert(user.clone(), own + 1);
        Ok(Place { places: self.clone(), user })
    }

    fn lock(&self) -> MutexGuard<'_, Taken> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut taken = self.places.lock();
        taken.total -= 1;
        match taken.by_user.get_mut(&self.user) {
            Some(own @ 2..) => *own -= 1,
            _ => _ = taken.by_user.remove(&self.user),
        }
    }
}
