//! Where services that speak Chat Completions differ.

use crate::body::Template;
use crate::server::Server;

/// How one service wants its requests.
#[derive(Debug)]
pub(super) struct Dialect {
    /// Whose entries in the catalogue describe its models.
    pub(super) vendor: &'static str,
    /// OpenAI's reasoning models refuse the older name, and many other servers ignore the newer one.
    pub(super) output_cap: &'static str,
    /// Whether usage must be asked for.
    pub(super) asks_for_usage: bool,
    pub(super) effort: EffortField,
    pub(super) schemas: Schemas,
    pub(super) accepts_id: fn(&str) -> bool,
    /// The least that its models demand. Where a service runs any model under any name, that is alternation.
    pub(super) template: Template,
    pub(super) foreign_calls: ForeignCalls,
    pub(super) documents: Documents,
    /// How the names begin of the models whose prompts it caches only when asked.
    pub(super) caches_when_asked: &'static [&'static str],
    pub(super) cache_key: CacheKey,
}

/// Where a session's cache key goes.
#[derive(Debug, PartialEq)]
pub(super) enum CacheKey {
    /// In `prompt_cache_key` if the server is OpenAI's own, and otherwise nowhere.
    OnlyAtOpenAi,
    Field,
    Header(&'static str),
}

/// Where a reasoning effort goes.
#[derive(Debug)]
pub(super) enum EffortField {
    Flat,
    Nested,
    /// Flat, with a field of its own for no reasoning.
    Switched,
    /// Flat, with a nested switch for no reasoning.
    Toggled,
    /// Flat, and only `none` or `high`.
    Binary,
    /// In the variables of the model's chat template.
    Template,
}

/// When a schema for the answer is enforced.
#[derive(Debug)]
pub(super) enum Schemas {
    Never,
    /// The schema would also forbid calls.
    WithoutTools,
    /// The same for an answer, but the server compiles any schema to a grammar, and so also one that spells calls.
    Grammar,
    /// For the models of which the catalogue says so.
    Listed,
}

/// The kind of part that carries a PDF.
#[derive(Debug, PartialEq)]
pub(super) enum Documents {
    File,
    Url,
}

/// What a service demands in earlier replies, even those that it did not write.
#[derive(Debug, PartialEq)]
pub(super) enum ForeignCalls {
    Nothing,
    Reasoning,
    Signature,
}

pub(super) const PLAIN: Dialect = Dialect {
    vendor: "openai",
    output_cap: "max_tokens",
    asks_for_usage: true,
    effort: EffortField::Flat,
    schemas: Schemas::Never,
    accepts_id: |_| true,
    template: Template::Alternating,
    foreign_calls: ForeignCalls::Nothing,
    documents: Documents::File,
    caches_when_asked: &[],
    cache_key: CacheKey::OnlyAtOpenAi,
};
const OPENAI: Dialect = Dialect {
    output_cap: "max_completion_tokens",
    schemas: Schemas::Listed,
    accepts_id: |id| id.len() <= 40,
    template: Template::Lenient,
    ..PLAIN
};
const GEMINI: Dialect = Dialect {
    vendor: "gemini",
    schemas: Schemas::WithoutTools,
    foreign_calls: ForeignCalls::Signature,
    template: Template::Lenient,
    ..PLAIN
};
pub(super) const DEEPSEEK: Dialect =
    Dialect { vendor: "deepseek", effort: EffortField::Switched, foreign_calls: ForeignCalls::Reasoning, ..PLAIN };
pub(super) const FIREWORKS: Dialect = Dialect { cache_key: CacheKey::Header("x-session-affinity"), ..PLAIN };
pub(super) const GROQ: Dialect = Dialect { vendor: "groq", ..PLAIN };
pub(super) const MISTRAL: Dialect = Dialect {
    vendor: "mistral",
    asks_for_usage: false,
    effort: EffortField::Binary,
    documents: Documents::Url,
    schemas: Schemas::WithoutTools,
    template: Template::Mistral,
    cache_key: CacheKey::Field,
    ..PLAIN
};
pub(super) const OPENROUTER: Dialect = Dialect {
    effort: EffortField::Nested,
    schemas: Schemas::WithoutTools,
    caches_when_asked: &["anthropic/"],
    cache_key: CacheKey::Header("x-session-id"),
    ..PLAIN
};
pub(super) const TOGETHER: Dialect = Dialect { effort: EffortField::Toggled, ..PLAIN };
pub(super) const XAI: Dialect =
    Dialect { vendor: "xai", schemas: Schemas::WithoutTools, cache_key: CacheKey::Header("x-grok-conv-id"), ..PLAIN };
pub(super) const LM_STUDIO: Dialect = Dialect { schemas: Schemas::Grammar, ..PLAIN };
pub(super) const TEMPLATED: Dialect = Dialect { effort: EffortField::Template, ..LM_STUDIO };

const BY_DOMAIN: &[(&str, &Dialect)] = &[
    ("openai.com", &OPENAI),
    ("azure.com", &OPENAI),
    ("generativelanguage.googleapis.com", &GEMINI),
    ("deepseek.com", &DEEPSEEK),
    ("fireworks.ai", &FIREWORKS),
    ("groq.com", &GROQ),
    ("mistral.ai", &MISTRAL),
    ("openrouter.ai", &OPENROUTER),
    ("together.ai", &TOGETHER),
    ("together.xyz", &TOGETHER),
    ("x.ai", &XAI),
];

impl Dialect {
    pub(super) fn must_ask_for_cache(&self, model: &str) -> bool {
        self.caches_when_asked.iter().any(|family| model.starts_with(family))
    }

    pub(super) fn of(server: &Server) -> &'static Self {
        BY_DOMAIN.iter().find(|(domain, _)| server.is_in(domain)).map_or(&PLAIN, |(_, dialect)| dialect)
    }
}
