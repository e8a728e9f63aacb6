//! Joining turns to the host's OpenTelemetry traces, through the `traceparent` that each message stores.
//!
//! Without the feature `opentelemetry` nothing here does anything.

use tracing::Span;

use crate::plugin::Scope;
use crate::record::Relation;
use crate::record::entry::{Body, Entry, Origin};

/// The `traceparent` of the span that the caller is in.
pub(super) fn current() -> Option<String> {
    otel::name(&Span::current())
}

/// Makes a turn's span the child of its sender's, and gives its own `traceparent`. The span must not have been entered.
///
/// A review or a schedule's turn is no part of the request that led to it, so it begins a trace.
pub(super) fn join(span: &Span, scope: &Scope) -> Option<String> {
    let sender = scope.context().trace_parent.as_deref();
    let is_apart = scope.lineage.is(Relation::Companion) || matches!(scope.origin, Some(Origin::Schedule { .. }));
    otel::set_parent(span, sender.filter(|_| !is_apart));
    if is_apart || scope.lineage.parent().is_some() {
        otel::link(span, sender);
    }
    for steering in scope.steering() {
        otel::link(span, steering.trace_parent.as_deref());
    }
    otel::name(span)
}

/// Links a turn to the sender of a message that steers it.
pub(super) fn link_sender(span: &Span, entry: &Entry) {
    if let Body::Input(input) = &entry.body {
        otel::link(span, input.context.trace_parent.as_deref());
    }
}

#[cfg(feature = "opentelemetry")]
mod otel {
    use opentelemetry::Context;
    use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
    use tracing::Span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    pub(super) fn name(span: &Span) -> Option<String> {
        let context = span.context();
        let own = Some(context.span().span_context().clone()).filter(SpanContext::is_valid)?;
        Some(format!("00-{}-{}-{:02x}", own.trace_id(), own.span_id(), own.trace_flags() & TraceFlags::SAMPLED))
    }

    /// With none, or one that is malformed, the span is the root of a trace.
    pub(super) fn set_parent(span: &Span, parent: Option<&str>) {
        let context = parent.and_then(parse).map(|parent| Context::new().with_remote_span_context(parent));
        // It fails only if the host has no OpenTelemetry layer.
        let _ = span.set_parent(context.unwrap_or_default());
    }

    pub(super) fn link(span: &Span, other: Option<&str>) {
        if let Some(other) = other.and_then(parse) {
            span.add_link(other);
        }
    }

    fn parse(traceparent: &str) -> Option<SpanContext> {
        let mut fields = traceparent.trim().split('-');
        let mut next = |digits| fields.next().filter(|field| field.len() == digits);
        let (_version, trace, span) = (next(2)?, TraceId::from_hex(next(32)?).ok()?, SpanId::from_hex(next(16)?).ok()?);
        let flags = TraceFlags::new(u8::from_str_radix(next(2)?, 16).ok()?) & TraceFlags::SAMPLED;
        Some(SpanContext::new(trace, span, flags, true, TraceState::default())).filter(SpanContext::is_valid)
    }
}

#[cfg(not(feature = "opentelemetry"))]
mod otel {
    use tracing::Span;

    pub(super) fn name(_: &Span) -> Option<String> {
        None
    }

    pub(super) fn set_parent(_: &Span, _: Option<&str>) {}

    pub(super) fn link(_: &Span, _: Option<&str>) {}
}
