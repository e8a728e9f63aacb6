//! The files that a message names.

use buffaly_core::context::ContextItem;

use crate::confine::Scope;

/// How many words of a message are tried as paths, and how many files are pointed out.
const MOST_TRIED: usize = 32;
const MOST_NAMED: usize = 5;

/// Says which words of a message are paths of files, so that the model neither guesses a folder nor writes blindly.
pub(crate) fn named(scope: &Scope, message: &str) -> Option<ContextItem> {
    let words = message.split(|c: char| c.is_whitespace() || "`\"'“”‘’(),;:?!".contains(c));
    let paths = words.map(|word| word.trim_end_matches('.')).filter(|word| word.contains(['.', '/'])).take(MOST_TRIED);
    let is_file =
        |path: &&str| scope.locate(path).is_ok_and(|place| scope.metadata(&place).is_ok_and(|it| it.is_file()));
    let mut files: Vec<_> = paths.filter(is_file).collect();
    files.sort_unstable();
    files.dedup();
    files.truncate(MOST_NAMED);
    (!files.is_empty()).then(|| ContextItem::reminder(format!("These files exist: {}.", files.join(", "))))
}
