//! Quoting and expansions.

use super::budget::{Fault, WorkBudget};
use super::escapes::unescape;
use super::parser::{Parsed, Parser, ends_word, name_length};
use super::tree::{Part, Word};

/// The characters that a backslash escapes wherever it stands, outside single quotes.
const ALWAYS_ESCAPED: &str = "$`\\";

/// What kind of quotes the text stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    None,
    Double,
    /// The body of a here-document, where `"` is an ordinary character.
    Document,
}

impl Quoting {
    /// Whether a run of plain text stops at this character, because it may start or end something.
    fn is_special(self, character: char) -> bool {
        match self {
            Self::Document => matches!(character, '\\' | '`' | '$'),
            Self::Double => matches!(character, '\\' | '`' | '$' | '"' | '(' | ')' | '[' | ']' | '}'),
            Self::None => ends_word(character) || matches!(character, '\\' | '`' | '$' | '"' | '\'' | '}'),
        }
    }
}

impl Parser<'_> {
    pub(super) fn at_process_substitution(&self) -> bool {
        self.rest().starts_with("<(") || self.rest().starts_with(">(")
    }

    pub(super) fn word(&mut self) -> Parsed<Word> {
        let mut word = Vec::new();
        while let Some(character) = self.peek() {
            let before = match word.last() {
                Some(Part::Bare(text)) => text.chars().next_back(),
                _ => None,
            };
            if self.at_process_substitution() {
                self.at += 2;
                let script = self.list()?;
                self.require(")")?;
                word.push(if character == '<' { Part::Reader(script) } else { Part::Writer(script) });
            } else if before == Some('=') && self.eat("(") {
                word.push(Part::Array(self.nested(Self::array)?));
            } else if matches!(before, Some('?' | '*' | '+' | '@' | '!')) && self.eat("(") {
                // This is an extended glob, such as `!(*.txt)`.
                word.push(Part::Opaque(self.enclosed('(', ')', Quoting::None)?));
            } else if ends_word(character) {
                break;
            } else {
                self.part(&mut word, Quoting::None)?;
            }
        }
        Ok(word)
    }

    /// Parses the whole source as the body of a here-document that expands.
    pub(super) fn document(&mut self) -> Parsed<Word> {
        let mut word = Vec::new();
        while self.peek().is_some() {
            self.part(&mut word, Quoting::Document)?;
        }
        Ok(word)
    }

    /// Parses `(( ... ))` if it comes next. It reads nothing if the parentheses turn out to open two subshells.
    pub(super) fn arithmetic(&mut self) -> Parsed<Option<Word>> {
        let start = self.at;
        let heredocs_before = self.heredocs.len();
        if !self.eat("((") {
            return Ok(None);
        }
        match self.enclosed('(', ')', Quoting::Double) {
            Ok(expression) if self.eat(")") => return Ok(Some(expression)),
            Err(Fault::TooComplex) => return Err(Fault::TooComplex),
            _ => self.budget.spend(self.at - start)?,
        }
        self.at = start;
        self.heredocs.truncate(heredocs_before);
        Ok(None)
    }

    /// Parses the words of `name=( ... )`, whose `(` has been read.
    fn array(&mut self) -> Parsed<Vec<Word>> {
        let mut words = Vec::new();
        self.skip_lines()?;
        while let Some(word) = self.next_word()? {
            words.push(word);
            self.skip_lines()?;
        }
        self.require(")")?;
        Ok(words)
    }

    /// Parses parts up to the `close` that matches an `open` which has been read.
    fn enclosed(&mut self, open: char, close: char, quoting: Quoting) -> Parsed<Word> {
        self.nested(|parser| {
            let mut word = Vec::new();
            let mut unclosed = 0_usize;
            loop {
                match parser.peek().ok_or(Fault::Syntax)? {
                    character if character == close && unclosed == 0 => break,
                    character if character == close => unclosed -= 1,
                    // In `${ }`, bash does not pair plain braces.
                    character if character == open && open != '{' => unclosed += 1,
                    _ => {}
                }
                parser.part(&mut word, quoting)?;
            }
            parser.at += 1;
            Ok(word)
        })
    }

    /// Reads the next piece of a word, which is at least one character, and adds it to `word`.
    fn part(&mut self, word: &mut Word, quoting: Quoting) -> Parsed<()> {
        self.budget.spend(WorkBudget::STEP)?;
        let start = self.at;
        match self.next().ok_or(Fault::Syntax)? {
            '\\' => match self.next() {
                Some('\n') => {}
                Some('"') if quoting == Quoting::Double => push_text(word, "\"", quoting),
                Some(escaped) if quoting == Quoting::None || ALWAYS_ESCAPED.contains(escaped) => {
                    push_text(word, &self.source[start + 1..self.at], Quoting::Double);
                }
                _ => push_text(word, &self.source[start..self.at], Quoting::Double),
            },
            '\'' if quoting == Quoting::None => {
                let length = self.rest().find('\'').ok_or(Fault::Syntax)?;
                push_text(word, self.take(length), Quoting::Double);
                self.at += 1;
            }
            '"' if quoting != Quoting::Document => {
                // An empty pair of quotes is still a word.
                push_text(word, "", Quoting::Double);
                word.extend(self.enclosed('"', '"', Quoting::Double)?);
            }
            '`' => word.push(self.backquoted(quoting)?),
            '$' => self.dollar(word, quoting)?,
            first => {
                if !quoting.is_special(first) {
                    let rest = self.rest();
                    self.at += rest.find(|character| quoting.is_special(character)).unwrap_or(rest.len());
                }
                push_text(word, &self.source[start..self.at], quoting);
            }
        }
        Ok(())
    }

    /// Parses what follows a `$`, and adds it to `word`.
    fn dollar(&mut self, word: &mut Word, quoting: Quoting) -> Parsed<()> {
        let quoted = quoting != Quoting::None;
        if let Some(expression) = self.arithmetic()? {
            word.push(Part::Arithmetic(expression));
        } else if self.eat("[") {
            word.push(Part::Arithmetic(self.enclosed('[', ']', Quoting::Double)?));
        } else if self.eat("(") {
            // Here-documents opened before the substitution start after the line that ends it.
            let outer = std::mem::take(&mut self.heredocs);
            let script = self.list();
            let inner = std::mem::replace(&mut self.heredocs, outer);
            self.heredocs.extend(inner);
            word.push(Part::Substitution { script: script?, quoted });
            self.require(")")?;
        } else if self.eat("{") {
            word.push(self.braced(quoting)?);
        } else if !quoted && self.eat("'") {
            word.push(Part::Quoted(self.ansi_c_string()?));
        } else if self.peek().is_some_and(|first| first.is_ascii_digit() || "@*#?$!-".contains(first)) {
            word.push(Part::Variable { name: self.take(1).into(), fallback: None, quoted });
        } else if let length @ 1.. = name_length(self.rest()) {
            word.push(Part::Variable { name: self.take(length).into(), fallback: None, quoted });
        } else if quoted || self.peek() != Some('"') {
            // This `$` starts nothing. Only the one of `$"text"` is dropped.
            push_text(word, "$", quoting);
        }
        Ok(())
    }

    /// Parses what follows `${`.
    fn braced(&mut self, quoting: Quoting) -> Parsed<Part> {
        let length = if self.rest().starts_with(['@', '*']) { 1 } else { name_length(self.rest()) };
        let name = self.take(length).to_owned();
        self.eat_any(&["[@]", "[*]"]);
        let quoted = quoting != Quoting::None;
        if self.eat("}") {
            return Ok(Part::Variable { name, fallback: None, quoted });
        }
        let operator = self.eat_any(&[":-", "-", ":=", "=", ":?", "?", ":+", "+"]);
        // Single quotes quote in a pattern, but not in a default value that is itself in double quotes.
        let inner = if quoted && operator.is_some() { Quoting::Double } else { Quoting::None };
        let operand = self.enclosed('{', '}', inner)?;
        Ok(match operator {
            Some(":-" | "-" | ":=" | "=") => Part::Variable { name, fallback: Some(operand), quoted },
            Some(":?" | "?") => Part::Variable { name, fallback: Some(vec![Part::Opaque(operand)]), quoted },
            _ => Part::Opaque(operand),
        })
    }

    /// Parses a substitution whose opening backquote has been read.
    fn backquoted(&mut self, quoting: Quoting) -> Parsed<Part> {
        let mut source = String::new();
        loop {
            match self.next().ok_or(Fault::Syntax)? {
                '`' => break,
                '\\' => {
                    let escaped = self.next().ok_or(Fault::Syntax)?;
                    let is_escape = ALWAYS_ESCAPED.contains(escaped) || (escaped == '"' && quoting == Quoting::Double);
                    if !is_escape {
                        source.push('\\');
                    }
                    source.push(escaped);
                }
                character => source.push(character),
            }
        }
        let mut parser = self.inner_parser(&source)?;
        let script = parser.list()?;
        if !parser.rest().is_empty() {
            return Err(Fault::Syntax);
        }
        Ok(Part::Substitution { script, quoted: quoting != Quoting::None })
    }

    /// Reads and decodes what follows `$'`.
    fn ansi_c_string(&mut self) -> Parsed<String> {
        let start = self.at;
        loop {
            match self.next().ok_or(Fault::Syntax)? {
                '\'' => return Ok(unescape(&self.source[start..self.at - 1])),
                '\\' => _ = self.next(),
                _ => {}
            }
        }
    }
}

/// Adds text to a word. It joins the word's last part if both are quoted, or both are bare.
fn push_text(word: &mut Word, text: &str, quoting: Quoting) {
    match (word.last_mut(), quoting) {
        (Some(Part::Bare(last)), Quoting::None) | (Some(Part::Quoted(last)), Quoting::Double | Quoting::Document) => {
            last.push_str(text);
        }
        (_, Quoting::None) => word.push(Part::Bare(text.into())),
        _ => word.push(Part::Quoted(text.into())),
    }
}
