//! Programs that run other programs.

use super::files::found_paths;
use super::options::Options;
use super::paths::is_disk;
use super::state::State;
use super::text::{FETCHED, LOCAL, NAME, PIDS, UNKNOWN, derived, is_one_of, is_placeholder};
use super::{Call, Class, Walked, Walker};

const SHELLS: &str = "sh bash dash zsh ksh ash mksh fish csh tcsh";
const INTERPRETERS: &str = "python pypy perl ruby node nodejs php lua deno bun pwsh";
const STDIN: &str = "- /dev/stdin /dev/fd/0 /proc/self/fd/0";
const SSH_OPTIONS: &str = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w";

/// For a program that runs the rest of its arguments: its options with values, and how many operands come first.
fn wrapper(name: &str) -> Option<(&'static str, usize)> {
    Some(match name {
        "nohup" | "setsid" | "busybox" | "toybox" | "unbuffer" | "caffeinate" | "chronic" | "fakeroot" => ("", 0),
        "exec" => ("-a", 0),
        "screen" => ("-S -c -t -Logfile", 0),
        "setpriv" => ("--reuid --regid --groups", 0),
        "srun" | "mpirun" | "mpiexec" => ("-n -np -N -c -p -t -J -A -w", 0),
        "time" => ("-f -o --format --output", 0),
        "nice" | "ionice" => ("-n -c --adjustment --class", 0),
        "stdbuf" => ("-i -o -e", 0),
        "strace" | "ltrace" => ("-e -o -p -s -u -E -P", 0),
        "npx" | "bunx" | "uvx" => ("-p --package --from --with", 0),
        "unshare" | "nsenter" | "systemd-run" => ("-t --target --unit", 0),
        "xvfb-run" => ("-n -s -e -f", 0),
        "sshpass" => ("-p -f -d", 0),
        "timeout" | "gtimeout" => ("-s -k --signal --kill-after", 1),
        "chroot" | "taskset" | "chrt" | "gosu" => ("", 1),
        "flock" => ("-w -E --timeout", 1),
        _ => return None,
    })
}

/// What follows `npm run` is a script's name, not a program's.
fn runner_verbs(name: &str) -> &'static str {
    if is_one_of(name, "npm pnpm yarn") { "exec dlx" } else { "run exec" }
}

impl Walker<'_> {
    /// Walks what this program would run, if it is one that runs others.
    pub(super) fn launch(&mut self, call: Call<'_>) -> Walked<Option<String>> {
        let Call { name, args, input } = call;
        if self.builtin(call)? {
            return Ok(Some(String::new()));
        }
        let output = match name {
            "eval" => self.code(&args[usize::from(args.first().is_some_and(|first| first == "--"))..].join(" "), input),
            "source" | "." => self.script_file(args.first().map_or("", String::as_str), input),
            "command" | "builtin" => match Options::leading(args, "") {
                options if options.has("-v -V") => return Ok(None),
                options => self.run(options.rest, input),
            },
            "sudo" | "doas" | "pkexec" | "run0" => self.subshell(|walker| walker.sudo(call)),
            "su" | "runuser" => self.subshell(|walker| walker.switch_user(call)),
            "env" => self.subshell(|walker| walker.env(call)),
            "xargs" | "parallel" => self.subshell(|walker| walker.xargs(call)),
            "find" | "gfind" => self.subshell(|walker| walker.find(call)),
            "fd" | "fdfind" => self.subshell(|walker| walker.fd(call)),
            "ssh" => self.subshell(|walker| walker.ssh(call)),
            "watch" => self.new_shell(&Options::leading(args, "-n --interval").rest.join(" "), &[], input),
            "script" => {
                self.new_shell(Options::parse(args, "-c --command").value("-c --command").unwrap_or(""), &[], input)
            }
            "nix-shell" => self.new_shell(
                Options::parse(args, "--run --command").value("--run --command").unwrap_or(""),
                &[],
                input,
            ),
            "tmux" => self.subshell(|walker| walker.tmux(args)),
            "git" if args.starts_with(&["submodule".into(), "foreach".into()]) => self.subshell(|walker| {
                walker.enter(NAME);
                walker.new_shell(&Options::leading(&args[2..], "").rest.join(" "), &[], input)
            }),
            "uv" | "poetry" | "pipenv" | "conda" | "bundle" | "pdm" | "npm" | "pnpm" | "yarn"
                if args.first().is_some_and(|verb| is_one_of(verb, runner_verbs(name))) =>
            {
                let rest = Options::leading(&args[1..], "-n -p --name --python --with --project --directory").rest;
                self.subshell(|walker| walker.run(rest, input))
            }
            _ if name.contains(is_placeholder) || (name.contains(['*', '?', '[']) && name != "[") => {
                self.unknown_program(call)
            }
            _ if is_one_of(name, SHELLS) => self.shell(call),
            _ => match wrapper(name) {
                Some((valued, skipped)) => match Options::leading(args, valued).rest.get(skipped..).unwrap_or(&[]) {
                    [option, code, ..] if option == "-c" => self.new_shell(code, &[], input),
                    rest => self.subshell(|walker| walker.run(rest, input)),
                },
                None => {
                    self.interpreter(call);
                    return Ok(None);
                }
            },
        };
        output.map(Some)
    }

    /// Walks text that is run as bash.
    fn code(&mut self, code: &str, input: &str) -> Walked {
        self.flag_if(code.contains(FETCHED), Class::RemoteCode);
        let is_unknown = |line: &str| {
            [UNKNOWN, PIDS].iter().any(|start| line.trim_start().starts_with(start))
                && line.trim().chars().all(is_placeholder)
        };
        self.flag_if(code.lines().any(is_unknown), Class::Unresolved);
        self.source(code, input)
    }

    fn new_shell(&mut self, code: &str, arguments: &[String], input: &str) -> Walked {
        self.subshell(|walker| {
            walker.state.keep_exported();
            if let Some((first, rest)) = arguments.split_first() {
                walker.state.set("0", first);
                walker.state.set_arguments(rest);
            }
            walker.code(code, input)
        })
    }

    fn script_file(&mut self, path: &str, input: &str) -> Walked {
        let code = if is_one_of(path, STDIN) { input } else { self.content(path) };
        self.code(code, "")
    }

    fn shell(&mut self, call: Call<'_>) -> Walked {
        let args: Vec<String> = call
            .args
            .iter()
            .map(|word| if is_one_of(word, "+o +O +e +x +u") { word.replace('+', "-") } else { word.clone() })
            .collect();
        let options = Options::leading(&args, "-o -O --rcfile --init-file");
        match options.rest {
            _ if options.has("-n --version --help") => Ok(UNKNOWN.into()),
            [code, arguments @ ..] if options.has("-c") => self.new_shell(code, arguments, call.input),
            [path, ..] if !options.has("-s") && !is_one_of(path, STDIN) => self.new_shell(self.content(path), &[], ""),
            _ => self.new_shell(call.input, &[], ""),
        }
    }

    /// A program in another language is not read, but where it comes from is.
    fn interpreter(&mut self, call: Call<'_>) {
        if !is_one_of(call.name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.'), INTERPRETERS) {
            return;
        }
        let inline = "-c -e -E -m --eval --print";
        let valued = match call.name {
            "node" | "nodejs" => "-e -p --eval --print -r",
            "php" => "-r",
            name if name.starts_with("py") => "-c -m -W -X",
            _ => "-e -E -I -M -r",
        };
        let options = Options::leading(call.args, valued);
        let given = options
            .values(inline)
            .chain(options.values(if call.name == "php" { "-r" } else { "-p" }))
            .find(|code| !code.is_empty());
        let code = given.unwrap_or_else(|| match options.rest.first() {
            Some(path) if !is_one_of(path, STDIN) => self.content(path),
            _ => call.input,
        });
        self.flag_if(code.trim_start().starts_with(FETCHED), Class::RemoteCode);
    }

    /// `$PYTHON build.py` is ordinary. A whole command from a variable is not, nor are the arguments of `rm` or `dd`.
    fn unknown_program(&mut self, call: Call<'_>) -> Walked {
        if call.name == LOCAL && call.args.is_empty() {
            return Ok(UNKNOWN.into());
        }
        let is_alarming = |word: &String| {
            let path = word.strip_prefix("of=").unwrap_or(word);
            is_one_of(word, "-rf -fr -Rf -fR -rfv --no-preserve-root --hard -delete")
                || (path.starts_with('/') && self.may_be(path, |path| self.is_vital(path) || is_disk(path)))
        };
        let whole = call.name == UNKNOWN && call.args.is_empty();
        self.flag_if(whole || call.args.iter().any(is_alarming), Class::Unresolved);
        self.flag_if(
            call.name.contains(FETCHED) || (call.input.contains(FETCHED) && call.args.is_empty()),
            Class::RemoteCode,
        );
        // It may be empty, or a wrapper such as `$SUDO`.
        let known = call.args.iter().position(|word| !word.starts_with(is_placeholder)).unwrap_or(call.args.len());
        if call.args.get(known).is_some_and(|word| !word.contains(['*', '?', '['])) {
            self.subshell(|walker| walker.run(&call.args[known..], call.input))?;
        }
        Ok(derived([call.input]).into())
    }

    fn sudo(&mut self, call: Call<'_>) -> Walked {
        let options = Options::leading(call.args, "-u -g -p -C -D -h -R -r -t -T -U --user --group --prompt --chdir");
        self.flag_if(options.has("-S --stdin") && !self.place.has_sudo_password, Class::SudoPassword);
        self.flag_if(options.has("-s -i -A --shell --login --askpass"), Class::Privilege);
        if options.has("-l --list") {
            return Ok(UNKNOWN.into());
        } else if options.has("-e --edit") {
            options.rest.iter().for_each(|path| self.write(path));
            return Ok(String::new());
        }
        let opens_shell = matches!(options.rest, [only] if is_one_of(super::paths::file_name(only), SHELLS));
        self.flag_if(opens_shell && call.input.is_empty(), Class::Privilege);
        self.forget_variables();
        options.values("-D --chdir").for_each(|directory| self.enter(directory));
        if options.rest.is_empty() && options.has("-s -i") {
            return self.new_shell(call.input, &[], "");
        }
        self.with_assignments(options.rest, call.input)
    }

    fn forget_variables(&mut self) {
        let directories = self.state.directories.clone();
        self.state = State::at(UNKNOWN);
        self.state.directories = directories;
        self.state.export("TMPDIR", UNKNOWN);
    }

    fn switch_user(&mut self, call: Call<'_>) -> Walked {
        let options = Options::parse(call.args, "-c --command -s --shell -g -G -u --user");
        self.forget_variables();
        if options.has("-l --login") || options.operand(0) == "-" {
            self.enter(UNKNOWN);
        }
        if options.has("-u --user") {
            return self.run(Options::leading(call.args, "-u --user -g -G").rest, call.input);
        }
        let code = options.value("-c --command");
        self.flag_if(code.is_none(), Class::Privilege);
        self.new_shell(code.unwrap_or(call.input), &[], "")
    }

    fn env(&mut self, call: Call<'_>) -> Walked {
        let options = Options::leading(call.args, "-u --unset -C --chdir -S --split-string");
        let rest = options.rest.strip_prefix(&["-".to_owned()]).unwrap_or(options.rest);
        if options.has("-i --ignore-environment") || rest.len() < options.rest.len() {
            self.forget_variables();
        }
        options.values("-u --unset").for_each(|name| self.state.export(name, ""));
        options.values("-C --chdir").for_each(|directory| self.enter(directory));
        match options.value("-S --split-string") {
            Some(start) => self.code(&format!("{start} {}", rest.join(" ")), call.input),
            None if rest.is_empty() => Ok(UNKNOWN.into()),
            None => self.with_assignments(rest, call.input),
        }
    }

    fn with_assignments(&mut self, mut words: &[String], input: &str) -> Walked {
        while let Some((name, value)) = words.first().and_then(|word| word.split_once('=')) {
            self.state.export(name, value);
            words = &words[1..];
        }
        self.run(words, input)
    }

    fn xargs(&mut self, call: Call<'_>) -> Walked {
        let valued = "-a -d -E -I -J -L -n -P -s -j --arg-file --delimiter --max-args --max-procs --jobs";
        let options = Options::leading(call.args, valued);
        let mut lists = options.rest.splitn(2, |word| word == ":::");
        let (command, listed) = (lists.next().unwrap_or(&[]), lists.next());
        let input = if options.has("-a --arg-file") || call.input.is_empty() { UNKNOWN } else { call.input };
        let split =
            || input.split([' ', '\t', '\n', '\0']).filter(|item| !item.is_empty()).map(str::to_owned).collect();
        let items: Vec<String> = listed.map_or_else(split, <[String]>::to_vec);
        let has_braces =
            (call.name == "parallel" || options.has("-i --replace")) && command.iter().any(|word| word.contains("{}"));
        self.around.bulk = true;
        if let ("parallel", [code]) = (call.name, command) {
            let code = if has_braces { code.clone() } else { format!("{code} {{}}") };
            return self.run_for_each(&["sh".into(), "-c".into(), code], "{}", &items);
        }
        match options.value("-I -J").or(has_braces.then_some("{}")).filter(|marker| !marker.is_empty()) {
            Some(marker) => self.run_for_each(command, marker, &items),
            None if command.is_empty() => Ok(input.into()),
            None => self.run(&[command, &items].concat(), ""),
        }
    }

    fn run_for_each(&mut self, command: &[String], marker: &str, items: &[String]) -> Walked {
        let markers: usize = command.iter().map(|word| word.matches(marker).count()).sum();
        let run = |item: &String| {
            self.fuel.spend(markers.saturating_mul(item.len()))?;
            self.run(&command.iter().map(|word| word.replace(marker, item)).collect::<Vec<_>>(), "")
        };
        items.iter().map(run).collect()
    }

    fn find(&mut self, call: Call<'_>) -> Walked {
        let paths = found_paths(call.args);
        let (mut words, mut output) = (call.args.iter(), String::new());
        while let Some(word) = words.next() {
            if word == "-delete" {
                self.fuel.spend(paths.iter().map(|path| path.len() + 64).sum())?;
                paths.iter().for_each(|path| self.delete_tree(path));
            } else if is_one_of(word, "-exec -execdir -ok -okdir") {
                let command: Vec<String> = words.by_ref().take_while(|word| !is_one_of(word, "; +")).cloned().collect();
                self.around.bulk = true;
                output += &self.run_for_each(&command, "{}", &paths)?;
            } else if is_one_of(word, "-name -iname -path -regex -printf") {
                words.next();
                output += if word == "-printf" { UNKNOWN } else { "" };
            }
        }
        Ok(if output.is_empty() { paths.join("\n") + "\n" } else { output })
    }

    fn fd(&mut self, call: Call<'_>) -> Walked {
        let mut halves = call.args.splitn(2, |word| is_one_of(word, "-x -X --exec --exec-batch"));
        let search = Options::parse(halves.next().unwrap_or(&[]), "-e -t -d -E");
        let roots = search.operands.get(1..).filter(|roots| !roots.is_empty()).unwrap_or(&["."]);
        let paths: Vec<String> = roots.iter().map(|root| format!("{root}/{NAME}")).collect();
        let Some(command) = halves.next() else { return Ok(paths.join("\n") + "\n") };
        self.around.bulk = true;
        let marker = (!command.iter().any(|word| word.contains("{}"))).then(|| "{}".to_owned());
        self.run_for_each(&[command, marker.as_slice()].concat(), "{}", &paths)
    }

    fn tmux(&mut self, args: &[String]) -> Walked {
        let Some((verb, args)) = Options::leading(args, "-L -S -f").rest.split_first() else {
            return Ok(UNKNOWN.into());
        };
        let options = Options::leading(args, "-s -t -n -c -e -x -y -l -p -F -N");
        if is_one_of(verb, "new new-session new-window neww split-window splitw") {
            options.values("-c").for_each(|directory| self.enter(directory));
            self.new_shell(&options.rest.join(" "), &[], "")?;
        } else if is_one_of(verb, "send-keys send") {
            let typed = options.rest.iter().map(|keys| if is_one_of(keys, "Enter C-m") { "\n" } else { keys });
            self.state = State::at(UNKNOWN);
            self.source(&typed.collect::<String>(), "")?;
        }
        Ok(UNKNOWN.into())
    }

    fn ssh(&mut self, call: Call<'_>) -> Walked {
        let after_host = Options::leading(call.args, SSH_OPTIONS).rest.get(1..).unwrap_or(&[]);
        let command = Options::leading(after_host, SSH_OPTIONS).rest;
        self.around.remote = true;
        self.state = State::at(UNKNOWN);
        let output =
            if command.is_empty() { self.code(call.input, "")? } else { self.code(&command.join(" "), call.input)? };
        Ok(if output.contains(PIDS) { output } else { derived([output.as_str()]).into() })
    }
}
