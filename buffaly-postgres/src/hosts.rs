//! The hosts of a connection string, and the order in which they are tried.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    io,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{net::lookup_host, time::Instant};
use tokio_postgres::config::LoadBalanceHosts;

use crate::{
    connection::within,
    error::{Fault, Outcome},
};

/// How long a silent host is tried last. Otherwise each new connection would wait for it again.
const SHUNNED_FOR: Duration = Duration::from_secs(60);

/// A name or a socket's folder, with one of the name's addresses once that is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
}

/// How long one address may take to answer.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub(crate) with_others_left: Duration,
    pub(crate) for_the_last: Duration,
}

#[derive(Clone)]
pub(crate) struct Hosts {
    listed: Arc<[Host]>,
    balance: LoadBalanceHosts,
    silent_since: Arc<Mutex<HashMap<Host, Instant>>>,
}

impl Host {
    fn needs_lookup(&self) -> bool {
        self.address.is_none() && !self.name.starts_with('/')
    }

    async fn addresses(&self) -> Outcome<Vec<Self>> {
        let found = lookup_host((&*self.name, self.port)).await.map_err(Fault::Lookup)?;
        Ok(found.map(|found| Self { address: Some(found.ip()), ..self.clone() }).collect())
    }
}

impl Hosts {
    pub(crate) fn new(listed: Vec<Host>, balance: LoadBalanceHosts) -> Self {
        Self { listed: listed.into(), balance, silent_since: Arc::default() }
    }

    /// Tries each address of each host under a time limit of its own, as libpq does. The driver limits only TCP's
    /// handshake, and so would wait for ever for a server that accepts and says nothing.
    ///
    /// If all fail, a refusal says more than another host's absence, and is the error.
    pub(crate) async fn first_to_answer<T, F>(&self, patience: Patience, attempt: impl Fn(Host) -> F) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>>,
    {
        let mut left = self.balanced(self.listed.to_vec());
        let mut failure = Fault::Lookup(io::Error::other("it has no address"));
        while let Some(host) = self.take_next(&mut left) {
            let limit = if left.is_empty() { patience.for_the_last } else { patience.with_others_left };
            let fault = if host.needs_lookup() {
                match within(limit, host.addresses()).await {
                    Ok(addresses) => {
                        left.splice(..0, self.balanced(addresses));
                        continue;
                    }
                    Err(fault) => fault,
                }
            } else {
                match within(limit, attempt(host.clone())).await {
                    Ok(answer) => {
                        self.silent().remove(&host);
                        return Ok(answer);
                    }
                    Err(fault) => fault,
                }
            };
            if matches!(fault, Fault::Late(_)) {
                self.silent().insert(host, Instant::now());
            }
            if !failure.is_refusal() {
                failure = fault;
            }
        }
        Err(failure)
    }

    fn take_next(&self, left: &mut Vec<Host>) -> Option<Host> {
        let silent = self.silent();
        // Of hosts that were all silent, the one that has had longest to recover.
        let (index, _) = left.iter().enumerate().min_by_key(|(_, host)| silent.get(host))?;
        Some(left.remove(index))
    }

    fn balanced(&self, mut hosts: Vec<Host>) -> Vec<Host> {
        if self.balance == LoadBalanceHosts::Random {
            let dice = RandomState::new();
            hosts.sort_by_cached_key(|host| dice.hash_one(host));
        }
        hosts
    }

    fn silent(&self) -> MutexGuard<'_, HashMap<Host, Instant>> {
        let mut silent = self.silent_since.lock().unwrap_or_else(PoisonError::into_inner);
        silent.retain(|_, since| since.elapsed() < SHUNNED_FOR);
        silent
    }
}
