//! Lists, pipelines, compound commands and redirections.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{
    Chain, Command, Fault, Fuel, Heredoc, Kind, Link, Parsed, Parser, Part, Pipeline, Redirect, Script, Word,
    ends_word, name_length,
};

const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
const OPENERS: [&str; 8] = ["{", "if", "while", "until", "for", "select", "case", "[["];
/// Longest first.
const REDIRECTIONS: [&str; 12] = ["<<<", "<<-", "&>>", "<<", "<&", "<>", ">>", ">&", ">|", "&>", "<", ">"];

impl Parser<'_> {
    /// The next chain, or nothing at the end of a list.
    pub(super) fn statement(&mut self) -> Parsed<Option<Chain>> {
        self.skip_lines()?;
        if self.at_list_end() {
            return Ok(None);
        }
        let first = self.pipeline()?;
        let mut rest = Vec::new();
        while let Some(link) = self.eat("&&").then_some(Link::And).or_else(|| self.eat("||").then_some(Link::Or)) {
            self.skip_lines()?;
            rest.push((link, self.pipeline()?));
        }
        let background = self.eat("&");
        if !(background || self.at_list_end() || self.eat(";") || self.peek() == Some('\n')) {
            return Err(Fault::Syntax);
        }
        Ok(Some(Chain { first, rest, background }))
    }

    fn at_list_end(&self) -> bool {
        self.rest().is_empty()
            || [")", ";;", ";&"].iter().any(|end| self.rest().starts_with(end))
            || CLOSERS.iter().any(|closer| self.at_keyword(closer))
    }

    pub(super) fn list(&mut self) -> Parsed<Script> {
        self.nested(|parser| std::iter::from_fn(|| parser.statement().transpose()).collect())
    }

    fn list_until(&mut self, closer: &str) -> Parsed<Script> {
        let script = self.list()?;
        self.require_keyword(closer)?;
        Ok(script)
    }

    fn pipeline(&mut self) -> Parsed<Pipeline> {
        let mut negated = false;
        loop {
            if self.eat_keyword("!") {
                negated = !negated;
            } else if self.eat_keyword("time") {
                self.skip_blanks();
                self.eat_keyword("-p");
            } else {
                break;
            }
            self.skip_blanks();
        }
        let mut commands = vec![self.command()?];
        while !self.rest().starts_with("||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines()?;
            commands.push(self.command()?);
        }
        Ok(Pipeline { negated, commands })
    }

    fn command(&mut self) -> Parsed<Command> {
        self.fuel.spend(2 * Fuel::STEP)?;
        if self.eat_keyword("coproc") {
            return self.nested(Self::coprocess);
        }
        if self.eat_keyword("function") {
            self.skip_blanks();
            let name = self.word()?;
            return self.function(&name);
        }
        let Some(kind) = self.compound()? else { return self.simple() };
        let mut redirects = Vec::new();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
        }
        Ok(Command { kind, redirects })
    }

    fn coprocess(&mut self) -> Parsed<Command> {
        self.skip_blanks();
        let start = self.at;
        if !self.at_compound() {
            self.at += name_length(self.rest());
            self.skip_blanks();
            self.at = if self.at_compound() { self.at } else { start };
        }
        let first = Pipeline { negated: false, commands: vec![self.command()?] };
        let kind = Kind::Group(vec![Chain { first, rest: Vec::new(), background: true }]);
        Ok(Command { kind, redirects: Vec::new() })
    }

    fn at_compound(&self) -> bool {
        self.peek() == Some('(') || OPENERS.iter().any(|opener| self.at_keyword(opener))
    }

    fn compound(&mut self) -> Parsed<Option<Kind>> {
        if let Some(expression) = self.arithmetic()? {
            return Ok(Some(Kind::Test(vec![expression])));
        }
        if self.eat("(") {
            let script = self.list()?;
            self.require(")")?;
            return Ok(Some(Kind::Subshell(script)));
        }
        let Some(opener) = OPENERS.into_iter().find(|opener| self.eat_keyword(opener)) else { return Ok(None) };
        Ok(Some(match opener {
            "{" => Kind::Group(self.list_until("}")?),
            "if" => self.if_clause()?,
            "for" | "select" => self.for_clause()?,
            "case" => self.case_clause()?,
            "[[" => self.test_clause()?,
            _ => {
                let mut script = self.list_until("do")?;
                script.extend(self.list_until("done")?);
                Kind::While(script)
            }
        }))
    }

    fn if_clause(&mut self) -> Parsed<Kind> {
        let mut arms = vec![(self.list_until("then")?, self.list()?)];
        while self.eat_keyword("elif") {
            arms.push((self.list_until("then")?, self.list()?));
        }
        self.eat_keyword("else");
        Ok(Kind::If(arms, self.list_until("fi")?))
    }

    fn for_clause(&mut self) -> Parsed<Kind> {
        self.skip_blanks();
        let header = self.arithmetic()?;
        let variable = self.take(if header.is_some() { 0 } else { name_length(self.rest()) }).to_owned();
        self.skip_lines()?;
        let mut values = Vec::new();
        if self.eat_keyword("in") {
            while let Some(word) = self.next_word()? {
                values.push(word);
            }
        } else {
            let arguments = || Part::Variable { name: "@".into(), fallback: None, quoted: true };
            values.push(vec![header.map_or_else(arguments, Part::Opaque)]);
        }
        self.eat(";");
        self.skip_lines()?;
        let closer = if self.eat_keyword("{") { "}" } else { self.require_keyword("do").map(|()| "done")? };
        Ok(Kind::For { variable, values, body: self.list_until(closer)? })
    }

    fn case_clause(&mut self) -> Parsed<Kind> {
        let mut words = vec![self.next_word()?.ok_or(Fault::Syntax)?];
        let mut bodies = Vec::new();
        self.skip_lines()?;
        self.require_keyword("in")?;
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                return Ok(Kind::Case(words, bodies));
            }
            self.eat("(");
            while let Some(pattern) = self.next_word()? {
                words.push(pattern);
                self.skip_blanks();
                self.eat("|");
            }
            self.require(")")?;
            bodies.push(self.list()?);
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&") || self.at_keyword("esac")) {
                return Err(Fault::Syntax);
            }
        }
    }

    fn test_clause(&mut self) -> Parsed<Kind> {
        let mut words = Vec::new();
        while !self.eat_keyword("]]") {
            if self.at_word() {
                words.push(self.word()?);
            } else if self.next().is_none() {
                return Err(Fault::Syntax);
            }
            while self.eat("\\\n") {}
        }
        Ok(Kind::Test(words))
    }

    fn simple(&mut self) -> Parsed<Command> {
        let (mut words, mut redirects) = (Vec::new(), Vec::new());
        loop {
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else if let Some(word) = self.next_word()? {
                words.push(word);
            } else {
                break;
            }
        }
        match words.as_slice() {
            [name] if self.peek() == Some('(') => self.function(name),
            [] if redirects.is_empty() => Err(Fault::Syntax),
            _ => Ok(Command { kind: Kind::Simple(words), redirects }),
        }
    }

    fn function(&mut self, name: &Word) -> Parsed<Command> {
        let [Part::Bare(name)] = name.as_slice() else { return Err(Fault::Syntax) };
        self.skip_blanks();
        if let Some(after) = self.rest().strip_prefix('(').and_then(|after| after.trim_start().strip_prefix(')')) {
            self.at = self.source.len() - after.len();
        }
        self.skip_lines()?;
        if !self.at_compound() {
            return Err(Fault::Syntax);
        }
        let body = Rc::new(self.nested(Self::command)?);
        Ok(Command { kind: Kind::Function(name.clone(), body), redirects: Vec::new() })
    }

    fn at_word(&self) -> bool {
        self.peek().is_some_and(|first| !ends_word(first)) || self.at_process_substitution()
    }

    pub(super) fn next_word(&mut self) -> Parsed<Option<Word>> {
        self.skip_blanks();
        self.at_word().then(|| self.word()).transpose()
    }

    fn redirect(&mut self) -> Parsed<Option<Redirect>> {
        self.skip_blanks();
        let start = self.at;
        self.at += descriptor_length(self.rest());
        let operator = REDIRECTIONS.into_iter().find(|operator| self.rest().starts_with(operator));
        let Some(operator) = operator.filter(|_| !self.at_process_substitution()) else {
            self.at = start;
            return Ok(None);
        };
        self.at += operator.len();
        self.skip_blanks();
        let word_start = self.at;
        let word = self.next_word()?.ok_or(Fault::Syntax)?;
        Ok(Some(match operator {
            "<<<" => Redirect::Text(Rc::new(OnceCell::from(word))),
            "<<" | "<<-" => {
                let written = &self.source[word_start..self.at];
                let expands = !written.contains(['\'', '"', '\\']);
                let delimiter = unquoted(&word).unwrap_or_else(|| written.replace(['\'', '"', '\\'], ""));
                let body = Rc::default();
                self.heredocs.push(Heredoc {
                    delimiter,
                    strips_tabs: operator == "<<-",
                    expands,
                    body: Rc::clone(&body),
                });
                Redirect::Text(body)
            }
            "<" | "<&" => Redirect::Read(word),
            _ => Redirect::Write(word),
        }))
    }

    /// Reads up to the delimiter's line or, as bash does, to the end of the text.
    pub(super) fn heredoc_body(&mut self, heredoc: &Heredoc) -> Parsed<Word> {
        let mut body = String::new();
        let mut line_start = 0;
        for line in self.rest().split_inclusive('\n') {
            self.at += line.len();
            let line = if heredoc.strips_tabs { line.trim_start_matches('\t') } else { line };
            let line = line.strip_suffix('\n').unwrap_or(line);
            body.push_str(line);
            if heredoc.expands && line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
                body.pop();
            } else if body[line_start..] == heredoc.delimiter {
                body.truncate(line_start);
                break;
            } else {
                body.push('\n');
                line_start = body.len();
            }
        }
        if heredoc.expands { self.over(&body)?.document() } else { Ok(vec![Part::Quoted(body)]) }
    }
}

/// The length of the `2` or `{name}` that may stand before a redirection.
fn descriptor_length(text: &str) -> usize {
    let length = match text.strip_prefix('{') {
        Some(name) if name[name_length(name)..].starts_with('}') => name_length(name) + 2,
        _ => text.bytes().take_while(u8::is_ascii_digit).count(),
    };
    if text[length..].starts_with(['<', '>']) { length } else { 0 }
}

fn unquoted(word: &Word) -> Option<String> {
    let text = |part: &Part| match part {
        Part::Bare(text) | Part::Quoted(text) => Some(text.clone()),
        _ => None,
    };
    word.iter().map(text).collect()
}
