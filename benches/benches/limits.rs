//! What each limited input costs at ten times its usual size. Ten is linear, and a hundred quadratic.
//!
//! Everything runs on one thread and on `MemoryStore`. Each figure is from the cheapest of several
//! runs. Name a part of a row to run only that.

use std::{sync::Arc, time::Duration};

use benches::{Outcome, processor_time};
use buffaly_core::{
    Limits, Message, MessageContext, Profile, Result, Runtime, Seq, Session, async_trait,
    model::{Block, CallBlock, Deltas, ModelMessage, ModelReply, ModelRequest, Provider},
    store::MemoryStore,
    tool::{FnTool, ToolError},
};
use buffaly_providers::{
    OpenAiChat,
    transport::{Body, Bytes, Request, Response, Transport},
};
use futures::{future::try_join_all, stream};
use serde_json::{Map, Value, json};

const RUNS: usize = 5;

/// Does the work of one row at a size.
type Work = fn(usize) -> futures::future::LocalBoxFuture<'static, Outcome>;

const ROWS: &[(&str, usize, Work)] = &[
    ("Bytes of a message", 100_000, |size| Box::pin(message(size))),
    ("Bytes of a result", 100_000, |size| Box::pin(result(size))),
    ("Bytes of an artifact", 1_000_000, |size| Box::pin(artifact(size))),
    ("Levels of JSON, in arguments and context", 6, |size| Box::pin(nesting(size))),
    ("Queued messages", 100, |size| Box::pin(queue(size, Waiting::ForTheLast))),
    ("Queued messages, each with a waiting sender", 100, |size| Box::pin(queue(size, Waiting::ForEach))),
    ("Calls in a reply", 400, |size| Box::pin(calls(size))),
    ("Deltas of a reply, to a reader", 10_000, |size| Box::pin(deltas(size))),
    ("Streamed events of text", 10_000, |size| Box::pin(streamed_text(size))),
    ("Streamed pieces of arguments", 10_000, |size| Box::pin(streamed_arguments(size))),
    ("Streamed calls", 400, |size| Box::pin(streamed_calls(size))),
    ("Bytes of one streamed event", 1_000_000, |size| Box::pin(streamed_line(size))),
    ("Edits of Scratch and the Plan by the model", 200, |size| Box::pin(notes_by_model(size))),
    ("Edits of Scratch by the host", 150, |size| Box::pin(notes_by_host(size))),
    ("Artifacts saved by the model", 200, |size| Box::pin(artifacts_by_model(size))),
    ("Artifacts saved by the host", 150, |size| Box::pin(artifacts_by_host(size))),
];

fn main() -> Outcome {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("| What grows | Usual size | CPU, ms | Allocated, MB | CPU at ten times | Allocated at ten times |");
    println!("|---|---|---|---|---|---|");
    for &(name, size, work) in ROWS.iter().filter(|(name, ..)| name.contains(&wanted)) {
        let [mut usual, mut tenfold] = [(Duration::MAX, u64::MAX); 2];
        for _ in 0..RUNS {
            (usual, tenfold) = (usual.min(cost(work, size)?), tenfold.min(cost(work, 10 * size)?));
        }
        let (millis, megabytes) = (usual.0.as_secs_f64() * 1e3, usual.1 as f64 / 1e6);
        let (time, bytes) = (tenfold.0.div_duration_f64(usual.0), tenfold.1 as f64 / usual.1 as f64);
        println!("| {name} | {size} | {millis:.1} | {megabytes:.1} | {time:.1} times | {bytes:.1} times |");
    }
    Ok(())
}

/// Processor time and allocated bytes.
fn cost(work: Work, size: usize) -> Outcome<(Duration, u64)> {
    let executor = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (began, mut outcome) = (processor_time(), Ok(()));
    let allocated = allocation_counter::measure(|| outcome = executor.block_on(work(size))).bytes_total;
    outcome.map(|()| (processor_time() - began, allocated))
}

/// Makes these rounds of calls, streams this many words, and answers.
#[derive(Default)]
struct Model {
    rounds: std::sync::Mutex<std::vec::IntoIter<Vec<Block>>>,
    words: usize,
}

impl Model {
    fn calling(rounds: impl IntoIterator<Item = Vec<Block>>) -> Self {
        Self { rounds: Vec::from_iter(rounds).into_iter().into(), words: 0 }
    }
}

#[async_trait]
impl Provider for Model {
    fn name(&self) -> &str {
        "bench"
    }

    async fn respond(&self, _: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        if let Some(calls) = self.rounds.lock().ok().and_then(|mut rounds| rounds.next()) {
            return Ok(ModelReply::new(calls));
        }
        for _ in 0..self.words {
            deltas.text("word ");
            tokio::task::yield_now().await;
        }
        Ok(ModelReply::text("word ".repeat(self.words) + "done"))
    }
}

fn call(tool: &str, arguments: Value) -> Block {
    Block::Call(CallBlock::new("", tool, arguments))
}

/// A session whose tool `fill` gives as many bytes as it is asked for, and whose context is never compacted.
async fn session(model: Model) -> Outcome<Arc<dyn Session>> {
    let fill = FnTool::new("fill", "Gives bytes.", async |arguments: Map<String, Value>| {
        Ok::<_, ToolError>("x".repeat(arguments.get("bytes").and_then(Value::as_u64).unwrap_or(1) as usize))
    });
    let mut limits = Limits::default();
    limits.rounds = u32::MAX;
    limits.repeated_bytes = usize::MAX;
    let profile = Profile::new("agent").model("bench:any").context_tokens(1 << 30).limits(limits).tool(fill);
    let runtime = Runtime::builder(MemoryStore::new()).provider(model).profile(profile).start().await?;
    Ok(runtime.session("session", "agent").await?)
}

async fn turn(model: Model, message: impl Into<Message>) -> Outcome<Arc<dyn Session>> {
    let session = session(model).await?;
    session.send(message).await?;
    Ok(session)
}

fn require(holds: bool, fault: &str) -> Outcome {
    if holds { Ok(()) } else { Err(fault.into()) }
}

async fn message(bytes: usize) -> Outcome {
    turn(Model::default(), "x".repeat(bytes)).await.map(drop)
}

async fn result(bytes: usize) -> Outcome {
    turn(Model::calling([vec![call("fill", json!({"bytes": bytes}))]]), "Go.").await.map(drop)
}

async fn artifact(bytes: usize) -> Outcome {
    let session = session(Model::default()).await?;
    session.layers().save_artifact("data", &vec![0xff; bytes], Seq(0)).await?;
    require(session.layers().artifact("data").await?.value.len() == bytes, "the artifact changed")
}

/// Each level has the same text, so ten times the levels are ten times the bytes.
async fn nesting(levels: usize) -> Outcome {
    let level = |inner| Map::from_iter([("inner".into(), inner), ("text".into(), "x".repeat(1000).into())]).into();
    let deep = (0..levels).fold(Value::Null, |inner, _| level(inner));
    let message = Message::new("Go.").context(MessageContext::new().with("deep", deep.clone()));
    turn(Model::calling([vec![call("fill", deep)]]), message).await.map(drop)
}

enum Waiting {
    ForTheLast,
    ForEach,
}

async fn queue(messages: usize, waiting: Waiting) -> Outcome {
    let (session, mut receipts) = (session(Model::default()).await?, Vec::new());
    session.kill().await?;
    for _ in 0..messages {
        receipts.push(session.submit("x".repeat(1000)).await?);
    }
    session.resume().await?;
    let first = if matches!(waiting, Waiting::ForEach) { 0 } else { messages - 1 };
    try_join_all(receipts[first..].iter().map(|receipt| session.wait(receipt))).await?;
    Ok(())
}

async fn calls(count: usize) -> Outcome {
    turn(Model::calling([(0..count).map(|n| call("fill", json!({"n": n}))).collect()]), "Go.").await.map(drop)
}

/// The sender's wait is the reader.
async fn deltas(words: usize) -> Outcome {
    turn(Model { words, ..Model::default() }, "Go.").await.map(drop)
}

async fn notes_by_model(edits: usize) -> Outcome {
    let round = |n| {
        let steps = vec![json!({"text": format!("Step of revision {n}")}); 10];
        vec![call("write_scratch", json!({"text": format!("{n:050}")})), call("write_plan", json!({"steps": steps}))]
    };
    let notes = turn(Model::calling((0..edits / 2).map(round)), "Go.").await?.layers().scratch().read().await?;
    require(notes.value.lines().count() == edits / 2, "an edit was refused")
}

async fn notes_by_host(edits: usize) -> Outcome {
    let session = session(Model::default()).await?;
    let (scratch, mut seen) = (session.layers().scratch(), Seq(0));
    for n in 0..edits {
        seen = scratch.append(&format!("{n:030}"), seen).await?;
    }
    Ok(())
}

async fn artifacts_by_model(count: usize) -> Outcome {
    let round = |n: usize| vec![call("save_artifact", json!({"name": n.to_string(), "content": "text"}))];
    let session = turn(Model::calling((0..count).map(round)), "Go.").await?;
    require(session.layers().artifacts().await?.len() == count, "an artifact was refused")
}

async fn artifacts_by_host(count: usize) -> Outcome {
    let session = session(Model::default()).await?;
    for n in 0..count {
        session.layers().save_artifact(&n.to_string(), b"text", Seq(0)).await?;
    }
    Ok(())
}

/// A server whose response comes in pieces the size of a packet.
struct Canned(Bytes);

#[async_trait]
impl Transport for Canned {
    async fn send(&self, _: Request<Bytes>) -> Result<Response<Body>> {
        let pieces: Vec<_> = self.0.chunks(1400).map(|piece| Ok(self.0.slice_ref(piece))).collect();
        Ok(Response::new(Box::pin(stream::iter(pieces))))
    }
}

fn event(delta: Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))
}

async fn decode(events: String) -> Outcome {
    let provider = OpenAiChat::new("http://127.0.0.1").transport(Canned((events + "data: [DONE]\n\n").into()));
    let reply = provider.respond(ModelRequest::new("any", vec![ModelMessage::user("Go.")]), Deltas::default()).await?;
    require(!reply.blocks.is_empty(), "the reply is empty")
}

fn fragment(index: usize, function: Value) -> String {
    event(json!({"tool_calls": [{"index": index, "function": function}]}))
}

async fn streamed_text(events: usize) -> Outcome {
    decode(event(json!({"content": "word "})).repeat(events)).await
}

async fn streamed_line(bytes: usize) -> Outcome {
    decode(event(json!({"content": "x".repeat(bytes)}))).await
}

/// From a server that repeats the name in each piece, so that any of them might begin another call.
async fn streamed_arguments(pieces: usize) -> Outcome {
    let piece = |text: &str| fragment(0, json!({"name": "fill", "arguments": text}));
    decode([piece(r#"{"rows":[{}"#), piece(r#",{"a":1}"#).repeat(pieces), piece("]}")].concat()).await
}

async fn streamed_calls(count: usize) -> Outcome {
    decode((0..count).map(|index| fragment(index, json!({"name": "fill", "arguments": "{}"}))).collect()).await
}
