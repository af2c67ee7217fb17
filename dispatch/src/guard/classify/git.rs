//! The commands with which Git discards changes or history.

use super::options::{Options, is_one_of};
use super::paths::file_name;
use super::walker::Walker;
use crate::guard::class::Class;
use crate::guard::concern::{Action, Selection};

impl Walker<'_> {
    pub(super) fn check_git(&mut self, args: &[String]) {
        let global = Options::leading(args, "-C -c --git-dir --work-tree --namespace");
        let Some((verb, own_args)) = global.rest.split_first() else { return };
        let options = Options::parse(own_args, "-e --exclude -o -b -B -s --source");
        if own_args == ["-h"] || !loses_work(verb, own_args, &options) {
            return;
        }
        // A global option such as `-C` may lead to another repository.
        let has_global_options = global.rest.len() < args.len();
        let takes_from_index = options.operands == ["."] || own_args.first().is_some_and(|first| first == "--");
        match verb.as_str() {
            _ if has_global_options => self.report(Class::GitLoss),
            "restore" if !options.has("-s --source -S --staged --recurse-submodules") => {
                self.report_git_selection(Action::Overwrite, Selection::Modified);
            }
            "checkout" if takes_from_index && !options.has("-f --force -b -B --recurse-submodules") => {
                self.report_git_selection(Action::Overwrite, Selection::Modified);
            }
            "clean" if !options.has("-e --exclude") => {
                if !options.has("-X") {
                    self.report_git_selection(Action::Delete, Selection::Untracked);
                }
                // What is ignored now may be merely untracked once a `.gitignore` has been put back or removed.
                if options.has("-x -X") || self.ignore_rules_may_differ.get() {
                    self.report_git_selection(Action::Delete, Selection::Ignored);
                }
            }
            _ => self.report(Class::GitLoss),
        }
    }
}

fn loses_work(verb: &str, args: &[String], options: &Options<'_>) -> bool {
    match verb {
        "reset" => options.has("--hard"),
        "push" => {
            let rewrites = options.has("-f --force-with-lease --mirror -d --delete --prune")
                || options.operands.iter().any(|refspec| refspec.starts_with(['+', ':']));
            rewrites && !options.has("-n --dry-run")
        }
        "clean" => options.has("-f --force") && !options.has("-n --dry-run"),
        "branch" => options.has("-D") || (options.has("-d --delete") && options.has("-f --force")),
        "checkout" => options.has("-f --force") || checks_out_a_folder(args, options),
        "switch" => options.has("-f --discard-changes") || args.iter().any(|word| word == "--force"),
        "restore" => {
            let names_paths = !options.operands.is_empty() || options.has("--pathspec-from-file");
            names_paths && (!options.has("-S --staged") || options.has("-W --worktree"))
        }
        "stash" => is_one_of(options.operand(0), "clear drop"),
        "reflog" => is_one_of(options.operand(0), "expire delete"),
        "worktree" | "submodule" => is_one_of(options.operand(0), "remove deinit") && options.has("-f --force"),
        "rm" => options.has("-f --force") && options.has("-r") && !options.has("--cached -n --dry-run"),
        "update-ref" => options.has("-d"),
        "filter-branch" | "filter-repo" => true,
        _ => false,
    }
}

/// Whether `git checkout` is given more than single files. Before a `--`, a plain word may be a branch.
fn checks_out_a_folder(args: &[String], options: &Options<'_>) -> bool {
    let is_surely_many = |path: &str| is_one_of(path, ". .. :/") || path.ends_with('/') || path.contains('*');
    let mut paths = args.iter().skip_while(|word| *word != "--").skip(1);
    options.operands.iter().any(|path| is_surely_many(path)) || paths.any(|path| !file_name(path).contains('.'))
}
