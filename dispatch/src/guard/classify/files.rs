//! Programs that delete, overwrite or expose files.

use super::options::Options;
use super::paths::{MAX_PATH, file_name, is_disk};
use super::text::{NAME, UNKNOWN, is_one_of};
use super::{Call, Class, Walker};

impl Walker<'_> {
    pub(super) fn check_files(&mut self, call: Call<'_>) {
        let parse = |valued| Options::parse(call.args, valued);
        match call.name {
            "rm" | "unlink" | "rimraf" => self.remove(call.name, &parse("")),
            "shred" => {
                let options = parse("-n -s --iterations --size");
                options.operands.iter().for_each(|path| self.write(path));
                options.operands.iter().for_each(|path| self.delete_many(path));
            }
            "mv" | "cp" | "ln" | "install" => self.copy(call.name, &parse("-t --target-directory -S -m -o -g")),
            "rsync" => self.synchronise(&parse("-e --rsh --exclude --include -f --filter")),
            "tee" | "truncate" | "sponge" => parse("-s --size -r").operands.iter().for_each(|path| self.write(path)),
            "sed" | "gsed" | "perl" | "ruby" => self.edit_in_place(&parse("-e --expression -f --file -M -I")),
            "awk" | "gawk" => {
                let options = parse("-i --include -v -F");
                let edited =
                    options.operands.iter().skip(1).filter(|_| options.value("-i --include") == Some("inplace"));
                edited.for_each(|path| self.write(path));
            }
            "chmod" | "chown" | "chgrp" | "chattr" | "setfacl" => self.change_access(call.name, &parse("")),
            "dd" => self.raw_copy(call.args),
            "tar" | "unzip" => {
                let options = parse("-C --directory -d -f");
                if (call.name == "unzip" && !options.has("-l -p -t"))
                    || options.has("-x --extract")
                    || options.operand(0).starts_with('x')
                {
                    self.write(options.value("-C --directory -d").unwrap_or("."));
                }
            }
            "mkdir" => {
                for path in parse("-m").operands {
                    let resolved = self.resolve(path).into_iter().filter(|path| self.is_scratch(path));
                    self.created_dirs.extend(resolved.collect::<Vec<_>>());
                }
            }
            "fdisk" | "sfdisk" | "cfdisk" | "gdisk" | "sgdisk" | "parted" => {
                let options = parse("");
                let only_reads =
                    options.has("-l --list -p --print --dump --help") || options.operands.last() == Some(&"print");
                self.flag_if(options.has("--zap-all -Z --delete"), Class::DestroyDisk);
                self.flag_if(!only_reads, Class::RawCopy);
            }
            "lvremove" | "vgremove" | "pvremove" => self.flag(Class::RawCopy),
            "zfs" | "zpool" => self.flag_if(parse("").operand(0) == "destroy", Class::RawCopy),
            "cryptsetup" => {
                self.flag_if(is_one_of(parse("").operand(0), "luksFormat erase luksErase"), Class::DestroyDisk)
            }
            "diskutil" => {
                let verb = parse("").operand(0).to_lowercase();
                self.flag_if(verb.contains("erase") || is_one_of(&verb, "zerodisk partitiondisk"), Class::DestroyDisk);
            }
            "wipefs" => self.flag_if(parse("").has("-a --all -o --offset"), Class::DestroyDisk),
            name if name.starts_with("mkfs")
                || name.starts_with("newfs")
                || is_one_of(name, "mke2fs mkswap mkdosfs blkdiscard") =>
            {
                self.format(&parse("-t -L -b"));
            }
            _ => {}
        }
    }

    /// An image file is no disk, though one in the project may be worth keeping.
    fn format(&mut self, options: &Options<'_>) {
        let targets: Vec<String> = options.operands.iter().flat_map(|path| self.resolve(path)).collect();
        let is_image = |path: &String| self.is_scratch(path) || self.is_in_project(path);
        let on_images = !targets.is_empty() && targets.iter().all(is_image);
        let disposable = on_images && targets.iter().all(|path| self.is_scratch(path));
        let class = if on_images { Class::RawCopy } else { Class::DestroyDisk };
        self.flag_if(!disposable && !options.has("--help --version"), class);
    }

    pub(super) fn write(&mut self, path: &str) {
        for resolved in self.resolve(path) {
            self.flag_if(is_disk(&resolved), Class::DestroyDisk);
            self.flag_if(resolved == "/proc/sysrq-trigger", Class::StopMachine);
            // `2>&1` names a descriptor, wherever the shell is.
            let is_descriptor = path == "-" || path.bytes().all(|byte| byte.is_ascii_digit());
            self.flag_if(!is_descriptor && self.is_sensitive(&resolved), Class::SensitiveFile);
        }
    }

    fn remove(&mut self, name: &str, options: &Options<'_>) {
        // An argument that is wholly unknown may itself be `-r`.
        let may_recurse = options.operands.len() > 1 && options.operand(0) == UNKNOWN;
        let recursive = name == "rimraf" || options.has("-r -R --recursive");
        for path in options.operands.iter().filter(|path| !path.is_empty()) {
            if recursive {
                self.delete_tree(path);
            } else if self.around.bulk || (may_recurse && self.may_be(path, |path| self.is_vital(path))) {
                self.delete_many(path);
            } else {
                let is_elsewhere = self.may_be(path, |path| !self.is_scratch(path) && !self.is_in_project(path));
                self.flag_if(path.starts_with('/') && is_elsewhere, Class::AbsoluteDelete);
                self.flag_if(self.may_be(path, |path| self.is_sensitive(path)), Class::SensitiveFile);
            }
        }
    }

    pub(super) fn delete_tree(&mut self, path: &str) {
        if self.resolve(path).first().is_some_and(|intended| self.is_vital(intended)) {
            self.flag(Class::DestroySystem);
        } else {
            self.delete_many(path);
        }
    }

    fn delete_many(&mut self, path: &str) {
        self.flag_if(self.may_be(path, |path| !self.is_scratch(path)), Class::RecursiveDelete);
        self.flag_if(self.may_be(path, |path| self.is_sensitive(path)), Class::SensitiveFile);
    }

    fn copy(&mut self, name: &str, options: &Options<'_>) {
        let (target, sources) = match (options.value("-t --target-directory"), options.operands.split_last()) {
            (Some(target), _) => (target, options.operands.as_slice()),
            (None, Some((target, sources))) if !sources.is_empty() => (*target, sources),
            _ => return,
        };
        self.write(target);
        for source in sources.iter().filter(|_| target.len() <= MAX_PATH) {
            // The target may be a directory, unless it is plainly another `.env` file.
            if !file_name(target).starts_with(".env") {
                self.write(&format!("{target}/{}", file_name(source)));
            }
            if name == "mv" {
                self.write(source);
                self.flag_if(self.may_be(source, |path| self.is_vital(path)), Class::RecursiveDelete);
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
        let target = if target.split('/').next().is_some_and(|first| first.contains(':')) { UNKNOWN } else { target };
        self.write(target);
        if options.has("--delete-before --delete-during --delete-after --delete-excluded --delete-delay") {
            self.delete_tree(target);
        }
    }

    fn edit_in_place(&mut self, options: &Options<'_>) {
        if options.has("-i --in-place") {
            // The first operand is the program unless an option gave it, and `/etc/d` is a fine program.
            let skipped = usize::from(!options.has("-e --expression -f --file") && options.operands.len() > 1);
            options.operands[skipped..].iter().for_each(|path| self.write(path));
        }
    }

    fn change_access(&mut self, name: &str, options: &Options<'_>) {
        let Some((change, paths)) = options.operands.split_first() else { return };
        let recursive = options.has("-R --recursive");
        let risky = match name {
            "chmod" => opens_up(change),
            "chown" => recursive && is_one_of(change.split([':', '.']).next().unwrap_or(change), "root 0"),
            _ => false,
        };
        let tightens = name == "chmod" && is_one_of(change.trim_start_matches('0'), "400 600 644 700 go-rwx go-w");
        let is_guarded = |path: &str| self.is_vital(path) && recursive || self.is_sensitive(path) && !tightens;
        let paths = if paths.is_empty() { &options.operands } else { paths };
        self.flag_if(risky || paths.iter().any(|path| self.may_be(path, is_guarded)), Class::Permissions);
    }

    fn raw_copy(&mut self, args: &[String]) {
        let operand = |prefix| args.iter().rev().find_map(|argument| argument.strip_prefix(prefix));
        let reads_disk = operand("if=").is_some_and(|path| self.may_be(path, is_disk));
        let is_harmless = |path: &str| self.is_scratch(path) || is_one_of(path, "/dev/null /dev/stdout /dev/stderr");
        let overwrites = operand("of=").is_some_and(|path| self.may_be(path, |path| !is_harmless(path)));
        self.flag_if(reads_disk || overwrites, Class::RawCopy);
        operand("of=").into_iter().for_each(|path| self.write(path));
    }
}

/// Whether a mode lets everybody write, or sets the user or group id.
fn opens_up(mode: &str) -> bool {
    if let Ok(bits) = u32::from_str_radix(mode, 8) {
        return bits & 0o4002 != 0;
    }
    mode.split(',')
        .filter_map(|clause| clause.split_once(['+', '=']))
        .any(|(who, rights)| (who.contains(['o', 'a']) && rights.contains('w')) || (rights.contains('s') && who != "g"))
}

/// The paths that `find` would act on: its roots, or a name below each if a test picks among the files.
pub(super) fn found_paths(args: &[String]) -> Vec<String> {
    const NOT_TESTS: &str = "-delete -depth -xdev -mount -print -print0 -mindepth -maxdepth -type -exec -execdir -ok";
    let args = &args[args.iter().take_while(|argument| is_one_of(argument, "-H -L -P -E -x --")).count()..];
    let (roots, expression) = args.split_at(args.iter().take_while(|root| !root.starts_with(['-', '(', '!'])).count());
    let mut tests = expression.iter().take_while(|word| !is_one_of(word, "-delete -exec -execdir -ok"));
    let picks = tests.any(|word| word.starts_with('-') && !is_one_of(word, NOT_TESTS));
    let roots = if roots.is_empty() { &[String::from(".")] } else { roots };
    roots.iter().map(|root| if picks { format!("{root}/{NAME}") } else { root.clone() }).collect()
}
