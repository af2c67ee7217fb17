//! Finds the directory or file that was meant, when a path was typed with other accents or spaces than it is stored with.

use toolyard_environments::{compact_script, quote};

use super::caller::Caller;
use super::error::SearchError;
use crate::formats::names::fold;

const NEIGHBOURS: &str = include_str!("neighbours.sh");
/// How many names of one path can be respelled.
const MAX_NAMES: usize = 8;

/// The absolute path in which each missing name is replaced by the only one that looks the same, if any is.
pub(super) async fn respelled(caller: Caller<'_>, typed: &str) -> Result<Option<String>, SearchError> {
    if typed.is_ascii() && !typed.contains(' ') {
        return Ok(None);
    }
    let resolved = caller.shell.resolve(typed);
    let mut path = resolved.clone();
    for _ in 0..MAX_NAMES {
        let output = caller.run(format!("{}neighbours {}", compact_script(NEIGHBOURS), quote(&path))).await?;
        match with_next_name_respelled(&path, &String::from_utf8_lossy(&output)) {
            Some(respelled) => path = respelled,
            None => break,
        }
    }
    Ok((path != resolved).then_some(path))
}

/// `listing` is what neighbours.sh printed for the path.
fn with_next_name_respelled(path: &str, listing: &str) -> Option<String> {
    let mut records = listing.split_terminator('\0');
    let directory = records.next()?;
    let missing = path.strip_prefix(directory)?.strip_prefix('/')?;
    let (name, rest) = missing.split_at(missing.find('/').unwrap_or(missing.len()));
    let look = fold(name);
    let alike: Vec<&str> = records.filter(|other| fold(other) == look).collect();
    match alike[..] {
        [only] if only != name => Some(format!("{directory}/{only}{rest}")),
        _ => None,
    }
}
