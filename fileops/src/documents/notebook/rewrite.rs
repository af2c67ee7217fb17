//! Writes an edited view back into a notebook's JSON. Whatever the edit did not change keeps its bytes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::cells::{Cell, Header, Notebook, parse_header};
use super::outputs::OUTPUT_MARK;

const CELL_KINDS: [&str; 3] = ["code", "markdown", "raw"];
const OUTPUT_WAS_EDITED: &str = "the edit changes or moves a cell's output, which only running the notebook can do. \
    Edit the lines above `# output:`, add a cell just above the next header, or delete a cell together with its output";

/// A header of the edited view, with the lines below it.
struct Section<'a> {
    number: Option<usize>,
    kind: &'a str,
    body: String,
    /// The index of the cell that the section shows, or `None` for a cell that the edit adds.
    cell: Option<usize>,
}

/// The JSON of the notebook whose view is `view`. The error is a clause that says why there is none.
pub(super) fn rewrite(notebook: &Notebook, view: &str) -> Result<String, String> {
    let (Some(first), Some(last)) = (notebook.cells.first(), notebook.cells.last()) else {
        return Err("the notebook has no cells".to_owned());
    };
    let mut sections = split(notebook, view)?;
    match_cells(notebook, &mut sections);

    let start = range_in(notebook.json, first.json).start;
    let end = range_in(notebook.json, last.json).end;
    let margin = space_before(notebook.json, start);
    let mut cells = Vec::new();
    for section in &sections {
        let cell = section.cell.map(|index| &notebook.cells[index]);
        let source = source_of(section, cell)?;
        cells.push(match cell {
            Some(cell) if cell.kind == section.kind && cell.source == source => cell.json.to_owned(),
            Some(cell @ Cell { source_json: Some(old), .. }) if cell.kind == section.kind => {
                with_new_source(cell.json, old, &source)
            }
            _ => {
                let id = notebook.has_cell_ids.then(|| new_id(notebook, cells.len()));
                lay_out(&build_cell(cell, section.kind, &source, id)?, margin)
            }
        });
    }
    let separator = match notebook.cells.get(1) {
        Some(second) => notebook.json[start + first.json.len()..range_in(notebook.json, second.json).start].to_owned(),
        None => format!(",{margin}"),
    };
    Ok(format!("{}{}{}", &notebook.json[..start], cells.join(&separator), &notebook.json[end..]))
}

/// The JSON of a cell, with `source` in place of the slice `old_source_json`.
fn with_new_source(cell_json: &str, old_source_json: &str, source: &str) -> String {
    let place = range_in(cell_json, old_source_json);
    let new_source_json = source_json(old_source_json, source, space_before_key(cell_json, place.start));
    [&cell_json[..place.start], &new_source_json, &cell_json[place.end..]].concat()
}

/// Cuts the view at its headers.
fn split<'a>(notebook: &Notebook, view: &'a str) -> Result<Vec<Section<'a>>, String> {
    // A cell may hold a line that looks like a header, for instance because someone pasted a view into it.
    let bodies: Vec<String> = notebook.cells.iter().map(Cell::body).collect();
    let lookalikes: HashSet<&str> =
        bodies.iter().flat_map(|body| body.lines()).filter(|line| parse_header(line).is_some()).collect();
    if (1..).zip(&notebook.cells).any(|(number, cell)| lookalikes.contains(cell.header(number).as_str())) {
        return Err("a cell holds a line that looks like another cell's header, so edit the JSON instead".to_owned());
    }
    let mut sections: Vec<Section> = Vec::new();
    for line in view.split_inclusive('\n') {
        let header = parse_header(line).filter(|_| !lookalikes.contains(line.trim_end_matches(['\r', '\n'])));
        match (header, sections.last_mut()) {
            (Some(Header { number, kind }), _) => {
                sections.push(Section { number, kind, body: String::new(), cell: None })
            }
            (None, Some(section)) => section.body.push_str(line),
            (None, None) if line.trim().is_empty() => {}
            (None, None) => return Err("a notebook starts with a header, such as `# %% cell 1 (code)`".to_owned()),
        }
    }
    Ok(sections)
}

/// Finds the cell that each section shows. An edit that adds a cell may renumber the headers near it or repeat a
/// number, so an unchanged body counts for more than a number does.
fn match_cells(notebook: &Notebook, sections: &mut [Section]) {
    let bodies: Vec<String> = notebook.cells.iter().map(Cell::body).collect();
    let mut unmatched: HashSet<usize> = (0..bodies.len()).collect();
    let numbered_cell = |section: &Section| section.number?.checked_sub(1).filter(|index| *index < bodies.len());

    // First come the cells that kept their number and their body.
    for section in sections.iter_mut() {
        let unchanged = numbered_cell(section).filter(|index| bodies[*index].trim_end() == section.body.trim_end());
        section.cell = unchanged.and_then(|index| unmatched.take(&index));
    }
    // Then come those that kept only their body.
    let mut by_body: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for index in (0..bodies.len()).filter(|index| unmatched.contains(index)) {
        by_body.entry(bodies[index].trim_end()).or_default().push_back(index);
    }
    for section in sections.iter_mut().filter(|section| section.cell.is_none()) {
        let renumbered = by_body.get_mut(section.body.trim_end()).and_then(VecDeque::pop_front);
        section.cell = renumbered.and_then(|index| unmatched.take(&index));
    }
    // Last come those that kept only their number. Any section that is still left is a new cell.
    for section in sections.iter_mut().filter(|section| section.cell.is_none()) {
        section.cell = numbered_cell(section).and_then(|index| unmatched.take(&index));
    }
}

/// The new source of a section's cell. The section must still end with the cell's outputs, as they were.
fn source_of(section: &Section, cell: Option<&Cell>) -> Result<String, String> {
    let old_source = cell.map_or("", |cell| &cell.source);
    let outputs = cell.map_or("", |cell| cell.shown_outputs.trim_end());
    let count_marks = |source: &str| {
        let is_mark = |line: &&str| matches!(line.strip_prefix(OUTPUT_MARK), Some(":" | " (truncated):"));
        source.lines().filter(is_mark).count()
    };
    let source = section.body.trim_end().strip_suffix(outputs);
    let Some(source) = source.filter(|source| count_marks(source) <= count_marks(old_source)) else {
        return Err(OUTPUT_WAS_EDITED.to_owned());
    };
    let unshown_end = &old_source[old_source.trim_end().len()..];
    Ok(format!("{}{unshown_end}", source.trim_end()))
}

/// The JSON of a new source, in the form and layout of the `old` JSON. `margin` is the blank space before its key.
fn source_json(old: &str, source: &str, margin: &str) -> String {
    let Ok(old_lines) = serde_json::from_str::<Vec<&RawValue>>(old) else { return json!(source).to_string() };
    if source.is_empty() {
        return "[]".to_owned();
    }
    // An unchanged line keeps its spelling, such as `\u00e9` for an accented letter.
    let spellings: HashMap<String, &str> =
        old_lines.iter().filter_map(|line| Some((serde_json::from_str(line.get()).ok()?, line.get()))).collect();
    let spell = |line: &str| spellings.get(line).map_or_else(|| json!(line).to_string(), |old| (*old).to_owned());
    let lines: Vec<String> = source.split_inclusive('\n').map(spell).collect();

    let (line_margin, closing_margin) = match old_lines.first() {
        Some(first) => (old[1..range_in(old, first.get()).start].to_owned(), space_before(old, old.len() - 1)),
        None if margin.contains('\n') => (format!("{margin} "), margin),
        None => (String::new(), ""),
    };
    format!("[{line_margin}{}{closing_margin}]", lines.join(&format!(",{line_margin}")))
}

/// A cell that is new, or that was `old` and is now of another kind. It has just the fields that its kind allows.
fn build_cell(old: Option<&Cell>, kind: &str, source: &str, id: Option<String>) -> Result<Value, String> {
    if !CELL_KINDS.contains(&kind) {
        return Err(format!("a cell is `code`, `markdown` or `raw`, not `{kind}`"));
    }
    let mut fields: Map<String, Value> = old.and_then(|old| serde_json::from_str(old.json).ok()).unwrap_or_default();
    fields.insert("cell_type".into(), json!(kind));
    fields.insert("source".into(), source.split_inclusive('\n').collect());
    fields.entry("metadata").or_insert(json!({}));
    if let Some(id) = id {
        fields.entry("id").or_insert(json!(id));
    }
    if kind == "code" {
        fields.remove("attachments");
        fields.entry("execution_count").or_insert(Value::Null);
        fields.entry("outputs").or_insert(json!([]));
    } else {
        fields.remove("execution_count");
        fields.remove("outputs");
    }
    fields.sort_keys();
    Ok(Value::Object(fields))
}

/// An id for a new cell. It depends on the whole notebook, so no earlier edit has made the same one.
fn new_id(notebook: &Notebook, position: usize) -> String {
    let digest = Sha256::new().chain_update(notebook.json).chain_update(position.to_le_bytes()).finalize();
    digest[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes a cell like its neighbours, which start after `margin`. They lie two levels deep in the notebook.
fn lay_out(cell: &Value, margin: &str) -> String {
    let Some((_, indentation)) = margin.rsplit_once('\n') else { return cell.to_string() };
    let one_level = &indentation[..indentation.len() / 2];
    let pretty = format!("{cell:#}");
    let lines = pretty.lines().map(|line| {
        let content = line.trim_start();
        // serde_json indents by two spaces a level.
        format!("{}{content}", one_level.repeat((line.len() - content.len()) / 2))
    });
    lines.collect::<Vec<_>>().join(margin)
}

/// Where `part`, which is a slice of `whole`, lies in it.
fn range_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn space_before(json: &str, offset: usize) -> &str {
    &json[json[..offset].trim_end().len()..offset]
}

/// The blank space before the key `"source"`, whose value starts at `value_offset`.
fn space_before_key(cell_json: &str, value_offset: usize) -> &str {
    cell_json[..value_offset].rfind("\"source\"").map_or("", |key_offset| space_before(cell_json, key_offset))
}
