//! Refuses new content that only echoes how `read_file` showed a file. Writing it would destroy what was not shown.

use crate::documents;
use crate::engine::cut::CUT_MARK;
use crate::engine::{Proposal, Typed};
use crate::formats::names::extension;
use crate::fuzzy::decode::split_number;

/// In these, `1|text` is likely a row of data.
const TABLE_EXTENSIONS: [&str; 6] = ["csv", "dat", "psv", "tbl", "tsv", "unl"];

/// Fails with a message if the new text holds line numbers, a document's text, a masked secret or a truncated line.
pub(super) fn check_not_an_echo(proposal: &Proposal<'_>) -> Result<(), String> {
    let path = &proposal.file.path;
    let is_whole_file = proposal.typed == Typed::WholeFile;
    if is_whole_file && has_line_numbers(proposal) {
        return Err("The content has a line number and `|` before its lines, as read_file shows them. Send the text \
                    without them, or use the terminal if they are meant."
            .into());
    }
    if is_whole_file && replaces_a_document(proposal) {
        return Err(format!(
            "read_file shows only the text of {path}; writing text over it would destroy the document. Edit it with a \
             script."
        ));
    }
    if let Some(mask) = mask_in_place_of_a_secret(proposal) {
        return Err(format!(
            "The new text holds {mask}, which only stands for a secret in {path} and would overwrite it. Use patch, and \
             leave that line out."
        ));
    }
    if has_truncated_line(proposal) {
        return Err(format!(
            "The new text holds a line as read_file truncated it, and would cut that line of {path} short. Use patch, \
             and leave that line out."
        ));
    }
    Ok(())
}

fn has_line_numbers(Proposal { file, old, new, .. }: &Proposal<'_>) -> bool {
    let was_numbered = old.lines().next().is_some_and(|line| split_number(line, "|").is_some());
    let is_listing = counts_its_lines(new) && !was_numbered && !is_table(&file.target, new);
    is_listing || numbers_the_old_lines(old, new)
}

/// Whether a text has several lines, and each starts with the number after that of the line before.
fn counts_its_lines(text: &str) -> bool {
    let number_of = |line| split_number(line, "|").map(|(number, _)| number);
    let Some(numbers) = text.lines().map(number_of).collect::<Option<Vec<u64>>>() else { return false };
    numbers.len() > 1 && numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]))
}

fn is_table(path: &str, text: &str) -> bool {
    let count_bars = |line: &str| line.matches('|').count();
    let bars = text.lines().next().map_or(0, count_bars);
    let has_columns = bars > 1 && text.lines().all(|line| count_bars(line) == bars);
    has_columns || TABLE_EXTENSIONS.contains(&extension(path).as_str())
}

/// Whether most of the new text is the file's own lines behind their numbers, even if some were added or left out.
fn numbers_the_old_lines(old: &str, new: &str) -> bool {
    let mut numbered = new.lines().filter_map(|line| split_number(line, "|")).peekable();
    if numbered.peek().is_none() {
        return false;
    }
    let old_lines: Vec<&str> = old.lines().collect();
    let old_line = |number: u64| {
        let index = usize::try_from(number).ok()?.checked_sub(1)?;
        old_lines.get(index)
    };
    let copied = numbered.filter(|(number, text)| old_line(*number) == Some(text)).count();
    copied > 1 && 2 * copied > new.lines().count()
}

fn replaces_a_document(Proposal { file, new, secrets, .. }: &Proposal<'_>) -> bool {
    let Some(bytes) = &file.bytes else { return false };
    match documents::Format::of(&file.target, bytes) {
        None => false,
        Some(documents::Format::Notebook) if new.trim_start().starts_with('{') => false,
        Some(documents::Format::Pdf) if documents::is_pdf(new.as_bytes()) => false,
        Some(format) => documents::read(format, bytes, secrets).is_ok(),
    }
}

/// Returns a mask that the new text adds, and whose secret the old text holds.
fn mask_in_place_of_a_secret(Proposal { old, new, secrets, .. }: &Proposal<'_>) -> Option<String> {
    secrets.mask_in(new)?;
    let old_as_shown = secrets.masked(old);
    let mut unchecked = (*new).to_owned();
    while let Some(mask) = secrets.mask_in(&unchecked) {
        let count_in = |text: &str| text.matches(mask).count();
        if count_in(&old_as_shown) > count_in(old) && count_in(new) > count_in(old) {
            return Some(mask.to_owned());
        }
        unchecked = unchecked.replace(mask, "");
    }
    None
}

/// Whether the new text has the start of a longer line of the old text, followed by the mark of a cut.
fn has_truncated_line(Proposal { old, new, .. }: &Proposal<'_>) -> bool {
    let Some((before_mark, _)) = new.split_once(CUT_MARK) else { return false };
    let start = before_mark.rsplit('\n').next().unwrap_or_default();
    if start.is_empty() || old.contains(CUT_MARK) {
        return false;
    }
    old.lines().any(|line| line.len() > start.len() && line.starts_with(start))
}
