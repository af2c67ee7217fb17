//! Word documents and Excel workbooks, which are both ZIP packages of XML parts.

mod cell_format;
mod date_names;
mod numbering;
mod numerals;
mod package;
#[cfg(test)]
mod tests;
mod word;
mod workbook;
mod xml;

pub(super) use package::is_package;
pub(super) use word::read_word;
pub(super) use workbook::read_workbook;
