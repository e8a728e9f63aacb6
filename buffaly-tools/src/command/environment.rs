//! The variables that commands do not inherit.

use std::{collections::BTreeMap, ffi::OsString};

use buffaly_core::secrets::is_credential_variable;

/// Model vendors' credentials whose names do not end in `_API_KEY`.
const VENDOR_TOKENS: &[&str] = &[
    "ANTHROPIC_ADMIN_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_OPENAI_KEY",
    "HF_TOKEN",
    "HUGGINGFACEHUB_API_TOKEN",
    "HUGGING_FACE_HUB_TOKEN",
    "OPENAI_ADMIN_KEY",
    "REPLICATE_API_TOKEN",
];

/// The names in this process's environment to withhold, given those that the host added.
pub(crate) fn withheld(hidden: &[OsString]) -> impl Iterator<Item = OsString> {
    std::env::vars_os().map(|(name, _)| name).filter(|name| {
        let upper = name.to_string_lossy().to_ascii_uppercase();
        upper.starts_with("BUFFALY_")
            || upper.ends_with("_API_KEY")
            || VENDOR_TOKENS.contains(&upper.as_str())
            || hidden.iter().any(|hidden| hidden.eq_ignore_ascii_case(name))
    })
}

/// The environment of a confined command. Scrubbing finds a credential only as it is written, so that gets none at all.
pub(super) fn harmless(hidden: &[OsString]) -> BTreeMap<OsString, OsString> {
    let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
    withheld(hidden).for_each(|name| _ = variables.remove(&name));
    variables.retain(|name, value| !is_credential_variable(&name.to_string_lossy(), &value.to_string_lossy()));
    variables
}
