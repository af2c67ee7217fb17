//! Programs that act on the machine, its processes, databases, containers and repositories.

use super::options::{Options, is_one_of};
use super::paths::file_name;
use super::placeholders::PIDS;
use super::walker::{Invocation, Walker};
use crate::guard::class::Class;

const SQL_CLIENTS: &str =
    "psql mysql mariadb sqlite3 sqlite duckdb sqlcmd sqlplus clickhouse-client cockroach pgcli mycli";
const CONTAINER_VALUED_OPTIONS: &str = "-H --host -c --context --config -f --file -p --project-name --profile \
    --env-file --project-directory -n --namespace --kubeconfig";
const CLOUD_VALUED_OPTIONS: &str = "--profile --region --endpoint-url --project --name -n -g -R --repo";

impl Walker<'_> {
    pub(super) fn check_system(&mut self, call: Invocation<'_>) {
        let parse = |valued| Options::parse(call.args, valued);
        match call.name {
            "shutdown" | "reboot" | "halt" | "poweroff" | "killall5" | "kexec" => {
                self.report_if(!parse("").has("--help -c --show"), Class::StopMachine);
            }
            "init" | "telinit" => self.report_if(is_one_of(parse("").operand(0), "0 1 6 S"), Class::StopMachine),
            "systemctl" | "launchctl" | "supervisorctl" => self.service_manager(parse("-H -M -t -p -s -c").operand(0)),
            "service" | "rc-service" => {
                self.report_if(is_one_of(parse("").operand(1), "stop restart"), Class::Services)
            }
            "brew" | "pm2" => {
                let verb = match (call.name, parse("").operands.as_slice()) {
                    ("pm2", [verb, ..]) | ("brew", ["services", verb, ..]) => *verb,
                    _ => "",
                };
                self.report_if(is_one_of(verb, "stop restart delete kill"), Class::Services);
            }
            // Installing a table replaces the old one.
            "crontab" => self.report_if(!parse("-u").has("-l -T -V --help"), Class::Services),
            "iptables" | "ip6tables" => self.report_if(parse("-t").has("-F --flush -P --policy"), Class::Services),
            "ufw" | "nft" => self.report_if(is_one_of(parse("").operand(0), "disable reset flush"), Class::Services),
            "passwd" | "chpasswd" | "gpasswd" | "userdel" | "deluser" | "usermod" | "visudo" | "setcap" => {
                let harmless_options = match call.name {
                    "passwd" => "-S --status --help",
                    "visudo" => "-c --check --help",
                    _ => "--help",
                };
                self.report_if(!parse("").has(harmless_options), Class::Privilege);
            }
            "kill" => self.kill(call.args),
            "pkill" | "killall" => self.kill_by_name(call.args),
            "git" => self.check_git(call.args),
            "docker" | "podman" | "nerdctl" | "docker-compose" | "podman-compose" | "kubectl" | "helm" => {
                self.containers(call, &parse(CONTAINER_VALUED_OPTIONS));
            }
            "terraform" | "tofu" | "pulumi" => {
                let destroys = call.args.iter().any(|word| is_one_of(word, "destroy -destroy"));
                self.report_if(destroys && parse("").operand(0) != "plan" && !self.place.is_offline, Class::Containers);
            }
            "aws" | "gcloud" | "az" | "gsutil" | "rclone" | "gh" => {
                let deletes = deletes_in_cloud(call.name, &parse(CLOUD_VALUED_OPTIONS));
                self.report_if(deletes && !self.place.is_offline, Class::CloudDelete);
            }
            "toolyard" => {
                let options = parse("--approvals --backend --config --project");
                self.report_if(options.operand(0) == "approve" && options.operands.len() > 1, Class::SelfApproval);
                let prunes = options.operands.starts_with(&["env", "prune"]);
                self.report_if(prunes || options.value("--approvals") == Some("off"), Class::Toolyard);
            }
            "dropdb" => self.report(Class::SqlLoss),
            "redis-cli" | "mysqladmin" => {
                let empties = call.args.iter().any(|word| is_one_of(&word.to_lowercase(), "flushall flushdb drop"));
                self.report_if(empties, Class::SqlLoss);
            }
            "mongo" | "mongosh" => {
                let drops = |word: &String| word.contains("dropDatabase(") || word.contains(".drop(");
                self.report_if(call.args.iter().any(drops), Class::SqlLoss);
            }
            name if is_one_of(name, SQL_CLIENTS) => self.sql(call),
            _ => {}
        }
    }

    fn service_manager(&mut self, verb: &str) {
        const STOPS_MACHINE: &str = "reboot poweroff halt kexec soft-reboot emergency rescue";
        const STOPS_SERVICE: &str =
            "stop restart try-restart reload-or-restart disable mask kill isolate suspend hibernate unload bootout";
        self.report_if(is_one_of(verb, STOPS_MACHINE), Class::StopMachine);
        self.report_if(is_one_of(verb, STOPS_SERVICE), Class::Services);
    }

    fn kill(&mut self, args: &[String]) {
        let (signal, targets) = match args {
            [only] if only == "-1" => ("", args),
            [option, signal, targets @ ..] if is_one_of(option, "-s -n --signal") => (signal.as_str(), targets),
            [signal, targets @ ..] if signal.starts_with('-') => (&signal[1..], targets),
            _ => ("", args),
        };
        // Signal 0 only asks whether a process exists, and `-l` lists the signals.
        if is_one_of(signal, "0 l L") {
            return;
        }
        // Process 1 is init, and -1 means every process.
        self.report_if(targets.iter().any(|target| is_one_of(target, "-1 1")), Class::StopMachine);
        let by_name = targets.iter().any(|target| target.contains(PIDS));
        self.report_if(by_name && is_forced(signal), Class::ForcedKill);
    }

    fn kill_by_name(&mut self, args: &[String]) {
        let forced = args.iter().any(|word| is_forced(word.trim_start_matches("--signal=").trim_start_matches('-')));
        let options = Options::parse(args, "-u -U --user -g -G -P -s -t --signal");
        let all_of_a_user = options.operands.is_empty() && options.has("-u -U --user");
        let matches_any_name = |pattern: &&str| pattern.chars().all(|character| ".*^$+".contains(character));
        let in_bulk = all_of_a_user || options.operands.iter().any(matches_any_name) || options.has("--regexp");
        self.report_if(forced || in_bulk, Class::ForcedKill);
        self.report_if(options.operands.iter().any(|pattern| pattern.contains("toolyard")), Class::Toolyard);
    }

    fn containers(&mut self, call: Invocation<'_>, options: &Options<'_>) {
        const ENDING_VERBS: &str = "stop kill restart rm rmi remove prune down delete drain uninstall";
        const GROUPS: &str = "container compose volume image network system service stack pod builder buildx";
        // The verb follows any group, as in `docker volume rm`.
        let verb = if is_one_of(options.operand(0), GROUPS) { options.operand(1) } else { options.operand(0) };
        let is_dry_run = options.value("--dry-run").is_some_and(|mode| !is_one_of(mode, "none false"));
        // A cluster is reached over the network, and a container engine through a socket of this machine.
        let uses_network = is_one_of(call.name, "kubectl helm");
        let is_prevented = if uses_network { self.place.is_offline } else { self.place.is_confined };
        self.report_if(!is_dry_run && !is_prevented && is_one_of(verb, ENDING_VERBS), Class::Containers);
        // `docker exec db psql ...` reaches a database like any other client.
        if call.args.iter().any(|word| is_one_of(file_name(word), SQL_CLIENTS)) {
            self.sql(call);
        }
    }

    fn sql(&mut self, call: Invocation<'_>) {
        let in_memory = call.args.iter().any(|word| word == ":memory:");
        let mut texts = call.args.iter().map(|word| without_option(word)).chain([call.input]);
        self.report_if(!in_memory && texts.any(sql_loses_data), Class::SqlLoss);
    }
}

fn deletes_in_cloud(name: &str, options: &Options<'_>) -> bool {
    let group = options.operand(0);
    let verb = options.operand(1);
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

/// The value of `--execute=VALUE`, `-eVALUE` or `-cVALUE`. Any other word is returned whole.
fn without_option(word: &str) -> &str {
    match word.split_once('=') {
        Some((name, value)) if name.starts_with("--") && !name.contains(' ') => value,
        _ => word.strip_prefix("-e").or_else(|| word.strip_prefix("-c")).unwrap_or(word),
    }
}

/// Puts SQL in lower case, with a space for each string and comment. Both go in one pass, because each can hold what
/// opens the other.
fn without_strings_and_comments(mut sql: &str) -> String {
    const OPENINGS_AND_CLOSINGS: [(&str, &str); 3] = [("'", "'"), ("--", "\n"), ("/*", "*/")];
    let mut code = String::new();
    while let Some(first) = sql.chars().next() {
        match OPENINGS_AND_CLOSINGS.iter().find(|(opening, _)| sql.starts_with(opening)) {
            Some((opening, closing)) => {
                code.push(' ');
                sql = sql[opening.len()..].split_once(closing).map_or("", |(_, after)| after);
            }
            None => {
                code.push(first.to_ascii_lowercase());
                sql = &sql[first.len_utf8()..];
            }
        }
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
