//! `buffaly trust`, and the question that any other command asks in its place.

use crate::{
    failure::{Failure, Result},
    hint,
    prompt::Prompt,
    settings::{Settings, trust},
    terminal::{self, literal, note},
};

pub(super) async fn run(settings: &Settings) -> Result<()> {
    if !settings.demands.is_empty() {
        settings.project.trust(&settings.file, &trust::digest(&settings.demands))?;
        note(&format!("Trusted {}, until one of these changes:{}", settings.file.display(), listed(settings)));
    } else if settings.project.old_store().is_none() {
        note("Nothing here needs your trust.");
    }
    // A setting that names the old store goes on using it where it is.
    if !settings.project.old_store().is_some_and(|old| settings.store.is_same_as(&crate::store::Location::Sqlite(old)))
    {
        settings.project.take_over_store().await?;
    }
    settings.project.take_over_logs()
}

/// Lets a command go on only with what the user has accepted of the folder.
pub(super) async fn require(settings: &Settings) -> Result<()> {
    let project = &settings.project;
    let is_trusted = settings.demands.iter().all(|demand| demand.is_overridden)
        || project.trusts(&settings.file, &trust::digest(&settings.demands));
    let mut facts = Vec::from_iter(
        (!is_trusted)
            .then(|| format!("{} has settings that need your trust:{}", settings.file.display(), listed(settings))),
    );
    if let Some(old) = project.old_store().filter(|_| settings.has_default_store) {
        let fact = format!(
            "{} is a store in this folder. If it is yours, trusting moves it to {}, and its approved calls will run.",
            old.display(),
            project.data.display()
        );
        // Going on with an empty store would look like the loss of every session.
        if project.store().exists() && is_trusted {
            note(&format!("warning: not in use: {fact}"))
        } else {
            facts.push(fact)
        }
    }
    if facts.is_empty() {
        return Ok(());
    }
    let (facts, advice) = (facts.join("\n"), format!("To accept that, run `{}`.", hint::command("trust", &[])));
    if !terminal::is_attended() {
        return Err(Failure::Usage(format!("{facts}\n{advice}")));
    }
    note(&facts);
    let mut prompt = Prompt::default();
    prompt.ask("Trust this folder? [y]es or [n]o: ");
    match prompt.answer().await.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => run(settings).await,
        _ => Err(Failure::Usage(format!("nothing was done. {advice}"))),
    }
}

fn listed(settings: &Settings) -> String {
    let line = |demand: &trust::Demand| {
        format!("\n  {}\n    {}", without_passwords(&demand.setting).replace('\n', "\n  │ "), demand.effect)
    };
    literal(&settings.demands.iter().map(line).collect::<String>())
}

/// The host of an address stays, since that is what the user must judge.
fn without_passwords(setting: &str) -> String {
    let mask = |part: &str| {
        let server = &part[..part.find(|c: char| c.is_whitespace() || "/?\"'$`;|&".contains(c)).unwrap_or(part.len())];
        match server.rsplit_once('@').and_then(|(login, _)| Some((login.split_once(':')?.0, login.len()))) {
            Some((user, end)) => format!("{user}:***{}", &part[end..]),
            None => part.to_owned(),
        }
    };
    let mut parts = setting.split("://");
    parts.next().map(str::to_owned).into_iter().chain(parts.map(mask)).collect::<Vec<_>>().join("://")
}
