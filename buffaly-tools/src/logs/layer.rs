//! From an event to a line of the right session's log.

use std::fmt::{self, Write};

use buffaly_core::{SessionId, Timestamp};
use tracing::{
    Event, Metadata, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use super::SessionLogs;
use crate::line::one_line;

const LONGEST_LINE: usize = 8 << 10;

pub(super) struct SessionLayer(pub(super) SessionLogs);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for SessionLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        if !span.scope().any(|span| is_session(span.metadata())) {
            return;
        }
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        span.extensions_mut().replace(fields);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        // Formatting runs the caller's code, which may log, so it happens outside the span's lock.
        let Some(mut fields) = span.extensions().get::<Fields>().cloned() else { return };
        values.record(&mut fields);
        span.extensions_mut().replace(fields);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut within = String::new();
        for span in context.event_scope(event).into_iter().flatten() {
            let extensions = span.extensions();
            let Some(fields) = extensions.get::<Fields>() else { return };
            if !is_session(span.metadata()) {
                within = format!("{}{{{fields}}} {within}", span.name());
                continue;
            }
            // The innermost session owns the event: one session's tool may have started another's runner.
            let session = SessionId::new(fields.get("tenant"), fields.get("key"));
            drop(extensions);
            let metadata = event.metadata();
            match session.map(|session| self.0.log_of(&session)) {
                Ok(log) if is_runtimes(metadata) && metadata.fields().field("erased").is_some() => {
                    self.0.writer.delete(log)
                }
                Ok(log) => self.0.writer.write(log, self.line(event, &within)),
                Err(_) => {}
            }
            return;
        }
    }
}

impl SessionLayer {
    fn line(&self, event: &Event<'_>, within: &str) -> String {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let text = format!("{within}{}: {fields}", event.metadata().target());
        // Escaping or cutting a secret would hide it from the scrubber.
        let text = one_line(&self.0.secrets.scrub_result(&text), LONGEST_LINE);
        format!("{} {} {text}\n", Timestamp::now(), event.metadata().level())
    }
}

/// A host may have spans named `session` too.
fn is_session(span: &Metadata<'_>) -> bool {
    span.name() == "session" && is_runtimes(span)
}

fn is_runtimes(metadata: &Metadata<'_>) -> bool {
    metadata.target().split("::").next() == Some("buffaly_core")
}

/// Values as they were given, without quotes or escapes.
#[derive(Clone, Default)]
struct Fields(Vec<(&'static str, String)>);

impl Fields {
    fn get(&self, name: &str) -> &str {
        self.0.iter().find(|field| field.0 == name).map_or("", |field| &field.1)
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let name = match field.name() {
            "buffaly.turn" => "turn",
            "gen_ai.tool.name" => "tool",
            "gen_ai.tool.call.id" => "call",
            // The rest of the runtime's telemetry would repeat on every line, and can hold whole conversations.
            name if ["gen_ai.", "otel.", "buffaly."].iter().any(|start| name.starts_with(start)) => return,
            name => name,
        };
        let mut text = String::new();
        // `format!` would panic if the value's own formatting failed.
        let _ = write!(text, "{value:?}");
        self.0.retain(|(earlier, _)| *earlier != name);
        self.0.push((name, text));
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, (name, value))| {
            let space = if position == 0 { "" } else { " " };
            if *name == "message" { write!(f, "{space}{value}") } else { write!(f, "{space}{name}={value}") }
        })
    }
}
