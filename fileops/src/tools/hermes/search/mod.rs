//! `search_files`.

mod handler;
mod reply;
mod text;
mod wording;

#[cfg(test)]
mod tests;

pub(crate) use self::handler::entry;
