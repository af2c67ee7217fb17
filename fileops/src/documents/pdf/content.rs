//! Reduces a page to the operations that place and show text.
//!
//! A page can draw *forms*, which are pieces of content with fonts of their own. They are copied into the page, and
//! each font gets a new name, since two forms may use one name for different fonts.

use std::collections::{HashMap, HashSet};
use std::ptr;

use encoding_rs::Encoding;
use pdf_extract::content::{Content, Operation};
use pdf_extract::{Dictionary, Document as Pdf, Object, ObjectId, Stream};

use super::fonts::{self, UnicodeFont};
use super::operations::{Operations, RawOperation};
use crate::documents::document::{DocumentError, check_size};

/// The most that a reduced page may hold. A page of small print with every letter placed singly has a tenth of it.
const MAX_PAGE_BYTES: usize = 4 << 20;
/// How deep forms, and the parents of a page, may be nested. A damaged file can make a circle of either.
const MAX_NESTING: usize = 32;
const UNICODE_FONT_NAME: &str = "Unicode";

/// A page that holds nothing but text.
pub(super) struct TextPage {
    pub(super) content: Vec<u8>,
    /// The fonts that the content names.
    pub(super) fonts: Dictionary,
    /// Whether some of the page's text had to be left out because it is damaged.
    pub(super) is_incomplete: bool,
}

/// How the strings that follow are to be read.
#[derive(Clone, Copy)]
enum Font {
    Missing,
    Ordinary,
    Transcoded(&'static Encoding),
}

/// What a `q` operation saved, for its `Q` to restore.
struct Saved {
    font: Font,
    content_length: usize,
    strings_shown: usize,
}

struct Reducer<'a> {
    pdf: &'a Pdf,
    page: TextPage,
    font: Font,
    saved: Vec<Saved>,
    strings_shown: usize,
    /// The new name of each font, by its address in the PDF.
    font_names: HashMap<*const Dictionary, String>,
    unicode_font: UnicodeFont,
    /// The forms that are being copied, outermost first.
    open_forms: Vec<&'a Stream>,
    /// The addresses of forms that held no text. A chart draws one such form for each of its points.
    forms_without_text: HashSet<*const Stream>,
}

pub(super) fn reduce(pdf: &Pdf, page_id: ObjectId) -> Result<TextPage, DocumentError> {
    let mut reducer = Reducer {
        pdf,
        page: TextPage { content: Vec::new(), fonts: Dictionary::new(), is_incomplete: false },
        font: Font::Missing,
        saved: Vec::new(),
        strings_shown: 0,
        font_names: HashMap::new(),
        unicode_font: UnicodeFont::default(),
        open_forms: Vec::new(),
        forms_without_text: HashSet::new(),
    };
    let mut content = Vec::new();
    for stream_id in pdf.get_page_contents(page_id) {
        match pdf.get_object(stream_id).and_then(Object::as_stream) {
            Ok(stream) => content.extend(reducer.unpack(stream)?),
            Err(_) => reducer.page.is_incomplete = true,
        }
        content.push(b'\n');
        check_size(content.len())?;
    }
    reducer.copy(&content, page_resources(pdf, page_id))?;
    reducer.page.fonts.set(UNICODE_FONT_NAME, reducer.unicode_font.dictionary());
    Ok(reducer.page)
}

/// A page has resources of its own, or those of the nearest of its parents that has any.
fn page_resources(pdf: &Pdf, page_id: ObjectId) -> Option<&Dictionary> {
    let page = pdf.get_dictionary(page_id).ok();
    let lineage = std::iter::successors(page, |node| pdf.get_dict_in_dict(node, b"Parent").ok());
    lineage.take(MAX_NESTING).find_map(|node| pdf.get_dict_in_dict(node, b"Resources").ok())
}

impl<'a> Reducer<'a> {
    fn unpack(&mut self, stream: &Stream) -> Result<Vec<u8>, DocumentError> {
        /// Even nothing takes a few bytes to compress.
        const LONGEST_EMPTY_STREAM: usize = 32;
        let content = stream.get_plain_content().unwrap_or_default();
        check_size(content.len())?;
        // `lopdf` answers a stream that it cannot inflate with no bytes and no error.
        self.page.is_incomplete |= content.is_empty() && stream.content.len() > LONGEST_EMPTY_STREAM;
        Ok(content)
    }

    /// Copies the text operations of a page or a form, and leaves the graphics state as it found it.
    fn copy(&mut self, content: &[u8], resources: Option<&'a Dictionary>) -> Result<(), DocumentError> {
        let outer_saves = self.saved.len();
        for operation in Operations::new(content) {
            match operation.operator {
                b"q" => self.save(),
                b"Q" if self.saved.len() > outer_saves => self.restore(),
                b"BT" | b"ET" | b"T*" => self.write_numeric(&operation, 0),
                b"Tc" | b"Tw" | b"Tz" | b"TL" | b"Ts" => self.write_numeric(&operation, 1),
                b"Td" | b"TD" => self.write_numeric(&operation, 2),
                b"cm" | b"Tm" => self.write_numeric(&operation, 6),
                b"Tf" => self.select_font(&operands(&operation), resources),
                b"Tj" | b"TJ" | b"'" | b"\"" => self.show(&operation),
                b"Do" => self.copy_form(&operands(&operation), resources)?,
                _ => {}
            }
            if self.page.content.len() > MAX_PAGE_BYTES {
                return Err(DocumentError::TooLarge("one of its pages holds more text than any page can show".into()));
            }
        }
        while self.saved.len() > outer_saves {
            self.restore();
        }
        Ok(())
    }

    fn write(&mut self, operator: &str, operands: Vec<Object>) {
        match (Content { operations: [Operation::new(operator, operands)] }).encode() {
            Ok(encoded) => self.page.content.extend(encoded),
            Err(_) => self.page.is_incomplete = true,
        }
        self.page.content.push(b'\n');
    }

    /// Copies an operation that takes `count` numbers. Viewers ignore one that has anything else, and so does this.
    fn write_numeric(&mut self, operation: &RawOperation, count: usize) {
        let operands = operands(operation);
        if are_numbers(&operands, count) {
            self.write(&String::from_utf8_lossy(operation.operator), operands);
        }
    }

    fn save(&mut self) {
        let content_length = self.page.content.len();
        self.saved.push(Saved { font: self.font, content_length, strings_shown: self.strings_shown });
        self.write("q", Vec::new());
    }

    /// Ends a `q`. If no text was shown since, all that was copied since has no effect and is dropped.
    fn restore(&mut self) {
        let Some(saved) = self.saved.pop() else { return };
        self.font = saved.font;
        if saved.strings_shown == self.strings_shown {
            self.page.content.truncate(saved.content_length);
        } else {
            self.write("Q", Vec::new());
        }
    }

    /// Looks up the resource of the given kind that the first operand names.
    fn resource(&self, kind: &[u8], operands: &[Object], resources: Option<&'a Dictionary>) -> Option<&'a Object> {
        let name = operands.first()?.as_name().ok()?;
        self.pdf.get_dict_in_dict(resources?, kind).ok()?.get_deref(name, self.pdf).ok()
    }

    fn select_font(&mut self, operands: &[Object], resources: Option<&'a Dictionary>) {
        let size = operands.get(1).and_then(|size| size.as_float().ok());
        let (Some(Object::Dictionary(font)), Some(size)) = (self.resource(b"Font", operands, resources), size) else {
            self.font = Font::Missing;
            return;
        };
        self.font = fonts::named_encoding(self.pdf, font).map_or(Font::Ordinary, Font::Transcoded);
        let name = match self.font {
            Font::Transcoded(_) => UNICODE_FONT_NAME.to_owned(),
            _ => self.add_font(font),
        };
        self.write("Tf", vec![Object::Name(name.into_bytes()), Object::Real(size)]);
    }

    /// Returns the font's new name, and adds the font to the page on its first use.
    fn add_font(&mut self, font: &Dictionary) -> String {
        if let Some(name) = self.font_names.get(&ptr::from_ref(font)) {
            return name.clone();
        }
        let name = format!("F{}", self.font_names.len());
        self.page.fonts.set(name.clone(), fonts::mended(self.pdf, font));
        self.font_names.insert(font, name.clone());
        name
    }

    /// Copies any of the four operations that show text as `TJ`. The library overlooks the two that start a new line.
    fn show(&mut self, operation: &RawOperation) {
        let mut operands = operands(operation);
        let mut pieces = match (operands.pop(), self.font) {
            (Some(Object::Array(pieces)), Font::Ordinary | Font::Transcoded(_)) => pieces,
            (Some(string @ Object::String(..)), Font::Ordinary | Font::Transcoded(_)) => vec![string],
            _ => {
                self.page.is_incomplete = true;
                return;
            }
        };
        if operation.operator == b"\"" && are_numbers(&operands, 2) {
            self.write("Tw", operands[..1].to_vec());
            self.write("Tc", operands[1..].to_vec());
        }
        if matches!(operation.operator, b"'" | b"\"") {
            self.write("T*", Vec::new());
        }
        for piece in &mut pieces {
            if let Object::String(string, format) = piece {
                *format = pdf_extract::StringFormat::Hexadecimal;
                if let Font::Transcoded(encoding) = self.font {
                    *string = self.unicode_font.transcode(string, encoding);
                }
            }
        }
        self.write("TJ", vec![Object::Array(pieces)]);
        self.strings_shown += 1;
    }

    fn copy_form(&mut self, operands: &[Object], resources: Option<&'a Dictionary>) -> Result<(), DocumentError> {
        let Some(Object::Stream(form)) = self.resource(b"XObject", operands, resources) else { return Ok(()) };
        let is_image = form.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|kind| kind == b"Image");
        if is_image || self.forms_without_text.contains(&ptr::from_ref(form)) {
            return Ok(());
        }
        if self.open_forms.len() == MAX_NESTING || self.open_forms.iter().any(|open| ptr::eq(*open, form)) {
            return Err(DocumentError::damaged("a drawing contains itself"));
        }
        let strings_before = self.strings_shown;
        self.open_forms.push(form);
        self.save();
        if let Ok(Object::Array(matrix)) = form.dict.get_deref(b"Matrix", self.pdf)
            && are_numbers(matrix, 6)
        {
            self.write("cm", matrix.clone());
        }
        let content = self.unpack(form)?;
        self.copy(&content, self.pdf.get_dict_in_dict(&form.dict, b"Resources").ok().or(resources))?;
        self.restore();
        self.open_forms.pop();
        if self.strings_shown == strings_before {
            self.forms_without_text.insert(form);
        }
        Ok(())
    }
}

/// Parses the operands. Damaged ones give an empty list.
fn operands(operation: &RawOperation) -> Vec<Object> {
    let parsed = Content::decode(operation.source).ok().and_then(|mut content| content.operations.pop());
    parsed.map(|operation| operation.operands).unwrap_or_default()
}

fn are_numbers(operands: &[Object], count: usize) -> bool {
    operands.len() == count && operands.iter().all(|operand| operand.as_float().is_ok())
}
