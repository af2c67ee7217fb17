//! Paths as a shell reads them. Pure text: nothing here looks at a file.

/// Makes `path` absolute for a shell that is in `directory`: `~` is `home`. Links and `..` stay as they are.
pub(crate) fn resolve(path: &str, directory: &str, home: &str) -> String {
    if path.starts_with('/') {
        return path.to_owned();
    }
    let (base, rest) = match path.split_once('/').unwrap_or((path, "")) {
        ("~", rest) => (home, rest),
        (".", rest) => (directory, rest),
        _ => (directory, path),
    };
    if rest.is_empty() { base.to_owned() } else { format!("{}/{rest}", base.trim_end_matches('/')) }
}
