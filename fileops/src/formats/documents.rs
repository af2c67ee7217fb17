//! The text of notebooks, Word documents and Excel workbooks.

use std::collections::HashMap;
use std::fmt::Write;
use std::io::{Cursor, Read};

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use serde_json::Value;
use toolyard_registry::BoxError;

use crate::fuzzy::BOM;

/// The most that a document may unpack to, and the most text that it may give.
const MAX_UNPACKED_BYTES: usize = 64 << 20;
const TOO_LARGE: &str = "it unpacks to more than 64 MiB";
const MAX_COLUMNS: usize = 16_384;
const MAX_OUTPUT_CHARS: usize = 2_000;

/// The text, if the extension names a kind of document.
pub(crate) fn extract(extension: &str, bytes: &[u8]) -> Option<Result<String, BoxError>> {
    match extension {
        "ipynb" => Some(notebook(bytes)),
        "docx" => Some(Archive::open(bytes).and_then(word)),
        "xlsx" | "xlsm" => Some(Archive::open(bytes).and_then(workbook)),
        _ => None,
    }
}

fn notebook(bytes: &[u8]) -> Result<String, BoxError> {
    let joined = |value: &Value| match value {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    let notebook: Value = serde_json::from_slice(bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes))?;
    let mut text = String::new();
    for (number, cell) in (1..).zip(notebook["cells"].as_array().ok_or("it has no cells")?) {
        writeln!(text, "# %% cell {number} ({})", cell["cell_type"].as_str().unwrap_or("unknown"))?;
        writeln!(text, "{}", joined(&cell["source"]).trim_end())?;
        for output in cell["outputs"].as_array().into_iter().flatten() {
            let shown = match output["ename"].as_str() {
                Some(error) => format!("{error}: {}", joined(&output["evalue"])),
                None => joined(&output["text"]) + &joined(&output["data"]["text/plain"]),
            };
            let kept = &shown[..shown.char_indices().nth(MAX_OUTPUT_CHARS).map_or(shown.len(), |(at, _)| at)];
            if !kept.is_empty() {
                writeln!(
                    text,
                    "# output{}:\n{}",
                    if kept.len() < shown.len() { " (truncated)" } else { "" },
                    kept.trim_end()
                )?;
            }
        }
    }
    Ok(text)
}

struct Archive<'a> {
    zip: zip::ZipArchive<Cursor<&'a [u8]>>,
    room: usize,
}

/// An XML event, with names stripped of their namespace.
enum Node<'a> {
    Open(&'a str, &'a BytesStart<'a>),
    Close(&'a str),
    Text(&'a str),
}

impl<'a> Archive<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self, BoxError> {
        Ok(Self { zip: zip::ZipArchive::new(Cursor::new(bytes))?, room: MAX_UNPACKED_BYTES })
    }

    fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    fn walk(&mut self, name: &str, mut visit: impl FnMut(Node)) -> Result<(), BoxError> {
        let mut xml = String::new();
        let size = self.zip.by_name(name)?.take(self.room as u64 + 1).read_to_string(&mut xml)?;
        self.room = self.room.checked_sub(size).ok_or(TOO_LARGE)?;
        let mut reader = Reader::from_str(&xml);
        reader.config_mut().expand_empty_elements = true;
        loop {
            match reader.read_event()? {
                Event::Start(tag) => visit(Node::Open(tag.local_name().as_ref(), &tag)),
                Event::End(tag) => visit(Node::Close(tag.local_name().as_ref())),
                Event::Text(text) => visit(Node::Text(&text)),
                Event::CData(text) => visit(Node::Text(&text)),
                Event::GeneralRef(name) => visit(Node::Text(&quick_xml::escape::unescape(&format!("&{};", &*name))?)),
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let found = tag.attributes().flatten().find(|attribute| attribute.key.local_name().as_ref() == name);
    found
        .and_then(|attribute| Some(quick_xml::escape::unescape(&attribute.value).ok()?.into_owned()))
        .unwrap_or_default()
}

/// A paragraph a line; a table row a line, with tabs between its cells.
fn word(mut archive: Archive) -> Result<String, BoxError> {
    let mut text = String::new();
    let (mut in_text, mut cells, mut hidden) = (false, 0_usize, 0_usize);
    archive.walk("word/document.xml", |node| match node {
        // Tab stops are settings, and a fallback repeats what came before it.
        Node::Open("tabs" | "Fallback", _) => hidden += 1,
        Node::Close("tabs" | "Fallback") => hidden = hidden.saturating_sub(1),
        _ if hidden > 0 => {}
        Node::Open("t", _) => in_text = true,
        Node::Close("t") => in_text = false,
        Node::Text(piece) if in_text => text.push_str(piece),
        Node::Open("tab", _) => text.push('\t'),
        Node::Open("tc", _) => cells += 1,
        Node::Open("br" | "cr", _) | Node::Close("p") => text.push(if cells > 0 { ' ' } else { '\n' }),
        Node::Close(name @ ("tc" | "tr")) => {
            cells = cells.saturating_sub(usize::from(name == "tc"));
            text.pop();
            text.push(if name == "tc" { '\t' } else { '\n' });
        }
        _ => {}
    })?;
    Ok(text)
}

/// Each sheet under its name, a row a line, with tabs between cells.
fn workbook(mut archive: Archive) -> Result<String, BoxError> {
    let (mut sheets, mut parts, mut epoch) = (Vec::new(), HashMap::new(), jiff::civil::date(1899, 12, 30));
    archive.walk("xl/workbook.xml", |node| match node {
        Node::Open("sheet", tag) => sheets.push((attribute(tag, "name"), attribute(tag, "id"))),
        Node::Open("workbookPr", tag) if matches!(&*attribute(tag, "date1904"), "1" | "true") => {
            epoch = jiff::civil::date(1904, 1, 1)
        }
        _ => {}
    })?;
    archive.walk("xl/_rels/workbook.xml.rels", |node| {
        if let Node::Open("Relationship", tag) = node {
            parts.insert(attribute(tag, "Id"), attribute(tag, "Target"));
        }
    })?;
    let cells = Cells { strings: shared_strings(&mut archive)?, date_styles: date_styles(&mut archive)?, epoch };
    let mut text = String::new();
    for (name, id) in sheets {
        let part = parts.get(&id).ok_or("a sheet is missing")?;
        writeln!(text, "# Sheet: {name}")?;
        sheet(
            &mut archive,
            &part.strip_prefix('/').map_or_else(|| format!("xl/{part}"), str::to_owned),
            &cells,
            &mut text,
        )?;
    }
    Ok(text)
}

fn shared_strings(archive: &mut Archive) -> Result<Vec<String>, BoxError> {
    const PART: &str = "xl/sharedStrings.xml";
    let mut strings: Vec<String> = Vec::new();
    let (mut in_text, mut in_phonetics) = (false, false);
    if archive.has(PART) {
        archive.walk(PART, |node| match node {
            Node::Open("si", _) => strings.push(String::new()),
            Node::Open("rPh", _) | Node::Close("rPh") => in_phonetics = !in_phonetics,
            Node::Open("t", _) | Node::Close("t") => in_text = !in_text,
            Node::Text(piece) if in_text && !in_phonetics => {
                strings.last_mut().into_iter().for_each(|x| x.push_str(piece))
            }
            _ => {}
        })?;
    }
    Ok(strings)
}

/// For each cell style, whether it shows a number as a date.
fn date_styles(archive: &mut Archive) -> Result<Vec<bool>, BoxError> {
    const PART: &str = "xl/styles.xml";
    let (mut custom, mut styles, mut in_styles) = (HashMap::new(), Vec::new(), false);
    let is_date = |code: &str| code.split(['"', '[', ']']).step_by(2).any(|part| part.contains(['y', 'd', 'Y', 'D']));
    if archive.has(PART) {
        archive.walk(PART, |node| match node {
            Node::Open("numFmt", tag) => {
                _ = custom.insert(attribute(tag, "numFmtId"), is_date(&attribute(tag, "formatCode")))
            }
            Node::Open("cellXfs", _) | Node::Close("cellXfs") => in_styles = !in_styles,
            Node::Open("xf", tag) if in_styles => {
                let format = attribute(tag, "numFmtId");
                styles.push(custom.get(&format).copied().unwrap_or(matches!(format.parse(), Ok(14..=17 | 22))));
            }
            _ => {}
        })?;
    }
    Ok(styles)
}

/// What a cell's stored value needs to be read.
struct Cells {
    strings: Vec<String>,
    date_styles: Vec<bool>,
    epoch: jiff::civil::Date,
}

impl Cells {
    fn show(&self, kind: &str, style: &str, value: &str) -> String {
        let date = || {
            style.parse().ok().and_then(|style: usize| self.date_styles.get(style)).filter(|is_date| **is_date)?;
            let seconds = jiff::SignedDuration::from_secs((value.parse::<f64>().ok()? * 86_400.0).round() as i64);
            Some(self.epoch.at(0, 0, 0, 0).checked_add(seconds).ok()?.to_string().replace("T00:00:00", ""))
        };
        let shown = match kind {
            "s" => value.parse().ok().and_then(|index: usize| self.strings.get(index)).cloned(),
            "b" => Some(if value == "1" { "TRUE" } else { "FALSE" }.to_owned()),
            "" | "n" => date(),
            _ => None,
        };
        shown.as_deref().unwrap_or(value).replace(['\t', '\n', '\r'], " ")
    }
}

fn sheet(archive: &mut Archive, part: &str, cells: &Cells, text: &mut String) -> Result<(), BoxError> {
    let (mut kind, mut style, mut value, mut formula) = (String::new(), String::new(), String::new(), String::new());
    let (mut column, mut tabs, mut inside) = (0, 0, ' ');
    archive.walk(part, |node| match node {
        _ if text.len() > MAX_UNPACKED_BYTES => {}
        Node::Open("c", tag) => {
            (kind, style) = (attribute(tag, "t"), attribute(tag, "s"));
            let reference = attribute(tag, "r");
            let letters = reference.bytes().take(3).take_while(u8::is_ascii_uppercase);
            column = letters
                .fold(0, |sum, letter| sum * 26 + usize::from(letter - b'A') + 1)
                .clamp(1, MAX_COLUMNS)
                .max(column + 1);
        }
        Node::Open("v" | "t", _) => inside = 'v',
        Node::Open("f", _) => inside = 'f',
        Node::Close("v" | "t" | "f") => inside = ' ',
        Node::Text(piece) if inside == 'v' => value.push_str(piece),
        Node::Text(piece) if inside == 'f' => formula.push_str(piece),
        Node::Close("c") if !value.is_empty() || !formula.is_empty() => {
            text.push_str(&"\t".repeat((column.max(1) - 1).saturating_sub(tabs)));
            tabs = column.max(1) - 1;
            text.push_str(&if value.is_empty() { format!("={formula}") } else { cells.show(&kind, &style, &value) });
            (value, formula) = Default::default();
        }
        Node::Close("row") => {
            text.push('\n');
            (column, tabs) = (0, 0);
        }
        _ => {}
    })?;
    if text.len() > MAX_UNPACKED_BYTES { Err(TOO_LARGE.into()) } else { Ok(()) }
}
