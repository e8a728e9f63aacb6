//! Lining up a table's columns.

use std::ops::Range;

use anstyle::Style;
use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

use super::looks::Looks;

pub(super) struct Table {
    alignments: Vec<Alignment>,
    rows: Vec<Row>,
}

struct Row {
    line: Range<usize>,
    cells: Vec<Range<usize>>,
}

impl Table {
    pub(super) fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, rows: Vec::new() }
    }

    pub(super) fn add_row(&mut self, line: Range<usize>) {
        self.rows.push(Row { line, cells: Vec::new() });
    }

    /// The parser fills up a short row with cells that lie beyond it.
    pub(super) fn add_cell(&mut self, cell: Range<usize>) {
        if let Some(row) = self.rows.last_mut().filter(|row| cell.end <= row.line.end) {
            row.cells.push(cell);
        }
    }

    /// The padding takes the place of the bars between the cells.
    pub(super) fn lay_out(self, looks: &mut Looks) {
        let width = |looks: &Looks, cell: &Range<usize>| looks.runs(cell.clone()).iter().map(|run| run.1.width()).sum();
        let widest = |column| self.rows.iter().filter_map(|row| Some(width(looks, row.cells.get(column)?))).max();
        let widths: Vec<usize> = (0..self.alignments.len()).map(|column| widest(column).unwrap_or(0)).collect();
        for row in &self.rows {
            let (mut from, mut gap) = (row.line.start, String::new());
            for ((cell, room), alignment) in row.cells.iter().zip(&widths).zip(&self.alignments) {
                let spare = room - width(looks, cell);
                let before = match alignment {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                looks.replace(from..cell.start, gap + &" ".repeat(before));
                (from, gap) = (cell.end, " ".repeat(spare - before) + " │ ");
            }
            // Cells that the heading has no column for stay as they are written.
            if looks.source[from..row.line.end].trim() == "|" {
                looks.replace(from..row.line.end, String::new());
            }
        }
        let Some(Row { line: heading, .. }) = self.rows.first() else { return };
        looks.paint(heading.clone(), Style::new().bold());
        let below = &looks.source[heading.end..];
        if let Some(start) = below.find(['|', '-', ':']) {
            let end = below[start..].find(['\r', '\n']).map_or(below.len(), |length| start + length);
            let rule: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            looks.replace(heading.end + start..heading.end + end, rule.join("─┼─"));
        }
    }
}
