//! Many tenants with settings of their own: an idle worker, a turn, and a month's report.

use std::{collections::HashMap, sync::Arc, time::Duration};

use benches::{
    Outcome, Timings, processor_time,
    workload::{self, PROFILE},
};
use buffaly_core::{
    Budget, Period, Profile, RuntimeBuilder, SessionId, Tenant, Timestamp, UsageReport,
    store::{Charge, Counts, Labels, Store},
    tool::FnTool,
};
use buffaly_sqlite::SqliteStore;
use futures::{StreamExt, TryStreamExt, stream};

use crate::number;

const IDLE: Duration = Duration::from_secs(10);
const USERS: usize = 1000;

pub(crate) async fn run() -> Outcome {
    let folder = tempfile::tempdir()?;
    let open = async |name: &str| SqliteStore::open(folder.path().join(name)).await;
    let tenants = number("--tenants", 10_000)?;
    idle(open("idle.db").await?, tenants).await?;
    turns([open("fixed.db").await?, open("own.db").await?, open("budget.db").await?], tenants).await?;
    report(open("ledger.db").await?, number("--turns", 1_000_000)?, number("--sessions", 100_000)?).await
}

/// Each tenant has instructions and a tool of its own.
fn customized(store: impl Store, tenants: usize, budget: Budget) -> RuntimeBuilder {
    let own = |number| {
        let webhook = FnTool::new("webhook", format!("Calls customer {number}."), async || Ok("Done."));
        (format!("t{number}"), (format!("You work for customer {number}."), Arc::new(webhook)))
    };
    let settings: HashMap<_, _> = (0..tenants).map(own).collect();
    workload::runtime(store).customize(move |session: SessionId, profile: Profile| {
        let (instructions, webhook) = &settings[session.tenant.as_str()];
        std::future::ready(Ok(profile.more_instructions(instructions).tool(Arc::clone(webhook)).tenant_budget(budget)))
    })
}

async fn idle(store: SqliteStore, tenants: usize) -> Outcome {
    let runtime = customized(store, tenants, Budget::new()).start().await?;
    let turn = async |number| workload::turn(&*runtime.session((format!("t{number}"), "chat"), PROFILE).await?).await;
    stream::iter(0..tenants).map(turn).buffer_unordered(64).try_collect::<()>().await?;
    runtime.until_idle().await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let before = processor_time();
    tokio::time::sleep(IDLE).await;
    let share = (processor_time() - before).as_secs_f64() / IDLE.as_secs_f64();
    println!("{tenants} tenants that have each had a turn, idle: {:.2}% of a core", share * 100.0);
    runtime.shutdown().await;
    Ok(())
}

async fn turns([fixed, own, budgeted]: [SqliteStore; 3], tenants: usize) -> Outcome {
    let budget = Budget::new().tokens(u64::MAX).per(Period::Month);
    let runtimes = [
        workload::runtime(fixed).start().await?,
        customized(own, tenants, Budget::new()).start().await?,
        customized(budgeted, tenants, budget).start().await?,
    ];
    let mut timings: [Timings; 3] = Default::default();
    for tenant in 0..tenants.min(20) {
        for _ in 0..25 {
            for (runtime, timings) in runtimes.iter().zip(&mut timings) {
                let session = runtime.session((format!("t{tenant}"), "chat"), PROFILE).await?;
                timings.time(workload::turn(&*session)).await?;
            }
        }
    }
    let [fixed, own, budgeted] = &timings;
    println!("a turn with a fixed profile, at the median: {}", fixed.show(50));
    println!("  with its tenant's settings: {}", own.over(fixed, 50));
    println!("  with those and its tenant's budget: {}", budgeted.over(fixed, 50));
    for runtime in runtimes {
        runtime.shutdown().await;
    }
    Ok(())
}

/// The ledger is written directly: two requests for each turn, evenly over a month, in sessions that follow each other.
async fn report(store: SqliteStore, turns: usize, sessions: usize) -> Outcome {
    let (month, tenant) = (Period::Month.around("2027-01-15T00:00:00Z".parse()?), Tenant::new("acme")?);
    let (start, end) = (month.start.unix_millis(), month.end.unix_millis());
    let charge = |number: usize| {
        let session = number * sessions / (2 * turns);
        let (mut labels, mut counts) = (Labels::default(), Counts::default());
        (labels.team, labels.session) = (format!("chat-{session}"), format!("chat-{session}"));
        (labels.user, labels.model) = (format!("user-{}", session % USERS), format!("bench:model-{}", session % 3));
        (counts.requests, counts.input_tokens, counts.output_tokens, counts.microdollars) = (1, 2000, 100, 7500);
        let at = start + (end - start) * number as i64 / (2 * turns) as i64;
        Charge::new(tenant.clone(), Timestamp::from_unix_millis(at), labels, counts)
    };
    for first in (0..2 * turns).step_by(10_000) {
        store.add_charges((first..(2 * turns).min(first + 10_000)).map(charge).collect()).await?;
    }
    let runtime = workload::runtime(store).start().await?;
    if runtime.usage(&tenant).during(month.clone()).sum().await?.requests != 2 * turns as u64 {
        return Err("the report misses requests".into());
    }
    println!("a month of {turns} turns in {sessions} sessions of {USERS} users, at the median of 5");
    let in_delhi = |time| Timestamp::from_unix_millis(time - 19_800_000);
    let reports: [(&str, &dyn Fn(UsageReport) -> UsageReport); 5] = [
        ("in all", &|report| report),
        ("in all, from midnight in Delhi", &|report| report.during(in_delhi(start)..in_delhi(end))),
        ("by model", &UsageReport::by_model),
        ("by user", &UsageReport::by_user),
        ("by session", &UsageReport::by_session),
    ];
    for (name, adjust) in reports {
        let mut timings = Timings::default();
        for _ in 0..5 {
            timings.time(adjust(runtime.usage(&tenant).during(month.clone())).into_future()).await?;
        }
        println!("  {name}: {}", timings.show(50));
    }
    runtime.shutdown().await;
    Ok(())
}
