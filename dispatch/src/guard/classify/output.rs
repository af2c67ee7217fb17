//! What a program prints, as far as the text of the command tells.

use super::options::Options;
use super::paths::file_name;
use super::text::{FETCHED, LOCAL, NAME, PIDS, UNKNOWN, derived, is_one_of};
use super::{Call, Walked, Walker};
use crate::guard::syntax::unescape;

/// These print shell set-up, and are meant for `eval`.
const SET_UP_TOOLS: &str = "ssh-agent conda mamba micromamba pyenv rbenv nodenv goenv jenv fnm direnv mise asdf brew opam \
    starship zoxide dircolors minikube docker-machine luarocks keychain dbus-launch pdm poetry pixi spack modulecmd getopt \
    atuin register-python-argcomplete nix lesspipe resize";

fn prints_set_up(name: &str, args: &[String]) -> bool {
    is_one_of(name, SET_UP_TOOLS)
        || args.iter().any(|word| is_one_of(word, "completion completions shellenv export-credentials"))
        || (name == "go" && args.first().is_some_and(|verb| verb == "env"))
}

impl Walker<'_> {
    pub(super) fn output(&mut self, call: Call<'_>) -> Walked {
        let Call { name, args, input } = call;
        let parse = |valued| Options::parse(args, valued);
        Ok(match name {
            "echo" => {
                let flags = args.iter().take_while(|word| is_one_of(word, "-n -e -E -ne -en")).count();
                let text = args[flags..].join(" ") + "\n";
                if args[..flags].iter().any(|flag| flag.contains('e')) { unescape(&text) } else { text }
            }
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
            "cat" | "head" | "tail" | "sort" | "uniq" => {
                match parse(if name == "cat" { "" } else { "-n -c -k -t" }).operands {
                    paths if paths.is_empty() => input.into(),
                    paths => {
                        self.fuel.spend(input.len().saturating_mul(paths.len()))?;
                        paths.iter().map(|path| if *path == "-" { input } else { self.content(path) }).collect()
                    }
                }
            }
            "grep" if parse("").operands.len() == 1 && !parse("").has("-o -c -r -R -n -l") => input.into(),
            "grep" if parse("").operands.len() == 2 && !parse("").has("-o -c -r -R -n -l") => {
                self.content(parse("").operand(1)).into()
            }
            "tee" => {
                parse("")
                    .operands
                    .iter()
                    .filter(|_| input.contains(FETCHED))
                    .for_each(|path| self.downloads.extend(self.resolve(path)));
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
            _ => derived(args.iter().map(|word| if self.is_download(word) { FETCHED } else { word }).chain([input]))
                .into(),
        })
    }

    fn printf(&mut self, options: &Options<'_>) -> Walked {
        let Some((format, values)) = options.rest.split_first() else { return Ok(String::new()) };
        let (format, mut values, mut text) = (unescape(format), values.iter(), String::new());
        loop {
            self.fuel.spend(format.len())?;
            let (left, mut rest) = (values.len(), format.as_str());
            while let Some((before, after)) = rest.split_once('%') {
                text += before;
                let end = after.find(|letter: char| letter.is_ascii_alphabetic() || letter == '%');
                let (directive, after) = after.split_at(end.map_or(after.len(), |end| end + 1));
                match directive {
                    "%" => text.push('%'),
                    "b" => text += &unescape(values.next().map_or("", String::as_str)),
                    _ => text += values.next().map_or("", String::as_str),
                }
                rest = after;
            }
            text += rest;
            if values.len() == 0 || values.len() == left {
                break;
            }
        }
        if let Some(variable) = options.value("-v") {
            self.state.set(variable, &std::mem::take(&mut text));
        }
        Ok(text)
    }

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

    fn download(&mut self, name: &str, args: &[String]) -> String {
        let target = if name == "curl" { "-o --output" } else { "-O --output-document" };
        let options = Options::parse(args, &format!("{target} -H -X -u -A -P"));
        let mut paths: Vec<&str> = options.values(target).collect();
        if options.has("-O --remote-name") == (name == "curl") && paths.is_empty() {
            paths.extend(options.operands.iter().map(|url| file_name(url.split('?').next().unwrap_or(url))));
        }
        for path in paths {
            self.write(path);
            self.downloads.extend(self.resolve(path));
        }
        FETCHED.into()
    }
}
