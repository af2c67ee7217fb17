//! What a program prints, as far as the text of the command tells.

use super::options::{Options, is_one_of};
use super::paths::file_name;
use super::placeholders::{FETCHED, LOCAL, NAME, PIDS, UNKNOWN, derived_from};
use super::walker::{Invocation, Walked, Walker};
use crate::guard::syntax::unescape;

/// The programs that print shell set-up, which is meant for `eval`.
const SET_UP_TOOLS: &str = "ssh-agent conda mamba micromamba pyenv rbenv nodenv goenv jenv fnm direnv mise asdf brew opam \
    starship zoxide dircolors minikube docker-machine luarocks keychain dbus-launch pdm poetry pixi spack modulecmd getopt \
    atuin register-python-argcomplete nix lesspipe resize";

fn prints_set_up(name: &str, args: &[String]) -> bool {
    is_one_of(name, SET_UP_TOOLS)
        || args.iter().any(|word| is_one_of(word, "completion completions shellenv export-credentials"))
        || (name == "go" && args.first().is_some_and(|verb| verb == "env"))
}

fn echo(args: &[String]) -> String {
    let flag_count = args.iter().take_while(|word| is_one_of(word, "-n -e -E -ne -en")).count();
    let (flags, words) = args.split_at(flag_count);
    let text = words.join(" ") + "\n";
    if flags.iter().any(|flag| flag.contains('e')) { unescape(&text) } else { text }
}

/// Fills in a format of `printf` once, taking a value for each directive. Widths and precisions are ignored.
fn fill_format<'a>(mut format: &str, values: &mut impl Iterator<Item = &'a str>) -> String {
    let mut text = String::new();
    while let Some((before, after_percent)) = format.split_once('%') {
        text += before;
        let last_letter = after_percent.find(|letter: char| letter.is_ascii_alphabetic() || letter == '%');
        let (directive, after) = after_percent.split_at(last_letter.map_or(after_percent.len(), |index| index + 1));
        match directive {
            "%" => text.push('%'),
            "b" => text += &unescape(values.next().unwrap_or_default()),
            _ => text += values.next().unwrap_or_default(),
        }
        format = after;
    }
    text + format
}

impl Walker<'_> {
    pub(super) fn output(&mut self, call: Invocation<'_>) -> Walked {
        let Invocation { name, args, input } = call;
        let parse = |valued| Options::parse(args, valued);
        Ok(match name {
            "echo" => echo(args),
            "printf" => self.printf(&Options::leading(args, "-v"))?,
            "true" | "false" | ":" | "test" | "[" | "mkdir" | "sleep" => String::new(),
            "pwd" => self.working_directory().into(),
            "mktemp" => self.make_temporary(&parse("-p --suffix")),
            "which" | "command" | "type" => args.last().cloned().unwrap_or_default(),
            "date" | "seq" | "whoami" | "id" | "hostname" | "uuidgen" | "nproc" | "basename" => NAME.into(),
            "pgrep" | "pidof" | "ps" => PIDS.into(),
            "realpath" | "readlink" if parse("").has("-f -e -m") || name == "realpath" => {
                self.resolve(parse("").operand(0)).join("\n")
            }
            "ls" if parse("").has("-d") && !parse("").has("-l") => parse("").operands.join("\n"),
            "cat" => self.concatenate(&parse("").operands, input)?,
            // These print some of what they read, which is taken to be all of it.
            "head" | "tail" | "sort" | "uniq" => self.concatenate(&parse("-n -c -k -t").operands, input)?,
            "grep" if parse("").operands.len() == 1 && !parse("").has("-o -c -r -R -n -l") => input.into(),
            "grep" if parse("").operands.len() == 2 && !parse("").has("-o -c -r -R -n -l") => {
                self.content_of(parse("").operand(1)).into()
            }
            "tee" => {
                if input.contains(FETCHED) {
                    for path in parse("").operands {
                        self.downloads.extend(self.resolve(path));
                    }
                }
                input.into()
            }
            "curl" | "wget" => self.download(name, args),
            "fetch" | "http" | "https" | "xh" | "aria2c" | "nc" | "ncat" | "netcat" | "socat" | "uudecode" => {
                FETCHED.into()
            }
            "base64" | "base32" | "basenc" | "openssl" if parse("").has("-d -D --decode") => FETCHED.into(),
            "xxd" if parse("").has("-r") => FETCHED.into(),
            "awk" | "cut" | "sed" | "tr" | "grep" if input == PIDS => PIDS.into(),
            _ if prints_set_up(name, args) => LOCAL.into(),
            _ => {
                let arguments = args.iter().map(|word| if self.is_download(word) { FETCHED } else { word });
                derived_from(arguments.chain([input])).into()
            }
        })
    }

    /// The contents of the files in turn. With no files, or for `-`, that is the input.
    fn concatenate(&self, paths: &[&str], input: &str) -> Walked {
        if paths.is_empty() {
            return Ok(input.into());
        }
        self.budget.spend(input.len().saturating_mul(paths.len()))?;
        Ok(paths.iter().map(|path| if *path == "-" { input } else { self.content_of(path) }).collect())
    }

    fn printf(&mut self, options: &Options<'_>) -> Walked {
        let Some((format, values)) = options.rest.split_first() else { return Ok(String::new()) };
        let format = unescape(format);
        let mut values = values.iter().map(String::as_str);
        let mut text = String::new();
        // The format is used again for as long as values are left and it takes any.
        loop {
            self.budget.spend(format.len())?;
            let values_before = values.len();
            text += &fill_format(&format, &mut values);
            if values.len() == 0 || values.len() == values_before {
                break;
            }
        }
        if let Some(variable) = options.value("-v") {
            self.state.set(variable, &text);
            return Ok(String::new());
        }
        Ok(text)
    }

    /// The path that `mktemp` would make and print.
    fn make_temporary(&mut self, options: &Options<'_>) -> String {
        let temp_dir = self.variable("TMPDIR").unwrap_or_else(|| "/tmp".into());
        let chosen = options.value("-p --tmpdir").filter(|directory| !directory.is_empty());
        let path = match (chosen, options.operand(0)) {
            (Some(directory), _) => format!("{directory}/{NAME}"),
            (None, template) if template.is_empty() || options.has("-t --tmpdir") => format!("{temp_dir}/{NAME}"),
            (None, template) => format!("{template}{NAME}"),
        };
        self.created_dirs.extend(self.resolve(&path));
        if path.starts_with(UNKNOWN) { UNKNOWN.into() } else { path }
    }

    /// Notes the files that `curl` or `wget` would save, and returns what it would print.
    fn download(&mut self, name: &str, args: &[String]) -> String {
        let output_options = if name == "curl" { "-o --output" } else { "-O --output-document" };
        let options = Options::parse(args, &format!("{output_options} -H -X -u -A -P"));
        let mut paths: Vec<&str> = options.values(output_options).collect();
        // `curl` saves under the name in the URL only with `-O`, and `wget` does so unless it has `-O`.
        let has_capital_o = options.has("-O --remote-name");
        let uses_name_in_url = if name == "curl" { has_capital_o } else { !has_capital_o };
        if uses_name_in_url && paths.is_empty() {
            paths.extend(options.operands.iter().map(|url| file_name(url.split('?').next().unwrap_or(url))));
        }
        for path in paths {
            self.check_write(path);
            self.downloads.extend(self.resolve(path));
        }
        FETCHED.into()
    }
}
