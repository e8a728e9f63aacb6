//! What a patch says about one file, whichever format it came in.

pub(super) struct Section {
    pub(super) path: String,
    pub(super) action: Action,
    pub(super) hunks: Vec<Hunk>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Action {
    Add,
    Update,
    /// To this path, with any hunks applied.
    Move(String),
    Delete,
}

#[derive(Clone, Default)]
pub(super) struct Hunk {
    /// The starts of lines that lead to it, outermost first, such as those of a class and a method.
    pub(super) anchors: Vec<String>,
    /// Where a unified diff says that it starts.
    pub(super) line_number: Option<usize>,
    pub(super) lines: Vec<(Mark, String)>,
    pub(super) is_at_end: bool,
    /// Whether the file is to end in a line break, where the patch says.
    pub(super) final_break: Option<bool>,
    /// Empty lines with no mark. They belong to the hunk only if more of it follows.
    blanks: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Kept,
    Removed,
    Added,
}

impl Section {
    pub(super) fn new(path: impl Into<String>, action: Action) -> Self {
        Self { path: path.into(), action, hunks: Vec::new() }
    }

    /// Takes a line that starts with `@@`. Several in a row lead to one hunk.
    pub(super) fn start_hunk(&mut self, header: &str) {
        if self.hunks.last().is_none_or(|hunk| !hunk.lines.is_empty()) {
            self.hunks.push(Hunk::default());
        }
        let Some(hunk) = self.hunks.last_mut() else { return };
        let header = header.trim_matches('@').trim();
        let range = header.strip_prefix('-').and_then(|range| range.split([',', ' ']).next());
        hunk.line_number = range.and_then(|number| number.parse().ok());
        // The counts are not read, since models miscount.
        if hunk.line_number.is_none() && !header.trim_matches('.').is_empty() {
            hunk.anchors.push(header.to_owned());
        }
    }

    /// Takes a line of a hunk. One with no mark counts as kept, which is safe because the file must have it.
    pub(super) fn push(&mut self, line: &str) -> Result<(), &'static str> {
        if self.hunks.is_empty() {
            self.hunks.push(Hunk::default());
        }
        let Some(hunk) = self.hunks.last_mut() else { return Ok(()) };
        let (mark, text) = match line.split_at_checked(1) {
            Some(("+", text)) => (Mark::Added, text),
            Some(("-", text)) => (Mark::Removed, text),
            Some((" ", text)) => (Mark::Kept, text),
            _ if line.starts_with("\\ No newline") => {
                hunk.is_at_end = true;
                hunk.final_break = Some(hunk.lines.last().is_some_and(|(mark, _)| *mark == Mark::Removed));
                return Ok(());
            }
            _ if line.is_empty() => {
                hunk.blanks += usize::from(!hunk.lines.is_empty());
                return Ok(());
            }
            _ => (Mark::Kept, line),
        };
        let blank = match (&self.action, mark) {
            (Action::Add, Mark::Added) => Mark::Added,
            (Action::Add, _) => return Err("belongs to a new file, so it must start with +"),
            (Action::Delete, Mark::Removed) => Mark::Removed,
            (Action::Delete, _) => return Err("belongs to a file that is deleted, which needs no lines"),
            _ => Mark::Kept,
        };
        hunk.lines.extend(std::iter::repeat_n((blank, String::new()), std::mem::take(&mut hunk.blanks)));
        hunk.lines.push((mark, text.to_owned()));
        Ok(())
    }
}

impl Hunk {
    /// The lines that the file must have.
    pub(super) fn old_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|(mark, _)| *mark != Mark::Added).map(|(_, text)| text.as_str())
    }

    pub(super) fn marked(&self, wanted: Mark) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(move |(mark, _)| *mark == wanted).map(|(_, text)| text.as_str())
    }
}

/// Names a line of the patch, by its index.
pub(super) fn fault(index: usize, line: &str, problem: &str) -> String {
    let start: String = line.chars().take(80).collect();
    format!("Line {} of the patch, `{start}`, {problem}.", index + 1)
}

pub(super) fn looks_like_a_hunk(line: &str) -> bool {
    line.starts_with(['+', '-']) || line.starts_with("@@")
}
