//! Reads the state that a shell reports, without running any of it.

use std::collections::BTreeMap;

use super::{Kind, Snapshot};

/// Variables that each shell sets for itself.
const VOLATILE: [&str; 6] = ["_", "BASHOPTS", "PWD", "SHELLOPTS", "SHLVL", "TOOLYARD_CALL"];
const OWN_PREFIX: &str = "__toolyard";

/// The complete reports in what a shell wrote, oldest first.
pub(crate) fn parse_reports(text: &[u8]) -> Vec<Snapshot> {
    let fields: Vec<&[u8]> = text.split(|byte| *byte == 0).collect();
    let reports = fields.windows(8).filter_map(|window| match *window {
        [b"state", directory, umask, variables, names, functions, aliases, b"end"] => {
            let mut entries = BTreeMap::new();
            let mut add = |kind, name: &[u8], source: &[u8]| {
                let name = String::from_utf8_lossy(name).into_owned();
                let volatile = kind == Kind::Variable && VOLATILE.contains(&name.as_str());
                if !(volatile || name.starts_with(OWN_PREFIX) || (kind == Kind::Function && is_ours(source))) {
                    entries.insert((kind, name), source.into());
                }
            };
            add(Kind::Directory, b"", directory.strip_suffix(b"\n")?);
            add(Kind::Umask, b"", umask.trim_ascii());
            statements(variables).for_each(|source| add(Kind::Variable, declared_name(source), source));
            split_functions(names, functions).for_each(|(name, source)| add(Kind::Function, name, source));
            statements(aliases).for_each(|source| add(Kind::Alias, declared_name(source), source));
            Some(Snapshot { entries })
        }
        _ => None,
    });
    reports.collect()
}

/// The wrapper's stand-ins for `trap` and `sudo` mention its variables.
fn is_ours(function: &[u8]) -> bool {
    memchr::memmem::find(function, OWN_PREFIX.as_bytes()).is_some()
}

/// The `NAME` of `declare -x NAME=…` or `alias NAME=…`.
fn declared_name(statement: &[u8]) -> &[u8] {
    let left = statement.split(|byte| *byte == b'=').next().unwrap_or_default();
    left.rsplit(|byte| *byte == b' ').next().unwrap_or_default()
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Single,
    Double,
    Dollar,
}

/// Splits at the newlines that are outside quotes.
fn statements(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut quoting, mut escaped, mut after_dollar) = (Quoting::None, false, false);
    let ends_statement = move |byte: &u8| {
        let was_after_dollar = std::mem::replace(&mut after_dollar, *byte == b'$' && !escaped);
        match (quoting, byte) {
            _ if escaped => escaped = false,
            (Quoting::None | Quoting::Double | Quoting::Dollar, b'\\') => escaped = true,
            (Quoting::None, b'\n') => return true,
            (Quoting::None, b'"') => quoting = Quoting::Double,
            (Quoting::None, b'\'') => quoting = if was_after_dollar { Quoting::Dollar } else { Quoting::Single },
            (Quoting::Double, b'"') | (Quoting::Single | Quoting::Dollar, b'\'') => quoting = Quoting::None,
            _ => {}
        }
        false
    };
    text.split(ends_statement).filter(|statement| !statement.is_empty())
}

/// `declare -F` names the functions in the order in which `declare -f` prints them.
/// A body can hold any line, so each is cut only at the header of the very next name.
fn split_functions<'a>(names: &'a [u8], mut bodies: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let lines = names.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    let mut names = lines.filter_map(|line| line.splitn(3, |byte| *byte == b' ').nth(2)).peekable();
    std::iter::from_fn(move || {
        let name = names.next()?;
        let next_start = names.peek().and_then(|next| {
            let find = |keyword: &[u8]| memchr::memmem::find(bodies, &[b"\n", keyword, next, b" () \n{"].concat());
            find(b"").or_else(|| find(b"function "))
        });
        let (body, rest) = bodies.split_at(next_start.map_or(bodies.len(), |start| start + 1));
        bodies = rest;
        Some((name, body))
    })
}

/// The value in `declare -x NAME="…"` or `declare -x NAME=$'…'`.
pub(super) fn declared_value(statement: &[u8]) -> Option<Vec<u8>> {
    let (dollar, mut rest) = match &statement[statement.iter().position(|byte| *byte == b'=')? + 1..] {
        [b'"', inner @ .., b'"'] => (false, inner),
        [b'$', b'\'', inner @ .., b'\''] => (true, inner),
        _ => return None,
    };
    let mut value = Vec::new();
    loop {
        let (byte, tail) = match rest {
            [] => return Some(value),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] if dollar => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), tail)
            }
            [b'\\', letter, tail @ ..] => {
                let control = b"abtnvfrE".iter().position(|known| dollar && known == letter);
                (control.map_or(*letter, |index| b"\x07\x08\t\n\x0b\x0c\r\x1b"[index]), tail)
            }
            [byte, tail @ ..] => (*byte, tail),
        };
        value.push(byte);
        rest = tail;
    }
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

    #[test]
    fn a_cut_report_is_ignored() {
        let whole = b"\0state\0/a\n\x000022\n\0\0\0\0\0end\0";
        assert_eq!(parse_reports(whole).len(), 1);
        assert!((0..whole.len() - 1).all(|length| parse_reports(&whole[..length]).is_empty()));
    }
}
