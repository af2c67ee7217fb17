//! After a search that found nothing, looks for what was skipped or what would match.
//!
//! Each *probe* is the query with one obstacle taken away. A probe only names files; it never adds to the results.

use regex::Regex;
use tokio::time::{Instant, timeout_at};
use unicode_normalization::UnicodeNormalization;

use super::caller::{Caller, off_thread};
use super::error::SearchError;
use super::findings::{Lead, Obstacle};
use super::page::MAX_LEAD_PATHS;
use super::pattern::Pattern;
use super::query::{NameTest, Query, Reach, Selection};
use super::request::{Listing, Request};
use super::{globs, run};

const EVERY_FILE: Reach = Reach { hidden: true, ignored: true, links: true };
const UNCHECKED: Lead = Lead { obstacle: Obstacle::Unchecked, paths: Vec::new() };
/// The files whose text `read_file` shows although their bytes do not have it.
const DOCUMENTS: &str = "*.{pdf,docx,docm,dotx,dotm,xlsx,xlsm,xltx,xltm}";

struct Probe {
    obstacle: Obstacle,
    query: Query,
}

/// The leads for a query that found nothing. There are none if no wider search finds anything either.
pub(super) async fn find(caller: Caller<'_>, request: &Request, query: &Query) -> Result<Vec<Lead>, SearchError> {
    let listing = if query.listing == Listing::Names { Listing::Names } else { Listing::MatchingFiles };
    let base = Query { listing, limit: MAX_LEAD_PATHS, offset: 0, context: 0, ..query.clone() };
    let rewordings = {
        let request = request.clone();
        let base = base.clone();
        off_thread(move || Ok(rewordings(&request, &base))).await?
    };
    let mut leads = Vec::new();
    let mut prober = Prober::new(caller);
    for probe in &rewordings {
        if let Some(lead) = prober.lead(probe).await? {
            leads.push(lead);
            break;
        }
    }
    leads.extend(among_skipped_files(caller, &base).await?);
    if leads.is_empty() && !prober.is_conclusive {
        leads.push(UNCHECKED);
    }
    if leads.is_empty() && listing != Listing::Names {
        leads.extend(Prober::new(caller).lead(&documents(&base)?).await?);
    }
    Ok(leads)
}

/// The probe that lists the documents among the files of a search.
fn documents(base: &Query) -> Result<Probe, SearchError> {
    let name_test = Some(NameTest::LooseGlob(globs::compile(&[DOCUMENTS.to_owned()])?));
    Ok(Probe { obstacle: Obstacle::Documents, query: Query { listing: Listing::Names, name_test, ..base.clone() } })
}

/// The probes that read the request's pattern or glob in another way, the likeliest first.
fn rewordings(request: &Request, base: &Query) -> Vec<Probe> {
    let mut probes = Vec::new();
    let mut add =
        |obstacle: Obstacle, query: Option<Query>| probes.extend(query.map(|query| Probe { obstacle, query }));
    if !globs::for_filter(&request.file_glob).is_empty() {
        let unfiltered = Query::new(&Request { file_glob: String::new(), ..request.clone() }).ok();
        let query = unfiltered.map(|query| Query { selection: query.selection, name_test: None, ..base.clone() });
        add(Obstacle::FileGlob, query);
    }
    let typed = &request.pattern;
    if base.listing == Listing::Names {
        let with_test = |test: NameTest| {
            Some(Query { selection: Selection::new(&[]).ok()?, name_test: Some(test), ..base.clone() })
        };
        let looks_like_regex = typed.contains(['\\', '^', '$', '|', '+', '(']) || typed.contains(".*");
        let regex = Regex::new(typed.trim_start_matches('*')).ok().filter(|_| looks_like_regex);
        add(Obstacle::RegexForGlob, regex.map(NameTest::Regex).and_then(with_test));
        let loose = globs::compile(&[globs::loosened(typed)]).ok().filter(|glob| !glob.is_empty());
        add(Obstacle::NameDiffers, loose.map(NameTest::LooseGlob).and_then(with_test));
        return probes;
    }
    let with_pattern = |pattern: Pattern| Some(Query { pattern, ..base.clone() });
    if base.pattern.has_special_characters() {
        add(Obstacle::SpecialCharacters, with_pattern(Pattern::new(&regex::escape(typed))));
    }
    if typed.contains(r"\|") {
        add(Obstacle::GrepAlternatives, with_pattern(Pattern::new(&typed.replace(r"\|", "|"))));
    }
    for respelled in [typed.nfc().collect::<String>(), typed.nfd().collect()] {
        if respelled != *typed {
            add(Obstacle::Accents, with_pattern(Pattern::new(&respelled)));
        }
    }
    // A pattern such as `\s+$`, which has no word of its own, would match the line breaks of any file.
    let has_word = typed.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_alphabetic));
    if !base.pattern.spans_lines && base.pattern.could_match_line_break() && has_word {
        add(Obstacle::LineBreaks, with_pattern(base.pattern.spanning_lines()));
    }
    probes
}

/// The leads of letter case and of the files that a search skips.
/// Most empty searches have none, so one probe without any of those obstacles comes first.
async fn among_skipped_files(caller: Caller<'_>, base: &Query) -> Result<Vec<Lead>, SearchError> {
    let any_case = Query { pattern: base.pattern.ignoring_case(), ..base.clone() };
    let widest = Probe { obstacle: Obstacle::Several, query: Query { reach: EVERY_FILE, ..any_case.clone() } };
    let mut first_prober = Prober::new(caller);
    let widest_lead = first_prober.lead(&widest).await?;
    if widest_lead.is_none() && first_prober.is_conclusive {
        return Ok(Vec::new());
    }
    let reaching = |obstacle: Obstacle, reach: Reach| Probe { obstacle, query: Query { reach, ..base.clone() } };
    let mut probes = Vec::new();
    if base.listing != Listing::Names {
        probes.push(Probe { obstacle: Obstacle::LetterCase, query: any_case });
    }
    probes.push(reaching(Obstacle::Hidden, Reach { hidden: true, ..Reach::default() }));
    probes.push(reaching(Obstacle::Linked, Reach { links: true, ..Reach::default() }));
    if first_prober.is_conclusive {
        // Ignored trees are the large ones, so they are tried again only if the first probe got through them.
        probes.push(reaching(Obstacle::Ignored, Reach { ignored: true, ..Reach::default() }));
    }
    let mut prober = Prober::new(caller);
    let mut leads = Vec::new();
    for probe in &probes {
        leads.extend(prober.lead(probe).await?);
    }
    if leads.is_empty() {
        leads.push(widest_lead.unwrap_or(UNCHECKED));
    }
    Ok(leads)
}

/// Runs probes, all within one span of time.
struct Prober<'a> {
    caller: Caller<'a>,
    deadline: Instant,
    /// Whether every probe so far has run to its end.
    is_conclusive: bool,
}

impl<'a> Prober<'a> {
    fn new(caller: Caller<'a>) -> Self {
        Self { caller, deadline: Instant::now() + caller.side_search_time, is_conclusive: true }
    }

    /// The search itself has succeeded, so a probe that fails or takes too long only gives no lead.
    async fn lead(&mut self, probe: &Probe) -> Result<Option<Lead>, SearchError> {
        match timeout_at(self.deadline, matching_paths(self.caller, &probe.query)).await {
            Ok(Ok(paths)) => Ok((!paths.is_empty()).then_some(Lead { obstacle: probe.obstacle, paths })),
            Ok(Err(error @ (SearchError::Cancelled | SearchError::Environment(_)))) => Err(error),
            // The probe's own pattern is invalid, so it could have matched nothing.
            Ok(Err(SearchError::BadPattern(_))) => Ok(None),
            Ok(Err(_)) | Err(_) => {
                self.is_conclusive = false;
                Ok(None)
            }
        }
    }
}

async fn matching_paths(caller: Caller<'_>, query: &Query) -> Result<Vec<String>, SearchError> {
    // Decoding costs further passes, so a probe does it only for characters that a legacy encoding stores otherwise.
    let needs_decoding = query.pattern.names_other_characters();
    let page = if needs_decoding { run::as_read(caller, query).await? } else { run::as_stored(caller, query).await? };
    let paths = page.findings().results.into_files();
    if !query.reach.links || query.listing == Listing::Names {
        return Ok(paths);
    }
    // A link may lead to a credential store, and then not even the fact that it matches may be told.
    // A search of that one path resolves the link and refuses it.
    let mut allowed = Vec::new();
    for path in paths {
        let alone = Query { path: path.clone(), ..query.clone() };
        match run::as_stored(caller, &alone).await {
            Ok(_) => allowed.push(path),
            Err(SearchError::CredentialStore(_) | SearchError::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(allowed)
}
