//! Reads the pages of a PDF in turn. A page that fails costs only itself.

use pdf_extract::{Dictionary, Document as Pdf, Object, ObjectId, Stream, dictionary};

use super::content::{self, TextPage};
use super::layout::Layout;
use super::open::open;
use crate::documents::document::{Document, DocumentError, check_size};
use crate::documents::worker;

/// How many page numbers a note lists.
const MAX_LISTED_PAGES: usize = 10;

/// Reads the text of a PDF. A line such as `# Page 2` starts each page.
///
/// The bytes may come from anyone: they are parsed in a child process with a cap on memory and time. The call blocks
/// until that process has answered.
///
/// ```
/// use toolyard_fileops::documents::{DocumentError, read_pdf};
///
/// assert!(matches!(read_pdf(b"%PDF-1.7 and nothing more"), Err(DocumentError::Damaged(_))));
/// ```
pub fn read_pdf(bytes: &[u8]) -> Result<Document, DocumentError> {
    worker::run(|| read_pages(bytes))
}

/// What could be read of one page.
#[derive(Default)]
struct Page {
    text: String,
    /// Why some or all of the page's text is missing.
    failure: Option<DocumentError>,
}

fn read_pages(bytes: &[u8]) -> Result<Document, DocumentError> {
    let mut pdf = open(bytes)?;
    let page_ids: Vec<ObjectId> = pdf.page_iter().collect();
    if page_ids.is_empty() {
        return Err(DocumentError::damaged("it has no pages"));
    }
    let mut pages = Vec::new();
    let mut text_bytes = 0;
    for page_id in &page_ids {
        let page = read_page(&mut pdf, *page_id)?;
        text_bytes += page.text.len();
        check_size(text_bytes)?;
        pages.push(page);
        if worker::is_short_of_time() {
            break;
        }
    }
    if text_bytes > 0 {
        return Ok(assemble(&pages, page_ids.len()));
    }
    if pages.len() < page_ids.len() {
        return Err(DocumentError::TooLarge(format!("time ran out after {} pages without text", pages.len())));
    }
    Err(pages.into_iter().find_map(|page| page.failure).unwrap_or(DocumentError::NoText { pages: page_ids.len() }))
}

/// Reads one page. Only a page that passes a cap is an error, since the next would probably do the same.
fn read_page(pdf: &mut Pdf, page_id: ObjectId) -> Result<Page, DocumentError> {
    let mut layout = Layout::default();
    let outcome = worker::catch_panic(|| {
        let text_page = content::reduce(pdf, page_id)?;
        let is_incomplete = text_page.is_incomplete;
        make_only_page(pdf, text_page);
        pdf_extract::output_doc(pdf, &mut layout).map_err(DocumentError::damaged)?;
        if is_incomplete { Err(DocumentError::damaged("the content of a page is broken")) } else { Ok(()) }
    });
    let failure = match outcome {
        Err(too_large @ DocumentError::TooLarge(_)) => return Err(too_large),
        Err(failure) => Some(failure),
        Ok(()) if layout.unknown_characters > 0 => Some(DocumentError::Unsupported(format!(
            "its fonts do not say what text {} characters stand for, so they need OCR",
            layout.unknown_characters
        ))),
        Ok(()) => None,
    };
    let mut lines = vec![layout.text.trim().to_owned()];
    lines.extend(annotations(pdf, page_id));
    Ok(Page { text: lines.join("\n").trim().to_owned(), failure })
}

/// Points the PDF's catalogue at this one page. The objects of the real pages stay, for their turn.
fn make_only_page(pdf: &mut Pdf, page: TextPage) {
    // Each page takes the place of the one before, under ids that no file uses.
    let [catalog_id, tree_id, page_id, content_id] = [0, 1, 2, 3].map(|index| (u32::MAX - index, u16::MAX));
    // The size of the page has no bearing on its text.
    let media_box = vec![Object::Integer(0); 4];
    let resources = dictionary! { "Font" => page.fonts };
    pdf.set_object(content_id, Stream::new(Dictionary::new(), page.content));
    pdf.set_object(
        page_id,
        dictionary! { "Type" => "Page", "MediaBox" => media_box, "Resources" => resources, "Contents" => content_id },
    );
    pdf.set_object(tree_id, dictionary! { "Type" => "Pages", "Kids" => vec![Object::Reference(page_id)] });
    pdf.set_object(catalog_id, dictionary! { "Type" => "Catalog", "Pages" => tree_id });
    pdf.trailer.set("Root", catalog_id);
}

/// A line for each filled-in field and each comment. Viewers draw them over the page, so its content lacks them.
fn annotations(pdf: &Pdf, page_id: ObjectId) -> Vec<String> {
    let text_at = |dictionary: &Dictionary, key: &[u8]| {
        let text = match dictionary.get_deref(key, pdf).ok()? {
            Object::Name(name) => String::from_utf8_lossy(name).into_owned(),
            string => pdf_extract::decode_text_string(string).ok()?,
        };
        Some(text.replace(['\r', '\n'], " ")).filter(|text| !text.trim().is_empty())
    };
    let describe = |annotation: &Dictionary| match text_at(annotation, b"Subtype")?.as_str() {
        "Widget" => {
            let field =
                if annotation.has(b"T") { annotation } else { pdf.get_dict_in_dict(annotation, b"Parent").ok()? };
            Some(format!("[field {}: {}]", text_at(field, b"T")?, text_at(field, b"V")?))
        }
        "Link" | "Popup" => None,
        _ => Some(format!("[comment: {}]", text_at(annotation, b"Contents")?)),
    };
    let mut lines: Vec<String> =
        pdf.get_page_annotations(page_id).unwrap_or_default().into_iter().filter_map(describe).collect();
    // Each button of a group repeats the group's value.
    lines.dedup();
    lines
}

/// Joins the pages that were read, of `page_count` in all, and notes what is missing.
fn assemble(pages: &[Page], page_count: usize) -> Document {
    let mut text = String::new();
    let mut blank = Vec::new();
    let mut incomplete = Vec::new();
    for (number, page) in (1..).zip(pages) {
        text.push_str(&format!("# Page {number}\n"));
        if !page.text.is_empty() {
            text.push_str(&page.text);
            text.push('\n');
        }
        if let Some(failure) = &page.failure {
            text.push_str(&format!("[Some text of this page is missing: {failure}.]\n"));
            incomplete.push(number);
        } else if page.text.is_empty() {
            text.push_str("[This page has no text.]\n");
            blank.push(number);
        }
    }
    let mut notes = Vec::new();
    if !blank.is_empty() {
        notes.push(format!("There is no text on {}, which may be blank or scanned.", list_pages(&blank)));
    }
    if !incomplete.is_empty() {
        notes.push(format!("Some text of {} could not be read.", list_pages(&incomplete)));
    }
    if pages.len() < page_count {
        notes.push(format!("Time ran out after page {} of {page_count}; split the file to read on.", pages.len()));
    }
    Document { text, notes }
}

fn list_pages(numbers: &[usize]) -> String {
    let listed: Vec<String> = numbers.iter().take(MAX_LISTED_PAGES).map(usize::to_string).collect();
    let listed = listed.join(", ");
    match numbers.len() {
        1 => format!("page {listed}"),
        ..=MAX_LISTED_PAGES => format!("pages {listed}"),
        count => format!("pages {listed} and {} more", count - MAX_LISTED_PAGES),
    }
}
