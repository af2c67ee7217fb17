//! OAuth for outside servers: signing in, and keeping the token fresh.

mod account;
mod exchange;
mod login;
mod store;

pub(crate) use account::Account;
pub use login::{Login, LoginError};
