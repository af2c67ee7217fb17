//! The Model Context Protocol in both directions.

mod server;

pub use server::{HttpServer, HttpSettings, ServeError, serve_stdio};

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn implementation() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("toolyard", env!("CARGO_PKG_VERSION"))
}
