//! Opening one session with the binding that it has, or that this command gives it.

use std::sync::Arc;

use buffaly_core::{Binding, ErrorKind, Relation, Runtime, Session, SessionKey, Status};

use super::{
    binding::{self, Chooser, FOLDER, MODEL},
    client, detect, kit,
};
use crate::{
    failure::{Failure, Result},
    hint,
    settings::{ProfileSettings, Settings},
    terminal::note,
};

/// Finds a session with the profile that it has, or creates it with the chosen one, for another process to run.
pub(crate) async fn open(runtime: &Runtime, settings: &Settings, key: SessionKey) -> Result<Arc<dyn Session>> {
    let binding = match profile_named(settings, &settings.profile) {
        Some(profile) => binding::choose(settings, profile, &Binding::new(), Chooser::Sender, (None, None))?,
        None => Binding::new(),
    };
    find_or_create(&runtime.with_binding(binding), settings, key).await
}

pub(super) async fn find_or_create(
    runtime: &Runtime,
    settings: &Settings,
    key: SessionKey,
) -> Result<Arc<dyn Session>> {
    let id = settings.session(key);
    if settings.demanded_profile.is_none() {
        match runtime.find(id.clone()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => return Ok(found?),
        }
    }
    let runtime = settings.pool.iter().try_fold(runtime.clone(), |runtime, pool| runtime.in_pool(pool))?;
    Ok(runtime.session(id, &settings.profile).await?)
}

fn profile_named<'a>(settings: &'a Settings, name: &str) -> Option<&'a ProfileSettings> {
    settings.profiles.iter().find(|profile| profile.name == name)
}

/// The profile of the root of a session's team.
pub(crate) fn root_profile<'a>(settings: &'a Settings, status: &Status) -> Option<&'a ProfileSettings> {
    profile_named(settings, status.lineage.ancestors.first().map_or(&status.profile, |root| &root.profile))
}

/// The binding of a session, new or not, from now on. Only one that is about to run needs a model.
pub(crate) async fn chosen(
    settings: &Settings,
    profile: &ProfileSettings,
    status: Option<&Status>,
    chooser: Chooser,
) -> Result<Binding> {
    let old = status.map(|status| binding::after_moves(settings, &status.binding)).unwrap_or_default();
    let selected = status.and_then(|status| status.selection.as_ref()).map(|selection| selection.model.as_str());
    let mut fallback = selected;
    if old.get(MODEL).or(profile.model.as_deref()).or(selected).is_none() {
        // An address without a model is a mistake, and no reason to choose a vendor.
        settings.addresses(None)?;
        if chooser != Chooser::Sender {
            kit::check_companions(settings, &[profile])?;
            fallback = Some(detect::detected().await?);
        }
    }
    let new = binding::choose(settings, profile, &old, chooser, (fallback, selected))?;
    let has_work =
        |status: &&Status| status.queued > 0 || status.latest_turn.as_ref().is_some_and(|turn| turn.outcome.is_none());
    match status.filter(has_work).zip(old.get(FOLDER).filter(|folder| new.get(FOLDER) != Some(folder))) {
        None => Ok(new),
        Some((status, folder)) => {
            let (id, bind) = (&status.session, hint::command("bind", &[status.session.key.as_str()]));
            Err(Failure::Failed(format!(
                "session {id} has unfinished work in {folder}; let that end, or move it too with `{bind} --workspace FOLDER`"
            )))
        }
    }
}

/// The binding of the sessions that this process creates and runs.
pub(crate) async fn binding_for_new(settings: &Settings) -> Result<Binding> {
    let unknown = || Failure::Usage(format!("there is no profile {:?}", settings.profile));
    chosen(settings, profile_named(settings, &settings.profile).ok_or_else(unknown)?, None, Chooser::Runner).await
}

/// Gives a session what this command's flags say, for whichever process runs it next.
pub(crate) async fn rebind(session: &dyn Session, settings: &Settings) -> Result<()> {
    let status = session.status().await?;
    let has_flags =
        settings.is_workspace_given() || settings.given.model.is_some() || settings.given.base_url.is_some();
    // A session without a binding may be a library's, whose workers would lose it.
    if let Some(profile) = root_profile(settings, &status).filter(|_| has_flags || !status.binding.is_empty()) {
        let new = chosen(settings, profile, Some(&status), Chooser::Sender).await?;
        if new != status.binding {
            session.rebind(status.binding, new).await?;
        }
    }
    Ok(())
}

/// What a command needs in order to run one session.
pub(super) struct Needs {
    /// The session, if it exists and its binding is to change from this one.
    pub(super) rebound: Option<(Arc<dyn Session>, Binding)>,
    pub(super) binding: Binding,
    pub(super) settings: Settings,
    /// The profile that it has or will get, and then those above it. With none, only another worker can run it.
    pub(super) profiles: Vec<String>,
    pub(super) own_model: Option<String>,
}

impl Needs {
    pub(super) async fn of(settings: &Settings, key: &SessionKey) -> Result<Self> {
        let id = settings.session(key.clone());
        let session = match settings.store.missing_file() {
            None => match client(settings).await?.find(id.clone()).await {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                found => Some(found?),
            },
            Some(_) => None,
        };
        let status = match &session {
            Some(session) => Some(session.status().await?),
            None => None,
        };
        let profiles = status.as_ref().map_or_else(|| vec![settings.profile.clone()], profiles_of);
        let pool = status
            .as_ref()
            .and_then(|status| status.pool.as_ref())
            .filter(|pool| Some(*pool) != settings.pool.as_ref());
        let lacking = profiles.iter().find(|name| profile_named(settings, name).is_none());
        let Some(root) =
            profiles.last().and_then(|name| profile_named(settings, name)).filter(|_| pool.or(lacking).is_none())
        else {
            note(&match pool {
                Some(pool) => {
                    format!("Session {id} is in the pool {pool:?}, so only a worker of that pool can answer.")
                }
                None => format!(
                    "Session {id} needs the profile {:?}, so only a worker that has it can answer.",
                    lacking.map_or("", String::as_str)
                ),
            });
            return Ok(Self {
                rebound: None,
                binding: Binding::new(),
                settings: settings.clone(),
                profiles: Vec::new(),
                own_model: None,
            });
        };
        let own_model = status.as_ref().and_then(|status| status.selection.clone()).map(|selection| selection.model);
        if let Some(own) =
            own_model.as_ref().filter(|own| settings.given.model.as_ref().is_some_and(|given| given != *own))
        {
            note(&format!("Session {id} keeps its own model, {own}. Use `buffaly model` to change or reset that."));
        }
        let binding = chosen(settings, root, status.as_ref(), Chooser::Runner).await?;
        let bound = binding::honour(settings, &binding).map_err(|failure| match failure {
            Failure::Failed(reason) => Failure::Failed(left_alone(&id.key, &reason)),
            other => other,
        })?;
        if let Some(folder) =
            binding.get(FOLDER).filter(|folder| crate::paths::real(&root.workspace).as_os_str() != *folder)
        {
            note(&format!("Session {id} works in {folder}."));
        }
        let rebound = session.zip(status.map(|status| status.binding).filter(|old| *old != binding));
        Ok(Self { rebound, binding, settings: bound, profiles, own_model })
    }
}

/// A companion's profile comes with its source's. The policies of all above a session bind it.
fn profiles_of(status: &Status) -> Vec<String> {
    let own = (status.lineage.relation != Some(Relation::Companion)).then(|| status.profile.clone());
    own.into_iter().chain(status.lineage.ancestors.iter().rev().map(|ancestor| ancestor.profile.clone())).collect()
}

pub(crate) fn left_alone(key: &SessionKey, reason: &str) -> String {
    let bind = hint::command("bind", &[key.as_str()]);
    format!("session {key} is left alone: {reason}. To move it to this command's settings instead, run `{bind}`")
}
