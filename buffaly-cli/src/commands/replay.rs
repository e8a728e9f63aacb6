//! `buffaly replay`.

use std::path::Path;

use buffaly_core::replay::{Difference, Replay};
use tokio::io::BufReader;

use super::{
    inspect::Format,
    restore::{Input, recognise},
};
use crate::{
    args::ReplayArgs,
    failure::{Failure, Result},
    host, input, progress,
    settings::Settings,
    signals::Signals,
};

pub(super) async fn run(settings: &Settings, args: ReplayArgs) -> Result<()> {
    let replay = match (&args.export, &args.session) {
        (Some(file), _) => read(file)
            .await
            .map_err(|cause| Failure::Failed(format!("cannot replay {}: {cause}", input::name(file))))?,
        (None, Some(key)) => {
            host::require_store(settings, key)?;
            Replay::session(settings.session(key.clone()))?
        }
        (None, None) => return Err(Failure::usage("name a session, or a file with --export")),
    };
    let mut settings = settings.clone();
    settings.tenant = replay.id().tenant.clone();
    let mut signals = Signals::listen()?;
    let difference = tokio::select! {
        replayed = progress::during(host::replay::run(&settings, replay, &args), || "Replaying".to_owned()) => replayed?,
        _ = signals.next() => return Err(Failure::Failed("interrupted".into())),
    };
    let difference = args.ignore.into_iter().fold(difference, Difference::ignoring);
    let printed = Format::from(args.json).print(&difference, ToString::to_string);
    // The status holds even if nobody reads the report to its end.
    if difference.is_empty() { printed } else { Err(Failure::Differs) }
}

async fn read(file: &Path) -> Result<Replay, String> {
    let input: Input = match input::is_standard(file) {
        true => Box::new(tokio::io::stdin()),
        false => Box::new(tokio::fs::File::open(file).await.map_err(|cause| cause.to_string())?),
    };
    Replay::export(BufReader::new(recognise(input).await?)).await.map_err(|error| error.to_string())
}
