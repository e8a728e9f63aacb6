//! What a model's id tells about the parts of Converse that it takes.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family<'a> {
    /// With the name that Anthropic gives it.
    Claude(&'a str),
    Nova,
    GptOss,
    Other,
}

impl<'a> Family<'a> {
    /// An id is `[geography.]maker.name[-v1:0]`, perhaps at the end of an ARN.
    pub(super) fn of(model: &'a str) -> Self {
        if let Some((_, name)) = model.split_once("anthropic.").filter(|(_, name)| name.starts_with("claude")) {
            let name = name.split(':').next().unwrap_or(name);
            let versioned = name.rsplit_once("-v").filter(|(_, version)| version.parse::<u8>().is_ok());
            Self::Claude(versioned.map_or(name, |(name, _)| name))
        } else if model.contains("amazon.nova") {
            Self::Nova
        } else if model.contains("openai.gpt-oss") {
            Self::GptOss
        } else {
            Self::Other
        }
    }

    pub(super) fn is_claude(self) -> bool {
        matches!(self, Self::Claude(_))
    }

    /// Whether tools and messages may have cache points. A model without a cache refuses them.
    pub(super) fn caches_history(self) -> bool {
        let has_cache = |name: &str| {
            !name.starts_with("claude-3") || ["claude-3-7", "claude-3-5-haiku"].iter().any(|it| name.starts_with(it))
        };
        matches!(self, Self::Claude(name) if has_cache(name))
    }

    /// Whether a cache point may ask for an hour, which began with Claude 4.5.
    pub(super) fn caches_for_an_hour(self) -> bool {
        const EARLIER: [&str; 4] = ["claude-3", "claude-opus-4-1", "claude-opus-4-2025", "claude-sonnet-4-2025"];
        matches!(self, Self::Claude(name) if !EARLIER.iter().any(|earlier| name.starts_with(earlier)))
    }

    pub(super) fn caches_instructions(self) -> bool {
        self.caches_history() || self == Self::Nova
    }

    /// Whether a result may say that its call failed.
    pub(super) fn takes_status(self) -> bool {
        self.is_claude() || self == Self::Nova
    }
}
