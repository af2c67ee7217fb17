//! Tables as Markdown. The converter's own handler pads every cell, and drops row headings.

use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

const MAX_SPAN: usize = 20;

struct Cell {
    markdown: String,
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
    Some(format!("\n\n{}\n\n", format!("{}\n\n{body}", table.caption.trim()).trim()).into())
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

    fn is_layout(&self) -> bool {
        let holds_blocks = || self.rows.iter().flatten().any(|cell| cell.markdown.contains("\n\n"));
        self.rows.len() < 2 || (!self.has_headings && holds_blocks())
    }

    fn paragraphs(&self) -> String {
        let cells = self.rows.iter().flatten().map(|cell| cell.markdown.as_str());
        cells.filter(|markdown| !markdown.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    fn grid(&self) -> String {
        let width = |row: &Vec<Cell>| row.iter().map(|cell| cell.span).sum::<usize>();
        let columns = self.rows.iter().map(width).max().unwrap_or_default();
        let mut grid = String::new();
        for (index, row) in self.rows.iter().enumerate() {
            for cell in row {
                let line = cell.markdown.split_whitespace().collect::<Vec<_>>().join(" ");
                grid += &format!("| {} {}", line.replace("\\|", "|").replace('|', "\\|"), "|  ".repeat(cell.span - 1));
            }
            if index == 0 {
                grid += &format!("{}|\n{}", "|  ".repeat(columns - width(row)), "|---".repeat(columns));
            }
            grid += "|\n";
        }
        grid
    }
}
