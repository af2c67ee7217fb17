//! Simple commands, and the builtins that change what later commands mean.

use super::options::Options;
use super::text::{SPLIT, UNKNOWN, derived, is_one_of};
use super::{Call, Walked, Walker};
use crate::guard::syntax::{Part, Word, name_length};

const DECLARATIONS: &str = "export declare typeset local readonly";

fn is_assignment(word: &Word) -> bool {
    let Some(Part::Bare(text)) = word.first() else { return false };
    let (name, after) = text.split_at(name_length(text));
    let has_index = || word.iter().any(|part| matches!(part, Part::Bare(text) if text.contains("]=")));
    !name.is_empty() && (after.starts_with('=') || after.starts_with("+=") || (after.starts_with('[') && has_index()))
}

impl Walker<'_> {
    pub(super) fn simple(&mut self, words: &[Word], input: &str) -> Walked {
        let (assignments, words) = words.split_at(words.iter().take_while(|word| is_assignment(word)).count());
        let declares =
            matches!(words.first().map(Vec::as_slice), Some([Part::Bare(name)]) if is_one_of(name, DECLARATIONS));
        let words = if declares {
            words.iter().map(|word| self.joined(word, input)).collect::<Walked<_>>()?
        } else {
            self.fields(words, input)?
        };
        let mut shadowed = Vec::new();
        for assignment in assignments {
            let assignment = self.joined(assignment, input)?;
            let name = &assignment[..name_length(&assignment)];
            let old = self.state.get(name).cloned();
            self.assign(&assignment);
            if !words.is_empty() {
                self.mark_exported(name);
                shadowed.push((name.to_owned(), old));
            }
        }
        let output = match words.split_first() {
            Some((name, arguments)) if self.functions.contains_key(name) => {
                // The definition may have been skipped or undone, and then the program runs.
                if self.state.surely_defines(name) {
                    self.inside(|walker| {
                        walker.apply_rules(name, arguments);
                        Ok(())
                    })?;
                } else {
                    self.subshell(|walker| walker.run(&words, input))?;
                }
                self.call_function(name, arguments, input)?
            }
            _ => self.run(&words, input)?,
        };
        shadowed.into_iter().rev().for_each(|(name, old)| self.state.put(&name, old));
        Ok(output)
    }

    fn assign(&mut self, assignment: &str) {
        let (name, after) = assignment.split_at(name_length(assignment));
        match after.strip_prefix('=') {
            Some(value) => self.state.set(name, value),
            None if after.is_empty() => {}
            None => {
                let old = self.variable(name).unwrap_or_else(|| UNKNOWN.into());
                // Whether `+=` lengthens a string or an array, neither reading may look safer than it is.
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

    /// Applies a builtin, if this is one that matters.
    pub(super) fn builtin(&mut self, call: Call<'_>) -> Walked<bool> {
        match call.name {
            "cd" | "pushd" | "popd" => self.change_directory(call),
            "exit" => self.state.ended = true,
            "read" | "mapfile" | "readarray" | "getopts" => {
                let item =
                    if call.name == "read" && !call.input.trim().is_empty() && !call.input.trim().contains(['\n', ' '])
                    {
                        call.input.trim()
                    } else {
                        derived([call.input])
                    };
                let names = Options::parse(call.args, "-d -n -N -p -u").operands;
                let value = if names.len() == 1 { item } else { derived([call.input]) };
                names.iter().for_each(|name| self.state.set(name, value));
            }
            "unset" => {
                self.state.doubt_definitions();
                Options::parse(call.args, "").operands.iter().for_each(|name| self.state.set(name, ""));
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

    fn declare(&mut self, call: Call<'_>) {
        let options = Options::parse(call.args, "");
        for operand in &options.operands {
            let name = &operand[..name_length(operand)];
            if call.name == "local" {
                self.hidden.push((name.to_owned(), self.state.get(name).cloned()));
                self.state.set(name, "");
            }
            self.assign(operand);
            if options.has("-n") {
                self.state.set(name, UNKNOWN);
            } else if call.name == "export" || options.has("-x") {
                self.mark_exported(name);
            }
        }
    }

    fn set(&mut self, args: &[String]) {
        let options = Options::leading(args, "-o");
        self.state.exits_on_error |= options.has("-e") || options.value("-o") == Some("errexit");
        if args.iter().any(|argument| argument.starts_with('+')) {
            self.state.exits_on_error &= !args.iter().any(|argument| {
                is_one_of(argument, "errexit") || (argument.starts_with('+') && argument.contains('e'))
            });
        } else if !options.rest.is_empty() {
            self.state.set_arguments(options.rest);
        }
    }

    fn change_directory(&mut self, call: Call<'_>) {
        let home = || self.variable("HOME").filter(|_| call.name == "cd");
        let target = Options::parse(call.args, "").operands.first().map(|path| (*path).to_owned()).or_else(home);
        let target = target.filter(|path| path != "-" && call.name != "popd");
        let before = self.state.directories.clone();
        self.enter(target.as_deref().unwrap_or(UNKNOWN));
        if !self.state.directories.iter().all(|path| self.surely_exists(path)) {
            self.if_cd_fails = Some(before);
        }
    }

    pub(super) fn enter(&mut self, directory: &str) {
        self.state.directories = self.resolve(directory).into();
    }
}
