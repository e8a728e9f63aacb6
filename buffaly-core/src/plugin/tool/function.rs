//! Tools made from functions of one typed argument.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{IntoToolOutput, Tool, ToolCall, ToolError, ToolOutput, ToolSpec};
use crate::model::ToolDefinition;
use crate::record::{Coverage, Effect};

type Outcome = Result<ToolOutput, ToolError>;
type Previewer = dyn Fn(ToolCall) -> Option<String> + Send + Sync;

/// A [`Tool`] made from a function or closure.
///
/// The function takes its arguments as one `Deserialize + JsonSchema` struct, whose doc comments
/// the model reads, and optionally the [`ToolCall`]; or it takes nothing. It returns
/// `Result<T, ToolError>`, where `T` is [`IntoToolOutput`].
#[derive(Clone, derive_more::Debug)]
#[debug("FnTool {{ spec: {:?}, .. }}", self.spec)]
pub struct FnTool {
    spec: ToolSpec,
    run: Arc<dyn Fn(ToolCall) -> BoxFuture<'static, Outcome> + Send + Sync>,
    check: fn(&ToolCall) -> Result<(), ToolError>,
    preview: Option<Arc<Previewer>>,
}

impl FnTool {
    /// A tool from an async function.
    pub fn new<A, M>(name: impl Into<String>, description: impl Into<String>, handler: impl Handler<A, M>) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
    {
        let handler = Arc::new(handler);
        Self {
            spec: ToolSpec::new(ToolDefinition::new(name, description, schema_of::<A>())),
            run: Arc::new(move |call| {
                let handler = Arc::clone(&handler);
                Box::pin(async move { handler.handle(Invocation(call.parse()?, call)).await })
            }),
            check: |call| call.parse::<A>().map(drop),
            preview: None,
        }
    }

    /// A tool from an async function that also takes the host's state, such as a pool of connections.
    /// Each call gets a clone of it.
    ///
    /// ```
    /// use std::sync::{Arc, atomic::{AtomicU32, Ordering}};
    ///
    /// use buffaly_core::tool::{FnTool, NoArguments, ToolCall, ToolError};
    ///
    /// async fn next_ticket(last: Arc<AtomicU32>, _: NoArguments, _: ToolCall) -> Result<u32, ToolError> {
    ///     Ok(last.fetch_add(1, Ordering::Relaxed) + 1)
    /// }
    ///
    /// let tool = FnTool::with_state("next_ticket", "Draws a ticket number.", Arc::default(), next_ticket);
    /// ```
    pub fn with_state<S, A, T, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        state: S,
        handler: impl Fn(S, A, ToolCall) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        A: DeserializeOwned + JsonSchema + Send + 'static,
        T: IntoToolOutput,
        Fut: Future<Output = Result<T, ToolError>> + Send,
    {
        Self::new(name, description, move |arguments: A, call: ToolCall| handler(state.clone(), arguments, call))
    }

    /// A tool from a function that blocks. Each call gets a thread of its own.
    ///
    /// A thread cannot be aborted: after a timeout or Kill it is detached and its outcome is
    /// unknown. Long work should check [`ToolCall::is_cancelled`].
    pub fn blocking<A, M>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl BlockingHandler<A, M>,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
    {
        let handler = Arc::new(handler);
        Self::new(name, description, move |arguments: A, call: ToolCall| {
            let handler = Arc::clone(&handler);
            on_own_thread(move || handler.handle(Invocation(arguments, call)))
        })
    }

    /// Declares whether a call may run twice. The default is [`Effect::Once`].
    #[must_use]
    pub fn effect(mut self, effect: Effect) -> Self {
        self.spec.effect = effect;
        self
    }

    /// Sets how long a call may run, in place of the profile's limit.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.spec.timeout = Some(timeout);
        self
    }

    /// Makes calls wait for approval, unless a policy says otherwise.
    #[must_use]
    pub fn needs_approval(mut self) -> Self {
        self.spec.needs_approval = true;
        self
    }

    /// Sets how long a call waits for approval before it is closed as not run.
    #[must_use]
    pub fn approval_timeout(mut self, limit: Duration) -> Self {
        self.spec.approval_timeout = Some(limit);
        self
    }

    /// Gives each approval a [preview](Tool::preview). The function may block, since it gets a thread of its own.
    #[must_use]
    pub fn with_preview(mut self, preview: impl Fn(ToolCall) -> Option<String> + Send + Sync + 'static) -> Self {
        self.preview = Some(Arc::new(preview));
        self
    }

    /// Declares which later calls are covered when a person approves one [always](crate::Decision::always).
    #[must_use]
    pub fn coverage(mut self, coverage: Coverage) -> Self {
        self.spec.coverage = coverage;
        self
    }

    /// Declares that the tool is meant to be called again and again, so that repeats are not a loop.
    #[must_use]
    pub fn polling(mut self) -> Self {
        self.spec.polling = true;
        self
    }

    /// Declares that calls neither affect nor depend on the other calls of a reply, so that they run side by side.
    #[must_use]
    pub fn independent(mut self) -> Self {
        self.spec.independent = true;
        self
    }

    /// Says [where calls act](ToolSpec::place).
    #[must_use]
    pub fn place(mut self, place: impl Into<String>) -> Self {
        self.spec.place = Some(place.into());
        self
    }

    /// Adds [words that call for the tool](ToolSpec::cues), such as `"refund"` or `"money back"`.
    #[must_use]
    pub fn cues(mut self, cues: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let cues = cues.into_iter().map(|cue| cue.as_ref().to_lowercase());
        self.spec.cues.extend(cues.filter(|cue| !cue.trim().is_empty()));
        self
    }

    /// Changes the schema that the model reads, as to list values that are known only at run time.
    #[must_use]
    pub fn edit_schema(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.spec.definition.parameters);
        self
    }

    /// Adds a worked example, for small models.
    #[must_use]
    pub fn example(mut self, example: super::Example) -> Self {
        self.spec.examples.push(example);
        self
    }
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, call: ToolCall) -> Outcome {
        (self.run)(call).await
    }

    async fn check(&self, call: &ToolCall) -> Result<(), ToolError> {
        (self.check)(call)
    }

    async fn preview(&self, call: &ToolCall) -> Option<String> {
        let (preview, call) = (Arc::clone(self.preview.as_ref()?), call.clone());
        on_own_thread(move || Ok(preview(call))).await.ok()?
    }
}

/// The arguments of a tool that has none but wants its [`ToolCall`]: `async fn(NoArguments, ToolCall)`.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct NoArguments {}

pub(crate) fn schema_of<A: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    RecursiveTransform(trim).transform(&mut schema);
    // Some servers refuse an object schema that lists no properties at all.
    if schema.get("type") == Some(&json!("object")) && schema.get("properties").is_none() {
        schema.insert("properties".into(), json!({}));
    }
    schema.into()
}

/// Drops what costs tokens and tells a model nothing.
fn trim(schema: &mut Schema) {
    let is_number = |kind: &Value| kind == "integer" || kind == "number";
    let is_numeric = schema
        .get("type")
        .is_some_and(|kind| is_number(kind) || kind.as_array().is_some_and(|kinds| kinds.iter().any(is_number)));
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|key, value| !(key == "format" && is_numeric || key == "description" && value == ""));
    }
}

/// Tokio's blocking pool would hold up the process's exit for as long as a detached call runs.
async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let (runtime, span) = (tokio::runtime::Handle::current(), tracing::Span::current());
    std::thread::Builder::new().name("buffaly-tool".into()).spawn(move || {
        let _context = (runtime.enter(), span.enter());
        let _ = sender.send(std::panic::catch_unwind(AssertUnwindSafe(work)));
    })?;
    receiver.await?.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// What a handler is run with. No other crate can name or make one, which seals the handler traits.
pub struct Invocation<A>(A, ToolCall);

/// An async function that [`FnTool::new`] accepts. `M` only tells the shapes apart. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as a tool",
    note = "a tool is `async fn()`, `async fn(Arguments)` or `async fn(Arguments, ToolCall)`, and returns `Result<T, ToolError>`",
    note = "`Arguments` derives `Deserialize` and `JsonSchema`, `T` is `Serialize` or `ToolOutput`, and the future is `Send`",
    note = "to give it the host's state, use `FnTool::with_state`; for a function that is not async, `FnTool::blocking`"
)]
pub trait Handler<A, M>: Send + Sync + 'static {
    #[doc(hidden)]
    fn handle(&self, invocation: Invocation<A>) -> impl Future<Output = Outcome> + Send;
}

impl<F, Fut, T> Handler<NoArguments, NoArguments> for F
where
    F: Fn() -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<T, ToolError>> + Send,
    T: IntoToolOutput,
{
    async fn handle(&self, _: Invocation<NoArguments>) -> Outcome {
        self().await?.into_tool_output()
    }
}

impl<F, A, Fut, T> Handler<A, ()> for F
where
    F: Fn(A) -> Fut + Send + Sync + 'static,
    A: Send,
    Fut: Future<Output = Result<T, ToolError>> + Send,
    T: IntoToolOutput,
{
    async fn handle(&self, Invocation(arguments, _): Invocation<A>) -> Outcome {
        self(arguments).await?.into_tool_output()
    }
}

impl<F, A, Fut, T> Handler<A, ToolCall> for F
where
    F: Fn(A, ToolCall) -> Fut + Send + Sync + 'static,
    A: Send,
    Fut: Future<Output = Result<T, ToolError>> + Send,
    T: IntoToolOutput,
{
    async fn handle(&self, Invocation(arguments, call): Invocation<A>) -> Outcome {
        self(arguments, call).await?.into_tool_output()
    }
}

/// A function that [`FnTool::blocking`] accepts. `M` only tells the shapes apart. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as a blocking tool",
    note = "a blocking tool is `fn()`, `fn(Arguments)` or `fn(Arguments, ToolCall)`, and returns `Result<T, ToolError>`",
    note = "for an async function, use `FnTool::new`"
)]
pub trait BlockingHandler<A, M>: Send + Sync + 'static {
    #[doc(hidden)]
    fn handle(&self, invocation: Invocation<A>) -> Outcome;
}

impl<F, T> BlockingHandler<NoArguments, NoArguments> for F
where
    F: Fn() -> Result<T, ToolError> + Send + Sync + 'static,
    T: IntoToolOutput,
{
    fn handle(&self, _: Invocation<NoArguments>) -> Outcome {
        self()?.into_tool_output()
    }
}

impl<F, A, T> BlockingHandler<A, ()> for F
where
    F: Fn(A) -> Result<T, ToolError> + Send + Sync + 'static,
    T: IntoToolOutput,
{
    fn handle(&self, Invocation(arguments, _): Invocation<A>) -> Outcome {
        self(arguments)?.into_tool_output()
    }
}

impl<F, A, T> BlockingHandler<A, ToolCall> for F
where
    F: Fn(A, ToolCall) -> Result<T, ToolError> + Send + Sync + 'static,
    T: IntoToolOutput,
{
    fn handle(&self, Invocation(arguments, call): Invocation<A>) -> Outcome {
        self(arguments, call)?.into_tool_output()
    }
}
