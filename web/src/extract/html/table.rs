//! Tables as Markdown. The converter's own handler pads every cell, and drops row headings.

use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

const MAX_SPAN: usize = 20;

struct Cell {
    markdown: String,
    /// How many columns the cell covers.
    span: usize,
}

#[derive(Default)]
struct Table {
    caption: String,
    rows: Vec<Vec<Cell>>,
    has_headings: bool,
}

pub(super) fn convert(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mut table = Table::default();
    table.collect(handlers, element.node);
    table.rows.retain(|row| !row.is_empty());
    let body = if table.is_layout() { table.paragraphs() } else { table.grid() };
    let captioned = format!("{}\n\n{body}", table.caption.trim());
    Some(format!("\n\n{}\n\n", captioned.trim()).into())
}

impl Table {
    fn collect(&mut self, handlers: &dyn Handlers, parent: &Node<'_>) {
        for node in parent.children().iter() {
            let markdown = || handlers.walk_children_content(&node, Context::BLOCK);
            match node.tag_name() {
                Some("thead" | "tbody" | "tfoot") => self.collect(handlers, &node),
                Some("tr") => {
                    self.rows.push(Vec::new());
                    self.collect(handlers, &node);
                }
                Some(tag @ ("th" | "td")) => {
                    self.has_headings |= tag == "th";
                    let span = node.attr("colspan").and_then(|span| span.parse().ok()).unwrap_or(1);
                    if let Some(row) = self.rows.last_mut() {
                        row.push(Cell { markdown: markdown().trim().to_owned(), span: span.clamp(1, MAX_SPAN) });
                    }
                }
                Some("caption") => self.caption.push_str(&markdown()),
                // The text of a table that was too deep to keep its form.
                _ => self.caption.push_str(node.text().as_deref().unwrap_or_default().trim()),
            }
        }
    }

    /// Whether the table only arranges parts of the page, and holds no data.
    fn is_layout(&self) -> bool {
        let holds_blocks = || self.rows.iter().flatten().any(|cell| cell.markdown.contains("\n\n"));
        self.rows.len() < 2 || (!self.has_headings && holds_blocks())
    }

    fn paragraphs(&self) -> String {
        let cells = self.rows.iter().flatten().map(|cell| cell.markdown.as_str());
        cells.filter(|markdown| !markdown.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    fn grid(&self) -> String {
        let mut rows: Vec<Vec<String>> = self.rows.iter().map(|row| columns_of(row)).collect();
        let width = rows.iter().map(Vec::len).max().unwrap_or_default();
        let mut grid = String::new();
        for (index, columns) in rows.iter_mut().enumerate() {
            let is_header = index == 0;
            // Markdown drops any cell that lies beyond the header's last column.
            if is_header {
                columns.resize(width, String::new());
            }
            grid += &format!("| {} |\n", columns.join(" | "));
            if is_header {
                grid += &format!("{}|\n", "|---".repeat(width));
            }
        }
        grid
    }
}

/// The text of each column of a row. A cell that spans several columns leaves the later ones empty.
fn columns_of(row: &[Cell]) -> Vec<String> {
    let mut columns = Vec::new();
    for cell in row {
        let words: Vec<&str> = cell.markdown.split_whitespace().collect();
        // The converter has escaped some of the bars already.
        columns.push(words.join(" ").replace("\\|", "|").replace('|', "\\|"));
        columns.resize(columns.len() + cell.span - 1, String::new());
    }
    columns
}
