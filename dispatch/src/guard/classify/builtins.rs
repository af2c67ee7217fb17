//! Simple commands, and the builtins that change what later commands mean.

use super::options::{Options, is_one_of};
use super::placeholders::{SPLIT, UNKNOWN, derived_from};
use super::walker::{Invocation, Walked, Walker};
use crate::guard::syntax::{Part, Word, name_length};

/// The builtins whose arguments are assignments, and so are not split into fields.
const DECLARATIONS: &str = "export declare typeset local readonly";

fn is_assignment(word: &Word) -> bool {
    let Some(Part::Bare(text)) = word.first() else { return false };
    let (name, after) = text.split_at(name_length(text));
    let has_index = || word.iter().any(|part| matches!(part, Part::Bare(text) if text.contains("]=")));
    !name.is_empty() && (after.starts_with('=') || after.starts_with("+=") || (after.starts_with('[') && has_index()))
}

fn is_declaration(word: &Word) -> bool {
    matches!(word.as_slice(), [Part::Bare(name)] if is_one_of(name, DECLARATIONS))
}

impl Walker<'_> {
    /// Walks a simple command: any assignments, and then a function or a program with its arguments.
    pub(super) fn simple(&mut self, words: &[Word], input: &str) -> Walked {
        let assignment_count = words.iter().take_while(|word| is_assignment(word)).count();
        let (assignments, words) = words.split_at(assignment_count);
        let words = if words.first().is_some_and(is_declaration) {
            words.iter().map(|word| self.expand_unsplit(word, input)).collect::<Walked<_>>()?
        } else {
            self.expand(words, input)?
        };
        let mut hidden = Vec::new();
        for assignment in assignments {
            let assignment = self.expand_unsplit(assignment, input)?;
            let name = &assignment[..name_length(&assignment)];
            let old = self.state.save(name);
            self.assign(&assignment);
            // An assignment in front of a command is exported to it, and lasts only as long as it does.
            if !words.is_empty() {
                self.mark_exported(name);
                hidden.push(old);
            }
        }
        let output = self.function_or_program(&words, input)?;
        self.state.restore(hidden);
        Ok(output)
    }

    fn function_or_program(&mut self, words: &[String], input: &str) -> Walked {
        let Some((name, arguments)) = words.split_first().filter(|(name, _)| self.functions.contains_key(*name)) else {
            return self.run(words, input);
        };
        if self.state.surely_defines(name) {
            self.inside(|walker| {
                walker.apply_rules(name, arguments);
                Ok(())
            })?;
        } else {
            // The definition may have been skipped or undone, and then the program of that name runs.
            self.subshell(|walker| walker.run(words, input))?;
        }
        self.call_function(name, arguments, input)
    }

    /// Applies `name=value`, `name+=value` or `name[index]=value`. A bare name changes nothing.
    fn assign(&mut self, assignment: &str) {
        let (name, after) = assignment.split_at(name_length(assignment));
        match after.strip_prefix('=') {
            Some(value) => self.state.set(name, value),
            None if after.is_empty() => {}
            None => {
                let old = self.variable(name).unwrap_or_else(|| UNKNOWN.into());
                // This may lengthen a string or add to an array, so the new value holds the items of both readings.
                let added = after.split_once('=').map_or("", |(_, added)| added);
                self.state.set(name, &[&old, SPLIT, added, SPLIT, &old, added].concat());
            }
        }
    }

    fn mark_exported(&mut self, name: &str) {
        if let Some(value) = self.variable(name) {
            self.state.export(name, &value);
        }
    }

    /// Applies a builtin that changes the state, and returns whether the command was one.
    pub(super) fn builtin(&mut self, call: Invocation<'_>) -> Walked<bool> {
        match call.name {
            "cd" | "pushd" | "popd" => self.change_directory(call),
            "exit" => self.state.has_exited = true,
            "read" | "mapfile" | "readarray" | "getopts" => self.read_into_variables(call),
            "unset" => {
                self.state.doubt_definitions();
                for name in Options::parse(call.args, "").operands {
                    self.state.set(name, "");
                }
            }
            "shift" => self.state.set_arguments(&[UNKNOWN.into()]),
            "set" => self.set(call.args),
            "trap" => self.traps.extend(Options::leading(call.args, "").rest.first().cloned()),
            "alias" => {
                for (_, body) in call.args.iter().filter_map(|argument| argument.split_once('=')) {
                    self.subshell(|walker| walker.source(body, ""))?;
                }
            }
            name if is_one_of(name, DECLARATIONS) => self.declare(call),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Sets the variables that `read` or a like builtin names. Only one word read into one variable stays known.
    fn read_into_variables(&mut self, call: Invocation<'_>) {
        let names = Options::parse(call.args, "-d -n -N -p -u").operands;
        let text = call.input.trim();
        let is_one_word = !text.is_empty() && !text.contains(['\n', ' ']);
        let is_known = call.name == "read" && is_one_word && names.len() == 1;
        let value = if is_known { text } else { derived_from([call.input]) };
        self.takes_printed_text(value);
        for name in names {
            self.state.set(name, value);
        }
    }

    fn declare(&mut self, call: Invocation<'_>) {
        let options = Options::parse(call.args, "");
        for operand in &options.operands {
            let name = &operand[..name_length(operand)];
            if call.name == "local" {
                self.hidden_variables.push(self.state.save(name));
                self.state.set(name, "");
            }
            self.assign(operand);
            if options.has("-n") {
                // The variable now refers to another one, which is not followed.
                self.state.set(name, UNKNOWN);
            } else if call.name == "export" || options.has("-x") {
                self.mark_exported(name);
            }
        }
    }

    /// Applies the builtin `set`. Its options are turned on with `-` and off with `+`.
    fn set(&mut self, args: &[String]) {
        let options = Options::leading(args, "-o");
        if options.has("-e") || options.value("-o") == Some("errexit") {
            self.state.exits_on_error = true;
        }
        let turns_something_off = args.iter().any(|argument| argument.starts_with('+'));
        let may_turn_errexit_off =
            |argument: &String| argument == "errexit" || (argument.starts_with('+') && argument.contains('e'));
        if turns_something_off && args.iter().any(may_turn_errexit_off) {
            self.state.exits_on_error = false;
        }
        if !turns_something_off && !options.rest.is_empty() {
            self.state.set_arguments(options.rest);
        }
    }

    fn change_directory(&mut self, call: Invocation<'_>) {
        let target = match (call.name, Options::parse(call.args, "").operands.first()) {
            ("popd", _) | ("pushd", None) => None,
            (_, Some(path)) => Some((*path).to_owned()),
            (_, None) => self.variable("HOME"),
        };
        // Where the shell was before is not followed, so `cd -` leads to an unknown place, as `popd` does.
        let target = target.filter(|path| path != "-");
        let before = self.state.directories.clone();
        self.enter(target.as_deref().unwrap_or(UNKNOWN));
        if !self.state.directories.iter().all(|path| self.surely_exists(path)) {
            self.directories_if_cd_fails = Some(before);
        }
    }

    pub(super) fn enter(&mut self, directory: &str) {
        self.state.directories = self.resolve(directory).into();
    }
}
