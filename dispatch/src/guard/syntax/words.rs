//! Quoting and expansions.

use super::{Fault, Fuel, Parsed, Parser, Part, Word, ends_word, name_length};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    None,
    Double,
    Document,
}

impl Parser<'_> {
    pub(super) fn at_process_substitution(&self) -> bool {
        self.rest().starts_with("<(") || self.rest().starts_with(">(")
    }

    pub(super) fn word(&mut self) -> Parsed<Word> {
        let mut word = Vec::new();
        while let Some(character) = self.peek() {
            let before = if let Some(Part::Bare(text)) = word.last() { text.chars().next_back() } else { None };
            if self.at_process_substitution() {
                self.at += 2;
                let script = self.list()?;
                self.require(")")?;
                word.push(if character == '<' { Part::Reader(script) } else { Part::Writer(script) });
            } else if before == Some('=') && self.eat("(") {
                word.push(Part::Array(self.nested(Self::array)?));
            } else if matches!(before, Some('?' | '*' | '+' | '@' | '!')) && self.eat("(") {
                word.push(Part::Opaque(self.enclosed('(', ')', Quoting::None)?));
            } else if ends_word(character) {
                break;
            } else {
                self.part(&mut word, Quoting::None)?;
            }
        }
        Ok(word)
    }

    /// The body of a here-document that expands.
    pub(super) fn document(&mut self) -> Parsed<Word> {
        let mut word = Vec::new();
        while self.peek().is_some() {
            self.part(&mut word, Quoting::Document)?;
        }
        Ok(word)
    }

    /// `(( ))`, unless the parentheses turn out to open two subshells.
    pub(super) fn arithmetic(&mut self) -> Parsed<Option<Word>> {
        let (start, heredocs) = (self.at, self.heredocs.len());
        if !self.eat("((") {
            return Ok(None);
        }
        match self.enclosed('(', ')', Quoting::Double) {
            Ok(expression) if self.eat(")") => return Ok(Some(expression)),
            Err(Fault::TooComplex) => return Err(Fault::TooComplex),
            _ => self.fuel.spend(self.at - start)?,
        }
        self.at = start;
        self.heredocs.truncate(heredocs);
        Ok(None)
    }

    fn array(&mut self) -> Parsed<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            match self.next_word()? {
                Some(word) => words.push(word),
                None => return self.require(")").map(|()| words),
            }
        }
    }

    /// Parts up to the `close` that matches an `open` already read.
    fn enclosed(&mut self, open: char, close: char, quoting: Quoting) -> Parsed<Word> {
        self.nested(|parser| {
            let (mut word, mut unclosed) = (Vec::new(), 0_usize);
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

    /// Reads at least one character.
    fn part(&mut self, word: &mut Word, quoting: Quoting) -> Parsed<()> {
        self.fuel.spend(Fuel::STEP)?;
        let start = self.at;
        match self.next().ok_or(Fault::Syntax)? {
            '\\' => match self.next() {
                Some('\n') => {}
                Some('"') if quoting == Quoting::Double => push_text(word, "\"", quoting),
                Some(escaped) if quoting == Quoting::None || "$`\\".contains(escaped) => {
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
                push_text(word, "", Quoting::Double);
                word.extend(self.enclosed('"', '"', Quoting::Double)?);
            }
            '`' => word.push(self.backquoted(quoting)?),
            '$' => self.dollar(word, quoting)?,
            first => {
                let is_special = |character: char| match quoting {
                    Quoting::Document => matches!(character, '\\' | '`' | '$'),
                    Quoting::Double => matches!(character, '\\' | '`' | '$' | '"' | '(' | ')' | '[' | ']' | '}'),
                    Quoting::None => ends_word(character) || matches!(character, '\\' | '`' | '$' | '"' | '\'' | '}'),
                };
                if !is_special(first) {
                    self.at += self.rest().find(is_special).unwrap_or(self.rest().len());
                }
                push_text(word, &self.source[start..self.at], quoting);
            }
        }
        Ok(())
    }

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
            push_text(word, "$", quoting);
        }
        Ok(())
    }

    fn braced(&mut self, quoting: Quoting) -> Parsed<Part> {
        let length = if self.rest().starts_with(['@', '*']) { 1 } else { name_length(self.rest()) };
        let name = self.take(length).to_owned();
        let _ = self.eat("[@]") || self.eat("[*]");
        let quoted = quoting != Quoting::None;
        if self.eat("}") {
            return Ok(Part::Variable { name, fallback: None, quoted });
        }
        let operator = [":-", "-", ":=", "=", ":?", "?", ":+", "+"].into_iter().find(|operator| self.eat(operator));
        // Single quotes quote in a pattern, but not in a default value that is itself in double quotes.
        let inner = if quoted && operator.is_some() { Quoting::Double } else { Quoting::None };
        let operand = self.enclosed('{', '}', inner)?;
        Ok(match operator {
            Some(":-" | "-" | ":=" | "=") => Part::Variable { name, fallback: Some(operand), quoted },
            Some(":?" | "?") => Part::Variable { name, fallback: Some(vec![Part::Opaque(operand)]), quoted },
            _ => Part::Opaque(operand),
        })
    }

    fn backquoted(&mut self, quoting: Quoting) -> Parsed<Part> {
        let mut source = String::new();
        loop {
            match self.next().ok_or(Fault::Syntax)? {
                '`' => break,
                '\\' => {
                    let escaped = self.next().ok_or(Fault::Syntax)?;
                    if !("$`\\".contains(escaped) || (escaped == '"' && quoting == Quoting::Double)) {
                        source.push('\\');
                    }
                    source.push(escaped);
                }
                character => source.push(character),
            }
        }
        let mut parser = self.over(&source)?;
        let script = parser.list()?;
        let quoted = quoting != Quoting::None;
        parser.rest().is_empty().then_some(Part::Substitution { script, quoted }).ok_or(Fault::Syntax)
    }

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

fn push_text(word: &mut Word, text: &str, quoting: Quoting) {
    match (word.last_mut(), quoting) {
        (Some(Part::Bare(last)), Quoting::None) | (Some(Part::Quoted(last)), Quoting::Double | Quoting::Document) => {
            last.push_str(text);
        }
        (_, Quoting::None) => word.push(Part::Bare(text.into())),
        _ => word.push(Part::Quoted(text.into())),
    }
}

/// Decodes backslash escapes as `$' '` and `printf` do.
pub(in crate::guard) fn unescape(mut text: &str) -> String {
    let mut decoded = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        decoded.push_str(before);
        let (skip, radix, most) = match after.chars().next() {
            Some('x') => (1, 16, 2),
            Some('u') => (1, 16, 4),
            Some('U') => (1, 16, 8),
            _ => (0, 8, 3),
        };
        let end = skip + after[skip..].chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        let numbered = u32::from_str_radix(&after[skip..end], radix).ok().and_then(char::from_u32);
        let (character, length) = match (numbered, after.chars().next()) {
            (Some(character), _) => (character, end),
            (_, Some('n')) => ('\n', 1),
            (_, Some('t')) => ('\t', 1),
            (_, Some('r')) => ('\r', 1),
            (_, Some(same @ ('\\' | '\'' | '"'))) => (same, 1),
            _ => ('\\', 0),
        };
        decoded.push(character);
        text = &after[length..];
    }
    decoded + text
}
