//! Parses a notebook into cells that know both how they are shown and where they lie in the JSON.

use serde::Deserialize;
use serde_json::value::RawValue;
use toolyard_protocol::Secrets;

use super::outputs::{self, Multiline};
use crate::documents::document::{Document, DocumentError};
use crate::fuzzy::BOM;

/// Bounds the memory that parsing takes. No editor opens a notebook of this many cells.
const MAX_CELLS: usize = 50_000;

pub(super) struct Notebook<'a> {
    /// The whole file. Every other piece of JSON here is a slice of it.
    pub(super) json: &'a str,
    pub(super) cells: Vec<Cell<'a>>,
    /// Whether the format's version requires each cell to have an id.
    pub(super) has_cell_ids: bool,
}

pub(super) struct Cell<'a> {
    pub(super) json: &'a str,
    /// The JSON of the cell's source, which is a string or a list of lines.
    pub(super) source_json: Option<&'a str>,
    /// `code`, `markdown` or `raw`.
    pub(super) kind: String,
    pub(super) source: String,
    /// The lines that show the cell's outputs.
    pub(super) shown_outputs: String,
}

#[derive(Deserialize)]
struct StoredNotebook<'a> {
    #[serde(borrow)]
    cells: Vec<&'a RawValue>,
    nbformat_minor: Option<u32>,
}

#[derive(Deserialize)]
struct StoredCell<'a> {
    cell_type: Option<String>,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    #[serde(borrow)]
    outputs: Option<Vec<&'a RawValue>>,
}

/// Reads the view of a notebook.
pub(in crate::documents) fn read(bytes: &[u8], secrets: &Secrets) -> Result<Document, DocumentError> {
    let json = std::str::from_utf8(bytes).map_err(DocumentError::damaged)?;
    Ok(Document { text: Notebook::parse(json, secrets)?.view(), notes: Vec::new() })
}

impl<'a> Notebook<'a> {
    /// Parses a notebook. `secrets` are masked in its outputs, so that cutting a long one cannot split them.
    pub(super) fn parse(json: &'a str, secrets: &Secrets) -> Result<Self, DocumentError> {
        let stored: StoredNotebook =
            serde_json::from_str(json.trim_start_matches(BOM)).map_err(DocumentError::damaged)?;
        if stored.cells.len() > MAX_CELLS {
            return Err(DocumentError::TooLarge(format!("it has more than {MAX_CELLS} cells")));
        }
        let cells: Result<_, _> = stored.cells.iter().map(|cell| Cell::parse(cell.get(), secrets)).collect();
        let has_cell_ids = stored.nbformat_minor.is_some_and(|minor| minor >= 5);
        Ok(Self { json, cells: cells.map_err(DocumentError::damaged)?, has_cell_ids })
    }

    pub(super) fn view(&self) -> String {
        let sections = (1..).zip(&self.cells).map(|(number, cell)| format!("{}\n{}", cell.header(number), cell.body()));
        sections.collect()
    }
}

impl<'a> Cell<'a> {
    fn parse(json: &'a str, secrets: &Secrets) -> serde_json::Result<Self> {
        let stored: StoredCell = serde_json::from_str(json)?;
        let source_json = stored.source.map(RawValue::get);
        let Multiline(source) = serde_json::from_str(source_json.unwrap_or("[]"))?;
        Ok(Self {
            json,
            source_json,
            kind: stored.cell_type.unwrap_or_else(|| "unknown".to_owned()),
            source,
            shown_outputs: outputs::show(&stored.outputs.unwrap_or_default(), secrets),
        })
    }

    pub(super) fn header(&self, number: usize) -> String {
        format!("# %% cell {number} ({})", self.kind)
    }

    /// The source as the view has it, without the blank space at its end.
    pub(super) fn shown_source(&self) -> &str {
        self.source.trim_end()
    }

    /// The lines of the view below the cell's header.
    pub(super) fn body(&self) -> String {
        format!("{}\n{}", self.shown_source(), self.shown_outputs)
    }
}

/// What a line such as `# %% cell 2 (code)` says.
pub(super) struct Header<'a> {
    /// The cell's number, which the header of a new cell may leave out.
    pub(super) number: Option<usize>,
    pub(super) kind: &'a str,
}

/// Returns `None` if the line does not have the form of a header.
pub(super) fn parse_header(line: &str) -> Option<Header<'_>> {
    let (number, kind) = line.trim_end().strip_prefix("# %% cell")?.strip_suffix(')')?.split_once('(')?;
    if number.split_whitespace().count() > 1 {
        return None;
    }
    Some(Header { number: number.trim().parse().ok(), kind })
}
