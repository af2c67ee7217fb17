//! The words of a cell's HTML output, which is most often a table.

use html_escape::decode_html_entities;

/// Returns a line for each block or row, with tabs between a row's cells. Scripts and styles are left out.
pub(super) fn to_text(html: &str) -> String {
    let mut text = String::new();
    let mut in_code = false;
    let mut pieces = html.split('<');
    push_words(&mut text, pieces.next().unwrap_or_default());
    for piece in pieces {
        let starts_a_tag = piece.starts_with(|first: char| first.is_ascii_alphabetic() || matches!(first, '/' | '!'));
        let Some((tag, words)) = piece.split_once('>').filter(|_| starts_a_tag) else {
            if !in_code {
                push_words(&mut text, &format!("<{piece}"));
            }
            continue;
        };
        let name = tag.split_whitespace().next().unwrap_or_default().trim_end_matches('/').to_ascii_lowercase();
        match name.as_str() {
            "script" | "style" => in_code = true,
            "/script" | "/style" => in_code = false,
            _ if in_code => {}
            "/td" | "/th" => text.push('\t'),
            "br" | "tr" | "li" | "p" | "/p" | "div" | "/div" | "/table" | "/pre" => text.push('\n'),
            "/h1" | "/h2" | "/h3" | "/h4" | "/h5" | "/h6" => text.push('\n'),
            _ => {}
        }
        if !in_code {
            push_words(&mut text, words);
        }
    }
    let rows = text.lines().filter(|line| !line.trim().is_empty()).map(|line| {
        let cells: Vec<&str> = line.trim_end().split('\t').map(str::trim).collect();
        cells.join("\t")
    });
    rows.collect::<Vec<_>>().join("\n")
}

/// Adds text with its entities decoded, and with each run of blank space as one space.
fn push_words(text: &mut String, markup: &str) {
    for character in decode_html_entities(markup).chars() {
        if !character.is_whitespace() {
            text.push(character);
        } else if !text.ends_with(' ') {
            text.push(' ');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_keeps_its_rows_and_columns() {
        let html = "<style>td > b {}</style><h3>R&amp;D&nbsp;&euro;</h3><table>\n<tr>\n <th></th>\n <th>n</th></tr>\
                    <tr><td>a < b</td><td><b>7</b>1</td></tr></table>";
        assert_eq!(to_text(html), "R&D €\n\tn\na < b\t71");
    }
}
