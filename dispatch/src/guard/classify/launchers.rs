//! Programs that run other programs.

use super::options::{Options, is_one_of};
use super::paths::{file_name, is_disk};
use super::placeholders::{FETCHED, LOCAL, NAME, PIDS, UNKNOWN, derived_from, is_placeholder};
use super::state::State;
use super::walker::{Invocation, Walked, Walker};
use crate::guard::class::Class;

const SHELLS: &str = "sh bash dash zsh ksh ash mksh fish csh tcsh";
const INTERPRETERS: &str = "python pypy perl ruby node nodejs php lua deno bun pwsh";
/// The paths that mean the standard input.
const STDIN: &str = "- /dev/stdin /dev/fd/0 /proc/self/fd/0";
const SSH_VALUED_OPTIONS: &str = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w";

const GLOB_CHARACTERS: [char; 3] = ['*', '?', '['];

/// A program that runs the rest of its arguments as a command, such as `nice` or `timeout`.
struct Wrapper {
    /// The wrapper's own options that take a value.
    valued_options: &'static str,
    /// How many operands come before the command, such as the seconds of `timeout`.
    own_operands: usize,
}

impl Wrapper {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "nohup" | "setsid" | "busybox" | "toybox" | "unbuffer" | "caffeinate" | "chronic" | "fakeroot" => {
                Self::with_options("")
            }
            "exec" => Self::with_options("-a"),
            "screen" => Self::with_options("-S -c -t -Logfile"),
            "setpriv" => Self::with_options("--reuid --regid --groups"),
            "srun" | "mpirun" | "mpiexec" => Self::with_options("-n -np -N -c -p -t -J -A -w"),
            "time" => Self::with_options("-f -o --format --output"),
            "nice" | "ionice" => Self::with_options("-n -c --adjustment --class"),
            "stdbuf" => Self::with_options("-i -o -e"),
            "strace" | "ltrace" => Self::with_options("-e -o -p -s -u -E -P"),
            "npx" | "bunx" | "uvx" => Self::with_options("-p --package --from --with"),
            "unshare" | "nsenter" | "systemd-run" => Self::with_options("-t --target --unit"),
            "xvfb-run" => Self::with_options("-n -s -e -f"),
            "sshpass" => Self::with_options("-p -f -d"),
            "timeout" | "gtimeout" => Self::with_options("-s -k --signal --kill-after").and_one_operand(),
            "chroot" | "taskset" | "chrt" | "gosu" => Self::with_options("").and_one_operand(),
            "flock" => Self::with_options("-w -E --timeout").and_one_operand(),
            _ => return None,
        })
    }

    fn with_options(valued_options: &'static str) -> Self {
        Self { valued_options, own_operands: 0 }
    }

    fn and_one_operand(self) -> Self {
        Self { own_operands: 1, ..self }
    }

    fn command<'a>(&self, args: &'a [String]) -> &'a [String] {
        Options::leading(args, self.valued_options).rest.get(self.own_operands..).unwrap_or_default()
    }
}

/// The verbs after which a package manager takes a program. What follows `npm run` is a script's name instead.
fn runner_verbs(name: &str) -> &'static str {
    if is_one_of(name, "npm pnpm yarn") { "exec dlx" } else { "run exec" }
}

impl Walker<'_> {
    /// Walks a builtin, or whatever this program would run. It returns `None` for a program that runs no other, which
    /// the caller must then judge itself.
    pub(super) fn launch(&mut self, call: Invocation<'_>) -> Walked<Option<String>> {
        let Invocation { name, args, input } = call;
        if self.builtin(call)? {
            return Ok(Some(String::new()));
        }
        let output = match name {
            "eval" => {
                let words = args.strip_prefix(&["--".to_owned()]).unwrap_or(args);
                self.code(&words.join(" "), input)
            }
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
            "script" => self.code_in_option(call, "-c --command"),
            "nix-shell" => self.code_in_option(call, "--run --command"),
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
            _ if name.contains(is_placeholder) || (name.contains(GLOB_CHARACTERS) && name != "[") => {
                self.unknown_program(call)
            }
            _ if is_one_of(name, SHELLS) => self.shell(call),
            _ => match Wrapper::named(name) {
                Some(wrapper) => self.wrapped(wrapper.command(args), input),
                None => {
                    self.interpreter(call);
                    return Ok(None);
                }
            },
        };
        output.map(Some)
    }

    /// Walks the command of a [`Wrapper`]. Some of them, such as `flock`, also take `-c` and a line of bash.
    fn wrapped(&mut self, command: &[String], input: &str) -> Walked {
        match command {
            [option, code, ..] if option == "-c" => self.new_shell(code, &[], input),
            _ => self.subshell(|walker| walker.run(command, input)),
        }
    }

    /// Walks a program that gives the value of one of the listed options to a new shell.
    fn code_in_option(&mut self, call: Invocation<'_>, names: &str) -> Walked {
        let code = Options::parse(call.args, names).value(names).unwrap_or_default();
        self.new_shell(code, &[], call.input)
    }

    /// Walks text that is run as bash.
    fn code(&mut self, code: &str, input: &str) -> Walked {
        self.report_if(code.contains(FETCHED), Class::RemoteCode);
        let is_unknown = |line: &str| {
            let line = line.trim();
            (line.starts_with(UNKNOWN) || line.starts_with(PIDS)) && line.chars().all(is_placeholder)
        };
        self.report_if(code.lines().any(is_unknown), Class::Unresolved);
        self.source(code, input)
    }

    /// Walks code as `bash -c CODE ARGUMENTS` would run it, where the first argument is `$0`.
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
        let code = if is_one_of(path, STDIN) { input } else { self.content_of(path) };
        self.code(code, "")
    }

    fn shell(&mut self, call: Invocation<'_>) -> Walked {
        // A shell turns an option off with `+`, which would otherwise be read as the name of a script.
        let with_dash =
            |word: &String| if is_one_of(word, "+o +O +e +x +u") { word.replace('+', "-") } else { word.clone() };
        let args: Vec<String> = call.args.iter().map(with_dash).collect();
        let options = Options::leading(&args, "-o -O --rcfile --init-file");
        match options.rest {
            _ if options.has("-n --version --help") => Ok(UNKNOWN.into()),
            [code, arguments @ ..] if options.has("-c") => self.new_shell(code, arguments, call.input),
            [path, ..] if !options.has("-s") && !is_one_of(path, STDIN) => {
                self.new_shell(self.content_of(path), &[], "")
            }
            _ => self.new_shell(call.input, &[], ""),
        }
    }

    /// Checks whether an interpreter of another language would run downloaded code. The code itself is not read.
    fn interpreter(&mut self, call: Invocation<'_>) {
        let name_without_version = call.name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
        if !is_one_of(name_without_version, INTERPRETERS) {
            return;
        }
        let valued = match call.name {
            "node" | "nodejs" => "-e -p --eval --print -r",
            "php" => "-r",
            name if name.starts_with("py") => "-c -m -W -X",
            _ => "-e -E -I -M -r",
        };
        let options = Options::leading(call.args, valued);
        let own_code_option = if call.name == "php" { "-r" } else { "-p" };
        let mut inline_codes = options.values("-c -e -E -m --eval --print").chain(options.values(own_code_option));
        let code = match (inline_codes.find(|code| !code.is_empty()), options.rest.first()) {
            (Some(code), _) => code,
            (None, Some(path)) if !is_one_of(path, STDIN) => self.content_of(path),
            (None, _) => call.input,
        };
        self.report_if(code.trim_start().starts_with(FETCHED), Class::RemoteCode);
    }

    /// Walks a program whose name only a run could tell. That is ordinary, as in `$PYTHON build.py`, unless the whole
    /// command is unknown or its arguments look like those of a destructive `rm` or `dd`.
    fn unknown_program(&mut self, call: Invocation<'_>) -> Walked {
        if call.name == LOCAL && call.args.is_empty() {
            return Ok(UNKNOWN.into());
        }
        let is_alarming = |word: &String| {
            let path = word.strip_prefix("of=").unwrap_or(word);
            is_one_of(word, "-rf -fr -Rf -fR -rfv --no-preserve-root --hard -delete")
                || (path.starts_with('/') && self.may_be(path, |path| self.is_vital(path) || is_disk(path)))
        };
        let is_wholly_unknown = call.name == UNKNOWN && call.args.is_empty();
        self.report_if(is_wholly_unknown || call.args.iter().any(is_alarming), Class::Unresolved);
        let may_run_download = call.name.contains(FETCHED) || (call.input.contains(FETCHED) && call.args.is_empty());
        self.report_if(may_run_download, Class::RemoteCode);

        // The name may be empty, or a wrapper such as `$SUDO`. The first known argument is then the real program.
        let unknown_count = call.args.iter().take_while(|word| word.starts_with(is_placeholder)).count();
        let known_words = &call.args[unknown_count..];
        if known_words.first().is_some_and(|program| !program.contains(GLOB_CHARACTERS)) {
            self.subshell(|walker| walker.run(known_words, call.input))?;
        }
        Ok(derived_from([call.input]).into())
    }

    fn sudo(&mut self, call: Invocation<'_>) -> Walked {
        let options = Options::leading(call.args, "-u -g -p -C -D -h -R -r -t -T -U --user --group --prompt --chdir");
        self.report_if(options.has("-S --stdin") && !self.place.has_sudo_password, Class::SudoPassword);
        self.report_if(options.has("-s -i -A --shell --login --askpass"), Class::Privilege);
        if options.has("-l --list") {
            return Ok(UNKNOWN.into());
        }
        if options.has("-e --edit") {
            self.check_writes(options.rest);
            return Ok(String::new());
        }
        let opens_shell = matches!(options.rest, [only] if is_one_of(file_name(only), SHELLS));
        self.report_if(opens_shell && call.input.is_empty(), Class::Privilege);
        self.forget_variables();
        for directory in options.values("-D --chdir") {
            self.enter(directory);
        }
        if options.rest.is_empty() && options.has("-s -i") {
            return self.new_shell(call.input, &[], "");
        }
        self.with_assignments(options.rest, call.input)
    }

    /// Starts again from unknown variables, as a command does under another user or `env -i`. The directory stays.
    fn forget_variables(&mut self) {
        let directories = self.state.directories.clone();
        self.state = State::at(UNKNOWN);
        self.state.directories = directories;
        self.state.export("TMPDIR", UNKNOWN);
    }

    fn switch_user(&mut self, call: Invocation<'_>) -> Walked {
        let options = Options::parse(call.args, "-c --command -s --shell -g -G -u --user");
        self.forget_variables();
        if options.has("-l --login") || options.operand(0) == "-" {
            self.enter(UNKNOWN);
        }
        if options.has("-u --user") {
            return self.run(Options::leading(call.args, "-u --user -g -G").rest, call.input);
        }
        let code = options.value("-c --command");
        self.report_if(code.is_none(), Class::Privilege);
        self.new_shell(code.unwrap_or(call.input), &[], "")
    }

    fn env(&mut self, call: Invocation<'_>) -> Walked {
        let options = Options::leading(call.args, "-u --unset -C --chdir -S --split-string");
        let rest = options.rest.strip_prefix(&["-".to_owned()]).unwrap_or(options.rest);
        let has_lone_dash = rest.len() < options.rest.len();
        if options.has("-i --ignore-environment") || has_lone_dash {
            self.forget_variables();
        }
        for name in options.values("-u --unset") {
            self.state.export(name, "");
        }
        for directory in options.values("-C --chdir") {
            self.enter(directory);
        }
        match options.value("-S --split-string") {
            Some(start) => self.code(&format!("{start} {}", rest.join(" ")), call.input),
            None if rest.is_empty() => Ok(UNKNOWN.into()),
            None => self.with_assignments(rest, call.input),
        }
    }

    /// Walks a command that may start with `NAME=value` arguments, as those of `env` and `sudo` do.
    fn with_assignments(&mut self, mut words: &[String], input: &str) -> Walked {
        while let Some((name, value)) = words.first().and_then(|word| word.split_once('=')) {
            self.state.export(name, value);
            words = &words[1..];
        }
        self.run(words, input)
    }

    fn tmux(&mut self, args: &[String]) -> Walked {
        let Some((verb, args)) = Options::leading(args, "-L -S -f").rest.split_first() else {
            return Ok(UNKNOWN.into());
        };
        let options = Options::leading(args, "-s -t -n -c -e -x -y -l -p -F -N");
        if is_one_of(verb, "new new-session new-window neww split-window splitw") {
            for directory in options.values("-c") {
                self.enter(directory);
            }
            self.new_shell(&options.rest.join(" "), &[], "")?;
        } else if is_one_of(verb, "send-keys send") {
            let typed = options.rest.iter().map(|keys| if is_one_of(keys, "Enter C-m") { "\n" } else { keys });
            self.state = State::at(UNKNOWN);
            self.source(&typed.collect::<String>(), "")?;
        }
        Ok(UNKNOWN.into())
    }

    fn ssh(&mut self, call: Invocation<'_>) -> Walked {
        let after_host = Options::leading(call.args, SSH_VALUED_OPTIONS).rest.get(1..).unwrap_or(&[]);
        let command = Options::leading(after_host, SSH_VALUED_OPTIONS).rest;
        self.surroundings.is_remote = true;
        self.state = State::at(UNKNOWN);
        let output =
            if command.is_empty() { self.code(call.input, "")? } else { self.code(&command.join(" "), call.input)? };
        Ok(if output.contains(PIDS) { output } else { derived_from([output.as_str()]).into() })
    }
}
