//! Control flow: which state each command may meet.

use std::rc::Rc;

use super::paths::is_descriptor;
use super::placeholders::{FETCHED, LOCAL, PIPE, UNKNOWN, derived_from};
use super::state::{ARGUMENT_VARIABLES, State};
use super::walker::{Function, Walked, Walker};
use crate::guard::class::Class;
use crate::guard::concern::Drift;
use crate::guard::syntax::{Branch, Chain, Command, Kind, Link, Pipeline, Redirect, Script, Word};

/// Loops over known values are walked value by value, up to this many rounds for all enclosing loops together.
const MAX_REPEATS: usize = 64;

/// The two states in which a command can leave the shell.
struct Outcomes {
    succeeded: State,
    failed: State,
}

impl Outcomes {
    /// The outcomes of a command that leaves this state whether it succeeds or fails.
    fn alike(state: &State) -> Self {
        Self { succeeded: state.clone(), failed: state.clone() }
    }

    /// The state for a next command that runs in either case.
    fn merged(self) -> State {
        self.succeeded.merged(&self.failed)
    }
}

impl Walker<'_> {
    pub(super) fn script(&mut self, script: &Script, input: &str) -> Walked {
        let mut output = String::new();
        for chain in script {
            let outcomes = self.chain(chain, input, &mut output)?;
            // `set -e` does not act on a failure inside a chain of `&&` and `||`.
            let failure_exits = outcomes.succeeded.exits_on_error && chain.rest.is_empty();
            self.state = if failure_exits { outcomes.succeeded } else { outcomes.merged() };
        }
        Ok(output)
    }

    /// Walks in a shell of its own, and then the traps that were set in it.
    pub(super) fn subshell(&mut self, walk: impl FnOnce(&mut Self) -> Walked) -> Walked {
        let outer_state = self.state.clone();
        let outer_traps = self.traps.len();
        let output = self.inside(|walker| {
            let output = walk(walker)?;
            while walker.traps.len() > outer_traps
                && let Some(trap) = walker.traps.pop()
            {
                // A trap can fire before any `cd` or after it.
                walker.state.may_also_be_in(&outer_state.directories);
                walker.source(&trap, "")?;
            }
            Ok(output)
        });
        self.state = outer_state;
        self.directories_if_cd_fails = None;
        output
    }

    /// Walks in a subshell that runs beside its parent, as in a pipeline or in the background.
    fn forked(&mut self, walk: impl FnOnce(&mut Self) -> Walked) -> Walked {
        self.subshell(|walker| {
            walker.surroundings.is_forked = true;
            walker.surroundings.is_out_of_order = true;
            walk(walker)
        })
    }

    fn chain(&mut self, chain: &Chain, input: &str, output: &mut String) -> Walked<Outcomes> {
        if !chain.background {
            return self.links(chain, input, output);
        }
        self.forked(|walker| {
            walker.surroundings.may_outlive_call = true;
            walker.links(chain, input, output).map(|_| String::new())
        })?;
        Ok(Outcomes::alike(&self.state))
    }

    /// Walks the pipelines of a chain. Each starts from that outcome of the ones before it which lets it run.
    fn links(&mut self, chain: &Chain, input: &str, output: &mut String) -> Walked<Outcomes> {
        let mut so_far = self.pipeline(&chain.first, input, output)?;
        for (link, pipeline) in &chain.rest {
            self.state = match link {
                Link::And => so_far.succeeded.clone(),
                Link::Or => so_far.failed.clone(),
            };
            let next = self.pipeline(pipeline, input, output)?;
            so_far = match link {
                Link::And => Outcomes { succeeded: next.succeeded, failed: next.failed.merged(&so_far.failed) },
                Link::Or => Outcomes { succeeded: so_far.succeeded.merged(&next.succeeded), failed: next.failed },
            };
        }
        Ok(so_far)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, input: &str, output: &mut String) -> Walked<Outcomes> {
        self.budget.spend(self.state.copy_cost())?;
        let printed = match pipeline.commands.as_slice() {
            [command] => self.command(command, input)?,
            commands => self.piped_commands(commands, input)?,
        };
        self.budget.spend(printed.len() + input.len())?;
        output.push_str(&printed);

        let mut outcomes = Outcomes::alike(&self.state);
        if let Some(directories) = self.directories_if_cd_fails.take() {
            outcomes.failed.directories = directories;
        }
        if pipeline.negated {
            std::mem::swap(&mut outcomes.succeeded, &mut outcomes.failed);
        }
        Ok(outcomes)
    }

    /// Walks commands that each read what the one before prints.
    fn piped_commands(&mut self, commands: &[Command], input: &str) -> Walked {
        let mut piped = input.to_owned();
        for command in commands {
            piped = self.forked(|walker| walker.command(command, &piped))?;
        }
        Ok(piped)
    }

    /// Walks a command with its redirections.
    fn command(&mut self, command: &Command, input: &str) -> Walked {
        let mut redirected_input = None;
        let mut targets = Vec::new();
        for redirect in &command.redirects {
            match redirect {
                Redirect::Text(body) => {
                    redirected_input = body.get().map(|body| self.expand_unsplit(body, input)).transpose()?;
                }
                Redirect::Read(word) => {
                    let path = self.expand_unsplit(word, input)?;
                    redirected_input = Some(self.content_of(&path).to_owned());
                }
                Redirect::Write(word) => targets.extend(self.expand(std::slice::from_ref(word), input)?),
            }
        }
        self.budget.spend(targets.len() * self.state.path_cost())?;
        self.check_writes(&targets);
        // The targets are resolved now, because the command may change the directory.
        let written_files: Vec<String> = targets.iter().flat_map(|target| self.resolve(target)).collect();

        let input = redirected_input.as_deref().unwrap_or(input);
        let output = match &command.kind {
            Kind::Simple(words) => self.simple(words, input)?,
            compound => self.inside(|walker| walker.compound(compound, input))?,
        };
        if targets.iter().any(|target| !is_descriptor(target) && target != "/dev/null") {
            self.drift_to(Drift::Additions);
        }
        if output.contains(FETCHED) {
            self.downloads.extend(written_files);
        }
        Ok(output)
    }

    /// The text that reading this path would give, which is a placeholder unless the path is a pipe from `<( )`.
    pub(super) fn content_of<'p>(&self, path: &'p str) -> &'p str {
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
            Kind::If { branches, otherwise } => self.conditional(branches, otherwise, input),
            Kind::Case { words, bodies } => {
                self.expand(words, input)?;
                bodies.iter().map(|body| self.perhaps(body, input)).collect()
            }
            Kind::While(script) => self.repeatedly(script, input),
            Kind::For { variable, values, body } => self.for_each(variable, values, body, input),
            Kind::Test(words) => self.expand(words, input).map(|_| String::new()),
            Kind::Function { name, body } => self.define_function(name, body).map(|()| String::new()),
        }
    }

    fn define_function(&mut self, name: &str, body: &Rc<Command>) -> Walked<()> {
        let function = Function { body: Rc::clone(body), was_called: false, is_running: false };
        // The older definition may be the one that stays, if this one is skipped, so it must be walked as well.
        if let Some(replaced) = self.functions.insert(name.to_owned(), function)
            && !replaced.was_called
        {
            self.subshell(|walker| walker.command(&replaced.body, ""))?;
        }
        self.state.define(name);
        Ok(())
    }

    /// Walks every branch of an `if`, and leaves the state in which their ends meet.
    fn conditional(&mut self, branches: &[Branch], otherwise: &Script, input: &str) -> Walked {
        let mut output = String::new();
        let mut ends_of_branches = Vec::new();
        for Branch { condition, body } in branches {
            let mut outcomes = Outcomes::alike(&self.state);
            for chain in condition {
                self.state = outcomes.merged();
                outcomes = self.chain(chain, input, &mut output)?;
            }
            self.state = outcomes.succeeded;
            output += &self.script(body, input)?;
            ends_of_branches.push(std::mem::replace(&mut self.state, outcomes.failed));
        }
        output += &self.script(otherwise, input)?;
        // Merging from the last branch to the first leaves the first one's directory as the intended one.
        for end in ends_of_branches.into_iter().rev() {
            self.state = end.merged(&self.state);
        }
        Ok(output)
    }

    /// Walks a script that may not run.
    fn perhaps(&mut self, script: &Script, input: &str) -> Walked {
        let before = self.state.clone();
        let output = self.script(script, input)?;
        self.state = before.merged(&self.state);
        Ok(output)
    }

    /// Walks a loop's body. If that changes the state, it is walked once more with whatever changed as unknown.
    fn repeatedly(&mut self, body: &Script, input: &str) -> Walked {
        self.surroundings.is_out_of_order = true;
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
        let mut values = self.expand(values, input)?;
        let repeats = self.surroundings.repeats.max(1) * values.len();
        if (1..=MAX_REPEATS).contains(&repeats) {
            self.surroundings.repeats = repeats;
        } else {
            values = vec![derived_from(values.iter().map(String::as_str)).into()];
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
        if function.is_running {
            // A function that starts itself in a new process, with no argument that could end this, is a fork bomb.
            self.report_if(self.surroundings.is_forked && arguments.is_empty(), Class::StopMachine);
            return Ok(UNKNOWN.into());
        }
        function.was_called = true;
        function.is_running = true;
        let body = Rc::clone(&function.body);
        let hidden_by_callers = self.hidden_variables.len();
        let had_exited = self.state.has_exited;
        self.hidden_variables.extend(ARGUMENT_VARIABLES.map(|name| self.state.save(name)));
        self.state.set_arguments(arguments);

        let output = self.inside(|walker| {
            walker.surroundings.is_forked = false;
            walker.command(&body, input)
        })?;

        self.state.restore(self.hidden_variables.split_off(hidden_by_callers));
        self.state.has_exited |= had_exited;
        if let Some(function) = self.functions.get_mut(name) {
            function.is_running = false;
        }
        Ok(output)
    }
}
