//! Putting a runtime together.

use std::{sync::Arc, time::Duration};

use super::event::{Relay, RelayEnd};
use super::{Runtime, Shared, metrics, pool, worker};
use crate::base::{Error, Result, Secrets, SessionId, Tenant};
use crate::model::{Catalogue, Provider};
use crate::plugin::companion::{Companion, Declared};
use crate::plugin::{Credentials, Hook, Policy, Profile};
use crate::record::Binding;
use crate::storage::Store;

/// Which sessions a runtime runs. It can read and send to any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Serve {
    /// Every due session whose profile it has, interrupted ones included.
    #[default]
    All,
    /// Only those that it has open, with their children and companions. After its last handle is
    /// dropped, a session stays open until none of its team has work, a turn that waits or a schedule.
    Opened,
    /// None: other processes run them. It needs no profile or provider.
    Nothing,
}

/// The settings of a [`Runtime`].
#[derive(derive_more::Debug)]
#[must_use = "nothing runs until `start` is awaited"]
#[debug("RuntimeBuilder {{ profiles: {:?}, .. }}", self.shared.roster.given)]
pub struct RuntimeBuilder {
    pub(super) shared: Shared,
    providers: Vec<Arc<dyn Provider>>,
    pub(super) backlog_interval: Option<Duration>,
}

impl RuntimeBuilder {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self { shared: Shared::new(store), providers: Vec::new(), backlog_interval: None }
    }

    /// Adds a way to reach models.
    pub fn provider(mut self, provider: impl Provider) -> Self {
        self.providers.push(Arc::new(provider));
        self
    }

    /// Adds a kind of agent.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.shared.roster.given.push(profile);
        self
    }

    /// Adapts profiles while the runtime runs, such as to what each tenant has set. The function gets the session at the
    /// top of a team and a profile as it was added, and gives the one to use.
    ///
    /// It is asked before each turn, and when a worker takes up a turn that has waited. It is asked for the profiles of
    /// specialists too, and companions follow their source's. While it fails, messages wait and it is asked again.
    ///
    /// ```
    /// # use buffaly_core::{Profile, RuntimeBuilder, SessionId};
    /// # async fn house_rules(tenant: &str) -> buffaly_core::Result<String> { Ok(tenant.into()) }
    /// # fn configure(builder: RuntimeBuilder) -> RuntimeBuilder {
    /// builder.customize(|session: SessionId, profile: Profile| async move {
    ///     Ok(profile.more_instructions(house_rules(session.tenant.as_str()).await?))
    /// })
    /// # }
    /// ```
    pub fn customize<F>(mut self, customize: impl Fn(SessionId, Profile) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Profile>> + Send + 'static,
    {
        self.shared.roster.customizer = Some(Box::new(move |root, profile| Box::pin(customize(root, profile))));
        self
    }

    /// Adds a companion that a host can [attach](crate::Session::attach_companion) to a session of any profile.
    /// The runtime runs it for its own profiles, and keeps users from taking its keys.
    pub fn companion(mut self, companion: impl Companion) -> Self {
        self.shared.roster.companions.push(Declared::new(companion));
        self
    }

    /// Adds a policy to every profile.
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.shared.roster.common.policies.push(Arc::new(policy));
        self
    }

    /// Adds a hook to every profile.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.shared.roster.common.hooks.push(Arc::new(hook));
        self
    }

    /// Sets where tenants' keys come from.
    pub fn credentials(mut self, credentials: impl Credentials) -> Self {
        self.shared.providers.credentials = Some(Arc::new(credentials));
        self
    }

    /// Adds the host's own facts about models.
    pub fn catalogue(mut self, catalogue: Catalogue) -> Self {
        self.shared.providers.catalogue = catalogue;
        self
    }

    /// Sets the values that are scrubbed from all that is stored, traced or sent to a model.
    /// Give every process of a store the same.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.shared.secrets = secrets;
        self
    }

    /// Puts instructions, messages, arguments and results in tracing spans, which otherwise have none.
    pub fn trace_content(mut self) -> Self {
        self.shared.settings.trace_content = true;
        self
    }

    /// Sets the gauges of queued messages and waiting approvals this often. That lists every session of the store, so
    /// one process of a deployment should do it.
    pub fn measure_backlog(mut self, interval: Duration) -> Self {
        self.backlog_interval = Some(interval);
        self
    }

    /// Sets which sessions the runtime runs.
    pub fn serve(mut self, serve: Serve) -> Self {
        self.shared.settings.serve = serve;
        self
    }

    /// Also runs the sessions [of this pool](Runtime::in_pool). Every runtime runs those of none.
    pub fn pool(mut self, pool: impl Into<String>) -> Self {
        self.shared.settings.pools.push(pool.into());
        self
    }

    /// Runs only the sessions that have this binding, and gives it to those that it creates.
    pub fn binding(mut self, binding: Binding) -> Self {
        self.shared.settings.binding = binding;
        self
    }

    /// Sets how streamed text reaches subscribers in other processes.
    pub fn relay(mut self, relay: impl Relay) -> Self {
        self.shared.settings.relay = Some(RelayEnd::new(relay));
        self
    }

    /// Confines the runtime to one tenant: it does not run, open or list the sessions of others, or use their keys.
    pub fn only_tenant(mut self, tenant: Tenant) -> Self {
        self.shared.settings.tenant = Some(tenant);
        self
    }

    /// Sets how many sessions it runs at once; 10,000 by default. Waiting sessions do not count, and
    /// companions have half as many places again, so that they never hold up a person.
    /// At the limit, a session gives up its place after each turn to the one that has been due longest.
    pub fn concurrency(mut self, sessions: usize) -> Self {
        self.shared.settings.concurrency = sessions;
        self
    }

    /// Sets how long a silent worker keeps its sessions; 30 seconds by default.
    pub fn lease(mut self, duration: Duration) -> Self {
        self.shared.settings.lease = duration;
        self
    }

    /// Sets how often it looks for what other processes have done, and so how soon their Stop and
    /// Kill act; 100 milliseconds by default.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.shared.settings.poll_interval = interval;
        self
    }

    /// Sets where it reads the time.
    #[cfg(feature = "testing")]
    pub fn clock(mut self, clock: crate::base::Clock) -> Self {
        self.shared.clock = clock;
        self
    }

    /// Checks the settings and starts the worker, on the current tokio runtime.
    pub async fn start(self) -> Result<Runtime> {
        let Self { mut shared, providers, backlog_interval } = self;
        if shared.settings.concurrency == 0 {
            return Err(Error::invalid("the concurrency is 0; to run nothing, use Serve::Nothing"));
        }
        shared.settings.pools.iter().try_for_each(|pool| pool::check(pool))?;
        let (lease, poll) = (shared.settings.lease, shared.settings.poll_interval);
        if poll.is_zero() || lease / 3 < poll {
            let rule = "the poll interval must be above zero and at most a third of the lease";
            return Err(Error::invalid(format!("the lease is {lease:?} and the poll interval {poll:?}; {rule}")));
        }
        if let Some((model, _)) = shared.providers.catalogue.iter().find(|(_, info)| info.context_tokens == Some(0)) {
            return Err(Error::invalid(format!(
                "the catalogue gives {model} a window of 0 tokens; correct or omit it"
            )));
        }
        for provider in providers {
            if let Some(twin) = shared.providers.by_name.insert(provider.name().to_owned(), provider) {
                return Err(Error::invalid(format!("two providers are named {:?}; rename one", twin.name())));
            }
        }
        shared.roster.enrol(&shared.providers)?;
        if shared.settings.serve != Serve::Nothing {
            shared.roster.given.iter().try_for_each(|parent| shared.roster.check_specialists(parent))?;
        }
        let shared = Arc::new(shared);
        worker::start(&shared);
        if let Some(interval) = backlog_interval {
            let measuring = metrics::keep_measuring_backlog(Arc::clone(&shared), interval.max(poll));
            tokio::spawn(shared.shutdown.closed.clone().run_until_cancelled_owned(measuring));
        }
        Ok(Runtime {
            _alive: Arc::new(shared.shutdown.closed.clone().drop_guard()),
            binding: shared.settings.binding.clone(),
            shared,
            pool: None,
        })
    }
}
