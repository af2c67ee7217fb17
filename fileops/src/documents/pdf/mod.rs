//! The text of a PDF, page by page.
//!
//! `pdf-extract` knows fonts and encodings, but it panics on drawings that it does not expect and overlooks some text.
//! So it is not given the file's own pages. `content` reduces each page to its text, `fonts` mends the fonts that the
//! library would misread, and `layout` turns the characters that the library reports into lines.

mod content;
mod fonts;
mod layout;
mod open;
mod operations;
mod pages;
#[cfg(test)]
mod tests;

pub use pages::read_pdf;
