//! One function for each command.

mod actions;
mod chat;
mod context;
mod control;
mod copy;
mod critics;
mod data;
mod evaluate;
mod files;
mod import;
mod inspect;
mod layers;
mod mcp;
mod memory;
mod names;
mod replay;
mod restore;
mod search;
mod send;
mod serve;
mod sessions;
mod tasks;
mod team;
mod trust;
mod usage;
mod work;

use buffaly_core::{Decision, Seq};

use crate::{
    args::{self, Args, Command},
    failure::{Failure, Result},
    hint, host,
    settings::Settings,
};

pub(crate) async fn run(Args { command, flags }: Args) -> Result<()> {
    // A shell asks for these as it starts, in any folder, whatever settings file lies there.
    if let Command::Completions { shell } = command {
        return args::completions(shell);
    }
    hint::remember(&flags);
    let settings = &Settings::load(&flags)?;
    if !matches!(command, Command::Trust) {
        trust::require(settings).await?;
    }
    let ran = dispatch(command, settings, &flags).await;
    settings.project.mark();
    ran
}

async fn dispatch(command: Command, settings: &Settings, flags: &args::Flags) -> Result<()> {
    let existing = |key| host::existing(settings, key);
    match command {
        Command::Completions { .. } => Ok(()),
        Command::Trust => trust::run(settings).await,
        Command::Bind { session, clear } => context::bind(settings, session, clear).await,
        Command::Send(send) => send::run(settings, send).await,
        Command::Chat { session } => chat::run(settings, session).await,
        Command::Work { until_idle: true } => work::run(settings, work::Until::Idle).await,
        Command::Work { until_idle: false } => work::run(settings, work::Until::Signal).await,
        Command::Serve { address, origin } => serve::run(settings, &address, origin.as_deref()).await,
        Command::Status(show) => inspect::status(&*existing(show.session).await?, show.json.into()).await,
        Command::Timeline { show, from } => {
            inspect::timeline(&*existing(show.session).await?, from, show.json.into()).await
        }
        Command::Usage(args) => usage::run(settings, args).await,
        Command::Queue(show) => inspect::queue(&*existing(show.session).await?, show.json.into()).await,
        Command::Sessions { all, json } => sessions::run(settings, |info| all || !info.hidden, json.into()).await,
        Command::Withdraw { session, id } => Ok(existing(session).await?.withdraw(&id).await?),
        Command::Stop(named) => control::run(&*existing(named.session).await?, control::Control::Stop).await,
        Command::Kill(named) => control::run(&*existing(named.session).await?, control::Control::Kill).await,
        Command::Resume(named) => control::run(&*existing(named.session).await?, control::Control::Resume).await,
        Command::Approve { decide, arguments, always } => {
            let approval = if always { Decision::approve().always() } else { Decision::approve() };
            control::decide(settings, decide, arguments.into_iter().fold(approval, Decision::with_arguments)).await
        }
        Command::Revoke { session, id } => Ok(existing(session).await?.revoke(id).await?),
        Command::Deny(decide) => control::decide(settings, decide, Decision::deny()).await,
        Command::Plan { layer, edit } => layers::plan(settings, layer, edit).await,
        Command::Scratch { layer, edit } => layers::scratch(settings, layer, edit).await,
        Command::Tasks(command) => tasks::run(settings, command).await,
        Command::Files(command) => files::files(settings, command).await,
        Command::Artifacts(command) => files::artifacts(settings, command).await,
        Command::Companions(command) => team::companions(settings, command).await,
        Command::Actions(command) => actions::run(settings, command).await,
        Command::Mcp(command) => mcp::run(settings, command).await,
        Command::Memory(command) => memory::run(settings, command).await,
        Command::Schedules(command) => team::schedules(settings, command).await,
        Command::Budget { show, allowance, lift } => {
            team::budget(settings, show, (lift || allowance != Default::default()).then_some(allowance)).await
        }
        Command::Recover(show) => {
            inspect::recover(&*host::equipped(settings, show.session).await?, show.json.into()).await
        }
        Command::Intervene { session, order } => {
            context::intervene(&*host::equipped(settings, session).await?, order).await
        }
        Command::Compact(show) => context::compact(settings, show).await,
        Command::Epochs { show, number: None } => {
            context::epochs(&*existing(show.session).await?, show.json.into()).await
        }
        Command::Epochs { show, number: Some(number) } => context::epoch(&*existing(show.session).await?, number).await,
        Command::Exclude { session, seq } => Ok(existing(session).await?.exclude(Seq(seq)).await?),
        Command::Model { session, choice: Some(model), .. } => context::select(settings, session, model).await,
        Command::Model { session, reset: true, .. } => Ok(existing(session).await?.select_model(None).await?),
        Command::Model { session, json, .. } => context::model(&*existing(session).await?, json.into()).await,
        Command::Evaluate(args) => evaluate::run(settings, args).await,
        Command::Replay(args) => replay::run(settings, args).await,
        Command::Models { json } => context::models(settings, json.into()),
        Command::Export { session, file } => data::export(settings, session, &file).await,
        Command::Restore { file, key } => restore::run(settings, &file, key).await,
        // Whoever names a tenant means to copy only that one.
        Command::Copy { .. } if flags.tenant.is_some() => Err(Failure::usage(
            "copy takes every tenant's sessions; leave out --tenant and BUFFALY_TENANT, or `export` single sessions",
        )),
        Command::Copy { to, json } => copy::run(settings, &to, json.into()).await,
        Command::Import(args) => import::run(settings, args).await,
        Command::Search(wanted) => search::search(settings, wanted).await,
        Command::Index { among, rebuild: true } => search::index(settings, among, search::Start::Afresh).await,
        Command::Index { among, rebuild: false } => search::index(settings, among, search::Start::WhereItWas).await,
        Command::Fork { session, copy, turn } => data::fork(settings, session, copy, turn).await,
        Command::Archive(named) => control::run(&*existing(named.session).await?, control::Control::Archive).await,
        Command::Purge { session, yes } => {
            if !yes {
                data::confirm_purge(&session).await?;
            }
            data::purge(settings, session).await
        }
        Command::Redact { session, seq, audit } => data::redact(settings, session, seq, audit).await,
    }
}
