//! Finds what a request's path names and runs ripgrep on it, in one round trip.

use memchr::memmem;
use toolyard_environments::{Ending, Output, compact_script, quote};

use super::caller::Root;
use super::error::SearchError;
use super::fetch::{MAX_FILE_BYTES, STAT};
use super::odd::{Oddities, WIDE_TEXT};
use super::page::{Page, RelativePath};
use super::pattern::Pattern;
use super::records::{MatchReader, NameReader, PathReader, Reader};
use super::request::Listing;

const LOCATE: &str = include_str!("locate.sh");
const MAX_STDERR_BYTES: usize = 1 << 20;
/// The exit codes of locate.sh.
const NOT_FOUND: i32 = 10;
const DENIED: i32 = 11;
const SPECIAL_FILE: i32 = 12;

/// Whether ripgrep did the work. Either way, the page has its root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ripgrep {
    Answered,
    /// Ripgrep is missing, or too old for the pattern.
    Unavailable,
}

/// Adds the files whose names match to the page.
pub(super) async fn list_names(page: &mut Page<'_>) -> Result<Ripgrep, SearchError> {
    let stat = compact_script(STAT);
    // Without `xargs` or `stat`, the script fails as it does without ripgrep.
    let command = format!(
        "{stat}{} --files \"./$name\" | xargs -0 \"${{stat[@]}}\"\n\
         case ${{PIPESTATUS[*]}} in *' 12'[67]) exit 127 ;; *) exit \"${{PIPESTATUS[0]}}\" ;; esac",
        program(page)
    );
    run(page, &command, &mut NameReader::default()).await
}

/// Adds the lines that match, as they are stored, to the page.
pub(super) async fn match_lines(page: &mut Page<'_>) -> Result<Ripgrep, SearchError> {
    let query = page.query;
    let mut command = format!("format='--line-number --column --context={}'\n", query.context);
    if query.listing != Listing::Lines {
        // Given one file, `--count` would count in a binary one too.
        command.push_str("[ -n \"$name\" ] || format=--count\n");
    }
    let options = "--no-mmap --no-heading --with-filename --color=never $format";
    command.push_str(&format!("{} {options} {} \"./$name\"", program(page), pattern_options(&query.pattern)));
    run(page, &command, &mut MatchReader::default()).await
}

/// The files in which the pattern matches, or nothing if ripgrep is unavailable.
pub(super) async fn matching_files(page: &mut Page<'_>) -> Result<Option<Vec<RelativePath>>, SearchError> {
    let options = pattern_options(&page.query.pattern);
    list_files(page, &options).await
}

/// The files that may have one of these oddities and are small enough to fetch. Of those with NULs, it gives the ones
/// that match as they are stored or look like wide text, since a tree may hold any number of binary files.
pub(super) async fn odd_files(page: &mut Page<'_>, oddities: Oddities) -> Result<Vec<RelativePath>, SearchError> {
    let mut searches = Vec::new();
    let patterns: String = oddities.patterns().iter().map(|pattern| format!(" -e {}", quote(pattern))).collect();
    if !patterns.is_empty() {
        searches.push(patterns);
    }
    if oddities.nuls {
        searches.push(format!("--text {} -e {}", pattern_options(&page.query.pattern), quote(WIDE_TEXT)));
    }
    let mut files = Vec::new();
    for options in searches {
        let found = list_files(page, &format!("--max-filesize={MAX_FILE_BYTES} {options}")).await?;
        files.extend(found.unwrap_or_default());
    }
    Ok(files)
}

async fn list_files(page: &mut Page<'_>, options: &str) -> Result<Option<Vec<RelativePath>>, SearchError> {
    let command = format!("{} --no-mmap --files-with-matches {options} \"./$name\"", program(page));
    let mut reader = PathReader::default();
    let ripgrep = run(page, &command, &mut reader).await?;
    Ok((ripgrep == Ripgrep::Answered).then_some(reader.paths))
}

/// Ripgrep with the options that choose the files.
fn program(page: &Page<'_>) -> String {
    // A relative entry would run a program from the directory that is searched.
    let folders: Vec<&str> = page.caller.program_path.split(':').filter(|folder| folder.starts_with('/')).collect();
    let path = if folders.is_empty() { "/dev/null".into() } else { folders.join(":") };
    let mut program = format!("PATH={} rg --no-config --no-ignore-global --no-ignore-messages --null", quote(path));
    let reach = page.query.reach;
    for (is_wanted, option) in
        [(reach.hidden, " --hidden"), (reach.ignored, " --no-ignore"), (reach.links, " --follow")]
    {
        if is_wanted {
            program.push_str(option);
        }
    }
    for glob in &page.query.selection.globs {
        program.push_str(&format!(" --glob={}", quote(glob)));
    }
    program
}

fn pattern_options(pattern: &Pattern) -> String {
    let crlf = if pattern.allows_crlf() { "--crlf " } else { "" };
    let multiline = if pattern.spans_lines { "--multiline " } else { "" };
    format!("{crlf}{multiline}-e {}", quote(&pattern.text))
}

/// Runs a command in the root's directory, and hands its output to a reader.
async fn run(page: &mut Page<'_>, command: &str, reader: &mut dyn Reader) -> Result<Ripgrep, SearchError> {
    let caller = page.caller;
    let path = caller.shell.resolve(&page.query.path);
    let source = format!("{}locate {}\n{command}", compact_script(LOCATE), quote(&path));
    let mut running = caller.shell.start_raw(caller.script(source)).await?;
    let mut unread = Vec::new();
    let mut stderr = Vec::new();
    let mut has_root = false;
    let mut has_results = false;
    let ending = loop {
        match running.next().await? {
            Output::Stdout(bytes) => unread.extend_from_slice(&bytes),
            Output::Stderr(bytes) if stderr.len() < MAX_STDERR_BYTES => stderr.extend_from_slice(&bytes),
            Output::Stderr(_) => {}
            Output::End(ending) => break ending,
        }
        if !has_root && let Some(root) = take_root(&mut unread) {
            check_not_credential(page, &path, &root)?;
            page.root = root;
            has_root = true;
        }
        if has_root {
            has_results |= !unread.is_empty();
            reader.push(&unread, page)?;
            unread.clear();
        }
    };
    if !has_root {
        return Err(match ending {
            Ending::Exited(NOT_FOUND) => SearchError::NotFound(path),
            Ending::Exited(DENIED) => SearchError::PermissionDenied(path),
            Ending::Exited(SPECIAL_FILE) => SearchError::SpecialFile(path),
            _ => SearchError::from_ending(ending, &stderr),
        });
    }
    reader.finish(page)?;
    let unreadable = memmem::find_iter(&stderr, b"(os error ").count();
    page.unreadable = page.unreadable.max(unreadable);
    match ending {
        Ending::Exited(0 | 1) => Ok(Ripgrep::Answered),
        Ending::Exited(2) if unreadable > 0 || went_on_after(&stderr) => Ok(Ripgrep::Answered),
        // `stat` prints a line even if ripgrep gave it no file.
        Ending::Exited(2 | 126 | 127) if !has_results || page.query.listing == Listing::Names => {
            Ok(Ripgrep::Unavailable)
        }
        _ => Err(SearchError::from_ending(ending, &stderr)),
    }
}

/// Whether ripgrep, though it exits with 2, has only skipped a loop of links or a broken line of a parent's ignore file.
fn went_on_after(stderr: &[u8]) -> bool {
    let says = |words: &str| memmem::find(stderr, words.as_bytes()).is_some();
    (says(": error parsing glob ") || says("File system loop found")) && !says("regex")
}

/// Takes the two fields that locate.sh prints off the start of the output, once they are there.
fn take_root(output: &mut Vec<u8>) -> Option<Root> {
    let mut fields = output.splitn(3, |byte| *byte == 0);
    let directory = fields.next()?.to_vec();
    let name = fields.next()?.to_vec();
    *output = fields.next()?.to_vec();
    Some(Root { directory, file: (!name.is_empty()).then_some(name) })
}

/// Refuses to search inside a credential store, whether the path names it or a link to it.
fn check_not_credential(page: &Page<'_>, path: &str, root: &Root) -> Result<(), SearchError> {
    let Some(name) = root.file.as_ref().filter(|_| page.query.listing != Listing::Names) else { return Ok(()) };
    if page.caller.is_credential(path.as_bytes()) || page.caller.is_credential(&root.join(name)) {
        return Err(SearchError::CredentialStore(page.query.path.clone()));
    }
    Ok(())
}
