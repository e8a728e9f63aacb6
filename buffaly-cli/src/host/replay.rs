//! Replaying a recording on the profiles of the settings.

use buffaly_core::{
    Binding, Serve,
    replay::{Change, Difference, Replay},
};
use buffaly_tools::mcp::Mcp;
use futures::future::join_all;

use super::{
    Purpose, UNSET,
    kit::{Kit, Plan},
};
use crate::{
    args::ReplayArgs,
    failure::{Failure, Result},
    settings::Settings,
};

pub(crate) async fn run(settings: &Settings, replay: Replay, args: &ReplayArgs) -> Result<Difference> {
    let (plan, replay) = if args.recorded_replies {
        (Plan::unasked(settings)?, replay.recorded_replies())
    } else {
        // A model that detection found might be a vendor's that has never seen this conversation.
        let wanted: Vec<_> = settings.profiles.iter().filter(|profile| profile.model.is_some()).collect();
        if wanted.is_empty() {
            return Err(Failure::usage("name the model to replay on with --model, or add --recorded-replies"));
        }
        (Plan::new(settings, Serve::Opened, wanted, None).await?, replay)
    };
    let kit = Kit::open(settings, if args.export.is_some() { Purpose::ReplayExport } else { Purpose::Replay }).await?;
    let replayed = async { Ok::<_, Failure>(kit.equip(plan, Binding::new())?.replay(replay).await?) }.await;
    join_all(kit.mcp.iter().flatten().map(Mcp::close)).await;
    let mut difference = replayed?;
    // Settings that name no model have not changed it.
    for turn in &mut difference.turns {
        turn.changes.retain(|change| !matches!(change, Change::Model { replayed, .. } if replayed == UNSET));
    }
    Ok(difference)
}
