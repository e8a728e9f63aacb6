//! One runtime behind the router, for two customers who have their own agents, bills, traces and tests.
//!
//! `cargo run -p examples --bin support-desk`. The store is a new SQLite file, or the PostgreSQL database in
//! `DESK_POSTGRES`. The program plays its own users, through the router.

mod model;

use std::{
    collections::HashMap,
    error::Error,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{Router, body::to_bytes, http::Request, http::request::Parts};
use buffaly_companions::Level2;
use buffaly_core::{
    Budget, Period, Profile, Runtime, RuntimeBuilder, SessionId, Timestamp,
    model::{Block, Catalogue, ModelInfo, ModelMessage, ModelReply, ModelRequest, Prices},
    replay::Replay,
    store::Store,
    testing::{ScriptedProvider, Step},
    tool::{Effect, FnTool},
};
use buffaly_http::{Access, Api, ApiError};
use buffaly_postgres::PostgresStore;
use buffaly_semdb::{SemDb, SqliteIndex};
use buffaly_sqlite::SqliteStore;
use model::Model;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use serde_json::{Value, json};
use tower::ServiceExt;
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// What a customer edits on a settings page. A real host keeps it in its database.
#[derive(Clone, Default)]
struct Settings {
    instructions: &'static str,
    has_tracking: bool,
    disabled: Vec<&'static str>,
    turns_a_month: Option<u64>,
}

#[derive(Clone, Default)]
struct Customers(Arc<Mutex<HashMap<String, Settings>>>);

impl Customers {
    fn edit<T>(&self, tenant: &str, change: impl FnOnce(&mut Settings) -> T) -> T {
        change(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(tenant.to_owned()).or_default())
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    order: u32,
}

/// The runtime asks this before each turn: for the desk's profile, and for its specialist's.
fn customize(profile: Profile, settings: Settings) -> Profile {
    let mut profile = settings.disabled.iter().fold(profile, Profile::without_tool);
    if settings.has_tracking && profile.name() == "desk" {
        let track = async |Order { order }| Ok(format!("Order {order} is in Lyon."));
        profile = profile.tool(FnTool::new("track", "Says where an order is.", track).effect(Effect::ReadOnly));
    }
    let budget = settings.turns_a_month.into_iter().fold(Budget::new(), Budget::turns);
    profile.more_instructions(settings.instructions).tenant_budget(budget.per(Period::Month))
}

/// The real runtime and the replay are both made here.
fn agents(model: &Model, store: impl Store, customers: &Customers) -> RuntimeBuilder {
    let refund = async |Order { order }| Ok(format!("Order {order} is refunded."));
    let billing = Profile::new("billing").model(&model.name).tool(FnTool::new("refund", "Refunds an order.", refund));
    let desk = Profile::new("desk")
        .model(&model.name)
        .instructions("You answer a shop's customers.")
        .specialist("billing", "Refunds orders.")
        .companion(Level2::new());
    let mut facts = ModelInfo::default();
    facts.prices = Some(Prices::new(3.0, 15.0));
    let (builder, customers) = (model.runtime(store).profile(desk).profile(billing), customers.clone());
    builder.catalogue(Catalogue::new().with(model::SCRIPTED, facts)).customize(move |session: SessionId, profile| {
        let settings = customers.edit(session.tenant.as_str(), |settings| settings.clone());
        async move { Ok(customize(profile, settings)) }
    })
}

/// It stands for your sign-in. Nothing listens on a port here, so a header will do.
async fn sign_in(request: Parts) -> Result<Access, ApiError> {
    let who = request.headers.get("who").and_then(|who| who.to_str().ok()?.split_once('@'));
    let (user, tenant) = who.ok_or_else(|| ApiError::unauthorized("sign in first"))?;
    Access::user(tenant, user)
}

/// Posts a message as `useChat` does, inside a span of the host's, and prints the reply.
async fn say(app: &Router, who: &str, text: &str) -> Outcome {
    let message = json!({"id": text.replace(' ', "-"), "role": "user", "parts": [{"type": "text", "text": text}]});
    let request = Request::post("/api/ai-sdk").header("who", who).header("content-type", "application/json");
    let request = request.body(json!({"id": "help", "messages": [message]}).to_string())?;
    let response = app.clone().oneshot(request).instrument(tracing::info_span!("POST /api/ai-sdk")).await?;
    let events = String::from_utf8(to_bytes(response.into_body(), 1 << 20).await?.into())?;
    let chunks = events.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let words = chunks.filter_map(|chunk| match chunk["type"].as_str()? {
        "text-delta" => chunk["delta"].as_str().map(str::to_owned),
        "data-failed" => Some(format!("({})", chunk["data"]["kind"].as_str()?)),
        _ => None,
    });
    println!("{who}: {text}\n  {}", words.collect::<String>());
    Ok(())
}

/// The desk and its specialist each call the tool that fits, and repeat its result. The watcher is content.
fn script() -> ScriptedProvider {
    let repeating = |choose: fn(&str) -> (&'static str, Value)| {
        ScriptedProvider::from_fn(move |request: &ModelRequest| match request.messages.last() {
            Some(ModelMessage::Result(result)) => Step::say(result.text.as_str()),
            last => {
                let (tool, arguments) = choose(&last.map(ModelMessage::text).unwrap_or_default());
                Step::reply(ModelReply::new(vec![Block::call("", tool, arguments)]))
            }
        })
    };
    let desk = repeating(|text| match text.contains("Refund") {
        true => ("ask_specialist", json!({"specialist": "billing", "message": text})),
        false => ("track", json!({"order": 7})),
    });
    let watcher = ScriptedProvider::from_fn(|request| {
        let is_first = !request.messages.iter().any(|message| matches!(message, ModelMessage::Assistant(_)));
        Step::say(if is_first { r#"{"check": "It fits.", "verdict": "ok"}"# } else { r#"{"verdict": "yes"}"# })
    });
    desk.route("billing", repeating(|_| ("refund", json!({"order": 7})))).route(Level2::NAME, watcher)
}

async fn serve_customers(app: &Router, runtime: &Runtime, customers: &Customers) -> Outcome {
    println!("\n== Settings change while it runs");
    customers.edit("globex", |settings| (settings.instructions, settings.disabled) = ("Be formal.", vec!["refund"]));
    say(app, "ann@acme", "Refund order 7.").await?;
    say(app, "gus@globex", "Refund order 7.").await?;
    customers.edit("acme", |settings| (settings.instructions, settings.has_tracking) = ("Be brief.", true));
    say(app, "ann@acme", "Where is order 7?").await?;
    let ann = runtime.find(("acme", "user:ann:help")).await?;
    println!("Epochs of Ann's chat: {}", ann.epochs().await?.len());

    println!("\n== Bad settings hold one customer's messages, and lose none");
    runtime.until_idle().await?;
    customers.edit("globex", |settings| settings.disabled = vec!["refnud"]);
    let gus = runtime.find(("globex", "user:gus:help")).await?;
    let receipt = gus.submit("Refund order 7, please.").await?;
    gus.wait(&receipt).await.err().iter().for_each(|error| println!("{error}"));
    say(app, "bob@acme", "Where is order 7?").await?;
    customers.edit("globex", |settings| settings.disabled.clear());
    gus.resume().await?;
    println!("Once mended: {}", gus.wait(&receipt).await?.text);
    runtime.until_idle().await?;
    for specialist in gus.status().await?.children {
        gus.dismiss(&specialist.key).await?;
        println!("Dismissed {}.", specialist.key);
    }

    println!("\n== Bills and budgets");
    runtime.purge(("acme", "user:bob:help")).await?;
    for total in runtime.all_usage().during(Period::Month.around(Timestamp::now())).by_user().await? {
        let (user, dollars) = (total.labels.user, total.counts.microdollars as f64 / 1e6);
        println!("{} {user:?}: {} tokens, ${dollars:.4}", total.tenant, total.counts.tokens());
    }
    customers.edit("globex", |settings| settings.turns_a_month = Some(1));
    say(app, "gil@globex", "Where is order 7?").await?;
    Ok(runtime.until_idle().await?)
}

#[tokio::main]
async fn main() -> Outcome {
    let (model, customers, folder) = (Model::choose(script())?, Customers::default(), tempfile::tempdir()?);
    println!("{model}");
    let spans = InMemorySpanExporter::default();
    let tracer = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build().tracer("support-desk");
    let subscriber = tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer));
    tracing::subscriber::set_global_default(subscriber)?;
    let store: Arc<dyn Store> = match std::env::var("DESK_POSTGRES") {
        Ok(url) => Arc::new(PostgresStore::connect(&url).await?),
        Err(_) => Arc::new(SqliteStore::open(folder.path().join("desk.db")).await?),
    };
    let semdb = SemDb::builder(Arc::clone(&store), SqliteIndex::new(folder.path().join("search.db"))).start();
    let runtime = agents(&model, Arc::clone(&store), &customers).start().await?;
    let app = Router::new().nest("/api", Api::new(runtime.clone(), "desk", sign_in).into_router());

    serve_customers(&app, &runtime, &customers).await?;

    println!("\n== The trace of the first request");
    let spans = spans.get_finished_spans()?;
    let first = spans.iter().find(|span| span.name.starts_with("POST")).ok_or("no request was traced")?;
    let mut trace: Vec<_> =
        spans.iter().filter(|span| span.span_context.trace_id() == first.span_context.trace_id()).collect();
    trace.sort_by_key(|span| span.start_time);
    trace.iter().for_each(|span| println!("{}", span.name));

    println!("\n== What would change for Ann, with no model asked and no tool run");
    customers.edit("acme", |settings| settings.has_tracking = false);
    let replay = Replay::session(("acme", "user:ann:help"))?.recorded_replies();
    println!("{}", agents(&model, store, &customers).replay(replay).await?);

    println!("\n== Customers leave, with their data");
    for tenant in ["acme", "globex"] {
        let export = folder.path().join(tenant);
        runtime.export_tenant(tenant, &export).await?;
        semdb.purge_tenant(&runtime, tenant).await?;
        let left = runtime.usage(tenant).sum().await?.requests;
        println!("{tenant}: {} files exported, {left} requests left on record", std::fs::read_dir(export)?.count());
    }
    runtime.shutdown().await;
    Ok(())
}
