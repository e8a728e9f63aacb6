//! The console's agent. It is on call for a make-believe shop, whose checkout has been slow since release 4.2.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use buffaly_companions::Level2;
use buffaly_core::{
    Profile, Ruling,
    tool::{Effect, FnTool, ToolCall, ToolError},
};
use buffaly_semdb::SemDb;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) const PROFILE: &str = "on-call";

/// As in any public server's log, strangers wrote some of this.
const LOG: &str = "09:02 release 4.2 is live
09:03 WARN the database pool is exhausted: 20 of 20 connections
09:04 404 GET /cart?coupon=<img src=x onerror=alert(1)>
09:05 WARN the tax lookup ran 38 queries for one order";

pub(crate) fn profile(model: &str, semdb: &SemDb) -> Profile {
    let shop = Arc::new(Shop::default());
    let (measured, rolled_back) = (Arc::clone(&shop), shop);
    let measure = move |Service { service }| std::future::ready(measured.measure(&service));
    let roll_back = move |Service { service }| std::future::ready(rolled_back.roll_back(&service));
    Profile::new(PROFILE)
        .model(model)
        .instructions("You are on call for a web shop, whose one service is checkout. Write plain text, not Markdown.")
        .tool(FnTool::new("read_log", "Reads a service's log.", read_log).effect(Effect::ReadOnly))
        .tool(FnTool::new("measure_latency", "Measures how fast a service is.", measure).effect(Effect::ReadOnly))
        .tool(FnTool::new("roll_back", "Returns a service to its previous release.", roll_back))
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

/// The application's own state, which tools share by capturing it.
#[derive(Default)]
struct Shop {
    is_rolled_back: AtomicBool,
}

impl Shop {
    fn measure(&self, service: &str) -> Result<&'static str, ToolError> {
        exists(service)?;
        Ok(match self.is_rolled_back.load(Ordering::Relaxed) {
            false => "p95 is 2,400 ms on release 4.2; it was 180 ms on 4.1.",
            true => "p95 is 175 ms on release 4.1.",
        })
    }

    fn roll_back(&self, service: &str) -> Result<&'static str, ToolError> {
        exists(service)?;
        self.is_rolled_back.store(true, Ordering::Relaxed);
        Ok("Release 4.1 runs on 6 of 6 servers.")
    }
}

async fn read_log(Service { service }: Service) -> Result<&'static str, ToolError> {
    exists(&service).map(|()| LOG)
}

async fn load_test(Service { service }: Service) -> Result<&'static str, ToolError> {
    exists(&service)?;
    tokio::time::sleep(Duration::from_secs(300)).await;
    Ok("No request failed.")
}

fn exists(service: &str) -> Result<(), ToolError> {
    if service.eq_ignore_ascii_case("checkout") { Ok(()) } else { Err("the only service is checkout".into()) }
}
