//! Turns words into the arguments that a program would get.

use std::borrow::Cow;

use super::text::{NAME, PIPE, SPLIT, UNKNOWN, derived, is_one_of};
use super::{Walked, Walker};
use crate::guard::syntax::{Fuel, Part, Word};

/// Unquoted characters are swapped for these until their expansion is done.
const OPEN: char = '\u{FDE0}';
const COMMA: char = '\u{FDE1}';
const CLOSE: char = '\u{FDE2}';
const TILDE: char = '\u{FDE3}';
const MARKS: [(char, char); 4] = [('{', OPEN), (',', COMMA), ('}', CLOSE), ('~', TILDE)];
/// A word with more alternatives in braces is unknown.
const MAX_ALTERNATIVES: usize = 256;
/// By convention these name a harmless program.
const PROGRAM_VARIABLES: &str = "CC CXX MAKE CARGO PYTHON PIP NODE NPM GO JAVA EDITOR PAGER BROWSER GIT DOCKER";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Splitting {
    On,
    Off,
}

impl Walker<'_> {
    pub(super) fn fields(&mut self, words: &[Word], input: &str) -> Walked<Vec<String>> {
        let mut fields = Vec::with_capacity(words.len());
        for word in words {
            let marked = self.marked(word, Splitting::On, input)?;
            if marked.is_ascii() && !marked.is_empty() {
                fields.push(marked);
                continue;
            }
            let keeps_empty = !marked.contains(SPLIT) && matches!(word.as_slice(), [Part::Quoted(_)]);
            for alternative in self.alternatives(marked)? {
                let pieces = alternative.split(SPLIT).filter(|piece| keeps_empty || !piece.is_empty());
                fields.extend(pieces.map(|piece| self.unmarked(piece)));
            }
        }
        Ok(fields)
    }

    /// The value of a word that is not split, as in an assignment.
    pub(super) fn joined(&mut self, word: &Word, input: &str) -> Walked {
        let marked = self.marked(word, Splitting::Off, input)?;
        Ok(if marked.is_ascii() { marked } else { self.unmarked(&marked) })
    }

    fn marked(&mut self, word: &Word, splitting: Splitting, input: &str) -> Walked {
        let mut text = String::new();
        for part in word {
            let value = self.value(part, input)?;
            self.fuel.spend(Fuel::STEP + value.len())?;
            match part {
                Part::Bare(_) => {
                    text.extend(value.chars().map(|plain| {
                        MARKS.iter().find(|(special, _)| *special == plain).map_or(plain, |(_, mark)| *mark)
                    }))
                }
                Part::Variable { quoted: false, .. } | Part::Substitution { quoted: false, .. }
                    if splitting == Splitting::On && !value.starts_with(PIPE) =>
                {
                    text += &value.replace([' ', '\t', '\n'], SPLIT);
                }
                _ => text += &value,
            }
        }
        Ok(text)
    }

    fn value<'p>(&mut self, part: &'p Part, input: &str) -> Walked<Cow<'p, str>> {
        Ok(match part {
            Part::Bare(text) | Part::Quoted(text) => text.into(),
            Part::Variable { name, fallback, .. } => {
                let fallback = fallback.as_ref().map(|word| self.inside(|walker| walker.joined(word, input)));
                match (self.variable(name), fallback.transpose()?) {
                    (Some(value), Some(fallback)) if value.is_empty() => fallback.into(),
                    (Some(value), _) => value.into(),
                    (None, Some(fallback)) if name == "TMPDIR" => fallback.into(),
                    (None, fallback) => derived(fallback.as_deref()).into(),
                }
            }
            Part::Substitution { script, .. } => {
                self.subshell(|walker| walker.script(script, input))?.trim_end_matches('\n').to_owned().into()
            }
            Part::Reader(script) => (PIPE.to_owned() + &self.subshell(|walker| walker.script(script, input))?).into(),
            Part::Writer(script) => {
                self.subshell(|walker| walker.script(script, derived([input])))?;
                "/dev/fd/63".into()
            }
            Part::Array(words) => self.inside(|walker| walker.fields(words, input))?.join(SPLIT).into(),
            Part::Arithmetic(word) => self.inside(|walker| walker.joined(word, input)).map(|_| NAME)?.into(),
            Part::Opaque(word) => derived([self.inside(|walker| walker.joined(word, input))?.as_str()]).into(),
        })
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        if let Some(variable) = self.state.get(if name == "*" { "@" } else { name }) {
            return Some(variable.value.to_string());
        }
        Some(match name {
            "HOME" if !self.place.home.is_empty() => self.place.home.into(),
            // With `/tmp` the variable may be unset, and then `$TMPDIR/*` is `/*`.
            "TMPDIR" if !matches!(self.place.temp_dir, "" | "/tmp") => self.place.temp_dir.into(),
            "PWD" => self.working_directory().into(),
            "IFS" => " ".into(),
            "SHELL" | "BASH" => "bash".into(),
            "$" | "!" | "?" | "#" | "RANDOM" | "BASHPID" | "UID" | "USER" => NAME.into(),
            _ if is_one_of(name, PROGRAM_VARIABLES) => name.to_lowercase(),
            _ => return None,
        })
    }

    pub(super) fn working_directory(&self) -> &str {
        if let [only] = &*self.state.directories { only } else { UNKNOWN }
    }

    fn alternatives(&self, word: String) -> Walked<Vec<String>> {
        let (mut pending, mut done) = (vec![word], Vec::new());
        while let Some(mut word) = pending.pop() {
            self.fuel.spend(word.len())?;
            let innermost = word.rfind(OPEN).map(|open| (open, word[open..].find(CLOSE).map(|length| open + length)));
            match innermost {
                None => done.push(word),
                Some(_) if pending.len() + done.len() > MAX_ALTERNATIVES => return Ok(vec![UNKNOWN.into()]),
                Some((open, None)) => {
                    word.replace_range(open..open + OPEN.len_utf8(), "{");
                    pending.push(word);
                }
                Some((open, Some(close))) => {
                    let (before, after) = (&word[..open], &word[close + CLOSE.len_utf8()..]);
                    let inner = &word[open + OPEN.len_utf8()..close];
                    if inner.contains(COMMA) {
                        self.fuel.spend(inner.matches(COMMA).count().saturating_mul(before.len() + after.len()))?;
                        pending.extend(inner.rsplit(COMMA).map(|choice| [before, choice, after].concat()));
                    } else {
                        pending.push([before, "{", inner, "}", after].concat());
                    }
                }
            }
        }
        Ok(done)
    }

    fn unmarked(&self, text: &str) -> String {
        let plain = |text: &str| -> String {
            let restore = |mark| MARKS.iter().find(|(_, known)| *known == mark).map_or(mark, |(special, _)| *special);
            text.chars().map(restore).collect()
        };
        let split = text.split_once(TILDE).filter(|(before, _)| before.is_empty() || before.ends_with('='));
        let Some((before, after)) = split else { return plain(text) };
        let (user, path) = after.split_at(after.find('/').unwrap_or(after.len()));
        let home = match user {
            "" => self.variable("HOME").unwrap_or_else(|| UNKNOWN.into()),
            "+" => self.working_directory().into(),
            "-" => UNKNOWN.into(),
            "root" => "/root".into(),
            _ => format!("/home/{user}"),
        };
        plain(&[before, &home, path].concat())
    }
}
