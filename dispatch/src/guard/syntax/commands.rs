//! Lists, pipelines, compound commands and redirections.

use std::cell::OnceCell;
use std::rc::Rc;

use super::budget::{Fault, WorkBudget};
use super::parser::{Heredoc, LINE_CONTINUATION, Parsed, Parser, ends_word, name_length};
use super::tree::{Branch, Chain, Command, Kind, Link, Part, Pipeline, Redirect, Script, Word};

/// The keywords that end a list of commands.
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
/// The keywords that start a compound command.
const OPENERS: [&str; 8] = ["{", "if", "while", "until", "for", "select", "case", "[["];
/// The operators of redirections. The longest come first, because they start with shorter ones.
const REDIRECTIONS: [&str; 12] = ["<<<", "<<-", "&>>", "<<", "<&", "<>", ">>", ">&", ">|", "&>", "<", ">"];

/// The part of a text that could not be parsed.
pub(in crate::guard) struct Unparsed<'a> {
    pub fault: Fault,
    /// The text from the start of the faulty command to the end.
    pub text: &'a str,
}

/// Parses the commands up to the first fault. Bash runs those too, before it finds the fault.
pub(in crate::guard) fn parse<'a>(source: &'a str, budget: &'a WorkBudget) -> (Script, Option<Unparsed<'a>>) {
    let mut parser = Parser::new(source, budget);
    let mut script = Vec::new();
    loop {
        let text = parser.rest();
        match parser.statement() {
            Ok(Some(chain)) => script.push(chain),
            Ok(None) if parser.rest().is_empty() => return (script, None),
            Ok(None) => return (script, Some(Unparsed { fault: Fault::Syntax, text })),
            Err(fault) => return (script, Some(Unparsed { fault, text })),
        }
    }
}

impl Parser<'_> {
    /// Parses the next chain, or returns `None` at the end of a list.
    fn statement(&mut self) -> Parsed<Option<Chain>> {
        self.skip_lines()?;
        if self.at_list_end() {
            return Ok(None);
        }
        let first = self.pipeline()?;
        let mut rest = Vec::new();
        while let Some(operator) = self.eat_any(&["&&", "||"]) {
            let link = if operator == "&&" { Link::And } else { Link::Or };
            self.skip_lines()?;
            rest.push((link, self.pipeline()?));
        }
        let background = self.eat("&");
        let is_ended = background || self.at_list_end() || self.eat(";") || self.peek() == Some('\n');
        if !is_ended {
            return Err(Fault::Syntax);
        }
        Ok(Some(Chain { first, rest, background }))
    }

    /// Skips blank lines and comments, and reads the body of each here-document that starts after one of those lines.
    pub(super) fn skip_lines(&mut self) -> Parsed<()> {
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

    fn at_list_end(&self) -> bool {
        self.rest().is_empty()
            || [")", ";;", ";&"].iter().any(|end| self.rest().starts_with(end))
            || CLOSERS.iter().any(|closer| self.at_keyword(closer))
    }

    /// Parses commands up to whatever ends their list, which is left unread.
    pub(super) fn list(&mut self) -> Parsed<Script> {
        self.nested(|parser| {
            let mut script = Vec::new();
            while let Some(chain) = parser.statement()? {
                script.push(chain);
            }
            Ok(script)
        })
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
        while !self.rest().starts_with("||") && self.eat_any(&["|&", "|"]).is_some() {
            self.skip_lines()?;
            commands.push(self.command()?);
        }
        Ok(Pipeline { negated, commands })
    }

    fn command(&mut self) -> Parsed<Command> {
        self.budget.spend(2 * WorkBudget::STEP)?;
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

    /// Parses what follows `coproc`, as the command in the background that it is.
    fn coprocess(&mut self) -> Parsed<Command> {
        self.skip_blanks();
        let start = self.at;
        if !self.at_compound() {
            // The first word names the coprocess if a compound command follows it. Otherwise it is the program.
            self.at += name_length(self.rest());
            self.skip_blanks();
            if !self.at_compound() {
                self.at = start;
            }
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
        let Some(opener) = OPENERS.into_iter().find(|opener| self.at_keyword(opener)) else { return Ok(None) };
        self.at += opener.len();
        Ok(Some(match opener {
            "{" => Kind::Group(self.list_until("}")?),
            "if" => self.if_clause()?,
            "for" | "select" => self.for_clause()?,
            "case" => self.case_clause()?,
            "[[" => self.test_clause()?,
            _ => self.while_clause()?,
        }))
    }

    fn while_clause(&mut self) -> Parsed<Kind> {
        let mut script = self.list_until("do")?;
        script.extend(self.list_until("done")?);
        Ok(Kind::While(script))
    }

    fn if_clause(&mut self) -> Parsed<Kind> {
        let mut branches = vec![self.branch()?];
        while self.eat_keyword("elif") {
            branches.push(self.branch()?);
        }
        self.eat_keyword("else");
        Ok(Kind::If { branches, otherwise: self.list_until("fi")? })
    }

    fn branch(&mut self) -> Parsed<Branch> {
        let condition = self.list_until("then")?;
        Ok(Branch { condition, body: self.list()? })
    }

    /// Parses `for name in words`, `for name` and `for ((...))`, each with its body.
    fn for_clause(&mut self) -> Parsed<Kind> {
        self.skip_blanks();
        let arithmetic = self.arithmetic()?;
        let variable = match arithmetic {
            Some(_) => String::new(),
            None => self.take(name_length(self.rest())).to_owned(),
        };
        self.skip_lines()?;
        let mut values = Vec::new();
        if self.eat_keyword("in") {
            while let Some(word) = self.next_word()? {
                values.push(word);
            }
        } else if let Some(expression) = arithmetic {
            values.push(vec![Part::Opaque(expression)]);
        } else {
            values.push(vec![Part::Variable { name: "@".into(), fallback: None, quoted: true }]);
        }
        self.eat(";");
        self.skip_lines()?;
        let body = if self.eat_keyword("{") {
            self.list_until("}")?
        } else {
            self.require_keyword("do")?;
            self.list_until("done")?
        };
        Ok(Kind::For { variable, values, body })
    }

    fn case_clause(&mut self) -> Parsed<Kind> {
        let mut words = vec![self.next_word()?.ok_or(Fault::Syntax)?];
        let mut bodies = Vec::new();
        self.skip_lines()?;
        self.require_keyword("in")?;
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                return Ok(Kind::Case { words, bodies });
            }
            self.eat("(");
            while let Some(pattern) = self.next_word()? {
                words.push(pattern);
                self.skip_blanks();
                self.eat("|");
            }
            self.require(")")?;
            bodies.push(self.list()?);
            let is_ended = self.eat_any(&[";;&", ";;", ";&"]).is_some() || self.at_keyword("esac");
            if !is_ended {
                return Err(Fault::Syntax);
            }
        }
    }

    /// Parses what follows `[[`. It keeps the words, and skips the operators between them.
    fn test_clause(&mut self) -> Parsed<Kind> {
        let mut words = Vec::new();
        while !self.eat_keyword("]]") {
            if self.at_word() {
                words.push(self.word()?);
            } else if self.next().is_none() {
                return Err(Fault::Syntax);
            }
            while self.eat(LINE_CONTINUATION) {}
        }
        Ok(Kind::Test(words))
    }

    fn simple(&mut self) -> Parsed<Command> {
        let mut words = Vec::new();
        let mut redirects = Vec::new();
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

    /// Parses the rest of a function's definition, whose name has been read.
    fn function(&mut self, name: &Word) -> Parsed<Command> {
        let [Part::Bare(name)] = name.as_slice() else { return Err(Fault::Syntax) };
        self.skip_blanks();
        if let Some(inside) = self.rest().strip_prefix('(')
            && let Some(after) = inside.trim_start().strip_prefix(')')
        {
            self.at = self.source.len() - after.len();
        }
        self.skip_lines()?;
        if !self.at_compound() {
            return Err(Fault::Syntax);
        }
        let body = Rc::new(self.nested(Self::command)?);
        Ok(Command { kind: Kind::Function { name: name.clone(), body }, redirects: Vec::new() })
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
            "<<" | "<<-" => self.open_heredoc(operator, &word, &self.source[word_start..self.at]),
            "<" | "<&" => Redirect::Read(word),
            _ => Redirect::Write(word),
        }))
    }

    /// Notes that a here-document starts after this line. `written` is its delimiter as the source spells it.
    fn open_heredoc(&mut self, operator: &str, delimiter: &Word, written: &str) -> Redirect {
        const QUOTES: [char; 3] = ['\'', '"', '\\'];
        let body = Rc::default();
        self.heredocs.push(Heredoc {
            delimiter: literal_text(delimiter).unwrap_or_else(|| written.replace(QUOTES, "")),
            strips_tabs: operator == "<<-",
            expands: !written.contains(QUOTES),
            body: Rc::clone(&body),
        });
        Redirect::Text(body)
    }

    /// Reads a here-document up to its delimiter's line or, as bash does, to the end of the text.
    fn heredoc_body(&mut self, heredoc: &Heredoc) -> Parsed<Word> {
        let mut body = String::new();
        let mut line_start = 0;
        for line in self.rest().split_inclusive('\n') {
            self.at += line.len();
            let line = if heredoc.strips_tabs { line.trim_start_matches('\t') } else { line };
            let line = line.strip_suffix('\n').unwrap_or(line);
            body.push_str(line);
            let final_backslashes = line.bytes().rev().take_while(|byte| *byte == b'\\').count();
            let is_continued = heredoc.expands && final_backslashes % 2 == 1;
            if is_continued {
                body.pop();
            } else if body[line_start..] == heredoc.delimiter {
                body.truncate(line_start);
                break;
            } else {
                body.push('\n');
                line_start = body.len();
            }
        }
        if heredoc.expands { self.inner_parser(&body)?.document() } else { Ok(vec![Part::Quoted(body)]) }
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

/// The text of a word without its quotes, or `None` if the word holds an expansion.
fn literal_text(word: &Word) -> Option<String> {
    let text = |part: &Part| match part {
        Part::Bare(text) | Part::Quoted(text) => Some(text.clone()),
        _ => None,
    };
    word.iter().map(text).collect()
}
