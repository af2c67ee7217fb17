//! Programs that delete, overwrite or expose files.

use super::options::{Options, is_one_of};
use super::paths::{MAX_PATH, file_name, is_descriptor, is_disk};
use super::placeholders::UNKNOWN;
use super::walker::{Invocation, Walker};
use crate::guard::class::Class;
use crate::guard::concern::Action;

impl Walker<'_> {
    pub(super) fn check_files(&mut self, call: Invocation<'_>) {
        let parse = |valued| Options::parse(call.args, valued);
        match call.name {
            "rm" | "unlink" | "rimraf" => self.remove(call.name, &parse("")),
            "shred" => {
                let options = parse("-n -s --iterations --size");
                self.check_writes(&options.operands);
                // Unlike `rm`, this follows a link.
                self.surroundings.is_displaced = true;
                for path in options.operands {
                    self.check_bulk_delete(path);
                }
            }
            "mv" | "cp" | "ln" | "install" => self.copy(call.name, &parse("-t --target-directory -S -m -o -g")),
            "rsync" => self.synchronise(&parse("-e --rsh --exclude --include -f --filter")),
            "tee" | "truncate" | "sponge" => self.check_writes(&parse("-s --size -r").operands),
            "sed" | "gsed" | "perl" | "ruby" => self.edit_in_place(&parse("-e --expression -f --file -M -I")),
            "awk" | "gawk" => {
                let options = parse("-i --include -v -F");
                if options.value("-i --include") == Some("inplace")
                    && let [_program, paths @ ..] = options.operands.as_slice()
                {
                    self.check_writes(paths);
                }
            }
            "chmod" | "chown" | "chgrp" | "chattr" | "setfacl" => self.change_access(call.name, &parse("")),
            "dd" => self.raw_copy(call.args),
            "tar" | "unzip" => self.unpack(call.name, &parse("-C --directory -d -f")),
            "mkdir" => self.make_directories(&parse("-m").operands),
            "fdisk" | "sfdisk" | "cfdisk" | "gdisk" | "sgdisk" | "parted" => self.partition(&parse("")),
            "lvremove" | "vgremove" | "pvremove" => self.report(Class::RawCopy),
            "zfs" | "zpool" => self.report_if(parse("").operand(0) == "destroy", Class::RawCopy),
            "cryptsetup" => {
                self.report_if(is_one_of(parse("").operand(0), "luksFormat erase luksErase"), Class::DestroyDisk)
            }
            "diskutil" => {
                let verb = parse("").operand(0).to_lowercase();
                self.report_if(
                    verb.contains("erase") || is_one_of(&verb, "zerodisk partitiondisk"),
                    Class::DestroyDisk,
                );
            }
            "wipefs" => self.report_if(parse("").has("-a --all -o --offset"), Class::DestroyDisk),
            name if makes_file_system(name) => self.format(&parse("-t -L -b")),
            _ => {}
        }
    }

    fn unpack(&mut self, name: &str, options: &Options<'_>) {
        let unzips = name == "unzip" && !options.has("-l -p -t");
        if unzips || options.has("-x --extract") || options.operand(0).starts_with('x') {
            self.check_write(options.value("-C --directory -d").unwrap_or("."));
        }
    }

    /// Notes the temporary directories that `mkdir` makes. Elsewhere it may lack the permission.
    fn make_directories(&mut self, paths: &[&str]) {
        for path in paths {
            for resolved in self.resolve(path) {
                if self.is_temporary(&resolved) {
                    self.created_dirs.insert(resolved);
                }
            }
        }
    }

    fn partition(&mut self, options: &Options<'_>) {
        let only_reads = options.has("-l --list -p --print --dump --help") || options.operands.last() == Some(&"print");
        self.report_if(options.has("--zap-all -Z --delete"), Class::DestroyDisk);
        self.report_if(!only_reads, Class::RawCopy);
    }

    /// Checks a program that makes a file system. A file in the project is no disk, but may still be worth keeping.
    fn format(&mut self, options: &Options<'_>) {
        let targets: Vec<String> = options.operands.iter().flat_map(|path| self.resolve(path)).collect();
        let is_image = |path: &String| self.is_temporary(path) || self.is_in_project(path);
        let on_images = !targets.is_empty() && targets.iter().all(is_image);
        let disposable = on_images && targets.iter().all(|path| self.is_temporary(path));
        let class = if on_images { Class::RawCopy } else { Class::DestroyDisk };
        self.report_if(!disposable && !options.has("--help --version"), class);
    }

    pub(super) fn check_writes(&mut self, paths: &[impl AsRef<str>]) {
        for path in paths {
            self.check_write(path.as_ref());
        }
    }

    /// Reports the risks of writing to a path.
    pub(super) fn check_write(&mut self, path: &str) {
        self.note_change_of(path);
        for resolved in self.resolve(path) {
            self.report_if(is_disk(&resolved), Class::DestroyDisk);
            self.report_if(resolved == "/proc/sysrq-trigger", Class::StopMachine);
            self.report_if(self.is_answer_store(&resolved), Class::SelfApproval);
        }
        let is_sensitive = !is_descriptor(path) && self.may_be(path, |path| self.is_sensitive(path));
        // A `.env` holds only values. The other sensitive files run code or let someone in.
        let holds_only_values = file_name(path) == ".env" || file_name(path).starts_with(".env.");
        let action = if holds_only_values { Action::Overwrite } else { Action::Tamper };
        self.report_use_if(is_sensitive, Class::SensitiveFile, action, path);
    }

    fn remove(&mut self, name: &str, options: &Options<'_>) {
        if name == "rimraf" && options.has("-g --glob") {
            // Its own globs match more than those of bash.
            self.surroundings.is_displaced = true;
        }
        // An argument that is wholly unknown may itself be `-r`.
        let may_recurse = options.operands.len() > 1 && options.operand(0) == UNKNOWN;
        let recursive = name == "rimraf" || options.has("-r -R --recursive");
        for path in options.operands.iter().filter(|path| !path.is_empty()) {
            if recursive {
                self.check_tree_delete(path);
            } else if self.surroundings.is_bulk || (may_recurse && self.may_be(path, |path| self.is_vital(path))) {
                self.check_bulk_delete(path);
            } else {
                let is_elsewhere = self.may_be(path, |path| !self.is_temporary(path) && !self.is_in_project(path));
                self.report_use_if(path.starts_with('/') && is_elsewhere, Class::AbsoluteDelete, Action::Delete, path);
                self.check_any_delete(path);
            }
        }
    }

    /// Reports the risks of deleting a path with all that is below it. Only the place that the path is meant to be
    /// can get the command refused outright; one that it would mean after a failed `cd` needs approval.
    pub(super) fn check_tree_delete(&mut self, path: &str) {
        if self.resolve(path).first().is_some_and(|intended| self.is_vital(intended)) {
            self.report(Class::DestroySystem);
        } else {
            self.check_bulk_delete(path);
        }
    }

    /// Reports the risks of deleting many files at or below a path.
    fn check_bulk_delete(&mut self, path: &str) {
        let is_worth_keeping = self.may_be(path, |path| !self.is_disposable(path));
        self.report_use_if(is_worth_keeping, Class::RecursiveDelete, Action::Delete, path);
        self.check_any_delete(path);
    }

    /// Reports the risks of deleting a path that do not depend on how much is deleted.
    fn check_any_delete(&mut self, path: &str) {
        self.note_change_of(path);
        let is_sensitive = self.may_be(path, |path| self.is_sensitive(path));
        self.report_use_if(is_sensitive, Class::SensitiveFile, Action::Delete, path);
        self.check_for_git(path);
    }

    fn copy(&mut self, name: &str, options: &Options<'_>) {
        let (target, sources) = match (options.value("-t --target-directory"), options.operands.split_last()) {
            (Some(target), _) => (target, options.operands.as_slice()),
            (None, Some((target, sources))) if !sources.is_empty() => (*target, sources),
            _ => return,
        };
        self.check_write(target);
        if target.len() > MAX_PATH {
            return;
        }
        for source in sources {
            // The target may be a directory, unless it is plainly another `.env` file.
            if !file_name(target).starts_with(".env") {
                self.check_write(&format!("{target}/{}", file_name(source)));
            }
            if name == "mv" {
                self.check_write(source);
                self.report_if(self.may_be(source, |path| self.is_vital(path)), Class::RecursiveDelete);
                // Whatever lands in a temporary directory can be deleted there unasked.
                if self.may_be(&format!("{target}/{}", file_name(source)), |path| self.is_disposable(path)) {
                    self.check_for_git(source);
                }
            }
            if self.is_download(source) {
                self.downloads.extend(self.resolve(target));
            }
        }
    }

    fn synchronise(&mut self, options: &Options<'_>) {
        let [_, .., target] = options.operands[..] else { return };
        if options.has("-n --dry-run") {
            return;
        }
        let is_on_another_host = target.split('/').next().is_some_and(|first| first.contains(':'));
        let target = if is_on_another_host { UNKNOWN } else { target };
        self.check_write(target);
        if options.has("--delete-before --delete-during --delete-after --delete-excluded --delete-delay") {
            // The slash says that a link is followed.
            self.check_tree_delete(&format!("{target}/"));
        }
    }

    fn edit_in_place(&mut self, options: &Options<'_>) {
        if !options.has("-i --in-place") {
            return;
        }
        // The first operand is the program unless an option gave it. A program such as `/etc/d` looks like a path.
        let starts_with_program = !options.has("-e --expression -f --file") && options.operands.len() > 1;
        let paths = if starts_with_program { &options.operands[1..] } else { &options.operands[..] };
        self.check_writes(paths);
    }

    fn change_access(&mut self, name: &str, options: &Options<'_>) {
        let Some((change, paths)) = options.operands.split_first() else { return };
        if paths.is_empty() && options.has("--help") {
            return;
        }
        let recursive = options.has("-R --recursive");
        let risky = match name {
            "chmod" => opens_up(change),
            "chown" => recursive && is_one_of(change.split([':', '.']).next().unwrap_or(change), "root 0"),
            _ => false,
        };
        let tightens = name == "chmod" && is_one_of(change.trim_start_matches('0'), "400 600 644 700 go-rwx go-w");
        let is_guarded = |path: &str| (recursive && self.is_vital(path)) || (!tightens && self.is_sensitive(path));
        // A change such as `-w` was read as an option, and then the only operand is a path.
        let paths = if paths.is_empty() { &options.operands } else { paths };
        let risky_paths: Vec<&&str> = paths.iter().filter(|path| risky || self.may_be(path, is_guarded)).collect();
        for path in risky_paths {
            self.report_use_if(true, Class::Permissions, Action::Tamper, path);
        }
    }

    fn raw_copy(&mut self, args: &[String]) {
        let operand = |prefix| args.iter().rev().find_map(|argument| argument.strip_prefix(prefix));
        let reads_disk = operand("if=").is_some_and(|path| self.may_be(path, is_disk));
        let is_harmless = |path: &str| self.is_temporary(path) || is_one_of(path, "/dev/null /dev/stdout /dev/stderr");
        let overwrites = operand("of=").is_some_and(|path| self.may_be(path, |path| !is_harmless(path)));
        self.report_if(reads_disk, Class::RawCopy);
        if let Some(path) = operand("of=") {
            self.report_use_if(overwrites, Class::RawCopy, Action::Overwrite, path);
            self.check_write(path);
        }
    }
}

fn makes_file_system(name: &str) -> bool {
    name.starts_with("mkfs") || name.starts_with("newfs") || is_one_of(name, "mke2fs mkswap mkdosfs blkdiscard")
}

/// Whether a mode of `chmod` lets everybody write, or makes a program run as its owner.
fn opens_up(mode: &str) -> bool {
    const SET_USER_ID: u32 = 0o4000;
    const OTHERS_MAY_WRITE: u32 = 0o0002;
    if let Ok(bits) = u32::from_str_radix(mode, 8) {
        return bits & (SET_USER_ID | OTHERS_MAY_WRITE) != 0;
    }
    let mut grants = mode.split(',').filter_map(|clause| clause.split_once(['+', '=']));
    grants.any(|(who, rights)| {
        let lets_others_write = who.contains(['o', 'a']) && rights.contains('w');
        let sets_user_id = who != "g" && rights.contains('s');
        lets_others_write || sets_user_id
    })
}
