use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::word::read_word;
use super::workbook::read_workbook;
use crate::documents::document::DocumentError;

fn package(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A relationships part. Each link is a kind and a target, and has its kind for an id.
fn links(links: &[(&str, &str)]) -> String {
    let link =
        |(kind, target): &(&str, &str)| format!(r#"<Relationship Id="{kind}" Type="a/{kind}" Target="{target}"/>"#);
    format!("<Relationships>{}</Relationships>", links.iter().map(link).collect::<String>())
}

fn workbook(rows: &str) -> Vec<u8> {
    package(&[
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="A" r:id="worksheet"/></sheets></workbook>"#),
        ("xl/_rels/workbook.xml.rels", &links(&[("worksheet", "a.xml")])),
        ("xl/a.xml", &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ])
}

fn word(body: &str, other_parts: &[(&str, &str)]) -> String {
    let body = format!("<w:document><w:body>{body}</w:body></w:document>");
    read_word(&package(&[&[("word/document.xml", body.as_str())], other_parts].concat())).unwrap().text
}

#[test]
fn a_workbook_from_openpyxl_reads_as_excel_shows_it() {
    let text = read_workbook(include_bytes!("../../../tests/samples/openpyxl.xlsx")).unwrap().text;
    let lines = [
        "# Sheet: R&D",
        "when\tstarts\ttook\tshare\tzip\tprice",
        "2024-03-01\t9:30:00\t36:05:00\t7.5%\t02139\t19.99",
        "two lines\t\tTRUE\t=F2*2\t#N/A\t4006381333931",
        "# Sheet: Old (hidden)",
        "\tkept",
        "# Sheet: Plot (a chart)",
    ];
    assert_eq!(text.lines().collect::<Vec<_>>(), lines);
}

#[test]
fn a_workbook_from_xlsxwriter_reads_as_excel_shows_it() {
    let text = read_workbook(include_bytes!("../../../tests/samples/xlsxwriter-1904.xlsx")).unwrap().text;
    let first_row = "2024-03-01 17:00\t2024-03-01\t-6:00\ta b_x000D_\thalf bold\t3\t1,234.50\t$(1,234.50)";
    assert_eq!(text, format!("# Sheet: Sheet1\n{first_row}\n{}far\n", "\t".repeat(9)));
}

#[test]
fn the_parts_of_a_workbook_may_have_any_names() {
    let inner_links =
        [("worksheet", "../Data/One%20Sheet.xml"), ("sharedStrings", "/words.xml"), ("styles", "./look.xml")];
    let cells =
        r#"<row><c t="s"><v>0</v></c><c s="1"><v>0.5</v></c><c s="2" t="d"><v>2024-03-01T00:00:00Z</v></c></row>"#;
    let formats = r#"<xf numFmtId="0"/><xf numFmtId="9"/><xf numFmtId="15"/>"#;
    let bytes = package(&[
        ("_rels/.rels", &links(&[("officeDocument", "/book/main.xml")])),
        ("book/main.xml", r#"<workbook><sheets><sheet name="A" r:id="worksheet"/></sheets></workbook>"#),
        ("book/_rels/main.xml.rels", &links(&inner_links)),
        ("data\\one sheet.xml", &format!("<worksheet><sheetData>{cells}</sheetData></worksheet>")),
        ("Words.xml", "<sst><si><t>大阪</t><rPh><t>オオサカ</t></rPh></si></sst>"),
        ("book/look.xml", &format!("<styleSheet><cellXfs>{formats}</cellXfs></styleSheet>")),
    ]);
    assert_eq!(read_workbook(&bytes).unwrap().text, "# Sheet: A\n大阪\t50%\t1-Mar-24\n");
}

#[test]
fn a_zero_that_only_stands_in_for_a_result_gives_way_to_the_formula() {
    let sheet = "<worksheet><sheetData><row><c><f>1+1</f><v>0</v></c><c><v>0</v></c></row></sheetData></worksheet>";
    for (settings, row) in [("", "0\t0"), (r#"<calcPr fullCalcOnLoad="1"/>"#, "=1+1\t0")] {
        let main_part =
            format!(r#"<workbook><sheets><sheet name="A" r:id="worksheet"/></sheets>{settings}</workbook>"#);
        let bytes = package(&[
            ("xl/workbook.xml", &main_part),
            ("xl/_rels/workbook.xml.rels", &links(&[("worksheet", "a.xml")])),
            ("xl/a.xml", sheet),
        ]);
        assert_eq!(read_workbook(&bytes).unwrap().text, format!("# Sheet: A\n{row}\n"));
    }
}

#[test]
fn a_small_workbook_that_would_give_a_vast_text_is_refused() {
    let rows: String = (1..5_000).map(|row| format!(r#"<row><c r="XFD{row}"><v>1</v></c></row>"#)).collect();
    assert!(matches!(read_workbook(&workbook(&rows)), Err(DocumentError::TooLarge(_))));
}

#[test]
fn a_part_that_declares_a_vast_size_is_not_unpacked() {
    const SIZE_IN_DIRECTORY_ENTRY: usize = 24;
    let mut bytes = package(&[("word/document.xml", "<a/>")]);
    let size = memchr::memmem::find(&bytes, b"PK\x01\x02").unwrap() + SIZE_IN_DIRECTORY_ENTRY;
    bytes[size..size + 4].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    assert!(matches!(read_word(&bytes), Err(DocumentError::TooLarge(_))));
}

#[test]
fn a_password_and_damage_are_told_apart() {
    let stream_name = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes);
    let encrypted: Vec<u8> = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1".iter().copied().chain(stream_name).collect();
    assert_eq!(read_word(&encrypted), Err(DocumentError::Password));
    assert_eq!(read_workbook(&encrypted), Err(DocumentError::Password));

    let whole = workbook("<row><c><v>1</v></c></row>");
    assert!(matches!(read_workbook(&whole[..whole.len() / 2]), Err(DocumentError::Damaged(_))));
    assert!(matches!(read_workbook(&workbook(r#"<row><c t="s"><v>7</v></c></row>"#)), Err(DocumentError::Damaged(_))));
    for body in ["<w:p><w:t>cut", &"<w:p>".repeat(100_000)] {
        assert!(matches!(read_word(&package(&[("word/document.xml", body)])), Err(DocumentError::Damaged(_))));
    }
}

#[test]
fn each_piece_of_a_paragraph_is_read_once() {
    let raised = r#"<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>"#;
    let text_box = "<w:txbxContent><w:p><w:t>boxed</w:t></w:p></w:txbxContent>";
    for (content, text) in [
        ("<w:t>10</w:t><w:noBreakHyphen/><w:t>12 &amp; co</w:t><w:softHyphen/><w:t>de</w:t>", "10-12 & code"),
        ("<w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:t>a</w:t><w:tab/><w:t>b</w:t><w:br/><w:t>c</w:t>", "a\tb\nc"),
        ("<w:moveFrom><w:t>x</w:t></w:moveFrom><w:del><w:tab/></w:del><w:moveTo><w:t>x</w:t></w:moveTo>", "x"),
        ("<w:ruby><w:rt><w:t>おおさか</w:t></w:rt><w:rubyBase><w:t>大阪</w:t></w:rubyBase></w:ruby>", "大阪"),
        ("<w:instrText>PAGEREF a</w:instrText><w:t>7</w:t>", "7"),
        (r#"<w:t>5 </w:t><w:sym w:font="Symbol" w:char="F06D"/><w:t>g</w:t>"#, "5 μg"),
        (&format!("<w:t>10</w:t><w:r>{raised}<w:t>3</w:t></w:r><w:r>{raised}<w:t>rd</w:t></w:r>"), "10^3rd"),
        ("<m:f><m:num><m:t>1</m:t></m:num><m:den><m:t>n+1</m:t></m:den></m:f>", "1/(n+1)"),
        (
            &format!("<AlternateContent><Choice>{text_box}</Choice><Fallback>{text_box}</Fallback></AlternateContent>"),
            "boxed\n",
        ),
    ] {
        assert_eq!(word(&format!("<w:p>{content}</w:p>"), &[]), format!("{text}\n"));
    }
}

#[test]
fn the_columns_of_a_table_stay_in_line() {
    let cell = |properties: &str, text: &str| format!("<tc><tcPr>{properties}</tcPr><p><t>{text}</t></p></tc>");
    let merged = format!("<tr>{}{}</tr>", cell(r#"<gridSpan val="2"/>"#, "a"), cell("", "b"));
    let deleted = format!("<tr><trPr><del/></trPr>{}</tr>", cell("", "gone"));
    let plain = format!("<tr>{}<sdt>{}</sdt>{}</tr>", cell("", ""), cell("", "c</t></p><p><t>d"), cell("", "e"));
    assert_eq!(word(&format!("<tbl>{merged}{deleted}{plain}</tbl>"), &[]), "a\t\tb\n\tc d\te\n");
}

#[test]
fn lists_and_headings_keep_their_numbers() {
    let level = |index: u8, format: &str, template: &str| {
        format!(r#"<lvl ilvl="{index}"><start val="1"/><numFmt val="{format}"/><lvlText val="{template}"/></lvl>"#)
    };
    let clauses = [level(0, "decimal", "%1."), level(1, "lowerLetter", "%1(%2)"), level(2, "bullet", "o")].concat();
    let numbering = format!(
        r#"<numbering><abstractNum abstractNumId="0">{clauses}</abstractNum>
           <num numId="1"><abstractNumId val="0"/></num><num numId="2"><abstractNumId val="0"/></num>
           <num numId="3"><abstractNumId val="0"/><lvlOverride ilvl="0"><startOverride val="7"/></lvlOverride></num>
           </numbering>"#
    );
    let styles = r#"<styles><style styleId="Clause"><pPr><numPr><numId val="1"/></numPr></pPr></style>
                    <style styleId="Bold"><basedOn val="Clause"/></style></styles>"#;
    let item = |list: u8, level: u8| format!(r#"<numPr><ilvl val="{level}"/><numId val="{list}"/></numPr>"#);
    let paragraphs = [
        (item(1, 0), "1. x\n"),
        (item(1, 1), "1(a) x\n"),
        (item(1, 2), "- x\n"),
        (item(1, 1), "1(b) x\n"),
        (r#"<pStyle val="Bold"/>"#.to_owned(), "2. x\n"),
        (format!(r#"<pStyle val="Bold"/>{}"#, item(0, 0)), "x\n"),
        (item(2, 1), "2(a) x\n"),
        (format!("{}<rPr><del/></rPr>", item(1, 0)), "x"),
        (String::new(), "x\n"),
        (item(2, 0), "3. x\n"),
        (item(3, 0), "7. x\n"),
        (item(3, 0), "8. x\n"),
    ];
    let body: String =
        paragraphs.iter().map(|(properties, _)| format!("<p><pPr>{properties}</pPr><t>x</t></p>")).collect();
    let expected: String = paragraphs.iter().map(|(_, text)| *text).collect();
    assert_eq!(word(&body, &[("word/numbering.xml", &numbering), ("word/styles.xml", styles)]), expected);
}

#[test]
fn notes_comments_and_headers_follow_the_body() {
    let body = r#"<p><t>Fee</t><footnoteReference id="9"/><t> due</t><footnoteReference id="4"/><commentReference id="0"/></p>"#;
    let footnotes = r#"<footnotes><footnote id="0"><p><separator/></p></footnote><footnote id="4"><p><t>In May.</t></p></footnote>
                       <footnote id="9"><p><t> Net.</t></p></footnote></footnotes>"#;
    let parts = [
        (
            "word/_rels/document.xml.rels",
            &*links(&[("footnotes", "notes2.xml"), ("header", "h.xml"), ("footer", "h.xml")]),
        ),
        ("word/notes2.xml", footnotes),
        ("word/comments.xml", r#"<comments><comment id="0" author="Ada"><p><t>Why?</t></p></comment></comments>"#),
        ("word/h.xml", "<hdr><p><t>Draft</t></p></hdr>"),
    ];
    let expected = "Fee[^1] due[^2][comment 1]\n\n# Footnotes\n[^1]: Net.\n[^2]: In May.\n\n\
                    # Comments\n[comment 1] Ada: Why?\n\n# Headers and footers\nDraft\n";
    assert_eq!(word(body, &parts), expected);
}

#[test]
fn an_inline_cell_that_has_only_a_value_shows_it() {
    let bytes = workbook(r#"<row><c t="inlineStr"><v>R&amp;D</v></c><c><v>7</v></c></row>"#);
    assert_eq!(read_workbook(&bytes).unwrap().text, "# Sheet: A\nR&D\t7\n");
}

#[test]
fn a_workbook_under_a_word_files_name_is_not_read_as_empty() {
    let outcome = read_word(include_bytes!("../../../tests/samples/openpyxl.xlsx"));
    assert!(matches!(outcome, Err(DocumentError::Unsupported(_))), "{outcome:?}");
}

#[test]
fn an_equation_keeps_its_signs_and_a_form_its_ticks() {
    let bars = r#"<d><dPr><begChr val="|"/><endChr val="|"/></dPr><e><t>x</t></e></d>"#;
    let sum = format!(r#"<nary><naryPr><chr val="∑"/></naryPr><sub><t>i</t></sub><e>{bars}</e></nary>"#);
    let boxes = r#"<checkBox><default val="0"/><checked/></checkBox><checkBox><default val="0"/></checkBox>"#;
    assert_eq!(word(&format!("<p>{sum}</p><p>{boxes}</p>"), &[]), "∑_i |x|\n☒☐\n");
}
