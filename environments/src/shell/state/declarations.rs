//! Reads the statements that `declare` and `alias` print, without running them.

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    /// Inside `'…'`.
    Single,
    /// Inside `"…"`.
    Double,
    /// Inside `$'…'`.
    Dollar,
}

/// Follows the quoting of bash source, a byte at a time.
struct QuoteTracker {
    quoting: Quoting,
    is_escaped: bool,
    is_after_dollar: bool,
}

impl QuoteTracker {
    /// Takes the next byte, and returns whether it is a newline outside quotes.
    fn ends_statement(&mut self, byte: u8) -> bool {
        let is_escaped = std::mem::take(&mut self.is_escaped);
        let is_after_dollar = std::mem::replace(&mut self.is_after_dollar, byte == b'$' && !is_escaped);
        if is_escaped {
            return false;
        }
        match (self.quoting, byte) {
            (Quoting::None | Quoting::Double | Quoting::Dollar, b'\\') => self.is_escaped = true,
            (Quoting::None, b'\n') => return true,
            (Quoting::None, b'"') => self.quoting = Quoting::Double,
            (Quoting::None, b'\'') if is_after_dollar => self.quoting = Quoting::Dollar,
            (Quoting::None, b'\'') => self.quoting = Quoting::Single,
            (Quoting::Double, b'"') | (Quoting::Single | Quoting::Dollar, b'\'') => self.quoting = Quoting::None,
            _ => {}
        }
        false
    }
}

/// Splits text at the newlines that are outside quotes.
pub(super) fn statements(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut tracker = QuoteTracker { quoting: Quoting::None, is_escaped: false, is_after_dollar: false };
    text.split(move |byte| tracker.ends_statement(*byte)).filter(|statement| !statement.is_empty())
}

/// Returns the `NAME` of `declare -x NAME=…` or `alias NAME=…`.
pub(super) fn declared_name(statement: &[u8]) -> &[u8] {
    let before_value = statement.split(|byte| *byte == b'=').next().unwrap_or_default();
    before_value.rsplit(|byte| *byte == b' ').next().unwrap_or_default()
}

/// Whether the flags of `declare -FLAGS NAME=…` export the variable.
pub(super) fn is_exported(statement: &[u8]) -> bool {
    let flags = statement.split(|byte| *byte == b' ').nth(1).unwrap_or_default();
    flags.contains(&b'x')
}

/// Returns the value in `declare -x NAME="…"` or `declare -x NAME=$'…'`.
pub(super) fn declared_value(statement: &[u8]) -> Option<Vec<u8>> {
    let quoted = &statement[memchr::memchr(b'=', statement)? + 1..];
    let (quoting, mut rest) = match quoted {
        [b'"', inner @ .., b'"'] => (Quoting::Double, inner),
        [b'$', b'\'', inner @ .., b'\''] => (Quoting::Dollar, inner),
        _ => return None,
    };
    let mut value = Vec::new();
    loop {
        let (byte, tail) = match rest {
            [] => return Some(value),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', tail @ ..]
                if quoting == Quoting::Dollar =>
            {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), tail)
            }
            [b'\\', letter, tail @ ..] if quoting == Quoting::Dollar => (unescape(*letter), tail),
            [b'\\', byte, tail @ ..] | [byte, tail @ ..] => (*byte, tail),
        };
        value.push(byte);
        rest = tail;
    }
}

/// Returns the byte that a backslash and this letter stand for inside `$'…'`.
fn unescape(letter: u8) -> u8 {
    match letter {
        b'a' => 0x07,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'r' => b'\r',
        b'E' => 0x1b,
        other => other,
    }
}

/// Pairs each function that `declare -F` names with its source among what `declare -f` printed, in the same order.
pub(super) fn split_functions<'a>(
    names: &'a [u8],
    mut sources: &'a [u8],
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let lines = names.split(|byte| *byte == b'\n');
    let mut names = lines.filter_map(|line| line.splitn(3, |byte| *byte == b' ').nth(2)).peekable();
    std::iter::from_fn(move || {
        let name = names.next()?;
        // A body can hold any line, so it is cut only at the header of the very next name.
        let length = names.peek().and_then(|next| find_header(sources, next)).unwrap_or(sources.len());
        let (source, rest) = sources.split_at(length);
        sources = rest;
        Some((name, source))
    })
}

/// Finds the start of the line `NAME () `. Bash puts `function` before a name that is also a keyword.
fn find_header(sources: &[u8], name: &[u8]) -> Option<usize> {
    let header = [name, b" () \n{"].concat();
    memchr::memmem::find_iter(sources, &header).find_map(|start| {
        let before = &sources[..start];
        let before = before.strip_suffix(b"function ").unwrap_or(before);
        before.ends_with(b"\n").then_some(before.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_looks_like_a_declaration_stays_one_value_in_old_and_new_bash() {
        let text = b"declare -x A=\"1\ndeclare -x B=\\\"x\\$\"\ndeclare -x C=$'it\\'s\\n\\303\\251'\nalias d='a'\\''\nb\\'\ndeclare -x E\n";
        let found: Vec<_> = statements(text).map(|source| (declared_name(source), declared_value(source))).collect();
        let value = |text: &str| Some(text.as_bytes().to_vec());
        assert_eq!(
            found,
            [(&b"A"[..], value("1\ndeclare -x B=\"x$")), (b"C", value("it's\né")), (b"d", None), (b"E", None)]
        );
    }
}
