//! Arguments that are free text, and so may begin with a dash.

/// Takes `- item` and `-5`. A word such as `--jsno` is more likely a mistyped flag than something to send
/// to a model, so it is text only after `--`, or after a flag's `=`.
pub(super) fn text(given: &str) -> Result<String, String> {
    let stands_alone = || std::env::args_os().take_while(|word| word != "--").any(|word| word == given);
    if is_like_a_flag(given) && stands_alone() {
        return Err("it looks like a flag. If it is text, put `--` before it, or join it to its flag with `=`".into());
    }
    Ok(given.to_owned())
}

fn is_like_a_flag(given: &str) -> bool {
    let Some(rest) = given.strip_prefix("--").or(given.strip_prefix('-')) else { return false };
    let name = rest.split_once('=').map_or(rest, |(name, _)| name);
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}
