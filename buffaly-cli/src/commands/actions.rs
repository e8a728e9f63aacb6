//! Commands for a session's learned actions.

use std::path::Path;

use buffaly_actions::{Action, Actions, Change, Provenance, Tally, Written};
use buffaly_core::{Seq, SessionKey};
use serde_json::json;

use super::inspect::Format;
use crate::{
    args::{ActionCommand, NamedAction},
    failure::{Failure, Result},
    hint,
    host::{self, Host, Purpose, discovery},
    input, prompt,
    settings::Settings,
    terminal::{self, brief, note},
};

const MAX_SOURCE_BYTES: usize = 1 << 20;

pub(super) async fn run(settings: &Settings, command: ActionCommand) -> Result<()> {
    match command {
        ActionCommand::List { session, json } => {
            on(settings, session, Need::Store, async |actions| list(actions, json.into()).await).await
        }
        ActionCommand::Show { session, name: None, .. } => {
            on(settings, session, Need::Store, async |actions| Ok(terminal::write(&actions.render().await?)?)).await
        }
        ActionCommand::Show { session, name: Some(name), revision, json } => {
            on(settings, session, Need::Store, async |actions| {
                show(actions, &name, revision.map(Seq), json.into()).await
            })
            .await
        }
        ActionCommand::Add { session, file, rationale, json, by } => {
            add(settings, session, &file, Provenance::new(by.who(), rationale.unwrap_or_default()), json.into()).await
        }
        ActionCommand::Rollback { action: NamedAction { session, name }, revision, json, by } => {
            let roll_back = async |actions: &Actions| {
                report(&actions.roll_back(&name, revision.map(Seq), &by.who()).await?, json.into())
            };
            on(settings, session, Need::Tools, roll_back).await
        }
        ActionCommand::Remove { action: NamedAction { session, name }, promoted } => {
            let remove = async |actions: &Actions| {
                if promoted { actions.demote(&name).await } else { actions.remove(&name).await }?;
                note(&match actions.read(&name).await? {
                    Some(left) if left.promoted => {
                        format!("Removed. The promoted {name} stays; --promoted removes it.")
                    }
                    Some(_) => format!("{name} is no longer promoted. This session has its own again."),
                    None => format!("Removed {name}."),
                });
                Ok(())
            };
            on(settings, session, Need::Tools, remove).await
        }
        ActionCommand::Promote { action, if_revision, json, by } => {
            let promote = async |actions: &Actions| {
                let reviewed = match if_revision {
                    Some(revision) => Seq(revision),
                    None => review(actions, &action, json.into()).await?,
                };
                actions.promote(&action.name, reviewed, &by.who()).await?;
                note(&format!("Every session of the tenant {} now has {}.", settings.tenant, action.name));
                Ok(())
            };
            on(settings, action.session.clone(), Need::Tools, promote).await
        }
    }
}

/// What a command needs in order to work.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// A session that exists.
    Store,
    /// That, and its MCP servers, since actions are checked against their tools.
    Tools,
    /// Those servers, and a session that is created if need be.
    Session,
}

async fn on(
    settings: &Settings,
    key: SessionKey,
    need: Need,
    work: impl AsyncFnOnce(&Actions) -> Result<()>,
) -> Result<()> {
    if need != Need::Session {
        host::require_store(settings, &key)?;
    }
    let host = Host::start(settings, if need == Need::Store { Purpose::Inspect(None) } else { Purpose::Check }).await?;
    let done = async {
        let session = match need {
            Need::Session => host::open(&host.runtime, settings, key).await?,
            _ => host.runtime.find(settings.session(key)).await?,
        };
        work(&discovery::shared(settings)?.of_session(&host.runtime, &*session).await?).await
    };
    let done = done.await;
    host.leave(done).await
}

async fn add(settings: &Settings, key: SessionKey, file: &Path, provenance: Provenance, format: Format) -> Result<()> {
    let refused = |cause: String| Failure::Failed(format!("nothing was stored from {}: {cause}", file.display()));
    let source = input::decode(input::read_file(file, MAX_SOURCE_BYTES)?).map_err(refused)?;
    let write = async |actions: &Actions| {
        report(&actions.write(&source, provenance).await.map_err(|error| refused(error.to_string()))?, format)
    };
    on(settings, key, Need::Session, write).await
}

fn report(Written { name, revision, change, report, .. }: &Written, format: Format) -> Result<()> {
    report.diagnostics.iter().for_each(|warning| note(&warning.to_string()));
    let state = if *change == Change::Unchanged { "is unchanged" } else { "is stored" };
    format.print(&json!({"name": name, "revision": revision}), |_| format!("{name} {state}, at revision {revision}."))
}

/// The uses and failures in this session: of one revision of its own action, or of a promoted one's name.
fn counts(tallies: &[Tally], action: &Action) -> (u64, u64) {
    let is_its =
        |tally: &&Tally| tally.name == action.name && (action.promoted || tally.revision == Some(action.revision));
    tallies.iter().filter(is_its).fold((0, 0), |(uses, failures), tally| (uses + tally.uses, failures + tally.failures))
}

async fn list(actions: &Actions, format: Format) -> Result<()> {
    let (all, tallies) = (actions.list().await?, actions.tallies().await?);
    all.iter().try_for_each(|action| {
        let (uses, failures) = counts(&tallies, action);
        let replaced = !action.promoted && all.iter().any(|other| other.promoted && other.name == action.name);
        let mut row = json!(action);
        (row["uses"], row["failures"], row["replaced"]) = (uses.into(), failures.into(), replaced.into());
        let scope = match (action.promoted, replaced) {
            (true, _) => "promoted",
            (false, true) => "replaced",
            (false, false) => "local",
        };
        let about = action.prototype().ok().and_then(|own| own.description().map(brief)).unwrap_or_default();
        let Action { name, revision, .. } = action;
        format.print(&row, |_| format!("{name}  {scope:<8}  revision {revision}  {}  {about}", tally(uses, failures)))
    })
}

fn tally(uses: u64, failures: u64) -> String {
    format!("{uses} {}, {failures} failed", if uses == 1 { "use" } else { "uses" })
}

async fn show(actions: &Actions, name: &str, revision: Option<Seq>, format: Format) -> Result<()> {
    let (history, tallies) = (actions.history(name).await?, actions.tallies().await?);
    let action = match revision {
        Some(revision) => history.iter().find(|step| step.revision == revision).and_then(|step| step.action.clone()),
        None => actions.read(name).await?,
    };
    if action.is_none() && (revision.is_some() || history.is_empty()) {
        let at = revision.map(|revision| format!(" at revision {revision}")).unwrap_or_default();
        return Err(Failure::Failed(format!("the session has no action {name:?}{at}")));
    }
    let steps: Vec<_> =
        (history.iter()).map(|step| json!({"revision": step.revision, "action": step.action})).collect();
    format.print(&json!({"action": action, "history": steps}), |_| {
        let steps = history.iter().map(|step| match &step.action {
            Some(old) => {
                let ((uses, failures), why) = (counts(&tallies, old), brief(&old.provenance.rationale));
                format!(
                    "revision {}  by {}  {}  {why}",
                    step.revision,
                    brief(&old.provenance.by),
                    tally(uses, failures)
                )
            }
            None => format!("revision {}  removed", step.revision),
        });
        action.iter().map(|action| format!("{action}\n")).chain(steps).collect::<Vec<_>>().join("\n")
    })
}

/// Shows the review, and gives the revision that the person agrees to.
async fn review(actions: &Actions, NamedAction { session, name }: &NamedAction, format: Format) -> Result<Seq> {
    let review = actions.review(name).await?;
    format.print(&review, |_| review.to_string())?;
    if !review.obstacles.is_empty() {
        return Err(Failure::Failed(format!("{name} cannot be promoted: {}", review.obstacles.join("; "))));
    }
    let revision = review.action.revision;
    if !terminal::is_attended() {
        let command = hint::command(&format!("actions promote --if-revision {revision}"), &[session.as_str(), name]);
        return Err(Failure::NeedsApproval(format!("Nothing is promoted yet. If you agree, run:\n  {command}")));
    }
    match prompt::Prompt::default().read("Promote it? [y]es or [n]o: ").await? {
        prompt::Typed::Line(line) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()) => Ok(revision),
        _ => Err(Failure::Failed("nothing was promoted".into())),
    }
}
