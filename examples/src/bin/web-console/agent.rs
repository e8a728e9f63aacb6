//! The console's agent. It is on call for a make-believe shop, whose checkout has been slow since release 4.2.

use std::{
    collections::HashSet,
    future::ready,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use buffaly_companions::Level2;
use buffaly_core::{
    Profile, Ruling, SessionKey,
    entry::{Body, CallStatus::Succeeded, Entry},
    tool::{Effect, FnTool, ToolCall, ToolError},
};
use buffaly_semdb::SemDb;
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) const PROFILE: &str = "on-call";

/// As in any public server's log, strangers wrote some of this.
const LOG: &str = "09:02 release 4.2 is live
09:03 WARN the database pool is exhausted: 20 of 20 connections
09:04 404 GET /cart?coupon=<img src=x onerror=alert(1)>
09:05 WARN the tax lookup ran 38 queries for one order";

pub(crate) fn profile(model: &str, semdb: &SemDb) -> Profile {
    let shops = Arc::new(Shops::default());
    let log = FnTool::with_state("read_log", "Reads a service's log.", Arc::clone(&shops), read_log);
    let latency = FnTool::with_state("measure_latency", "Measures how fast a service is.", Arc::clone(&shops), measure);
    Profile::new(PROFILE)
        .model(model)
        .instructions("You are on call for a web shop, whose one service is checkout.")
        .tool(log.effect(Effect::ReadOnly))
        .tool(latency.effect(Effect::ReadOnly))
        .tool(FnTool::with_state("roll_back", "Returns a service to its previous release.", shops, roll_back))
        .tool(FnTool::new("load_test", "Loads a service for five minutes.", load_test))
        .tools(semdb.tools())
        .policy(rollbacks_ask)
        .companion(Level2::new())
}

fn rollbacks_ask(call: &ToolCall) -> Ruling {
    match call.name() {
        "roll_back" => Ruling::Ask("It changes what runs in production.".into()),
        _ => Ruling::Allow,
    }
}

#[derive(Deserialize, JsonSchema)]
struct Service {
    service: String,
}

/// The application's own state. Each team has a shop of its own, so a new session can play the incident again.
#[derive(Default)]
struct Shops {
    /// The sessions at the top of the teams that have rolled back.
    rolled_back: Mutex<HashSet<SessionKey>>,
}

impl Shops {
    fn rolled_back(&self) -> MutexGuard<'_, HashSet<SessionKey>> {
        self.rolled_back.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A restart empties the set, so the caller's timeline has the last word.
    async fn is_rolled_back(&self, call: &ToolCall) -> Result<bool, ToolError> {
        let is_rollback = |entry: Entry| {
            ready(matches!(entry.body, Body::CallFinished(end) if end.tool == "roll_back" && end.status == Succeeded))
        };
        if call.scope().timeline().stream(..).try_any(is_rollback).await? {
            self.rolled_back().insert(team(call).clone());
        }
        Ok(self.rolled_back().contains(team(call)))
    }
}

fn team(call: &ToolCall) -> &SessionKey {
    call.scope().lineage().root().unwrap_or(&call.scope().session().key)
}

async fn read_log(shops: Arc<Shops>, Service { service }: Service, call: ToolCall) -> Result<String, ToolError> {
    exists(&service)?;
    let since = if shops.is_rolled_back(&call).await? { "\n09:20 release 4.1 is live" } else { "" };
    Ok(format!("{LOG}{since}"))
}

async fn measure(shops: Arc<Shops>, Service { service }: Service, call: ToolCall) -> Result<&'static str, ToolError> {
    exists(&service)?;
    Ok(match shops.is_rolled_back(&call).await? {
        false => "p95 is 2,400 ms on release 4.2; it was 180 ms on 4.1.",
        true => "p95 is 175 ms on release 4.1.",
    })
}

async fn roll_back(shops: Arc<Shops>, Service { service }: Service, call: ToolCall) -> Result<&'static str, ToolError> {
    exists(&service)?;
    shops.rolled_back().insert(team(&call).clone());
    Ok("Release 4.1 runs on 6 of 6 servers.")
}

async fn load_test(Service { service }: Service) -> Result<&'static str, ToolError> {
    exists(&service)?;
    tokio::time::sleep(Duration::from_secs(300)).await;
    Ok("No request failed.")
}

fn exists(service: &str) -> Result<(), ToolError> {
    if service.eq_ignore_ascii_case("checkout") { Ok(()) } else { Err("the only service is checkout".into()) }
}
