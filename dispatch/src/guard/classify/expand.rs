//! Turns words into the arguments that a program would get.

use std::borrow::Cow;

use super::options::is_one_of;
use super::placeholders::{NAME, PIPE, SPLIT, UNKNOWN, derived_from};
use super::walker::{Walked, Walker};
use crate::guard::concern::Drift;
use crate::guard::syntax::{Part, Word, WorkBudget};

// Braces, commas and `~` expand only outside quotes. There they are swapped for these marks when the parts of a word
// are joined, and any marks that are left after the expansions are swapped back.
const OPEN: char = '\u{FDE0}';
const COMMA: char = '\u{FDE1}';
const CLOSE: char = '\u{FDE2}';
const TILDE: char = '\u{FDE3}';
const MARKS: [(char, char); 4] = [('{', OPEN), (',', COMMA), ('}', CLOSE), ('~', TILDE)];
/// A word with more alternatives in braces is unknown.
const MAX_ALTERNATIVES: usize = 256;
/// The variables that by convention name a harmless program.
const PROGRAM_VARIABLES: &str = "CC CXX MAKE CARGO PYTHON PIP NODE NPM GO JAVA EDITOR PAGER BROWSER GIT DOCKER";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Splitting {
    On,
    Off,
}

fn to_mark(character: char) -> char {
    MARKS.iter().find(|(plain, _)| *plain == character).map_or(character, |(_, mark)| *mark)
}

fn without_marks(text: &str) -> String {
    let to_plain = |character| MARKS.iter().find(|(_, mark)| *mark == character).map_or(character, |(plain, _)| *plain);
    text.chars().map(to_plain).collect()
}

impl Walker<'_> {
    /// Expands words and splits them into fields, which are the arguments that a program would get.
    pub(super) fn expand(&mut self, words: &[Word], input: &str) -> Walked<Vec<String>> {
        let mut fields = Vec::with_capacity(words.len());
        for word in words {
            let marked = self.marked(word, Splitting::On, input)?;
            // Marks and placeholders are not ASCII, so most words need no more work.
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

    /// Expands a word that is not split into fields, as in an assignment.
    pub(super) fn expand_unsplit(&mut self, word: &Word, input: &str) -> Walked {
        let marked = self.marked(word, Splitting::Off, input)?;
        Ok(if marked.is_ascii() { marked } else { self.unmarked(&marked) })
    }

    /// Joins the values of a word's parts, with marks where braces or `~` expand and where fields are split.
    fn marked(&mut self, word: &Word, splitting: Splitting, input: &str) -> Walked {
        let mut text = String::new();
        for part in word {
            let value = self.value(part, input)?;
            self.budget.spend(WorkBudget::STEP + value.len())?;
            match part {
                Part::Bare(_) => text.extend(value.chars().map(to_mark)),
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

    /// The text that one part of a word expands to. Any commands inside it are walked.
    fn value<'p>(&mut self, part: &'p Part, input: &str) -> Walked<Cow<'p, str>> {
        Ok(match part {
            Part::Bare(text) | Part::Quoted(text) => text.into(),
            Part::Variable { name, fallback, .. } => self.variable_or(name, fallback.as_ref(), input)?.into(),
            Part::Substitution { script, .. } => {
                let printed = self.subshell(|walker| walker.script(script, input))?;
                let text = printed.trim_end_matches('\n');
                self.takes_printed_text(text);
                text.to_owned().into()
            }
            Part::Reader(script) => {
                let printed = self.subshell(|walker| walker.script(script, input))?;
                format!("{PIPE}{printed}").into()
            }
            Part::Writer(script) => {
                self.subshell(|walker| walker.script(script, derived_from([input])))?;
                "/dev/fd/63".into()
            }
            Part::Array(words) => self.inside(|walker| walker.expand(words, input))?.join(SPLIT).into(),
            Part::Arithmetic(word) => {
                self.inside(|walker| walker.expand_unsplit(word, input))?;
                NAME.into()
            }
            Part::Opaque(word) => {
                let operand = self.inside(|walker| walker.expand_unsplit(word, input))?;
                derived_from([operand.as_str()]).into()
            }
        })
    }

    /// The value of `$name` or `${name:-fallback}`. Commands in the fallback are walked whether or not it is used.
    fn variable_or(&mut self, name: &str, fallback: Option<&Word>, input: &str) -> Walked {
        let fallback = match fallback {
            Some(word) => Some(self.inside(|walker| walker.expand_unsplit(word, input))?),
            None => None,
        };
        Ok(match (self.variable(name), fallback) {
            (Some(value), Some(fallback)) if value.is_empty() => fallback,
            (Some(value), _) => value,
            // `${TMPDIR:-/tmp}` is a temporary directory either way.
            (None, Some(fallback)) if name == "TMPDIR" => fallback,
            (None, fallback) => derived_from(fallback.as_deref()).into(),
        })
    }

    /// The value of a variable, if the script has set it or it is one whose value can be assumed.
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

    /// Expands the braces of a marked word, innermost first: `a{b,c}` gives `ab` and `ac`.
    fn alternatives(&self, word: String) -> Walked<Vec<String>> {
        let mut pending = vec![word];
        let mut done = Vec::new();
        while let Some(word) = pending.pop() {
            self.budget.spend(word.len())?;
            let Some((before, rest)) = word.rsplit_once(OPEN) else {
                done.push(word);
                continue;
            };
            if pending.len() + done.len() > MAX_ALTERNATIVES {
                return Ok(vec![UNKNOWN.into()]);
            }
            match rest.split_once(CLOSE) {
                Some((inner, after)) if inner.contains(COMMA) => {
                    self.budget.spend(inner.matches(COMMA).count().saturating_mul(before.len() + after.len()))?;
                    pending.extend(inner.rsplit(COMMA).map(|choice| [before, choice, after].concat()));
                }
                // Braces without a comma, and a brace that is never closed, are plain text.
                Some((inner, after)) => pending.push([before, "{", inner, "}", after].concat()),
                None => pending.push([before, "{", rest].concat()),
            }
        }
        Ok(done)
    }

    /// Expands a `~` that starts the text or follows an `=`, and turns the remaining marks back into characters.
    fn unmarked(&self, text: &str) -> String {
        let split = text.split_once(TILDE).filter(|(before, _)| before.is_empty() || before.ends_with('='));
        let Some((before, after)) = split else { return without_marks(text) };
        let (user, path) = after.split_at(after.find('/').unwrap_or(after.len()));
        let home = match user {
            "" => self.variable("HOME").unwrap_or_else(|| UNKNOWN.into()),
            "+" => self.working_directory().into(),
            "-" => UNKNOWN.into(),
            "root" => "/root".into(),
            _ => {
                // That user's home may well be elsewhere.
                self.drift_to(Drift::Anything);
                format!("/home/{user}")
            }
        };
        without_marks(&[before, &home, path].concat())
    }
}
