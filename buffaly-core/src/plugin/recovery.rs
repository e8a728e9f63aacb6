//! The evidence for picking work up again.

use std::fmt;

use serde::Serialize;

/// Where a session's work stands, from [`Session::recover`](crate::Session::recover). It displays as Markdown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Recovery {
    /// In order: `Session`, `Plan`, `Scratch`, `Tasks`, `Target files`, `Artifacts`, `Timeline`,
    /// `Logs`, `Git`, `Unfinished calls` and `Next step`. A later release may add more, so find one by its title.
    pub sections: Vec<Section>,
}

/// One part of a [`Recovery`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Section {
    /// Its heading.
    pub title: String,
    /// What was found, which is empty if nothing was.
    pub text: String,
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Section { title, text } in &self.sections {
            // Quoting keeps the headings of a Plan or a file apart from ours.
            let quoted: Vec<_> = text.lines().map(|line| format!("> {line}").trim_end().to_owned()).collect();
            writeln!(
                f,
                "## {title}\n\n{}\n",
                if quoted.is_empty() { "Nothing.".to_owned() } else { quoted.join("\n") }
            )?;
        }
        Ok(())
    }
}
