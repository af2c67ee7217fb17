//! Cuts a long page to size, and keeps the whole of it in a file.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const MAX_COPIES: usize = 64;

/// Keeps 75% of `limit` characters from the start and 25% from the end. The note between them names the copy.
pub(super) fn shorten(text: String, limit: usize, folder: &Path) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text;
    }
    let offset = |chars: usize| text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset);
    let (head, tail) = (&text[..offset(limit - limit / 4)], &text[offset(length - limit / 4)..]);
    let copy = match save(&text, folder) {
        Ok(path) => format!("the whole text is in {} on the machine that runs toolyard", path.display()),
        Err(cause) => format!("no copy could be saved in {}: {cause}", folder.display()),
    };
    let (omitted, line) = (length - limit, head.matches('\n').count() + 1);
    format!(
        "{head}\n\n[... {omitted} characters omitted, from line {line}. Raise char_limit for more; {copy} ...]\n\n{tail}"
    )
}

fn save(text: &str, folder: &Path) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let path = folder.join(format!("page-{:016x}.md", hasher.finish()));
    fs::create_dir_all(folder)?;
    remove_oldest(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(&path)?;
    Ok(path)
}

/// Makes room for one more copy.
fn remove_oldest(folder: &Path) -> io::Result<()> {
    let mut copies: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("page-"))
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    copies.sort();
    for (_, path) in copies.iter().rev().skip(MAX_COPIES - 1) {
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
    fn the_page_is_returned_even_if_no_copy_can_be_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(shorten("一二三四".into(), 4, file.path()), "一二三四");
        let cut = shorten("一二三四五".into(), 4, file.path());
        assert!(cut.starts_with("一二三\n") && cut.ends_with("\n五") && cut.contains("no copy"), "{cut}");
    }
}
