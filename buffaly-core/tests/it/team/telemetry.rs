//! Traces in the OpenTelemetry SDK, and metrics in a recorder.

use buffaly_core::{Message, MessageContext};
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use opentelemetry::trace::{SpanId, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use super::*;

fn attribute(span: &SpanData, name: &str) -> String {
    let found = span.attributes.iter().find(|attribute| attribute.key.as_str() == name);
    found.map(|attribute| attribute.value.to_string()).unwrap_or_default()
}

fn links(span: &SpanData) -> Vec<SpanId> {
    span.links.iter().map(|link| link.span_context.span_id()).collect()
}

#[test]
fn a_turn_is_the_child_of_its_senders_span_in_another_process_and_its_team_is_linked() {
    simulate(async |world| {
        let exporter = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("host"));
        // With one subscriber alone, `tracing` would cache what the threads of other tests say of a span.
        let _other = tracing::Dispatch::new(tracing_subscriber::registry());
        let _default = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
        let worker = with_db(world, lead(world).companion(always(Handling::ask("Look."))), db(world)).await;
        world.respond(|request| match request.model.as_str() {
            "db" => {
                let mut reply = ModelReply::text("OK.");
                (reply.usage.cache_write_tokens, reply.usage.microdollars) = (Some(40), Some(1500));
                Step::reply(reply)
            }
            _ => obedient(request),
        });
        let session = world.client().await.runtime.session(("a/b", "c"), "agent").await.unwrap();

        let first =
            submit(&session, play(json!([[ask_db("Hi.", true)]]))).instrument(tracing::info_span!("first")).await;
        submit(&session, "Next.").instrument(tracing::info_span!("second")).await;
        let given = MessageContext::new().trace_parent("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
        submit(&session, Message::new("Given.").context(given)).await;
        submit(&session, Message::new("Junk.").context(MessageContext::new().trace_parent("00-é-x"))).await;
        session.wait(&first).await.unwrap();
        worker.runtime.until_idle().await.unwrap();
        worker.runtime.shutdown().await;

        let spans = exporter.get_finished_spans().unwrap();
        let named = |name: &str| spans.iter().filter(|span| span.name == name).collect::<Vec<_>>();
        let (mut turns, child, review) =
            (named("invoke_agent agent"), named("invoke_agent db")[0], named("invoke_agent watch")[0]);
        let (id, trace) =
            (|span: &SpanData| span.span_context.span_id(), |span: &SpanData| span.span_context.trace_id());
        // The first turn waits for its child, and so has two stretches.
        let resumed = turns.remove(1);
        for (span, parent) in [
            (resumed, named("first")[0]),
            (turns[0], named("first")[0]),
            (turns[1], named("second")[0]),
            (child, turns[0]),
            (named("chat db")[0], child),
        ] {
            assert_eq!((span.parent_span_id, trace(span)), (id(parent), trace(parent)), "{}", span.name);
        }
        assert_ne!(trace(turns[0]), trace(turns[1]));
        assert_eq!(turns[2].parent_span_id.to_string(), "b7ad6b7169203331");
        assert_eq!([turns[3].parent_span_id, review.parent_span_id], [SpanId::INVALID; 2]);
        assert_eq!([links(child), links(review)], [[id(turns[0])], [id(resumed)]]);
        let names = [
            "gen_ai.conversation.id",
            "buffaly.tenant",
            "buffaly.cost.usd",
            "gen_ai.usage.cache_creation.input_tokens",
        ];
        for span in [child, named("chat db")[0]] {
            assert_eq!(names.map(|name| attribute(span, name)), ["a%2Fb/c/db", "a/b", "0.0015", "40"]);
        }
    });
}

#[test]
fn requests_commits_the_queue_and_approvals_are_measured() {
    let recorder: &'static _ = Box::leak(Box::new(DebuggingRecorder::new()));
    simulate(async move |world| {
        std::mem::forget(metrics::set_default_local_recorder(recorder));
        let Process { session, .. } =
            world.start_with(|builder| builder.profile(lead(world)).measure_backlog(SECOND)).await;
        for text in [play(json!([[["pay", {}]]])), "One.".into(), "Two.".into()] {
            submit(&session, text).await;
        }
        tokio::time::sleep(5 * SECOND).await;

        let measured = recorder.snapshotter().snapshot().into_vec();
        let values = |name: &str| {
            let named = measured.iter().filter(|(key, ..)| key.key().name() == name);
            let values = named.flat_map(|(.., value)| match value {
                DebugValue::Histogram(values) => values.iter().map(|value| value.0).collect(),
                DebugValue::Gauge(value) => vec![value.0],
                DebugValue::Counter(_) => Vec::new(),
            });
            values.collect::<Vec<_>>()
        };
        assert_eq!(values("gen_ai.client.token.usage"), [90.0, 10.0]);
        assert_eq!(values("gen_ai.client.operation.duration")[0].round(), 1.0);
        assert_eq!([values("buffaly.queue.depth"), values("buffaly.approvals.waiting")], [[2.0], [1.0]]);
        assert!(values("buffaly.commit.duration").len() >= 2);
    });
}
