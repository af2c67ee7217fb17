//! The parser's position in the text, and the small steps that the grammar is written in.

use std::cell::OnceCell;
use std::rc::Rc;

use super::budget::{Fault, WorkBudget};
use super::tree::Word;

/// How deep constructs may nest in one text.
const MAX_DEPTH: usize = 40;
/// A backslash at the end of a line, which joins it to the next.
pub(super) const LINE_CONTINUATION: &str = "\\\n";

pub(super) type Parsed<T> = Result<T, Fault>;

/// A here-document whose body has not been read yet.
pub(super) struct Heredoc {
    pub(super) delimiter: String,
    /// Whether the operator was `<<-`.
    pub(super) strips_tabs: bool,
    /// Whether the delimiter had no quotes, so that variables and substitutions in the body expand.
    pub(super) expands: bool,
    pub(super) body: Rc<OnceCell<Word>>,
}

pub(super) struct Parser<'a> {
    pub(super) source: &'a str,
    /// The offset in `source` of the next byte to read.
    pub(super) at: usize,
    depth: usize,
    /// The here-documents whose bodies start after the next newline.
    pub(super) heredocs: Vec<Heredoc>,
    pub(super) budget: &'a WorkBudget,
}

pub(super) fn ends_word(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

/// The length of the variable name that starts `text`.
pub(in crate::guard) fn name_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

impl<'a> Parser<'a> {
    pub(super) fn new(source: &'a str, budget: &'a WorkBudget) -> Self {
        Self { source, at: 0, depth: 0, heredocs: Vec::new(), budget }
    }

    /// Makes a parser for text that bash reads a second time, such as what stands between backquotes.
    pub(super) fn inner_parser<'b>(&'b self, source: &'b str) -> Parsed<Parser<'b>> {
        self.budget.spend(source.len())?;
        Ok(Parser { depth: self.depth, ..Parser::new(source, self.budget) })
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    pub(super) fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub(super) fn next(&mut self) -> Option<char> {
        let character = self.peek()?;
        self.at += character.len_utf8();
        Some(character)
    }

    /// Reads so many bytes.
    pub(super) fn take(&mut self, length: usize) -> &'a str {
        let text = &self.rest()[..length];
        self.at += length;
        text
    }

    /// Reads `token` if it comes next, and returns whether it did.
    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        if found {
            self.at += token.len();
        }
        found
    }

    /// Reads the first of these tokens that comes next, and returns it.
    pub(super) fn eat_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        let token = tokens.iter().find(|token| self.rest().starts_with(**token))?;
        self.at += token.len();
        Some(token)
    }

    pub(super) fn require(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(Fault::Syntax) }
    }

    /// Whether `keyword` comes next as a whole word.
    pub(super) fn at_keyword(&self, keyword: &str) -> bool {
        let Some(after) = self.rest().strip_prefix(keyword) else { return false };
        after.trim_start_matches(LINE_CONTINUATION).chars().next().is_none_or(ends_word)
    }

    pub(super) fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.at_keyword(keyword) && self.eat(keyword)
    }

    pub(super) fn require_keyword(&mut self, keyword: &str) -> Parsed<()> {
        if self.eat_keyword(keyword) { Ok(()) } else { Err(Fault::Syntax) }
    }

    /// Skips spaces and a comment, but not the end of the line.
    pub(super) fn skip_blanks(&mut self) {
        while self.eat_any(&[" ", "\t", LINE_CONTINUATION]).is_some() {}
        if self.peek() == Some('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Parses something one level deeper, unless that would pass the limit on depth.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.budget.spend(WorkBudget::STEP)?;
        if self.depth >= MAX_DEPTH {
            return Err(Fault::TooComplex);
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }
}
