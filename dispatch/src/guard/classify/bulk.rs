//! Programs that run another program for each of many items: `xargs`, `parallel`, `find` and `fd`.

use super::options::{Options, is_one_of};
use super::placeholders::{FOUND, NAME, UNKNOWN};
use super::walker::{Invocation, Walked, Walker};
use crate::guard::syntax::WorkBudget;

/// The word that is replaced by each item, unless an option names another.
const ITEM_MARKER: &str = "{}";
const XARGS_VALUED_OPTIONS: &str = "-a -d -E -I -J -L -n -P -s -j --arg-file --delimiter --max-args --max-procs --jobs";

impl Walker<'_> {
    /// Walks `xargs` or `parallel`.
    pub(super) fn xargs(&mut self, call: Invocation<'_>) -> Walked {
        let options = Options::leading(call.args, XARGS_VALUED_OPTIONS);
        let input = if options.has("-a --arg-file") || call.input.is_empty() { UNKNOWN } else { call.input };
        // `parallel` can take its items after `:::`, in place of its input.
        let mut halves = options.rest.splitn(2, |word| word == ":::");
        let command = halves.next().unwrap_or_default();
        let items: Vec<String> = match halves.next() {
            Some(listed) => listed.to_vec(),
            None => input.split([' ', '\t', '\n', '\0']).filter(|item| !item.is_empty()).map(str::to_owned).collect(),
        };
        let knows_marker = call.name == "parallel" || options.has("-i --replace");
        let uses_marker = knows_marker && has_item_marker(command);

        self.surroundings.is_bulk = true;
        // `parallel` gives a lone argument to a shell.
        if let ("parallel", [code]) = (call.name, command) {
            let code = if uses_marker { code.clone() } else { format!("{code} {ITEM_MARKER}") };
            return self.run_for_each(&["sh".into(), "-c".into(), code], ITEM_MARKER, &items);
        }
        match options.value("-I -J").or(uses_marker.then_some(ITEM_MARKER)) {
            Some(marker) if !marker.is_empty() => self.run_for_each(command, marker, &items),
            _ if command.is_empty() => Ok(input.into()),
            _ => self.run(&[command, &items].concat(), ""),
        }
    }

    pub(super) fn find(&mut self, call: Invocation<'_>) -> Walked {
        let paths = found_paths(call.args);
        let mut output = String::new();
        let mut words = call.args.iter();
        while let Some(word) = words.next() {
            match word.as_str() {
                "-delete" => {
                    self.budget.spend(paths.iter().map(|path| path.len() + WorkBudget::STEP).sum())?;
                    for path in &paths {
                        self.check_tree_delete(path);
                    }
                }
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let command = words.by_ref().take_while(|word| !is_one_of(word, "; +"));
                    let command: Vec<String> = command.cloned().collect();
                    self.surroundings.is_bulk = true;
                    output += &self.run_for_each(&command, ITEM_MARKER, &paths)?;
                }
                // The word after these is a pattern or a format, even if it looks like an action.
                "-name" | "-iname" | "-path" | "-regex" => _ = words.next(),
                "-printf" => {
                    words.next();
                    output += UNKNOWN;
                }
                _ => {}
            }
        }
        Ok(if output.is_empty() { paths.join("\n") + "\n" } else { output })
    }

    pub(super) fn fd(&mut self, call: Invocation<'_>) -> Walked {
        let mut halves = call.args.splitn(2, |word| is_one_of(word, "-x -X --exec --exec-batch"));
        let search = Options::parse(halves.next().unwrap_or_default(), "-e -t -d -E");
        let roots = match search.operands.as_slice() {
            [_pattern, roots @ ..] if !roots.is_empty() => roots,
            _ => &["."],
        };
        let paths: Vec<String> = roots.iter().map(|root| format!("{root}/{NAME}")).collect();
        let Some(command) = halves.next() else { return Ok(paths.join("\n") + "\n") };
        let mut command = command.to_vec();
        if !has_item_marker(&command) {
            command.push(ITEM_MARKER.to_owned());
        }
        self.surroundings.is_bulk = true;
        self.run_for_each(&command, ITEM_MARKER, &paths)
    }

    /// Walks a command once for each item, with the item in place of every `marker`.
    fn run_for_each(&mut self, command: &[String], marker: &str, items: &[String]) -> Walked {
        let marker_count: usize = command.iter().map(|word| word.matches(marker).count()).sum();
        let mut output = String::new();
        for item in items {
            self.budget.spend(marker_count.saturating_mul(item.len()))?;
            let words: Vec<String> = command.iter().map(|word| word.replace(marker, item)).collect();
            output += &self.run(&words, "")?;
        }
        Ok(output)
    }
}

fn has_item_marker(command: &[String]) -> bool {
    command.iter().any(|word| word.contains(ITEM_MARKER))
}

/// The paths that `find` would act on: its roots, or a name below each if a test picks among the files.
fn found_paths(args: &[String]) -> Vec<String> {
    const NOT_TESTS: &str = "-delete -depth -xdev -mount -print -print0 -mindepth -maxdepth -type -exec -execdir -ok";
    let option_count = args.iter().take_while(|argument| is_one_of(argument, "-H -L -P -E -x --")).count();
    let args = &args[option_count..];
    let root_count = args.iter().take_while(|argument| !argument.starts_with(['-', '(', '!'])).count();
    let (roots, expression) = args.split_at(root_count);

    let mut before_first_action = expression.iter().take_while(|word| !is_one_of(word, "-delete -exec -execdir -ok"));
    let picks_some = before_first_action.any(|word| word.starts_with('-') && !is_one_of(word, NOT_TESTS));
    let roots = if roots.is_empty() { &[String::from(".")] } else { roots };
    let Some(patterns) = name_patterns(expression) else {
        return roots.iter().map(|root| if picks_some { format!("{root}/{NAME}") } else { root.clone() }).collect();
    };
    let found_below = |root| patterns.iter().map(move |pattern| format!("{root}/{NAME}{FOUND}{pattern}"));
    roots.iter().flat_map(found_below).collect()
}

/// Patterns of which one matches the name of each file that an expression of `find` acts on, if that is sure.
fn name_patterns(expression: &[String]) -> Option<Vec<&str>> {
    const MAX_PATTERNS: usize = 16;
    let is_or = |word: &String| is_one_of(word, "-o -or ,");
    let is_action = |word: &String| is_one_of(word, "-delete -exec -execdir -ok -okdir -print -print0");
    let (tests, actions) = expression.split_at(expression.iter().position(is_action).unwrap_or(expression.len()));
    let negates_a_group = tests.windows(2).any(|pair| is_one_of(&pair[0], "! -not") && pair[1] == "(");
    if negates_a_group || actions.iter().any(is_or) {
        return None;
    }
    let patterns: Vec<&str> = tests.split(is_or).map(required_name).collect::<Option<_>>()?;
    (patterns.len() <= MAX_PATTERNS).then_some(patterns)
}

/// The pattern of the first `-name` that is not negated among tests that must all hold.
fn required_name(tests: &[String]) -> Option<&str> {
    let is_negated = |index: usize| index > 0 && is_one_of(&tests[index - 1], "! -not");
    let index = (0..tests.len()).find(|index| tests[*index] == "-name" && !is_negated(*index))?;
    // The pattern becomes part of a path, which must stay one word and one name.
    tests.get(index + 1).map(String::as_str).filter(|pattern| !pattern.contains([' ', '\t', '\n', '/']))
}
