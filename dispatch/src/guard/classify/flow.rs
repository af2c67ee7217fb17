//! Control flow: which state each command may meet.

use std::rc::Rc;

use super::state::State;
use super::text::{FETCHED, LOCAL, PIPE, UNKNOWN, derived};
use super::{Class, Function, Walked, Walker};
use crate::guard::syntax::{Chain, Command, Kind, Link, Pipeline, Redirect, Script, Word};

/// Loops over known values are walked value by value, up to this many rounds for all enclosing loops together.
const MAX_REPEATS: usize = 64;

/// The state after a success, and after a failure.
type Outcomes = (State, State);

impl Walker<'_> {
    pub(super) fn script(&mut self, script: &Script, input: &str) -> Walked {
        let mut output = String::new();
        for chain in script {
            let (succeeded, failed) = self.chain(chain, input, &mut output)?;
            let failure_exits = succeeded.exits_on_error && chain.rest.is_empty();
            self.state = if failure_exits { succeeded } else { succeeded.merged(&failed) };
        }
        Ok(output)
    }

    /// Walks in a shell of its own, and then the traps that were set in it.
    pub(super) fn subshell(&mut self, walk: impl FnOnce(&mut Self) -> Walked) -> Walked {
        let (state, traps) = (self.state.clone(), self.traps.len());
        let output = self.inside(|walker| {
            let output = walk(walker)?;
            while walker.traps.len() > traps
                && let Some(trap) = walker.traps.pop()
            {
                // A trap can fire before any `cd` or after it.
                walker.state.may_also_be_in(&state.directories);
                walker.source(&trap, "")?;
            }
            Ok(output)
        });
        self.state = state;
        self.if_cd_fails = None;
        output
    }

    fn forked(&mut self, walk: impl FnOnce(&mut Self) -> Walked) -> Walked {
        self.subshell(|walker| {
            walker.around.forked = true;
            walk(walker)
        })
    }

    fn chain(&mut self, chain: &Chain, input: &str, output: &mut String) -> Walked<Outcomes> {
        if !chain.background {
            return self.links(chain, input, output);
        }
        self.forked(|walker| walker.links(chain, input, output).map(|_| String::new()))?;
        Ok((self.state.clone(), self.state.clone()))
    }

    fn links(&mut self, chain: &Chain, input: &str, output: &mut String) -> Walked<Outcomes> {
        let (mut succeeded, mut failed) = self.pipeline(&chain.first, input, output)?;
        for (link, pipeline) in &chain.rest {
            self.state = if matches!(link, Link::And) { succeeded.clone() } else { failed.clone() };
            let (now_succeeded, now_failed) = self.pipeline(pipeline, input, output)?;
            (succeeded, failed) = match link {
                Link::And => (now_succeeded, now_failed.merged(&failed)),
                Link::Or => (succeeded.merged(&now_succeeded), now_failed),
            };
        }
        Ok((succeeded, failed))
    }

    fn pipeline(&mut self, pipeline: &Pipeline, input: &str, output: &mut String) -> Walked<Outcomes> {
        self.fuel.spend(self.state.weight())?;
        let printed = match pipeline.commands.as_slice() {
            [command] => self.command(command, input)?,
            commands => commands
                .iter()
                .try_fold(input.to_owned(), |piped, command| self.forked(|walker| walker.command(command, &piped)))?,
        };
        self.fuel.spend(printed.len() + input.len())?;
        output.push_str(&printed);
        let (succeeded, mut failed) = (self.state.clone(), self.state.clone());
        if let Some(directories) = self.if_cd_fails.take() {
            failed.directories = directories;
        }
        Ok(if pipeline.negated { (failed, succeeded) } else { (succeeded, failed) })
    }

    fn command(&mut self, command: &Command, input: &str) -> Walked {
        let (mut redirected, mut targets) = (None, Vec::new());
        for redirect in &command.redirects {
            match redirect {
                Redirect::Text(body) => redirected = body.get().map(|body| self.joined(body, input)).transpose()?,
                Redirect::Read(word) => {
                    let path = self.joined(word, input)?;
                    redirected = Some(self.content(&path).to_owned());
                }
                Redirect::Write(word) => {
                    targets.extend(self.fields(std::slice::from_ref(word), input)?);
                }
            }
        }
        self.fuel.spend(targets.len() * self.state.path_weight())?;
        targets.iter().for_each(|target| self.write(target));
        let stored: Vec<String> = targets.iter().flat_map(|target| self.resolve(target)).collect();
        let input = redirected.as_deref().unwrap_or(input);
        let output = match &command.kind {
            Kind::Simple(words) => self.simple(words, input)?,
            compound => self.inside(|walker| walker.compound(compound, input))?,
        };
        if output.contains(FETCHED) {
            self.downloads.extend(stored);
        }
        Ok(output)
    }

    /// What reading this path gives.
    pub(super) fn content<'p>(&self, path: &'p str) -> &'p str {
        match path.strip_prefix(PIPE) {
            Some(piped) => piped,
            None if path.starts_with("/dev/tcp/") || self.is_download(path) => FETCHED,
            None => LOCAL,
        }
    }

    fn compound(&mut self, kind: &Kind, input: &str) -> Walked {
        match kind {
            Kind::Simple(words) => self.simple(words, input),
            Kind::Subshell(script) => self.subshell(|walker| walker.script(script, input)),
            Kind::Group(script) => self.script(script, input),
            Kind::If(arms, otherwise) => self.conditional(arms, otherwise, input),
            Kind::Case(words, bodies) => {
                self.fields(words, input)?;
                bodies.iter().map(|body| self.perhaps(body, input)).collect()
            }
            Kind::While(script) => self.repeatedly(script, input),
            Kind::For { variable, values, body } => self.for_each(variable, values, body, input),
            Kind::Test(words) => self.fields(words, input).map(|_| String::new()),
            Kind::Function(name, body) => {
                let function = Function { body: Rc::clone(body), called: false, running: false };
                if let Some(replaced) = self.functions.insert(name.clone(), function).filter(|old| !old.called) {
                    self.subshell(|walker| walker.command(&replaced.body, ""))?;
                }
                self.state.define(name);
                Ok(String::new())
            }
        }
    }

    fn conditional(&mut self, arms: &[(Script, Script)], otherwise: &Script, input: &str) -> Walked {
        let (mut output, mut endings) = (String::new(), Vec::new());
        for (condition, body) in arms {
            let mut outcomes = (self.state.clone(), self.state.clone());
            for chain in condition {
                self.state = outcomes.0.merged(&outcomes.1);
                outcomes = self.chain(chain, input, &mut output)?;
            }
            self.state = outcomes.0;
            output += &self.script(body, input)?;
            endings.push(std::mem::replace(&mut self.state, outcomes.1));
        }
        output += &self.script(otherwise, input)?;
        self.state = endings.into_iter().rev().fold(self.state.clone(), |later, ending| ending.merged(&later));
        Ok(output)
    }

    /// Walks a script that may not run.
    fn perhaps(&mut self, script: &Script, input: &str) -> Walked {
        let before = self.state.clone();
        let output = self.script(script, input)?;
        self.state = before.merged(&self.state);
        Ok(output)
    }

    /// Walks a loop's body, and again with whatever it changes unknown.
    fn repeatedly(&mut self, body: &Script, input: &str) -> Walked {
        let before = self.state.clone();
        let output = self.perhaps(body, input)?;
        if self.state != before {
            if self.state.directories != before.directories {
                self.state.may_also_be_in(&[UNKNOWN.into()]);
            }
            self.perhaps(body, input)?;
        }
        Ok(output)
    }

    fn for_each(&mut self, variable: &str, values: &[Word], body: &Script, input: &str) -> Walked {
        let mut values = self.fields(values, input)?;
        let repeats = self.around.repeats.max(1) * values.len();
        if (1..=MAX_REPEATS).contains(&repeats) {
            self.around.repeats = repeats;
        } else {
            values = vec![derived(values.iter().map(String::as_str)).into()];
        }
        let mut output = String::new();
        for value in values {
            self.state.set(variable, &value);
            output += &self.repeatedly(body, input)?;
        }
        Ok(output)
    }

    pub(super) fn call_function(&mut self, name: &str, arguments: &[String], input: &str) -> Walked {
        let Some(function) = self.functions.get_mut(name) else { return Ok(String::new()) };
        if function.running {
            self.flag_if(self.around.forked && arguments.is_empty(), Class::StopMachine);
            return Ok(UNKNOWN.into());
        }
        (function.called, function.running) = (true, true);
        let (body, hidden, ended) = (Rc::clone(&function.body), self.hidden.len(), self.state.ended);
        self.hidden.extend(State::ARGUMENTS.map(|name| (name.to_owned(), self.state.get(name).cloned())));
        self.state.set_arguments(arguments);
        let output = self.inside(|walker| {
            walker.around.forked = false;
            walker.command(&body, input)
        })?;
        for (name, variable) in self.hidden.split_off(hidden).into_iter().rev() {
            self.state.put(&name, variable);
        }
        self.state.ended |= ended;
        self.functions.entry(name.to_owned()).and_modify(|function| function.running = false);
        Ok(output)
    }
}
