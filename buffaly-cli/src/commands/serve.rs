//! `buffaly serve`.

use std::time::Duration;

use buffaly_http::{Access, Api, Console};
use tokio::sync::oneshot;

use super::work::{self, Until};
use crate::{
    failure::{Failure, Result},
    host::{Host, Purpose, sessions},
    settings::Settings,
    terminal,
};

/// Whom the timeline names as the sender and the approver.
const USER: &str = "console";
/// How long the last responses may take once the work has been handed over.
const CLOSING: Duration = Duration::from_secs(1);

pub(super) async fn run(settings: &Settings, address: &str, origin: Option<&str>) -> Result<()> {
    let token = std::env::var_os("BUFFALY_TOKEN").map(|token| token.to_string_lossy().trim().to_owned());
    let console = Console::bind(address, origin, token.as_deref())
        .await
        .map_err(|error| Failure::Usage(format!("{error}. Check --address, --origin and BUFFALY_TOKEN")))?;
    // A token that the user chose lasts, so it stays out of logs.
    let link = token.iter().fold(console.link(), |link, token| link.replace(&format!("={token}"), "=$BUFFALY_TOKEN"));
    let binding = sessions::binding_for_new(settings).await?;
    let mut host = Host::start(settings, Purpose::Serve).await?;
    let (closing, closed) = oneshot::channel::<()>();
    let mut server = None;
    let served = async {
        let runtime = host.serve(settings, &binding).await?;
        let operator = Access::operator(&settings.tenant, USER).map_err(Failure::usage)?;
        let pooled = settings.pool.iter().try_fold(runtime.clone(), |runtime, pool| runtime.in_pool(pool))?;
        let api = Api::new(pooled, &settings.profile, console.admit(operator)).search(host.semdb());
        server = Some(tokio::spawn(console.serve(api, async { _ = closed.await })));
        terminal::write(&format!("Open {link}\n"))?;
        work::report(&mut host, settings, Until::Signal, Some((binding, runtime))).await
    };
    let served = served.await;
    let left = host.leave(served).await;
    drop(closing);
    if let Some(server) = server {
        let _ = tokio::time::timeout(CLOSING, server).await;
    }
    left
}
