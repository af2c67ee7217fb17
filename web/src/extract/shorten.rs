//! Cuts a long page to size, and keeps the whole of it in a file.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolyard_protocol::{Cut, estimate_tokens, head_within_tokens, tail_within_tokens};
use toolyard_registry::Agent;

use super::content::Content;

const MAX_COPIES: usize = 64;
const COPY_PREFIX: &str = "page-";
const SHARE_PREFIX: &str = "workspace-";
/// The folder of an agent that has saved nothing for this long is removed, since that agent has probably ended.
const KEEP_SHARE_FOR: Duration = Duration::from_secs(7 * 24 * 3_600);

/// How much text a page may have.
#[derive(Debug, Clone, Copy)]
pub(super) struct Room {
    pub(super) chars: usize,
    /// The most estimated tokens.
    pub(super) tokens: usize,
}

impl Room {
    fn holds(self, text: &str) -> bool {
        text.chars().count() <= self.chars && estimate_tokens(text) <= self.tokens
    }

    /// Keeps as much of the start of a text as there is room for.
    fn keep_start(self, text: &str) -> Cut {
        let head_chars = head_within_tokens(text, self.tokens).chars().count();
        Cut::with_ends(text, head_chars.min(self.chars), 0)
    }

    /// Gives three quarters of the room to the start of a text, and one quarter to its end.
    fn keep_both_ends(self, text: &str) -> Cut {
        let tail_room = Self { chars: self.chars / 4, tokens: self.tokens / 4 };
        let head_room = Self { chars: self.chars - tail_room.chars, tokens: self.tokens - tail_room.tokens };
        let head_chars = head_within_tokens(text, head_room.tokens).chars().count();
        let tail_chars = tail_within_tokens(text, tail_room.tokens).chars().count();
        Cut::with_ends(text, head_chars.min(head_room.chars), tail_chars.min(tail_room.chars))
    }
}

/// Returns where an agent's copies go. Each top-level agent has a folder, so that no other can push out its copies.
pub(super) fn folder_of_copies(home: &Path, agent: &Agent) -> PathBuf {
    let cache = home.join("cache/web");
    let top_level_agent = agent.ancestors().last().unwrap_or(agent);
    if *top_level_agent == Agent::default() {
        return cache;
    }
    cache.join(format!("{SHARE_PREFIX}{:016x}", digest(top_level_agent.id())))
}

fn digest(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

/// Returns as much of a page as there is room for. The menus get only what the article leaves.
/// If anything is left out, the whole page is saved in `folder`, and a note in the text names that copy.
pub(super) fn shorten(content: &Content, room: Room, folder: &Path) -> String {
    let whole = content.whole_text();
    if room.holds(&whole) {
        return whole;
    }
    let has_room_for_article = room.holds(&content.article);
    let cut = if has_room_for_article { room.keep_start(&whole) } else { room.keep_both_ends(&content.article) };
    let copy = match save(&whole, folder) {
        Ok(path) => format!("the whole text is in {} on the machine that runs toolyard", path.display()),
        Err(cause) => format!("no copy could be saved in {}: {cause}", folder.display()),
    };
    let Cut { head, omitted_chars, tail, .. } = cut;
    let line = head.matches('\n').count() + 1;
    let note =
        format!("[... {omitted_chars} characters omitted, from line {line}. Raise char_limit for more; {copy} ...]");
    if has_room_for_article {
        return format!("{head}\n\n{note}");
    }
    let menus_note = if content.menus.is_empty() { "" } else { "\n\n[The menus of the page are omitted too.]" };
    format!("{head}\n\n{note}\n\n{tail}{menus_note}")
}

fn save(text: &str, folder: &Path) -> io::Result<PathBuf> {
    let path = folder.join(format!("{COPY_PREFIX}{:016x}.md", digest(text)));
    if let Some(cache) = folder.parent().filter(|_| is_share(folder) && !folder.exists()) {
        remove_stale_shares(cache);
    }
    fs::create_dir_all(folder)?;
    remove_oldest(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(&path)?;
    Ok(path)
}

fn is_share(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SHARE_PREFIX))
}

fn remove_stale_shares(cache: &Path) {
    let Ok(entries) = fs::read_dir(cache) else { return };
    for folder in entries.flatten().map(|entry| entry.path()).filter(|path| is_share(path)) {
        let Ok(modified) = folder.metadata().and_then(|metadata| metadata.modified()) else { continue };
        let is_stale = modified.elapsed().is_ok_and(|age| age > KEEP_SHARE_FOR);
        if is_stale && let Err(cause) = fs::remove_dir_all(&folder) {
            tracing::debug!("{} was not removed: {cause}", folder.display());
        }
    }
}

/// Removes the oldest copies, to make room for one more.
fn remove_oldest(folder: &Path) -> io::Result<()> {
    let mut copies = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        let is_copy = entry.file_name().to_string_lossy().starts_with(COPY_PREFIX);
        if is_copy && let Ok(modified) = entry.metadata().and_then(|metadata| metadata.modified()) {
            copies.push((modified, entry.path()));
        }
    }
    copies.sort();
    let surplus = (copies.len() + 1).saturating_sub(MAX_COPIES);
    for (_, path) in &copies[..surplus] {
        if let Err(cause) = fs::remove_file(path) {
            tracing::debug!("{} was not removed: {cause}", path.display());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_are_few_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes.md"), "mine").unwrap();
        for n in 0..MAX_COPIES + 5 {
            assert!(save(&n.to_string(), folder.path()).unwrap().exists());
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), MAX_COPIES + 1);
        assert!(folder.path().join("notes.md").exists());
    }

    #[test]
    fn an_agents_copies_outlast_those_of_others_until_they_are_stale() {
        let home = tempfile::tempdir().unwrap();
        let save_as = |agent: &str, text: &str| save(text, &folder_of_copies(home.path(), &Agent::new(agent))).unwrap();
        let of_quiet = save_as("quiet", "page");
        for n in 0..=MAX_COPIES {
            save_as("noisy", &n.to_string());
            save_as("main", &n.to_string());
        }
        assert!(of_quiet.exists());

        let long_ago = std::time::SystemTime::now() - 2 * KEEP_SHARE_FOR;
        fs::File::open(of_quiet.parent().unwrap()).unwrap().set_modified(long_ago).unwrap();
        save_as("newcomer", "page");
        assert!(!of_quiet.exists());
    }

    fn room_for(chars: usize) -> Room {
        Room { chars, tokens: usize::MAX }
    }

    #[test]
    fn the_page_is_returned_even_if_no_copy_can_be_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let shortened = |text: &str| shorten(&Content::plain(text.into()), room_for(4), file.path());
        assert_eq!(shortened("一二三四"), "一二三四");
        let cut = shortened("一二三四五");
        assert!(cut.starts_with("一二三\n") && cut.ends_with("\n五") && cut.contains("no copy"), "{cut}");
    }

    #[test]
    fn menus_never_take_room_from_the_article() {
        let folder = tempfile::tempdir().unwrap();
        let article = format!("start {} end", "a".repeat(90));
        let content = Content { title: String::new(), article, menus: "link ".repeat(100) };

        let roomy = shorten(&content, room_for(110), folder.path());
        assert!(roomy.starts_with(&content.article) && roomy.ends_with("...]"), "{roomy}");
        let tight = shorten(&content, room_for(40), folder.path());
        assert!(tight.starts_with("start ") && tight.ends_with(" end\n\n[The menus of the page are omitted too.]"));
    }
}
