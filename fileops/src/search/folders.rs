//! Finds the folders whose name matches. Ripgrep lists only files, so this always walks the tree itself.

use ignore::overrides::Override;

use super::caller::as_path;
use super::error::SearchError;
use super::findings::Findings;
use super::globs;
use super::page::{Page, RelativePath};
use super::request::Request;
use super::walk::{Scope, Walk};

const MAX_FOLDERS: usize = 100;

/// Adds the folders that match a request for names to the first page of its findings, the shallowest first.
pub(super) async fn add_to(findings: &mut Findings, request: &Request, page: &Page<'_>) -> Result<(), SearchError> {
    // Few folders have an extension, so a glob with one is worth the walk only if it found no file.
    let last_name = request.pattern.rsplit('/').next().unwrap_or_default();
    let asks_for_files = last_name.contains('.') && findings.total_results > 0;
    if asks_for_files || request.offset > 0 || !request.file_glob.is_empty() || page.root.file.is_some() {
        return Ok(());
    }
    let globs = globs::for_names(&request.pattern);
    let max_depth = globs.iter().map(|glob| depth_of(glob)).max().unwrap_or(usize::MAX);
    let globs = globs::compile(&globs)?;
    let mut folders = Vec::new();
    let walk = collect(&mut folders, page, &globs, Scope::Folders { max_depth });
    let is_finished = match tokio::time::timeout(page.caller.side_search_time, walk).await {
        Ok(Ok(())) => true,
        Ok(Err(SearchError::TooMuchWithoutRipgrep(_))) | Err(_) => false,
        Ok(Err(error)) => return Err(error),
    };
    findings.folders_are_partial = !is_finished || folders.len() > MAX_FOLDERS;
    findings.folders = folders.iter().take(MAX_FOLDERS).map(|path| page.shown(path) + "/").collect();
    Ok(())
}

/// How many levels below the root a glob can match.
fn depth_of(glob: &str) -> usize {
    let names = glob.trim_end_matches('/');
    let is_anchored = names.contains('/') && !names.contains("**") && !names.starts_with('!');
    if is_anchored { names.trim_start_matches('/').split('/').count() } else { usize::MAX }
}

/// Walks until it has found more folders than are shown.
async fn collect(
    folders: &mut Vec<RelativePath>,
    page: &Page<'_>,
    globs: &Override,
    scope: Scope,
) -> Result<(), SearchError> {
    let takes_all = globs.num_whitelists() == 0;
    let mut walk = Walk::start(page, scope).await?;
    while folders.len() <= MAX_FOLDERS
        && let Some(entries) = walk.next().await?
    {
        let paths = entries.into_iter().map(|entry| entry.path);
        folders.extend(paths.filter(|path| takes_all || globs.matched(as_path(path), true).is_whitelist()));
    }
    Ok(())
}
