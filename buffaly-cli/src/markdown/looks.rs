//! How each byte of a Markdown text is shown. The text keeps its lines and indentation, and only markers are hidden or
//! replaced, so whatever is not understood is still there to read.

use std::{collections::BTreeMap, ops::Range};

use anstyle::{AnsiColor, Effects, Style};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::{Run, table::Table};

const FAINT: Style = Style::new().dimmed();
const CODE: Style = AnsiColor::Cyan.on_default();
const RULE_WIDTH: usize = 40;

pub(super) struct Looks<'a> {
    pub(super) source: &'a str,
    /// For each byte, and nothing for one that is hidden.
    styles: Vec<Option<Style>>,
    /// What stands in the place of the hidden bytes that begin here.
    replacements: BTreeMap<usize, String>,
    /// The first place in the last block whose look later text may change.
    unsettled: Option<usize>,
    /// Where the last outermost block begins.
    last_block: usize,
    /// In a code block, where its code ends so far.
    code_end: Option<usize>,
    table: Option<Table>,
}

impl<'a> Looks<'a> {
    pub(super) fn of(source: &'a str) -> Self {
        let (replacements, unsettled, last_block, code_end, table) = Default::default();
        let styles = vec![Some(Style::new()); source.len()];
        let mut looks = Self { source, styles, replacements, unsettled, last_block, code_end, table };
        let mut depth = 0_usize;
        for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
            if depth == 0 {
                looks.last_block = range.start;
            }
            match event {
                Event::Start(tag) => {
                    depth += 1;
                    looks.start(tag, range);
                }
                Event::End(tag) => {
                    depth -= 1;
                    looks.end(tag, range);
                }
                Event::Text(_) => looks.text(range),
                Event::Code(_) => {
                    looks.paint(range.clone(), CODE);
                    looks.hide_ends(&range, leading(&source[range.clone()], &['`']));
                }
                Event::Rule => {
                    looks.unsettled = None;
                    looks.replace(looks.trimmed(range), "─".repeat(RULE_WIDTH));
                }
                _ => {}
            }
        }
        source.match_indices("\r\n").for_each(|(at, _)| looks.styles[at] = None);
        looks
    }

    /// How much of the text will look the same, whatever follows.
    pub(super) fn settled(&self) -> usize {
        let is_block_over = self.source.ends_with("\n\n") || self.source.ends_with("\n\r\n");
        self.unsettled.filter(|_| !is_block_over).unwrap_or(self.source.len())
    }

    /// Where the text can be cut, with no effect on how the rest is read.
    pub(super) fn last_block(&self) -> usize {
        self.source[..self.last_block].rfind('\n').map_or(0, |end| end + 1)
    }

    pub(super) fn runs(&self, range: Range<usize>) -> Vec<Run> {
        let mut runs = Vec::<Run>::new();
        let mut add = |style, text: &str| match runs.last_mut() {
            Some((last, run)) if *last == style => run.push_str(text),
            _ => runs.push((style, text.to_owned())),
        };
        for (offset, c) in self.source.get(range.clone()).unwrap_or_default().char_indices() {
            let at = range.start + offset;
            if let Some(replacement) = self.replacements.get(&at) {
                add(FAINT, replacement);
            }
            if let Some(style) = self.styles[at] {
                add(style, c.encode_utf8(&mut [0; 4]));
            }
        }
        runs
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) {
        let written = &self.source[range.clone()];
        if matches!(tag, Tag::Paragraph | Tag::Heading { .. } | Tag::Item | Tag::CodeBlock(_) | Tag::HtmlBlock) {
            self.unsettled = None;
        }
        match tag {
            // A heading that is underlined has been shown by the time that is known.
            Tag::Heading { .. } if written.starts_with('#') => {
                self.paint(range.clone(), Style::new().bold().underline());
                self.replace(range.start..range.start + leading(written, &['#', ' ']), String::new());
            }
            Tag::Item if written.trim_start().starts_with(['-', '*', '+']) => {
                let bullet = self.trimmed(range).start;
                self.replace(bullet..bullet + 1, "•".into());
            }
            Tag::CodeBlock(kind) => {
                self.code_end = Some(range.start);
                if let CodeBlockKind::Fenced(language) = kind {
                    let fence = range.start..range.start + leading(written, &['`', '~']);
                    self.code_end = Some(range.start + written.find('\n').unwrap_or(written.len()));
                    self.replace(fence, if language.is_empty() { "───" } else { "─── " }.into());
                }
            }
            // From a model, `2*3*4` and `__init__` are more likely code than emphasis.
            Tag::Emphasis | Tag::Strong if self.before(range.start).is_some_and(|c| c.is_ascii_alphanumeric()) => {}
            Tag::Emphasis => self.emphasise(range, Effects::ITALIC, 1),
            Tag::Strong if written.starts_with('*') => self.emphasise(range, Effects::BOLD, 2),
            // The address is always shown, so that the words cannot disguise it.
            Tag::Link { link_type: LinkType::Inline, .. } => {
                if let Some(middle) = written.rfind("](").map(|offset| range.start + offset) {
                    self.paint(range.start..middle, Style::new().underline());
                    self.replace(range.start..range.start + 1, String::new());
                    self.replace(middle..middle + 1, " ".into());
                }
            }
            Tag::Table(alignments) if written.trim_start().starts_with('|') => {
                (self.table, self.unsettled) = (Some(Table::new(alignments)), Some(range.start));
            }
            Tag::TableHead | Tag::TableRow | Tag::TableCell => {
                let range = self.trimmed(range);
                match (&mut self.table, tag) {
                    (Some(table), Tag::TableCell) => table.add_cell(range),
                    (Some(table), _) => table.add_row(range),
                    (None, _) => {}
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::CodeBlock => {
                let after = self.code_end.take().unwrap_or(range.end).min(range.end);
                if let Some(offset) = self.source[after..range.end].find(['`', '~']) {
                    self.replace(self.trimmed(after + offset..range.end), "───".into());
                }
            }
            TagEnd::Table => {
                if let Some(table) = self.table.take() {
                    table.lay_out(self);
                }
            }
            _ => {}
        }
    }

    fn text(&mut self, range: Range<usize>) {
        if self.code_end.is_some() {
            self.code_end = Some(range.end);
            self.paint(range, CODE);
        } else if self.unsettled.is_none() {
            self.unsettled = range.into_iter().find(|at| self.may_open(*at));
        }
    }

    /// Whether a byte that is plain text so far would be a marker if the right text followed.
    fn may_open(&self, at: usize) -> bool {
        let touches_next = || !self.source[at + 1..].starts_with(char::is_whitespace);
        match self.source.as_bytes()[at] {
            b'`' => true,
            b'*' => touches_next(),
            b'_' => touches_next() && !self.before(at).is_some_and(char::is_alphanumeric),
            b'[' => self.source[at..].split_once(']').is_none_or(|(_, next)| next.is_empty() || next.starts_with('(')),
            b'|' => self.source[..at].trim_end_matches([' ', '>']).chars().next_back().is_none_or(|c| c == '\n'),
            _ => false,
        }
    }

    fn before(&self, at: usize) -> Option<char> {
        self.source[..at].chars().next_back()
    }

    pub(super) fn trimmed(&self, range: Range<usize>) -> Range<usize> {
        let text = &self.source[range.clone()];
        let start = range.end - text.trim_start().len();
        start..start + text.trim().len()
    }

    pub(super) fn paint(&mut self, range: Range<usize>, added: Style) {
        for style in self.styles[range].iter_mut().flatten() {
            *style = (*style | added.get_effects()).fg_color(added.get_fg_color().or(style.get_fg_color()));
        }
    }

    pub(super) fn replace(&mut self, range: Range<usize>, text: String) {
        if !range.is_empty() {
            self.replacements.extend((!text.is_empty()).then_some((range.start, text)));
            self.styles[range].fill(None);
        }
    }

    fn emphasise(&mut self, range: Range<usize>, effect: Effects, marker_width: usize) {
        self.hide_ends(&range, marker_width);
        self.paint(range, Style::new().effects(effect));
    }

    fn hide_ends(&mut self, range: &Range<usize>, width: usize) {
        self.replace(range.start..range.start + width, String::new());
        self.replace(range.end - width..range.end, String::new());
    }
}

/// How many bytes of these characters a text begins with.
fn leading(text: &str, markers: &[char]) -> usize {
    text.len() - text.trim_start_matches(markers).len()
}
