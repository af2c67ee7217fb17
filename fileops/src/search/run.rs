//! Runs one query: over the files as they are stored, and then over the odd ones as decoded text.

use std::collections::BTreeSet;

use super::caller::Caller;
use super::error::SearchError;
use super::fetch::{self, AtLimit};
use super::odd::Oddities;
use super::page::{Page, RelativePath};
use super::query::Query;
use super::request::Listing;
use super::ripgrep::{self, Ripgrep};
use super::scan::View;
use super::walk;

/// Runs a query over the files as they are stored.
pub(super) async fn as_stored<'a>(caller: Caller<'a>, query: &'a Query) -> Result<Page<'a>, SearchError> {
    let mut page = Page::new(caller, query);
    fill(&mut page).await?;
    Ok(page)
}

/// Runs a query so that it sees each file as a reader does, wherever that can change the answer.
pub(super) async fn as_read<'a>(caller: Caller<'a>, query: &'a Query) -> Result<Page<'a>, SearchError> {
    let mut stored = Page::new(caller, query);
    let ripgrep = fill(&mut stored).await?;
    if query.listing == Listing::Names || query.pattern.is_about_bytes() {
        return Ok(stored);
    }
    let oddities = oddities_that_matter(&stored);
    let odd_files = odd_files(&mut stored, ripgrep, oddities).await?;
    if odd_files.is_empty() {
        return Ok(stored);
    }
    let view = if oddities.nuls { View::DecodedWithNuls } else { View::Decoded };
    let scanner = fetch::scanner(&stored, view).await?;
    // A page has already dropped the results that lay past its end, so it cannot trade a file's hits for others.
    let mut page = stored.afresh();
    fetch::match_files(&mut page, &scanner, odd_files, AtLimit::Warn).await?;
    if stored.total_results > 0 {
        fill(&mut page).await?;
    }
    page.unreadable = stored.unreadable;
    page.unfetched.append(&mut stored.unfetched);
    Ok(page)
}

/// Adds to a page what matches in the files as they are stored.
async fn fill(page: &mut Page<'_>) -> Result<Ripgrep, SearchError> {
    let query = page.query;
    let ripgrep = match query.listing {
        Listing::Names => ripgrep::list_names(page).await?,
        _ if query.pattern.spans_lines => match_across_lines(page).await?,
        _ => ripgrep::match_lines(page).await?,
    };
    if ripgrep == Ripgrep::Answered {
        return Ok(ripgrep);
    }
    if query.listing == Listing::Names {
        // Ripgrep may have listed some names before it failed.
        *page = page.afresh();
        let files = walk::files(page).await?;
        fetch::list_names(page, &files).await?;
    } else {
        let scanner = fetch::scanner(page, View::AsStored).await?;
        let files = walk::files(page).await?;
        fetch::match_files(page, &scanner, files, AtLimit::Fail).await?;
    }
    Ok(ripgrep)
}

/// Versions of ripgrep print and count a match that spans lines in different ways, so it only picks the files.
async fn match_across_lines(page: &mut Page<'_>) -> Result<Ripgrep, SearchError> {
    let Some(files) = ripgrep::matching_files(page).await? else { return Ok(Ripgrep::Unavailable) };
    let scanner = fetch::scanner(page, View::AsStored).await?;
    fetch::match_files(page, &scanner, files, AtLimit::Warn).await?;
    Ok(Ripgrep::Answered)
}

/// The oddities that can have hidden a match from this search. Looking for each costs another pass over the files.
fn oddities_that_matter(stored: &Page<'_>) -> Oddities {
    let pattern = &stored.query.pattern;
    let found_nothing = stored.total_results == 0;
    // Where lines are listed, a file that is all one line by its carriage returns gives itself away.
    let miscounts_unseen = match stored.query.listing {
        Listing::Counts => true,
        Listing::MatchingFiles => pattern.has_special_characters(),
        Listing::Lines | Listing::Names => false,
    };
    Oddities {
        encoding: pattern.names_other_characters() || (found_nothing && pattern.has_special_characters()),
        carriage_returns: pattern.minds_line_ends() || miscounts_unseen,
        nuls: found_nothing,
    }
}

/// The files that have these oddities, and those whose matching lines showed any.
async fn odd_files(page: &mut Page<'_>, ripgrep: Ripgrep, wanted: Oddities) -> Result<Vec<RelativePath>, SearchError> {
    let mut files: BTreeSet<RelativePath> = std::mem::take(&mut page.odd_matches);
    if ripgrep == Ripgrep::Answered {
        files.extend(ripgrep::odd_files(page, wanted).await?);
    } else {
        let fetched = page.odd_fetched.drain(..).filter(|(_, oddities)| oddities.overlap(wanted));
        files.extend(fetched.map(|(path, _)| path));
    }
    Ok(files.into_iter().collect())
}
