//! Excel workbooks: each sheet under its name, a row to a line, with tabs between the cells.

use std::collections::HashMap;
use std::io::{Cursor, Write};

use calamine::{DataRef, Reader, Sheet, SheetType, SheetVisible, Xlsx, XlsxError};
use quick_xml::escape::escape;
use ssfmt::DateSystem;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::cell_format::CellFormat;
use super::package::Package;
use super::xml::Element;
use crate::documents::document::{Document, DocumentError, check_size};

const RELATIONSHIP_TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const SHEET_KINDS: [&str; 5] = ["worksheet", "chartsheet", "dialogsheet", "xlMacrosheet", "xlIntlMacrosheet"];
const MAX_COLUMNS: u32 = 16_384;

type Workbook = Xlsx<Cursor<Vec<u8>>>;

/// A cell's row and column, both from 0.
type Position = (u32, u32);

/// Whether the results that a workbook stores beside its formulas can be believed.
#[derive(Clone, Copy)]
enum StoredResults {
    Computed,
    /// The workbook asks Excel to compute it on opening. A library that does so may store 0 for every formula.
    MayBePlaceholders,
}

impl StoredResults {
    fn of(workbook_xml: &str) -> Result<Self, DocumentError> {
        let root = Element::parse(workbook_xml)?;
        let asks_for_computing = root.child("calcPr").and_then(|settings| settings.attribute("fullCalcOnLoad"));
        Ok(match asks_for_computing.as_deref() {
            Some("1" | "true") => Self::MayBePlaceholders,
            _ => Self::Computed,
        })
    }

    fn is_missing(self, result: &DataRef) -> bool {
        let is_zero = match result {
            DataRef::Empty => return true,
            DataRef::Float(number) => *number == 0.0,
            DataRef::DateTime(moment) => moment.as_f64() == 0.0,
            _ => false,
        };
        is_zero && matches!(self, Self::MayBePlaceholders)
    }
}

pub(in crate::documents) fn read_workbook(bytes: &[u8]) -> Result<Document, DocumentError> {
    let mut package = Package::open(bytes)?;
    let main_part = package.main_part("xl/workbook.xml")?;
    let results = StoredResults::of(&package.text(&main_part)?)?;
    let repacked = repack(package, &main_part)?;
    let mut workbook = Workbook::new(Cursor::new(repacked)).map_err(DocumentError::damaged)?;
    let mut text = String::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        text.push_str(&heading(&sheet));
        if sheet.typ != SheetType::ChartSheet {
            write_sheet(&mut workbook, &sheet.name, results, &mut text)?;
        }
    }
    if text.is_empty() {
        return Err(DocumentError::damaged("it has no sheets"));
    }
    Ok(Document { text, notes: Vec::new() })
}

/// Copies the parts that hold cells into a new package, under the names that Excel gives them.
///
/// calamine looks for the strings and the styles by those names, while a file may call them anything. Copying also
/// brings every part that calamine will read under the cap on unpacked size.
fn repack(mut package: Package, main_part: &str) -> Result<Vec<u8>, DocumentError> {
    let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, content: &[u8]| {
        let uncompressed = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        copy.start_file(name, uncompressed).map_err(DocumentError::damaged)?;
        copy.write_all(content).map_err(DocumentError::damaged)
    };
    add("xl/workbook.xml", &package.bytes(main_part)?)?;
    let main_link = relationship_xml("main", "officeDocument", "xl/workbook.xml");
    add("_rels/.rels", format!("<Relationships>{main_link}</Relationships>").as_bytes())?;

    let relationships = package.relationships(main_part)?;
    for kind in ["sharedStrings", "styles"] {
        let usual_name = format!("xl/{kind}.xml");
        if let Some(part) = package.find(&relationships, kind, &usual_name) {
            add(&usual_name, &package.bytes(&part)?)?;
        }
    }
    let mut sheet_links = String::new();
    for (index, relationship) in relationships.iter().enumerate() {
        let kind = if relationship.kind.is_empty() { "worksheet" } else { &relationship.kind };
        if SHEET_KINDS.contains(&kind) {
            let name = format!("sheet{index}.xml");
            add(&format!("xl/{name}"), &with_inline_values(package.bytes(&relationship.part)?))?;
            sheet_links.push_str(&relationship_xml(&relationship.id, kind, &name));
        }
    }
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{sheet_links}</Relationships>").as_bytes())?;
    Ok(copy.finish().map_err(DocumentError::damaged)?.into_inner())
}

/// Some exporters call their cells inline strings, but store the text as a value, which calamine would pass over.
/// In a sheet that has no real inline string, such cells are given the type that fits them.
fn with_inline_values(sheet: Vec<u8>) -> Vec<u8> {
    const INLINE_TYPE: &str = r#"t="inlineStr""#;
    let has = |text: &str| memchr::memmem::find(&sheet, text.as_bytes()).is_some();
    if !has(INLINE_TYPE) || has("</is>") || has(":is>") {
        return sheet;
    }
    String::from_utf8_lossy(&sheet).replace(INLINE_TYPE, r#"t="str""#).into_bytes()
}

fn relationship_xml(id: &str, kind: &str, target: &str) -> String {
    format!(r#"<Relationship Id="{}" Type="{RELATIONSHIP_TYPES}/{kind}" Target="{target}"/>"#, escape(id))
}

fn heading(sheet: &Sheet) -> String {
    let remark = match (sheet.typ, sheet.visible) {
        (SheetType::ChartSheet, _) => " (a chart)",
        (_, SheetVisible::Visible) => "",
        _ => " (hidden)",
    };
    format!("# Sheet: {}{remark}\n", sheet.name)
}

/// Streams the sheet's cells into `text`, so that a few cells far apart cost no more than a few cells together.
fn write_sheet(
    workbook: &mut Workbook,
    name: &str,
    results: StoredResults,
    text: &mut String,
) -> Result<(), DocumentError> {
    let damaged = |cause: XlsxError| DocumentError::damaged(format!("sheet {name}: {cause}"));
    let date_system = if workbook.has_1904_epoch() { DateSystem::Date1904 } else { DateSystem::Date1900 };
    let mut formulas = formulas_without_results(workbook, name, results).map_err(damaged)?;
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    let mut formats: HashMap<usize, CellFormat> = HashMap::new();
    let mut rows = Rows { text, last_cell: None };
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let format = formats.entry(style).or_insert_with(|| {
            let stored = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
            CellFormat::new(stored, date_system)
        });
        let shown = match formulas.remove(&cell.get_position()) {
            Some(formula) => format!("={formula}"),
            None => show(cell.get_value(), format),
        };
        if !shown.is_empty() {
            rows.push(cell.get_position(), &shown)?;
        }
    }
    rows.finish();
    Ok(())
}

/// Libraries write formulas without computing them. Such a cell shows its formula, so that it does not look empty
/// or zero.
fn formulas_without_results(
    workbook: &mut Workbook,
    name: &str,
    results: StoredResults,
) -> Result<HashMap<Position, String>, XlsxError> {
    let mut formulas = HashMap::new();
    let mut cells = workbook.worksheet_cells_reader(name)?;
    while let Some(cell) = cells.next_cell_with_formula()? {
        if let Some(formula) = cell.formula
            && results.is_missing(&cell.value)
        {
            formulas.insert(cell.pos, formula);
        }
    }
    Ok(formulas)
}

fn show(value: &DataRef, format: &CellFormat) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => format.show(*number as f64),
        DataRef::Float(number) => format.show(*number),
        DataRef::DateTime(moment) => format.show(moment.as_f64()),
        DataRef::DateTimeIso(moment) => format.show_iso_date(moment),
        DataRef::String(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Bool(true) => "TRUE".to_owned(),
        DataRef::Bool(false) => "FALSE".to_owned(),
        DataRef::Error(error) => error.to_string(),
    }
}

/// Lays cells out as lines. An empty cell keeps its tab, and an empty row takes no line.
struct Rows<'a> {
    text: &'a mut String,
    last_cell: Option<Position>,
}

impl Rows<'_> {
    fn push(&mut self, (row, column): Position, shown: &str) -> Result<(), DocumentError> {
        if column >= MAX_COLUMNS {
            return Err(DocumentError::damaged("a cell lies beyond Excel's last column"));
        }
        let tabs = match self.last_cell {
            Some((last_row, last_column)) if last_row == row && last_column < column => column - last_column,
            Some(_) => {
                self.text.push('\n');
                column
            }
            None => column,
        };
        self.text.push_str(&"\t".repeat(tabs as usize));
        self.text.push_str(&shown.replace("\r\n", " ").replace(['\t', '\n', '\r'], " "));
        self.last_cell = Some((row, column));
        check_size(self.text.len())
    }

    fn finish(self) {
        if self.last_cell.is_some() {
            self.text.push('\n');
        }
    }
}
