//! Works out what a command would do, without running anything or touching a file.
//!
//! It follows the script as bash would, with placeholders for what only a run could tell.

mod builtins;
mod expand;
mod files;
mod flow;
mod launchers;
mod options;
mod output;
mod paths;
mod state;
mod system;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use self::state::{State, Variable};
use super::class::Class;
use super::rules::Rules;
use super::syntax::{self, Command, Fault, Fuel};

/// A longer command is not looked into.
const MAX_BYTES: usize = 8 << 20;
/// How deep commands may nest, counting those in `bash -c`, `eval`, wrappers and functions.
const MAX_DEPTH: usize = 48;

/// Where a command would run.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place<'a> {
    pub directory: &'a str,
    pub home: &'a str,
    pub temp_dir: &'a str,
    /// The exports that are known.
    pub variables: &'a BTreeMap<String, String>,
    /// The folder with toolyard's own settings.
    pub settings_dir: &'a str,
    pub has_sudo_password: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Verdict {
    /// The risks that no allow rule covers, gravest first.
    pub classes: BTreeSet<Class>,
    /// The first deny rule that matched.
    pub denied_by: Option<String>,
}

pub(super) fn classify(command: &str, place: Place<'_>, rules: &Rules) -> Verdict {
    let fuel = Fuel::full();
    let mut walker = Walker::new(place, rules, &fuel);
    walker.verdict.denied_by = rules.denial(command.trim()).map(str::to_owned);
    if command.len() > MAX_BYTES || walker.session(command).is_err() {
        walker.verdict.classes.insert(Class::TooComplex);
    }
    if rules.allows_exactly(command.trim()) {
        walker.verdict.classes.retain(|class| class.is_always_refused());
    }
    walker.verdict
}

/// Fails only with [`Fault::TooComplex`]. The text is what the command prints, as far as that is known.
type Walked<T = String> = Result<T, Fault>;

/// One program with its expanded arguments.
#[derive(Clone, Copy)]
struct Call<'a> {
    /// Without its directory.
    name: &'a str,
    args: &'a [String],
    input: &'a str,
}

/// What holds for the commands inside another. It is restored when that one ends.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    depth: usize,
    /// How many times the enclosing loops repeat the walk.
    repeats: usize,
    /// An allow rule matches this command or one that wraps it.
    allowed: bool,
    /// Under `xargs` or `find -exec`.
    bulk: bool,
    /// Under `ssh`.
    remote: bool,
    /// In a pipeline or in the background.
    forked: bool,
    /// In text that did not parse.
    guessing: bool,
}

struct Function {
    body: Rc<Command>,
    called: bool,
    running: bool,
}

struct Walker<'a> {
    place: Place<'a>,
    rules: &'a Rules,
    fuel: &'a Fuel,
    verdict: Verdict,
    state: State,
    around: Surroundings,
    /// The directories that hold if the `cd` just walked fails.
    if_cd_fails: Option<Rc<[String]>>,
    functions: BTreeMap<String, Function>,
    /// Variables hidden by `local`, to be put back.
    hidden: Vec<(String, Option<Variable>)>,
    traps: Vec<String>,
    created_dirs: BTreeSet<String>,
    downloads: BTreeSet<String>,
}

impl<'a> Walker<'a> {
    fn new(place: Place<'a>, rules: &'a Rules, fuel: &'a Fuel) -> Self {
        let [home, temp_dir] = [place.home, place.temp_dir].map(|path| path.trim_end_matches('/'));
        let (verdict, around, if_cd_fails, functions, hidden, traps, created_dirs, downloads) = Default::default();
        let (place, mut state) = (Place { home, temp_dir, ..place }, State::at(place.directory));
        place.variables.iter().for_each(|(name, value)| state.export(name, value));
        Self {
            place,
            rules,
            fuel,
            verdict,
            state,
            around,
            if_cd_fails,
            functions,
            hidden,
            traps,
            created_dirs,
            downloads,
        }
    }

    fn session(&mut self, command: &str) -> Walked<()> {
        self.subshell(|walker| walker.source(command, ""))?;
        // A function outlives the call that defines it, so one that was not called here may be called anywhere.
        let names: Vec<String> = self.functions.keys().cloned().collect();
        let mut anywhere = State::at(text::UNKNOWN);
        names.iter().for_each(|name| anywhere.define(name));
        for name in &names {
            if self.functions.get(name).is_some_and(|function| !function.called) {
                self.state = anywhere.clone();
                self.subshell(|walker| walker.call_function(name, &[text::UNKNOWN.into()], ""))?;
            }
        }
        Ok(())
    }

    fn flag(&mut self, class: Class) {
        let class = match self.around {
            Surroundings { guessing: true, .. } => Class::Unparsed,
            Surroundings { remote: true, .. } if class.is_always_refused() => Class::RemoteDamage,
            _ => class,
        };
        if class.is_always_refused() || !self.around.allowed {
            self.verdict.classes.insert(class);
        }
    }

    fn flag_if(&mut self, risky: bool, class: Class) {
        if risky {
            self.flag(class);
        }
    }

    /// Walks one level deeper.
    fn inside<T>(&mut self, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        self.fuel.spend(Fuel::STEP)?;
        let around = self.around;
        if around.depth >= MAX_DEPTH {
            return Err(Fault::TooComplex);
        }
        self.around.depth += 1;
        let walked = walk(self);
        self.around = around;
        walked
    }

    /// Walks bash source in the current shell.
    fn source(&mut self, source: &str, input: &str) -> Walked {
        self.fuel.spend(source.len())?;
        let (script, fault) = syntax::parse(source, self.fuel);
        let output = self.script(&script, input)?;
        match fault {
            Some((Fault::TooComplex, _)) => return Err(Fault::TooComplex),
            Some((Fault::Syntax, rest)) if !self.around.guessing => self.inside(|walker| walker.guess(rest))?,
            _ => {}
        }
        Ok(output)
    }

    /// Reads broken source as if nothing in it were quoted, so that a typo alone does not ask but hides nothing.
    fn guess(&mut self, source: &str) -> Walked<()> {
        self.around.guessing = true;
        self.state = State::at(text::UNKNOWN);
        let plain = source.replace("\\\n", "").replace(['\'', '"', '\\'], "").replace("<<", "<").replace("||", ";");
        for piece in plain.split([';', '&', '\n', '(', ')', '`']) {
            let is_keyword = |word: &&str| text::is_one_of(word, "if then elif else while until do { } ! |");
            let words: Vec<&str> = piece.split_whitespace().skip_while(is_keyword).collect();
            self.source(words.join(" ").trim_end_matches(['|', '<', '>', ' ']), "")?;
        }
        Ok(())
    }

    /// Walks a program, with any that it starts.
    fn run(&mut self, words: &[String], input: &str) -> Walked {
        let Some((program, args)) = words.split_first() else { return Ok(String::new()) };
        let per_word = 8 + self.state.path_weight();
        self.fuel.spend(words.iter().map(|word| word.len() + per_word).sum::<usize>() + input.len())?;
        let call = Call { name: paths::file_name(program), args, input };
        self.inside(|walker| {
            walker.apply_rules(program, args);
            walker.flag_if(program.contains('/') && walker.is_download(program), Class::RemoteCode);
            let stops = args.first().is_some_and(|verb| text::is_one_of(verb, "stop restart"));
            walker.flag_if(stops && program.starts_with("/etc/init.d/"), Class::Services);
            if let Some(output) = walker.launch(call)? {
                return Ok(output);
            }
            walker.check_files(call);
            walker.check_system(call);
            walker.output(call)
        })
    }

    fn apply_rules(&mut self, program: &str, args: &[String]) {
        if self.rules.is_empty() {
            return;
        }
        for name in [program, paths::file_name(program)] {
            let line = args.iter().fold(name.to_owned(), |line, argument| line + " " + argument);
            self.around.allowed |= self.rules.allows(&line);
            if self.verdict.denied_by.is_none() {
                self.verdict.denied_by = self.rules.denial(&line).map(str::to_owned);
            }
        }
    }
}
