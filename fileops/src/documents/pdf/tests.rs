use pdf_extract::{Dictionary, Document as Pdf, Object, Stream, dictionary};

use super::pages::read_pdf;
use crate::documents::document::DocumentError;

/// A PDF with one page for each content. Every page and form can use the fonts `F` and `Broken`, and can draw the
/// forms `X0`, `X1` and so on.
fn pdf(contents: &[&str], forms: &[String]) -> Vec<u8> {
    let mut pdf = Pdf::with_version("1.5");
    let stream = |content: &str| Stream::new(Dictionary::new(), content.into());
    let mut drawings = Dictionary::new();
    for (index, form) in forms.iter().enumerate() {
        drawings.set(format!("X{index}"), pdf.add_object(stream(form)));
    }
    let fonts = dictionary! {
        "F" => dictionary! { "Subtype" => "Type1", "BaseFont" => "Helvetica" },
        "Broken" => dictionary! { "Subtype" => "Type0" },
    };
    let tree_id = pdf.new_object_id();
    let mut pages = Vec::new();
    for content in contents {
        let content_id = pdf.add_object(stream(content));
        let page_id = pdf.add_object(dictionary! { "Type" => "Page", "Parent" => tree_id, "Contents" => content_id });
        pages.push(Object::Reference(page_id));
    }
    let resources = dictionary! { "Font" => fonts, "XObject" => drawings };
    pdf.set_object(tree_id, dictionary! { "Type" => "Pages", "Kids" => pages, "Resources" => resources });
    let catalog_id = pdf.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree_id });
    pdf.trailer.set("Root", catalog_id);
    let mut bytes = Vec::new();
    pdf.save_to(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_pdf_from_reportlab_is_read_by_page() {
    let document = read_pdf(include_bytes!("../../../tests/samples/reportlab.pdf")).unwrap();
    let expected = "# Page 1\nTorque is 42 Nm\nCafé £5\n# Page 2\n[This page has no text.]\n\
                    # Page 3\n保修两年 2 years\n\nApproved\n\nturned text\n[field owner: Ada]\n";
    assert_eq!(document.text, expected);
    assert_eq!(document.notes, ["There is no text on page 2, which may be blank or scanned."]);
}

#[test]
fn only_a_password_to_open_the_file_stops_the_reader() {
    assert_eq!(read_pdf(include_bytes!("../../../tests/samples/pypdf-password.pdf")), Err(DocumentError::Password));
    let restricted = read_pdf(include_bytes!("../../../tests/samples/pypdf-no-copying.pdf")).unwrap();
    assert_eq!(restricted.text, "# Page 1\nTorque is 42 Nm\nCafé £5\n");
}

#[test]
fn padding_after_the_end_is_ignored() {
    let padded = [pdf(&["BT /F 9 Tf (one) Tj"], &[]), vec![0; 4_096]].concat();
    assert_eq!(read_pdf(&padded).unwrap().text, "# Page 1\none\n");
}

#[test]
fn a_wrong_cross_reference_table_is_rebuilt() {
    let sample = include_bytes!("../../../tests/samples/reportlab.pdf");
    let insert_before = |marker: &str, inserted: &[u8]| {
        let position = memchr::memmem::rfind(sample, marker.as_bytes()).unwrap();
        [&sample[..position], inserted, &sample[position..]].concat()
    };
    let every_position_wrong = insert_before("\n1 0 obj", b"\n% a line that was not counted");
    let table_misplaced = insert_before("\nxref", b"\n% a line that was not counted");
    let page_appended = [sample.as_slice(), &b"<p>Served in 3 ms</p>".repeat(99)].concat();
    for damaged in [every_position_wrong, table_misplaced, page_appended] {
        assert_eq!(read_pdf(&damaged), read_pdf(sample));
    }
}

#[test]
fn an_object_that_the_table_misplaces_is_found() {
    let mut sample = include_bytes!("../../../tests/samples/reportlab.pdf").to_vec();
    let expected = read_pdf(&sample);
    let entries: Vec<usize> = memchr::memmem::find_iter(&sample, b" 00000 n").collect();
    for end_of_position in entries {
        sample[end_of_position - 10..end_of_position].copy_from_slice(b"0000000003");
    }
    assert_eq!(read_pdf(&sample), expected);
}

#[test]
fn a_pdf_that_was_cut_short_is_an_error() {
    let sample = include_bytes!("../../../tests/samples/reportlab.pdf");
    assert!(matches!(read_pdf(&sample[..sample.len() * 3 / 4]), Err(DocumentError::Damaged(_))));
}

#[test]
fn a_pdf_without_text_says_so() {
    assert_eq!(read_pdf(&pdf(&["0 0 9 9 re f", ""], &[])), Err(DocumentError::NoText { pages: 2 }));
}

#[test]
fn every_way_of_showing_text_is_read_whatever_is_drawn_around_it() {
    let content = "/Unknown cs 1 2 v 9 cm BT /F 10 Tf 12 TL [(ker)30(ned)-300(gap)]TJ (second)' 0 0 (third)\" ET";
    assert_eq!(read_pdf(&pdf(&[content], &[])).unwrap().text, "# Page 1\nkerned gap\nsecond\nthird\n");
}

#[test]
fn a_page_that_fails_costs_only_itself_and_is_named() {
    let document = read_pdf(&pdf(&["BT /F 9 Tf (one) Tj /Broken 9 Tf (x) Tj", "BT /F 9 Tf (two) Tj"], &[])).unwrap();
    assert!(document.text.starts_with("# Page 1\none\n[Some text of this page is missing"), "{}", document.text);
    assert!(document.text.ends_with("# Page 2\ntwo\n"), "{}", document.text);
    assert_eq!(document.notes, ["Some text of page 1 could not be read."]);
}

#[test]
fn drawings_that_contain_or_multiply_themselves_do_not_stall_the_reader() {
    let circle = read_pdf(&pdf(&["/X0 Do"], &["/X0 Do".to_owned()]));
    assert_eq!(circle, Err(DocumentError::Damaged("a drawing contains itself".into())));

    let mut forms: Vec<String> = (1..20).map(|next| format!("/X{next} Do ").repeat(10)).collect();
    forms.push("0 0 9 9 re f".to_owned());
    assert_eq!(read_pdf(&pdf(&["/X0 Do"], &forms)), Err(DocumentError::NoText { pages: 1 }));
    forms[19] = format!("BT /F 9 Tf ({}) Tj ET", "a".repeat(10_000));
    assert!(matches!(read_pdf(&pdf(&["/X0 Do"], &forms)), Err(DocumentError::TooLarge(_))));
}

#[test]
fn an_exponent_does_not_run_into_its_base() {
    let content = "BT /F 10 Tf (10) Tj /F 7 Tf 4 Ts (23) Tj /F 10 Tf 0 Ts ( H) Tj /F 7 Tf -2 Ts (2) Tj ET";
    assert_eq!(read_pdf(&pdf(&[content], &[])).unwrap().text, "# Page 1\n10^23 H2\n");
}
