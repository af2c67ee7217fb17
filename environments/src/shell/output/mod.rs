//! A command's output on its way to a result.
//!
//! A [`Display`] turns bytes into the text that a person would see, with secrets masked. A [`Transcript`] then cuts
//! that text to size, and saves the whole of it if it is long. The cut comes last, so that it can neither split a
//! secret nor be filled by the frames of a progress bar.

mod canvas;
mod device;
mod display;
mod escape;
mod renderer;
mod saved;
mod scanner;
#[cfg(test)]
mod tests;
mod transcript;
mod utf8;

pub(crate) use self::device::Device;
pub(crate) use self::display::{Display, Form};
pub(crate) use self::scanner::{Scanner, Token};
pub(crate) use self::transcript::{Excerpt, Transcript};
pub(crate) use self::utf8::Utf8Decoder;
