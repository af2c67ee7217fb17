//! Finds what `path` names and runs ripgrep on it, in one round trip.

use toolyard_environments::{Ending, Output, quote};
use toolyard_protocol::{ToolError, tool_error};

use super::page::Page;
use super::query::Listing;
use super::records::{MatchReader, NameReader, STAT};
use super::{Root, Search, failure};

const LOCATE: &str = include_str!("locate.sh");
const MAX_STDERR_BYTES: usize = 1 << 20;

/// Returns the page and whether ripgrep filled it. It did not if it is missing, or too old for the pattern.
pub(super) async fn search<'a>(search: Search<'a>, program_path: &str) -> Result<(Page<'a>, bool), ToolError> {
    let mut running = search.shell.start_raw(search.script(script(search, program_path))).await?;
    let (mut head, mut stderr, mut page, mut printed) = (Vec::new(), Vec::new(), None, false);
    let (mut matches, mut names) = (MatchReader::default(), NameReader::default());
    let ending = loop {
        match running.next().await? {
            Output::Stdout(bytes) => {
                head.extend_from_slice(&bytes);
                if page.is_none() {
                    page = take_root(search, &mut head)?.map(|root| Page::new(search, root));
                }
                if let Some(page) = &mut page {
                    printed |= !head.is_empty();
                    if search.query.listing == Listing::Names {
                        names.push(&head, page)?
                    } else {
                        matches.push(&head, page)?
                    }
                    head.clear();
                }
            }
            Output::Stderr(bytes) if stderr.len() < MAX_STDERR_BYTES => stderr.extend_from_slice(&bytes),
            Output::Stderr(_) => {}
            Output::End(ending) => break ending,
        }
    };
    let mut page = page.ok_or_else(|| bad_path(search, ending, &stderr))?;
    matches.finish(&mut page)?;
    names.finish(&mut page)?;
    page.unreadable = memchr::memmem::find_iter(&stderr, b"(os error ").count();
    // Ripgrep skips a broken line in a parent's ignore file, but still exits with 2.
    let skipped_a_rule = memchr::memmem::find(&stderr, b": error parsing glob ").is_some()
        && memchr::memmem::find(&stderr, b"regex").is_none();
    match ending {
        Ending::Exited(0 | 1) => Ok((page, true)),
        Ending::Exited(2) if page.unreadable > 0 || skipped_a_rule => Ok((page, true)),
        Ending::Exited(2 | 126 | 127) if !printed || search.query.listing == Listing::Names => {
            Ok((Page::new(search, page.root), false))
        }
        _ => Err(failure(ending, &stderr)),
    }
}

fn script(search: Search<'_>, program_path: &str) -> String {
    let query = search.query;
    // A relative entry would run a program from the directory that is searched.
    let folders: Vec<&str> = program_path.split(':').filter(|folder| folder.starts_with('/')).collect();
    let programs = format!("PATH={}", quote(if folders.is_empty() { "/dev/null".into() } else { folders.join(":") }));
    let globs: String = query.globs.iter().map(|glob| format!(" --glob={}", quote(glob))).collect();
    let rg = format!("rg --no-config --no-ignore-global --no-ignore-messages --null{globs}");
    let run = if query.listing == Listing::Names {
        format!(
            "{STAT}\n{programs} {rg} --files \"./$name\" | xargs -0 \"${{stat[@]}}\"\n\
            case ${{PIPESTATUS[*]}} in *' 12'[67]) exit 127 ;; *) exit \"${{PIPESTATUS[0]}}\" ;; esac"
        )
    } else {
        let lines = format!("--line-number --column --context={}", query.context);
        // Given one file, `--count` would count in a binary one too.
        let counts = if query.listing == Listing::Lines { "" } else { "[ -n \"$name\" ] || format=--count" };
        let crlf = if query.allows_crlf() { "--crlf" } else { "" };
        let pattern = quote(&query.pattern);
        format!(
            "format='{lines}'; {counts}\n{programs}\n\
            exec {rg} --no-mmap --no-heading --with-filename --color=never {crlf} $format -e {pattern} \"./$name\""
        )
    };
    format!("path={}\n{LOCATE}{run}", quote(search.shell.resolve(&query.path)))
}

/// Takes the two fields that start the output, once they are there.
fn take_root(search: Search<'_>, head: &mut Vec<u8>) -> Result<Option<Root>, ToolError> {
    let [directory, name, rest] = head.splitn(3, |byte| *byte == 0).collect::<Vec<_>>()[..] else { return Ok(None) };
    let root = Root { directory: directory.to_vec(), file: (!name.is_empty()).then(|| name.to_vec()) };
    let spelled = search.shell.resolve(&search.query.path).into_bytes();
    let is_credential = root.file.is_some() && [spelled, root.join(name)].iter().any(|path| search.is_credential(path));
    if is_credential && search.query.listing != Listing::Names {
        return Err(tool_error(format!("{} is a credential store, so it is not searched.", search.query.path)));
    }
    *head = rest.to_vec();
    Ok(Some(root))
}

fn bad_path(search: Search<'_>, ending: Ending, stderr: &[u8]) -> ToolError {
    let path = search.shell.resolve(&search.query.path);
    match ending {
        Ending::Exited(10) if path.contains(['*', '?']) => {
            tool_error(format!("Path not found: {path}. Give a directory as `path` and the glob as `file_glob`."))
        }
        Ending::Exited(10) => {
            tool_error(format!("Path not found: {path}. Search a parent with target \"files\" to find it."))
        }
        Ending::Exited(11) => tool_error(format!("Permission denied: {path} cannot be read.")),
        Ending::Exited(12) => tool_error(format!("{path} is a pipe, socket or device. Give a file or a directory.")),
        _ => failure(ending, stderr),
    }
}
