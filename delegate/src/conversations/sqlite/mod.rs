//! The built-in store: one SQLite file that any number of processes share.

mod columns;
mod database;
mod reads;
mod store;
#[cfg(test)]
mod tests;
mod writes;

pub(super) use store::SqliteStore;
