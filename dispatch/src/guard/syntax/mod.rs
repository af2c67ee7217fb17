//! A parser for bash that keeps what decides which commands run, and with what.
//!
//! Its work is bounded in time and in depth. The tests compare it with bash itself.

mod commands;
mod words;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

pub(super) use words::unescape;

/// How deep constructs may nest in one text.
const MAX_DEPTH: usize = 40;

pub(super) type Script = Vec<Chain>;
pub(super) type Word = Vec<Part>;

/// Pipelines joined by `&&` and `||`.
pub(super) struct Chain {
    pub first: Pipeline,
    pub rest: Vec<(Link, Pipeline)>,
    pub background: bool,
}

pub(super) enum Link {
    And,
    Or,
}

pub(super) struct Pipeline {
    pub negated: bool,
    pub commands: Vec<Command>,
}

pub(super) struct Command {
    pub kind: Kind,
    pub redirects: Vec<Redirect>,
}

pub(super) enum Kind {
    Simple(Vec<Word>),
    Subshell(Script),
    Group(Script),
    /// Conditions with their bodies, then the `else` body.
    If(Vec<(Script, Script)>, Script),
    /// The subject and patterns, then the bodies.
    Case(Vec<Word>, Vec<Script>),
    For {
        variable: String,
        values: Vec<Word>,
        body: Script,
    },
    /// The condition and the body together.
    While(Script),
    Function(String, Rc<Command>),
    /// `[[ ]]` and `(( ))`, which only expand words.
    Test(Vec<Word>),
}

pub(super) enum Redirect {
    Read(Word),
    Write(Word),
    /// A here-string, or a here-document, whose body comes later in the text.
    Text(Rc<OnceCell<Word>>),
}

pub(super) enum Part {
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        fallback: Option<Word>,
        quoted: bool,
    },
    Substitution {
        script: Script,
        quoted: bool,
    },
    /// `<( )`
    Reader(Script),
    /// `>( )`
    Writer(Script),
    Array(Vec<Word>),
    Arithmetic(Word),
    /// An expansion whose value is not worked out. Substitutions inside it still run.
    Opaque(Word),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Syntax,
    TooComplex,
}

type Parsed<T> = Result<T, Fault>;

/// The work left for one command, in bytes handled. Parsing and classifying draw on it together.
pub(super) struct Fuel(Cell<usize>);

impl Fuel {
    /// What one word, part or command counts as.
    pub(super) const STEP: usize = 64;

    pub(super) fn full() -> Self {
        Self(Cell::new(32 << 20))
    }

    pub(super) fn spend(&self, amount: usize) -> Parsed<()> {
        self.0.set(self.0.get().saturating_sub(amount));
        if self.0.get() == 0 { Err(Fault::TooComplex) } else { Ok(()) }
    }
}

/// The commands before the first fault, and that fault with the text from its command on.
pub(super) fn parse<'a>(source: &'a str, fuel: &'a Fuel) -> (Script, Option<(Fault, &'a str)>) {
    let mut parser = Parser { source, at: 0, depth: 0, heredocs: Vec::new(), fuel };
    let mut script = Vec::new();
    loop {
        let start = parser.at;
        match parser.statement() {
            Ok(Some(chain)) => script.push(chain),
            Ok(None) if parser.rest().is_empty() => return (script, None),
            Ok(None) => return (script, Some((Fault::Syntax, &source[start..]))),
            Err(fault) => return (script, Some((fault, &source[start..]))),
        }
    }
}

struct Heredoc {
    delimiter: String,
    strips_tabs: bool,
    expands: bool,
    body: Rc<OnceCell<Word>>,
}

struct Parser<'a> {
    source: &'a str,
    at: usize,
    depth: usize,
    /// Those whose bodies start after the next newline.
    heredocs: Vec<Heredoc>,
    fuel: &'a Fuel,
}

fn ends_word(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

/// The length of the variable name that starts `text`.
pub(super) fn name_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|character| self.at += character.len_utf8())
    }

    fn take(&mut self, length: usize) -> &'a str {
        let text = &self.rest()[..length];
        self.at += length;
        text
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn require(&mut self, token: &str) -> Parsed<()> {
        self.eat(token).then_some(()).ok_or(Fault::Syntax)
    }

    fn at_keyword(&self, keyword: &str) -> bool {
        let after = self.rest().strip_prefix(keyword);
        after.is_some_and(|after| after.trim_start_matches("\\\n").chars().next().is_none_or(ends_word))
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.at_keyword(keyword) && self.eat(keyword)
    }

    fn require_keyword(&mut self, keyword: &str) -> Parsed<()> {
        self.eat_keyword(keyword).then_some(()).ok_or(Fault::Syntax)
    }

    /// Skips spaces and a comment, but not the end of the line.
    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.eat("\n") {
            for heredoc in std::mem::take(&mut self.heredocs) {
                let body = self.heredoc_body(&heredoc)?;
                heredoc.body.get_or_init(|| body);
            }
            self.skip_blanks();
        }
        Ok(())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.fuel.spend(Fuel::STEP)?;
        if self.depth >= MAX_DEPTH {
            return Err(Fault::TooComplex);
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// A parser for text that bash reads a second time.
    fn over<'b>(&'b self, source: &'b str) -> Parsed<Parser<'b>> {
        self.fuel.spend(source.len())?;
        Ok(Parser { source, at: 0, depth: self.depth, heredocs: Vec::new(), fuel: self.fuel })
    }
}
