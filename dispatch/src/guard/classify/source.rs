//! The two ends of the walk: text that is to be parsed, and a single program that is to be judged.

use super::options::is_one_of;
use super::paths::file_name;
use super::placeholders::{UNKNOWN, is_placeholder};
use super::state::State;
use super::walker::{Invocation, Walked, Walker};
use crate::guard::class::Class;
use crate::guard::syntax::{self, Fault};

/// What each argument of a program costs, besides its length and the work of resolving it as a path.
const COST_OF_A_WORD: usize = 8;

impl Walker<'_> {
    /// Walks the command that the caller gave, and then each function that it defines without calling it.
    pub(super) fn whole_command(&mut self, command: &str) -> Walked<()> {
        self.subshell(|walker| walker.source(command, ""))?;
        // A function outlives the command that defines it, so a later command may call it anywhere, with anything.
        let names: Vec<String> = self.functions.keys().cloned().collect();
        let mut anywhere = State::at(UNKNOWN);
        for name in &names {
            anywhere.define(name);
        }
        self.surroundings.is_displaced = true;
        for name in &names {
            if self.functions.get(name).is_some_and(|function| !function.was_called) {
                self.state = anywhere.clone();
                self.subshell(|walker| walker.call_function(name, &[UNKNOWN.into()], ""))?;
            }
        }
        Ok(())
    }

    /// Walks bash source in the current shell.
    pub(super) fn source(&mut self, source: &str, input: &str) -> Walked {
        self.budget.spend(source.len())?;
        let (script, unparsed) = syntax::parse(source, self.budget);
        let output = self.script(&script, input)?;
        let Some(unparsed) = unparsed else { return Ok(output) };
        match unparsed.fault {
            Fault::TooComplex => return Err(Fault::TooComplex),
            Fault::Syntax if self.surroundings.is_guessed => {}
            Fault::Syntax => self.inside(|walker| walker.guess(unparsed.text))?,
        }
        Ok(output)
    }

    /// Walks source that did not parse, as if nothing in it were quoted. So a typo alone needs no approval, but it
    /// cannot hide a risky command either.
    fn guess(&mut self, source: &str) -> Walked<()> {
        self.surroundings.is_guessed = true;
        self.state = State::at(UNKNOWN);
        let unquoted = source.replace("\\\n", "").replace(['\'', '"', '\\'], "");
        let simplified = unquoted.replace("<<", "<").replace("||", ";");
        for piece in simplified.split([';', '&', '\n', '(', ')', '`']) {
            let is_keyword = |word: &&str| is_one_of(word, "if then elif else while until do { } ! |");
            let words: Vec<&str> = piece.split_whitespace().skip_while(is_keyword).collect();
            self.source(words.join(" ").trim_end_matches(['|', '<', '>', ' ']), "")?;
        }
        Ok(())
    }

    /// Walks the program that `words` name, with any programs that it starts.
    pub(super) fn run(&mut self, words: &[String], input: &str) -> Walked {
        let Some((program, args)) = words.split_first() else { return Ok(String::new()) };
        let cost_per_word = COST_OF_A_WORD + self.state.path_cost();
        let cost_of_words: usize = words.iter().map(|word| word.len() + cost_per_word).sum();
        self.budget.spend(cost_of_words + input.len())?;
        let call = Invocation { name: file_name(program), args, input };
        let output = self.inside(|walker| {
            walker.apply_rules(program, args);
            if only_asks_for_help(program, args) {
                return Ok(UNKNOWN.into());
            }
            walker.before_program(call);
            walker.report_if(program.contains('/') && walker.is_download(program), Class::RemoteCode);
            let stops = args.first().is_some_and(|verb| is_one_of(verb, "stop restart"));
            walker.report_if(stops && program.starts_with("/etc/init.d/"), Class::Services);
            if let Some(output) = walker.launch(call)? {
                return Ok(output);
            }
            walker.check_files(call);
            walker.check_system(call);
            walker.output(call)
        })?;
        self.after_program(call);
        Ok(output)
    }

    /// Tries the user's allow and deny rules on a program, both with its directory and without.
    pub(super) fn apply_rules(&mut self, program: &str, args: &[String]) {
        if self.rules.is_empty() {
            return;
        }
        for name in [program, file_name(program)] {
            let line = args.iter().fold(name.to_owned(), |line, argument| line + " " + argument);
            self.surroundings.is_allowed |= self.rules.allows(&line);
            if self.verdict.denied_by.is_none() {
                self.verdict.denied_by = self.rules.denial(&line).map(str::to_owned);
            }
        }
    }
}

/// Whether a program would only print its help.
///
/// A `--help` somewhere in a command does not tell: it may be an option's value, a file's name, or meant for a program
/// that this one runs. So it counts as the only argument, and for the programs that are known to stop at it.
fn only_asks_for_help(program: &str, args: &[String]) -> bool {
    const STOP_AT_HELP: &str = "git docker podman nerdctl docker-compose podman-compose kubectl helm terraform tofu pulumi \
        systemctl brew pm2 toolyard aws gcloud az gsutil rclone gh pkill dropdb";
    const SWITCHES: &str = "-f --force --hard -D -d -x -fd -fdx -a --all -r --recursive -9";
    let Some(position) = args.iter().position(|word| word == "--help") else { return false };
    if args.len() == 1 {
        // A program that is named by its path may be one that was just downloaded.
        return !program.contains(is_placeholder) && !program.contains('/');
    }
    let is_understood = |word: &String| match word.starts_with('-') {
        true => is_one_of(word, SWITCHES),
        false => !word.contains(is_placeholder) && !is_one_of(word, "exec run foreach"),
    };
    is_one_of(program, STOP_AT_HELP) && args[..position].iter().all(is_understood)
}
