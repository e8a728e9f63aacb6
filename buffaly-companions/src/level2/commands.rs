//! Telling by its words whether a command or a tool is a check.

/// Words that mark a program, a runner's subcommand or a tool as a check.
const CHECK_WORDS: &str = "build check clippy compile ctest eslint jest lint mypy nextest phpunit pyright pytest rspec \
                           test tests tox tsc typecheck unittest validate verify vet vitest";
/// Programs whose first arguments say what they run.
const RUNNERS: &str = "bazel bun bundle cargo cmake deno dotnet go gradle gradlew just make mix mvn node npm npx \
                       pnpm poetry python python3 rake ruff swift terraform uv yarn";
/// A tool such as `check_in` or `build_order` does something else, so fewer words mark a tool.
const CHECK_VERBS: &str = "lint test typecheck validate verify";
/// Programs that run the rest of their arguments.
const WRAPPERS: &str = "command env nice nohup stdbuf sudo time timeout xvfb-run";
/// A runner's subcommands after which a check's name is only a package.
const INSTALLS: &str = "add get i install new remove uninstall update";
const SHELLS: &str = "bash sh zsh";

/// One command of a shell line, and whether the line fails if it does.
struct Part {
    words: Vec<String>,
    decides: bool,
}

pub(crate) fn looks_like_check(command: &str) -> bool {
    parts(command).iter().any(|part| is_check(&part.words))
}

/// Whether a check in the line can fail while the line succeeds, as in `cargo test | tail`.
pub(super) fn hides_failure(command: &str) -> bool {
    let is_strict = command.contains("pipefail") || command.contains("set -e");
    !is_strict && parts(command).iter().any(|part| is_check(&part.words) && !part.decides)
}

pub(crate) fn is_named_like_check(tool: &str) -> bool {
    match tool.split_once(['_', '-']).unwrap_or((tool, "")) {
        ("run", rest) => has_check_word(rest),
        (verb, _) => is_among(CHECK_VERBS, verb),
    }
}

/// Splits a line at its operators, with quoted text as one word.
fn parts(command: &str) -> Vec<Part> {
    // What follows `<<` is a file's content.
    let line = command
        .split("<<")
        .next()
        .unwrap_or_default()
        .trim()
        .trim_end_matches(';')
        .replace(">&", ">")
        .replace("&>", ">");
    let (mut parts, mut words, mut word, mut quote) = (Vec::<Part>::new(), Vec::new(), String::new(), None);
    let mut characters = line.chars().peekable();
    loop {
        let next = characters.next();
        match (next, quote) {
            (Some(next), Some(open)) if next == open => quote = None,
            (Some(next @ ('"' | '\'')), None) => quote = Some(next),
            (Some(next), _) if quote.is_some() || !(next.is_whitespace() || "&;|".contains(next)) => word.push(next),
            _ => {
                words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
                if !matches!(next, None | Some('&' | ';' | '|' | '\n')) || words.is_empty() && next.is_some() {
                    continue;
                }
                parts.push(Part { words: std::mem::take(&mut words), decides: true });
                match next {
                    None => return parts,
                    Some('&') if characters.next_if_eq(&'&').is_some() => {}
                    // A pipe hides only the command before it.
                    Some('|') if characters.peek() != Some(&'|') => {
                        parts.last_mut().into_iter().for_each(|part| part.decides = false)
                    }
                    Some(_) => parts.iter_mut().for_each(|part| part.decides = false),
                }
            }
        }
    }
}

fn is_check(words: &[String]) -> bool {
    let is_preamble = |word: &&str| {
        word.contains('=')
            || is_among(WRAPPERS, word)
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    };
    let mut words = words.iter().map(String::as_str).skip_while(is_preamble);
    match words.next().and_then(|path| path.rsplit(['/', '\\']).next()) {
        None | Some("test") => false,
        Some(shell) if is_among(SHELLS, shell) => {
            words.find(|word| !word.starts_with('-')).is_some_and(looks_like_check)
        }
        Some(runner) if is_among(RUNNERS, runner) => {
            let words = words.filter(|word| !word.starts_with(['-', '+']) && !is_among("run exec", word));
            words
                .take(3)
                .take_while(|word| !is_among(INSTALLS, word))
                .any(|word| !word.contains(' ') && has_check_word(word))
        }
        Some(program) => has_check_word(program),
    }
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn has_check_word(name: &str) -> bool {
    name.split(|next: char| !next.is_alphanumeric()).any(|word| is_among(CHECK_WORDS, word))
}
