//! Searches inside files, or for files by name, wherever a shell runs.
//!
//! A search goes through up to four steps:
//! 1. The files are matched *as stored*: by ripgrep where the environment has it, and otherwise by fetching them and
//!    running ripgrep's crates on the host. Both report to one `Page`, which orders, counts and cuts, so the answer does
//!    not depend on which ran.
//! 2. *Odd* files, whose bytes are not the text that a reader sees, are fetched, decoded and matched again.
//! 3. If nothing was found, the request is read in the other ways that it may have been meant, such as an absolute glob.
//! 4. If there is still nothing, wider searches look for a *lead*: what was skipped, or what would match.

// What is asked, and what is answered.
mod error;
mod findings;
mod globs;
mod pattern;
mod query;
mod request;

// The steps of a search.
mod answer;
mod folders;
mod leads;
mod run;
mod spelling;

// Getting results from the environment.
mod caller;
mod fetch;
mod records;
mod ripgrep;
mod scan;
mod walk;

// Collecting them.
mod hits;
mod odd;
mod page;
mod snippet;

pub(crate) use self::answer::search;
pub(crate) use self::caller::Caller;
pub(crate) use self::error::{Input, SearchError};
pub(crate) use self::findings::{Findings, Lead, LineMatch, Obstacle, Results};
pub(crate) use self::request::{Listing, Request};
