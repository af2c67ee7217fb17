//! Word documents: a paragraph to a line, and a table row to a line with tabs between its cells.
//!
//! Tracked changes read as if they were accepted. Notes, comments, headers and footers follow the body under headings
//! of their own, and a mark such as `[^1]` or `[comment 1]` stands where a note or a comment is attached.
//!
//! This reader is our own, because no well-kept crate works out the numbers of Word's lists and headings.

use std::collections::HashMap;

use super::numbering::Numbering;
use super::package::{Package, Relationship};
use super::xml::Element;
use crate::documents::document::{Document, DocumentError, check_size};

/// Word's own limit on the columns of a table.
const MAX_COLUMNS: usize = 63;
/// What the letters a to z and A to Z draw in the font Symbol.
const SYMBOL_FONT_LETTERS: &str = "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ";

/// Text that is attached to a place in the body and stored in a part of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Annotation {
    Footnote,
    Endnote,
    Comment,
}

impl Annotation {
    /// The kind of the relationship that leads to the part, which is also the part's usual name.
    fn part_kind(self) -> &'static str {
        match self {
            Self::Footnote => "footnotes",
            Self::Endnote => "endnotes",
            Self::Comment => "comments",
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Footnote => "Footnotes",
            Self::Endnote => "Endnotes",
            Self::Comment => "Comments",
        }
    }

    fn mark(self, number: usize) -> String {
        match self {
            Self::Footnote => format!("[^{number}]"),
            Self::Endnote => format!("[^end{number}]"),
            Self::Comment => format!("[comment {number}]"),
        }
    }
}

pub(in crate::documents) fn read_word(bytes: &[u8]) -> Result<Document, DocumentError> {
    let mut package = Package::open(bytes)?;
    let main_part = package.main_part("word/document.xml")?;
    let body = package.text(&main_part)?;
    let body = Element::parse(&body)?;
    if body.name() != "document" {
        return Err(DocumentError::Unsupported("it is another kind of Office file under a Word file's name".into()));
    }
    let relationships = package.relationships(&main_part)?;
    let numbering = optional_part(&mut package, &relationships, "numbering")?;
    let numbering = Element::parse(&numbering)?;
    let styles = optional_part(&mut package, &relationships, "styles")?;
    let styles = Element::parse(&styles)?;

    let mut walker =
        Walker { numbering: Numbering::new(&numbering, &styles), marks: HashMap::new(), notes: Vec::new() };
    let mut text = walker.text_of(&body);
    for annotation in [Annotation::Footnote, Annotation::Endnote, Annotation::Comment] {
        let part = optional_part(&mut package, &relationships, annotation.part_kind())?;
        let entries = walker.annotations(annotation, &Element::parse(&part)?);
        add_section(&mut text, annotation.heading(), &entries);
    }
    let mut margins: Vec<String> = Vec::new();
    for relationship in &relationships {
        if matches!(relationship.kind.as_str(), "header" | "footer") && package.has(&relationship.part) {
            let part = package.text(&relationship.part)?;
            let margin = walker.text_of(&Element::parse(&part)?).trim().to_owned();
            if !margin.is_empty() && !margins.contains(&margin) {
                margins.push(margin);
            }
        }
    }
    add_section(&mut text, "Headers and footers", &margins);
    check_size(text.len())?;
    Ok(Document { text, notes: walker.notes })
}

/// The XML of a part that a document need not have. A missing part reads as an empty element.
fn optional_part(package: &mut Package, relationships: &[Relationship], kind: &str) -> Result<String, DocumentError> {
    match package.find(relationships, kind, &format!("word/{kind}.xml")) {
        Some(part) => package.text(&part),
        None => Ok("<missing/>".to_owned()),
    }
}

fn add_section(text: &mut String, heading: &str, entries: &[String]) {
    if !entries.is_empty() {
        text.push_str(&format!("\n# {heading}\n{}\n", entries.join("\n")));
    }
}

/// Turns elements into text, and keeps the counts that run through the whole document.
struct Walker<'a> {
    numbering: Numbering<'a>,
    /// For each kind of annotation, the number that each stored id was given. Word numbers them in reading order.
    marks: HashMap<Annotation, HashMap<String, usize>>,
    notes: Vec<String>,
}

impl Walker<'_> {
    /// The text of everything inside `element`.
    fn text_of(&mut self, element: &Element) -> String {
        let mut text = String::new();
        self.write_children(element, &mut text);
        text
    }

    fn write_children(&mut self, element: &Element, text: &mut String) {
        for child in &element.children {
            self.write(child, text);
        }
    }

    fn write(&mut self, element: &Element, text: &mut String) {
        match element.name() {
            // Deleted text, the old place of moved text, and the reading printed above a word.
            "del" | "moveFrom" | "rt" => {}
            // Properties hold tab stops and earlier formatting, which have the same names as content.
            properties if properties.ends_with("Pr") => {}
            // Each alternative is the same content for another version of Word.
            "AlternateContent" => {
                let mut alternatives = element.children.iter().map(|alternative| self.text_of(alternative));
                text.push_str(&alternatives.find(|alternative| !alternative.is_empty()).unwrap_or_default());
            }
            "p" => self.write_paragraph(element, text),
            "tr" => self.write_row(element, text),
            "r" if is_exponent(element, text) => {
                text.push('^');
                self.write_children(element, text);
            }
            "txbxContent" => {
                end_line(text);
                self.write_children(element, text);
            }
            "t" => text.push_str(&element.text),
            "tab" | "ptab" => text.push('\t'),
            "br" | "cr" => text.push('\n'),
            "noBreakHyphen" => text.push('-'),
            "sym" => text.push(symbol(element).unwrap_or(char::REPLACEMENT_CHARACTER)),
            "footnoteReference" => text.push_str(&self.mark(Annotation::Footnote, element)),
            "endnoteReference" => text.push_str(&self.mark(Annotation::Endnote, element)),
            "commentReference" => text.push_str(&self.mark(Annotation::Comment, element)),
            // The parts of an equation, which would otherwise run together: a half would read as 12.
            "num" => self.write_operand("", element, text),
            "den" => self.write_operand("/", element, text),
            "sup" => self.write_operand("^", element, text),
            "sub" => self.write_operand("_", element, text),
            "rad" => self.write_operand("√", element, text),
            "d" => self.write_bracketed(element, text),
            "nary" => self.write_large_operator(element, text),
            "checkBox" => text.push(if is_ticked(element) { '☒' } else { '☐' }),
            "altChunk" if self.notes.is_empty() => {
                self.notes.push("Text that is embedded in another format is left out.".to_owned());
            }
            _ => self.write_children(element, text),
        }
    }

    fn write_paragraph(&mut self, paragraph: &Element, text: &mut String) {
        let content = self.text_of(paragraph);
        // When a paragraph's end is deleted or moved away, whatever is left of it joins the next paragraph.
        if ["del", "moveFrom"].iter().any(|change| paragraph.at(&["pPr", "rPr", change]).is_some()) {
            text.push_str(&content);
            return;
        }
        if let Some(label) = self.numbering.next_label(paragraph) {
            text.push_str(&label);
            text.push(' ');
        }
        text.push_str(&content);
        text.push('\n');
    }

    fn write_row(&mut self, row: &Element, text: &mut String) {
        if row.at(&["trPr", "del"]).is_some() {
            return;
        }
        let skipped_columns = row.number_at(&["trPr", "gridBefore"]).unwrap_or(0).min(MAX_COLUMNS);
        let mut columns = vec![String::new(); skipped_columns];
        self.collect_cells(row, &mut columns);
        text.push_str(&columns.join("\t"));
        text.push('\n');
    }

    /// Adds a column for each cell below `parent`. A merged cell adds as many as it spans, to keep later ones in line.
    fn collect_cells(&mut self, parent: &Element, columns: &mut Vec<String>) {
        for child in &parent.children {
            if child.name() != "tc" {
                self.collect_cells(child, columns);
                continue;
            }
            columns.push(on_one_line(&self.text_of(child)));
            let span = child.number_at(&["tcPr", "gridSpan"]).unwrap_or(1).clamp(1, MAX_COLUMNS);
            columns.resize(columns.len() + span - 1, String::new());
        }
    }

    fn write_operand(&mut self, operator: &str, operand: &Element, text: &mut String) {
        match self.text_of(operand) {
            nothing if nothing.is_empty() => {}
            word if word.chars().all(char::is_alphanumeric) => text.push_str(&format!("{operator}{word}")),
            expression => text.push_str(&format!("{operator}({expression})")),
        }
    }

    /// Writes a part of an equation between its brackets, which may be bars or braces too.
    fn write_bracketed(&mut self, group: &Element, text: &mut String) {
        let sign = |name: &str, usual: &str| group.value_at(&["dPr", name]).unwrap_or_else(|| usual.to_owned());
        let items: Vec<String> = group.children_named("e").map(|item| self.text_of(item)).collect();
        text.push_str(&sign("begChr", "("));
        text.push_str(&items.join(&sign("sepChr", "|")));
        text.push_str(&sign("endChr", ")"));
    }

    /// Writes a sum, a product or an integral: its sign, its limits, and then what it applies to.
    fn write_large_operator(&mut self, operator: &Element, text: &mut String) {
        text.push_str(operator.value_at(&["naryPr", "chr"]).as_deref().unwrap_or("∫"));
        for part in &operator.children {
            if part.name() == "e" {
                text.push(' ');
            }
            self.write(part, text);
        }
    }

    /// The number of the annotation whose id `element` carries. An id that is new gets the next number.
    fn number(&mut self, annotation: Annotation, element: &Element) -> usize {
        let numbers = self.marks.entry(annotation).or_default();
        let next = numbers.len() + 1;
        *numbers.entry(element.attribute("id").unwrap_or_default()).or_insert(next)
    }

    fn mark(&mut self, annotation: Annotation, reference: &Element) -> String {
        annotation.mark(self.number(annotation, reference))
    }

    /// A line for each entry of an annotations part, in the order of their marks.
    fn annotations(&mut self, annotation: Annotation, part: &Element) -> Vec<String> {
        let mut entries = Vec::new();
        for entry in &part.children {
            let content = on_one_line(&self.text_of(entry));
            // The lines that separate notes from the page are stored as notes without text.
            if content.is_empty() {
                continue;
            }
            let number = self.number(annotation, entry);
            let author = entry.attribute("author").filter(|name| !name.is_empty());
            let author = author.map(|name| format!(" {name}")).unwrap_or_default();
            entries.push((number, format!("{}{author}: {content}", annotation.mark(number))));
        }
        entries.sort();
        entries.into_iter().map(|(_, line)| line).collect()
    }
}

/// Whether the run is a raised number straight after a digit, where leaving it unmarked would turn 10³ into 103.
fn is_exponent(run: &Element, text_before: &str) -> bool {
    let is_raised = || run.value_at(&["rPr", "vertAlign"]).as_deref() == Some("superscript");
    let starts_a_number = |first: char| first.is_ascii_digit() || matches!(first, '-' | '−');
    text_before.ends_with(|last: char| last.is_ascii_digit())
        && run.child("t").is_some_and(|piece| piece.text.starts_with(starts_a_number))
        && is_raised()
}

/// Whether a form's check box is ticked. One that nobody has touched has only its default.
fn is_ticked(check_box: &Element) -> bool {
    let state = check_box.child("checked").or_else(|| check_box.child("default"));
    state.is_some_and(|state| !matches!(state.attribute("val").as_deref(), Some("0" | "false" | "off")))
}

/// The character that a `sym` element draws. Symbol fonts store theirs at U+F000 plus a code of their own.
fn symbol(element: &Element) -> Option<char> {
    let stored = u32::from_str_radix(&element.attribute("char")?, 16).ok()?;
    let Ok(code) = u8::try_from(stored.checked_sub(0xF000).unwrap_or(stored)) else { return char::from_u32(stored) };
    match (element.attribute("font")?.as_str(), code) {
        ("Symbol", b'a'..=b'z') => SYMBOL_FONT_LETTERS.chars().nth(usize::from(code - b'a')),
        ("Symbol", b'A'..=b'Z') => SYMBOL_FONT_LETTERS.chars().nth(usize::from(code - b'A') + 26),
        ("Symbol", b' '..=b'?' | 0xB0 | 0xB1) => Some(char::from(code)),
        ("Symbol", 0xA3) => Some('≤'),
        ("Symbol", 0xB3) => Some('≥'),
        ("Symbol", 0xB4) => Some('×'),
        ("Symbol", 0xB9) => Some('≠'),
        ("Symbol", 0xAE) | ("Wingdings", 0xE0) => Some('→'),
        ("Wingdings", 0x6F | 0xA8) => Some('☐'),
        ("Wingdings", 0xFB) => Some('✗'),
        ("Wingdings", 0xFC) => Some('✓'),
        ("Wingdings", 0xFD) => Some('☒'),
        ("Wingdings", 0xFE) => Some('☑'),
        _ => None,
    }
}

fn end_line(text: &mut String) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
}

fn on_one_line(text: &str) -> String {
    text.trim().replace(['\n', '\t'], " ")
}
