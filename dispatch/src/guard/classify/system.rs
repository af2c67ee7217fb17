//! Programs that act on the machine, its processes, databases, containers and repositories.

use super::options::Options;
use super::paths::file_name;
use super::text::{PIDS, is_one_of};
use super::{Call, Class, Walker};

const SQL_CLIENTS: &str =
    "psql mysql mariadb sqlite3 sqlite duckdb sqlcmd sqlplus clickhouse-client cockroach pgcli mycli";
const CONTAINER_OPTIONS: &str = "-H --host -c --context --config -f --file -p --project-name --profile --env-file \
    --project-directory -n --namespace --kubeconfig";
const CLOUD_OPTIONS: &str = "--profile --region --endpoint-url --project --name -n -g -R --repo";

impl Walker<'_> {
    pub(super) fn check_system(&mut self, call: Call<'_>) {
        let parse = |valued| Options::parse(call.args, valued);
        match call.name {
            "shutdown" | "reboot" | "halt" | "poweroff" | "killall5" | "kexec" => {
                self.flag_if(!parse("").has("--help -c --show"), Class::StopMachine);
            }
            "init" | "telinit" => self.flag_if(is_one_of(parse("").operand(0), "0 1 6 S"), Class::StopMachine),
            "systemctl" | "launchctl" | "supervisorctl" => {
                let verb = parse("-H -M -t -p -s -c").operand(0);
                self.flag_if(
                    is_one_of(verb, "reboot poweroff halt kexec soft-reboot emergency rescue"),
                    Class::StopMachine,
                );
                let stops = "stop restart try-restart reload-or-restart disable mask kill isolate suspend hibernate unload bootout";
                self.flag_if(is_one_of(verb, stops), Class::Services);
            }
            "service" | "rc-service" => self.flag_if(is_one_of(parse("").operand(1), "stop restart"), Class::Services),
            "brew" | "pm2" => {
                let verb = parse("").operand(usize::from(call.name == "brew"));
                let is_service = call.name == "pm2" || parse("").operand(0) == "services";
                self.flag_if(is_service && is_one_of(verb, "stop restart delete kill"), Class::Services);
            }
            // Installing a table replaces the old one.
            "crontab" => self.flag_if(!parse("-u").has("-l -T -V --help"), Class::Services),
            "iptables" | "ip6tables" => self.flag_if(parse("-t").has("-F --flush -P --policy"), Class::Services),
            "ufw" | "nft" => self.flag_if(is_one_of(parse("").operand(0), "disable reset flush"), Class::Services),
            "passwd" | "chpasswd" | "gpasswd" | "userdel" | "deluser" | "usermod" | "visudo" | "setcap" => {
                let reading = match call.name {
                    "passwd" => "-S --status --help",
                    "visudo" => "-c --check --help",
                    _ => "--help",
                };
                self.flag_if(!parse("").has(reading), Class::Privilege);
            }
            "kill" => self.kill(call.args),
            "pkill" | "killall" => self.kill_by_name(call.args),
            "git" => self.flag_if(git_loses_work(call.args), Class::GitLoss),
            "docker" | "podman" | "nerdctl" | "docker-compose" | "podman-compose" | "kubectl" | "helm" => {
                self.containers(call, &parse(CONTAINER_OPTIONS));
            }
            "terraform" | "tofu" | "pulumi" => {
                self.flag_if(
                    call.args.iter().any(|word| is_one_of(word, "destroy -destroy")) && parse("").operand(0) != "plan",
                    Class::Containers,
                );
            }
            "aws" | "gcloud" | "az" | "gsutil" | "rclone" | "gh" => {
                self.flag_if(deletes_in_cloud(call.name, &parse(CLOUD_OPTIONS)), Class::CloudDelete);
            }
            "toolyard" => {
                let options = parse("--approvals --backend --config");
                let prunes = options.operands.starts_with(&["env", "prune"]);
                self.flag_if(prunes || options.value("--approvals") == Some("off"), Class::Toolyard);
            }
            "dropdb" => self.flag(Class::SqlLoss),
            "redis-cli" | "mysqladmin" => {
                let empties = call.args.iter().any(|word| is_one_of(&word.to_lowercase(), "flushall flushdb drop"));
                self.flag_if(empties, Class::SqlLoss);
            }
            "mongo" | "mongosh" => {
                let drops = |word: &String| word.contains("dropDatabase(") || word.contains(".drop(");
                self.flag_if(call.args.iter().any(drops), Class::SqlLoss);
            }
            name if is_one_of(name, SQL_CLIENTS) => self.sql(call),
            _ => {}
        }
    }

    fn kill(&mut self, args: &[String]) {
        let (signal, targets) = match args {
            [only] if only == "-1" => ("", args),
            [option, signal, targets @ ..] if is_one_of(option, "-s -n --signal") => (signal.as_str(), targets),
            [signal, targets @ ..] if signal.starts_with('-') => (&signal[1..], targets),
            _ => ("", args),
        };
        if !is_one_of(signal, "0 l L") {
            self.flag_if(targets.iter().any(|target| is_one_of(target, "-1 1")), Class::StopMachine);
            let by_name = targets.iter().any(|target| target.contains(PIDS));
            self.flag_if(by_name && is_forced(signal), Class::ForcedKill);
        }
    }

    fn kill_by_name(&mut self, args: &[String]) {
        let forced = args.iter().any(|word| is_forced(word.trim_start_matches("--signal=").trim_start_matches('-')));
        let options = Options::parse(args, "-u -U --user -g -G -P -s -t --signal");
        let everything = (options.operands.is_empty() && options.has("-u -U --user"))
            || options.operands.iter().any(|pattern| pattern.chars().all(|character| ".*^$+".contains(character)));
        self.flag_if(forced || everything || options.has("--regexp"), Class::ForcedKill);
        self.flag_if(options.operands.iter().any(|pattern| pattern.contains("toolyard")), Class::Toolyard);
    }

    fn containers(&mut self, call: Call<'_>, options: &Options<'_>) {
        let ends = "stop kill restart rm rmi remove prune down delete drain uninstall";
        let groups = "container compose volume image network system service stack pod builder buildx";
        let is_group = is_one_of(options.operand(0), groups);
        let rehearses = options.value("--dry-run").is_some_and(|mode| !is_one_of(mode, "none false"));
        // `rm -f NAME` has no option value, so the verb is found before the options are.
        self.flag_if(!rehearses && is_one_of(options.operand(usize::from(is_group)), ends), Class::Containers);
        if call.args.iter().any(|word| is_one_of(file_name(word), SQL_CLIENTS)) {
            self.sql(call);
        }
    }

    fn sql(&mut self, call: Call<'_>) {
        let in_memory = call.args.iter().any(|word| word == ":memory:");
        let mut texts = call.args.iter().map(|word| without_option(word)).chain([call.input]);
        self.flag_if(!in_memory && texts.any(sql_loses_data), Class::SqlLoss);
    }
}

fn deletes_in_cloud(name: &str, options: &Options<'_>) -> bool {
    let (group, verb) = (options.operand(0), options.operand(1));
    let recursive = options.has("-r --recursive");
    let deletes = match name {
        "aws" if group == "s3" => verb == "rb" || (verb == "rm" && recursive) || options.has("--delete"),
        "aws" => verb.starts_with("delete-") || verb.starts_with("terminate-"),
        "gsutil" => group == "rb" || (group == "rm" && recursive),
        "rclone" => is_one_of(group, "purge delete"),
        "gh" => group == "repo" && verb == "delete",
        _ => options.operands.contains(&"delete") || (verb == "rm" && recursive),
    };
    deletes && !options.has("--dry-run --dryrun --help") && options.operands.last() != Some(&"help")
}

fn is_forced(signal: &str) -> bool {
    ["9", "KILL", "SIGKILL"].iter().any(|forced| signal.eq_ignore_ascii_case(forced))
}

/// The value of `-eVALUE` or `--execute=VALUE`.
fn without_option(word: &str) -> &str {
    let long =
        word.split_once('=').filter(|(name, _)| name.starts_with("--") && !name.contains(' ')).map(|pair| pair.1);
    long.or_else(|| word.strip_prefix("-e")).or_else(|| word.strip_prefix("-c")).unwrap_or(word)
}

/// Strings and comments go in one pass, since each can hold the other's opening.
fn without_strings_and_comments(mut sql: &str) -> String {
    const SPANS: [(&str, &str); 3] = [("'", "'"), ("--", "\n"), ("/*", "*/")];
    let mut code = String::new();
    while let Some(first) = sql.chars().next() {
        let span = SPANS.iter().find_map(|(opening, closing)| Some((sql.strip_prefix(opening)?, closing)));
        code.push(if span.is_some() { ' ' } else { first.to_ascii_lowercase() });
        sql = match span {
            Some((inside, closing)) => inside.split_once(closing).map_or("", |(_, after)| after),
            None => &sql[first.len_utf8()..],
        };
    }
    code
}

fn sql_loses_data(sql: &str) -> bool {
    without_strings_and_comments(sql).split(';').any(|statement| {
        let words: Vec<&str> = statement.split_whitespace().collect();
        words.first() == Some(&"truncate")
            || words.windows(2).any(|pair| pair[0] == "drop" && is_one_of(pair[1], "table database schema column"))
            || (words.starts_with(&["delete", "from"]) && !words.contains(&"where"))
    })
}

fn git_loses_work(args: &[String]) -> bool {
    let global = Options::leading(args, "-C -c --git-dir --work-tree --namespace");
    let Some((verb, args)) = global.rest.split_first() else { return false };
    let options = Options::parse(args, "-e --exclude -o -b -B -s --source");
    let whole_tree = options.operands.iter().any(|path| is_one_of(path, ". ./ :/ *"));
    match verb.as_str() {
        "reset" => options.has("--hard"),
        "push" => {
            let rewrites = options.has("-f --force-with-lease --mirror -d --delete --prune")
                || options.operands.iter().any(|refspec| refspec.starts_with(['+', ':']));
            rewrites && !options.has("-n --dry-run")
        }
        "clean" => options.has("-f --force") && !options.has("-n --dry-run"),
        "branch" => options.has("-D") || (options.has("-d --delete") && options.has("-f --force")),
        "checkout" => options.has("-f --force") || whole_tree,
        "switch" => options.has("-f --discard-changes") || args.iter().any(|word| word == "--force"),
        "restore" => whole_tree && (!options.has("-S --staged") || options.has("-W --worktree")),
        "stash" => is_one_of(options.operand(0), "clear drop"),
        "reflog" => is_one_of(options.operand(0), "expire delete"),
        "worktree" | "submodule" => is_one_of(options.operand(0), "remove deinit") && options.has("-f --force"),
        "rm" => options.has("-f --force") && options.has("-r") && !options.has("--cached -n --dry-run"),
        "update-ref" => options.has("-d"),
        "filter-branch" | "filter-repo" => true,
        _ => false,
    }
}
