//! What the name and the bytes of a file mean: text encodings and syntax.

mod binary;
mod charset;
pub(crate) mod lint;
pub(crate) mod names;
mod syntax;
pub(crate) mod text;
mod wide;
