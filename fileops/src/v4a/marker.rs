//! The lines of a patch that start with `***`.

/// A line that gives a patch its structure. Those that name a file hold the text after the colon.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Marker<'a> {
    Begin,
    End,
    EndOfFile,
    Add(&'a str),
    Update(&'a str),
    Delete(&'a str),
    Move(&'a str),
    MoveTo(&'a str),
    Unknown,
}

impl<'a> Marker<'a> {
    /// Reads a line that starts with `***`. Letter case and closing stars do not matter.
    pub(super) fn read(line: &'a str) -> Option<Self> {
        let text = line.strip_prefix("***")?.trim();
        let text = text.strip_suffix(" ***").unwrap_or(text);
        let (name, value) = match text.split_once(':') {
            Some((name, value)) => (name.trim(), value.trim()),
            None => (text.trim_end_matches(['*', ' ']), ""),
        };
        Some(match name.to_ascii_lowercase().as_str() {
            "begin patch" => Self::Begin,
            "end patch" | "end of patch" => Self::End,
            "end of file" => Self::EndOfFile,
            "add file" => Self::Add(value),
            "update file" => Self::Update(value),
            "delete file" => Self::Delete(value),
            "move file" => Self::Move(value),
            "move to" => Self::MoveTo(value),
            _ => Self::Unknown,
        })
    }

    /// Reads a marker that V4A defines, however the line is indented.
    pub(super) fn read_indented(line: &'a str) -> Option<Self> {
        Self::read(line.trim_start()).filter(|marker| *marker != Self::Unknown)
    }
}
