//! The words of a command line, if the shell would do nothing with it but split and unquote them.
//!
//! `shlex` knows the shell's quoting, but gives only the words. Whether a character was quoted shows when it is swapped
//! for a text that quoting protects: the words then change in just the same way, or else they change in another.

use std::sync::LazyLock;

use regex::Regex;

/// Each pattern finds characters that the shell acts on. With it comes what they are swapped for.
static PROBES: LazyLock<Result<[(Regex, &str); 2], regex::Error>> = LazyLock::new(|| {
    Ok([
        // Operators, comments and patterns, which any quoting protects. Without that, the space begins a word.
        (Regex::new(r"[;&|<>()\n#*?\[\]{}!]|\B~")?, " _"),
        // Expansions, which double quotes do not protect. Where they would happen, the backslash is taken away.
        (Regex::new(r"[$`]")?, r"\$0"),
    ])
});

/// The program and its arguments, if the line runs that and nothing else.
pub(super) fn words(line: &str) -> Option<Vec<String>> {
    let line = line.trim_matches([' ', '\t', '\n']);
    if line.contains(|c: char| c.is_control() && c != '\n' && c != '\t') || cfg!(windows) && !is_plain_for_cmd(line) {
        return None;
    }
    let words = shlex::split(line)?;
    let is_quoted = |(special, swap): &(Regex, &str)| {
        let expected = words.iter().map(|word| special.replace_all(word, *swap));
        shlex::split(&special.replace_all(line, *swap)).is_some_and(|found| expected.eq(found))
    };
    let is_assignment = words.first()?.contains('=');
    (!is_assignment && PROBES.as_ref().ok()?.iter().all(is_quoted)).then_some(words)
}

/// `cmd` has no quoting that every program reads alike, so only what needs none is understood.
fn is_plain_for_cmd(line: &str) -> bool {
    line.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:=".contains(c))
}

#[cfg(test)]
mod tests {
    #[test]
    fn for_cmd_only_bare_words_are_plain() {
        assert!(super::is_plain_for_cmd("cargo test -p a_b --features=x src/a.rs"));
        for line in ["a %X%", "a ^& b", "a 'b & c'", "a \"b\"", r"a \& b", "a !X!", "a\nb", "a,b"] {
            assert!(!super::is_plain_for_cmd(line), "{line}");
        }
    }
}
