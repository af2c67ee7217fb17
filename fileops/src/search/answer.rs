//! Answers a request, in whichever of its readings finds something.

use super::caller::{Caller, off_thread};
use super::error::SearchError;
use super::findings::{Findings, Lead, Obstacle};
use super::query::Query;
use super::request::{Listing, Request};
use super::{folders, globs, leads, run, spelling};

/// Runs a search. Giving up on it drops the running script, which ends that script's processes.
pub(crate) async fn search(caller: Caller<'_>, request: Request) -> Result<Findings, SearchError> {
    let in_time = tokio::time::timeout(caller.time_limit, answer(caller, request));
    let finished = caller.context.cancellation().run_until_cancelled(in_time).await.ok_or(SearchError::Cancelled)?;
    finished.map_err(|_| SearchError::TimedOut)?
}

async fn answer(caller: Caller<'_>, mut request: Request) -> Result<Findings, SearchError> {
    let (query, mut findings) = find_under_any_spelling(caller, &mut request).await?;
    if !is_empty(&findings) {
        return Ok(findings);
    }
    let mut missing_directory = None;
    for mut moved in with_glob_moved_to_path(&request) {
        match find_under_any_spelling(caller, &mut moved).await {
            Ok((query, findings)) => return with_leads(caller, &moved, &query, findings).await,
            Err(SearchError::NotFound(path)) => missing_directory = Some(path),
            // The glob may never have meant this path, so that it cannot be searched is no fault of the request.
            Err(SearchError::PermissionDenied(_) | SearchError::SpecialFile(_) | SearchError::CredentialStore(_)) => {}
            Err(error) => return Err(error),
        }
    }
    findings
        .leads
        .extend(missing_directory.map(|path| Lead { obstacle: Obstacle::MissingDirectory, paths: vec![path] }));
    with_leads(caller, &request, &query, findings).await
}

/// Adds leads to findings that are empty. A pattern with a wildcard for line breaks is first tried across lines.
async fn with_leads(
    caller: Caller<'_>,
    request: &Request,
    query: &Query,
    mut findings: Findings,
) -> Result<Findings, SearchError> {
    if !is_empty(&findings) {
        return Ok(findings);
    }
    if query.listing != Listing::Names && !query.pattern.spans_lines && query.pattern.asks_for_any_character() {
        let across_lines = Query { pattern: query.pattern.spanning_lines(), ..query.clone() };
        let page = run::as_read(caller, &across_lines).await?;
        if page.total_results > 0 {
            return Ok(page.findings());
        }
    }
    findings.leads.extend(leads::find(caller, request, query).await?);
    Ok(findings)
}

fn is_empty(findings: &Findings) -> bool {
    findings.total_results == 0 && findings.folders.is_empty()
}

/// If the request's path is missing and one that looks the same exists, the request is changed to that one.
async fn find_under_any_spelling(caller: Caller<'_>, request: &mut Request) -> Result<(Query, Findings), SearchError> {
    let result = find(caller, request).await;
    if let Err(SearchError::NotFound(_)) = result
        && let Some(path) = spelling::respelled(caller, &request.path).await?
    {
        request.path = path;
        return find(caller, request).await;
    }
    result
}

async fn find(caller: Caller<'_>, request: &Request) -> Result<(Query, Findings), SearchError> {
    let query = compiled(request).await?;
    let page = run::as_read(caller, &query).await?;
    let mut findings = page.findings();
    if request.listing == Listing::Names {
        folders::add_to(&mut findings, request, &page).await?;
    }
    Ok((query, findings))
}

/// Long globs take a while to compile. The usual short ones take less than a change of thread.
async fn compiled(request: &Request) -> Result<Query, SearchError> {
    const MAX_INLINE_BYTES: usize = 256;
    if request.pattern.len() + request.file_glob.len() <= MAX_INLINE_BYTES {
        return Query::new(request);
    }
    let request = request.clone();
    off_thread(move || Query::new(&request)).await
}

/// The request with the directories that its glob starts with made part of its path, in each way that they can be meant.
///
/// Below the path, they may be a link, which a search follows only as its path. Otherwise they may be absolute, or
/// start from the shell's directory.
fn with_glob_moved_to_path(request: &Request) -> Vec<Request> {
    let is_in_pattern = request.listing == Listing::Names && request.pattern.contains('/');
    let glob = if is_in_pattern { &request.pattern } else { &request.file_glob };
    let Some((directory, rest)) = globs::split_at_wildcard(glob) else { return Vec::new() };
    if ["", "."].contains(&directory) || directory.split('/').any(|name| name == ".git") {
        return Vec::new();
    }
    let below = directory.trim_start_matches("./").trim_start_matches('/');
    let mut paths = match request.path.trim_end_matches('/') {
        "." => vec![below.to_owned()],
        start => vec![format!("{start}/{below}")],
    };
    if directory.starts_with(['/', '~']) || below.starts_with(request.path.trim_start_matches("./")) {
        paths.push(directory.to_owned());
    }
    paths.dedup();
    // A glob that ends in its directory means all that is in it.
    let rest = if rest == "/" { "/**" } else { rest };
    let mut shortened = request.clone();
    if is_in_pattern {
        shortened.pattern = rest.to_owned();
    } else {
        shortened.file_glob = rest.to_owned();
    }
    paths.into_iter().map(|path| Request { path, ..shortened.clone() }).collect()
}
