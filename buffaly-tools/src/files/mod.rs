//! The file tools. Each blocks, and so runs on a thread of its own.

mod atomic;
mod diff;
mod difference;
mod edit;
mod faithful;
mod grep;
mod list;
mod media;
mod named;
mod nearby;
mod newest;
pub(crate) mod patch;
mod paths;
mod quote;
mod read;
mod rules;
pub(crate) mod text;
mod walk;
mod widen;
mod write;

pub(crate) use edit::{edit, preview as preview_edit};
pub(crate) use grep::grep;
pub(crate) use list::list;
pub(crate) use named::named;
pub(crate) use newest::newest;
pub(crate) use read::read;
pub(crate) use rules::rules;
pub(crate) use write::{preview as preview_write, write};

/// Bytes of output that, with a note, still reach the model uncut under the runtime's default limits.
pub(crate) const PAGE: usize = 30_000;

/// Appends a remark of the tool's own, on a line of its own.
pub(crate) fn note(output: &mut String, remark: impl AsRef<str>) {
    if !output.is_empty() && !output.ends_with('\n') {
        output.push('\n');
    }
    output.extend(["[", remark.as_ref(), "]\n"]);
}
