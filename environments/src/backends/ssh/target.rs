//! Where and how to connect, as `ssh -G` works it out from the user's SSH settings.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::time::timeout;

use super::tokens::{KNOWN_TO_OPENSSH, Tokens, expand_variables};

const RESOLVE_DEADLINE: Duration = Duration::from_secs(10);
/// Short enough for an availability probe to report the cause before its own deadline.
const CONNECT_DEADLINE: Duration = Duration::from_secs(8);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// What `ssh -G` would print for an empty configuration; used where OpenSSH's client is not installed.
const DEFAULTS: &str = "\
identityfile ~/.ssh/id_ed25519
identityfile ~/.ssh/id_ecdsa
identityfile ~/.ssh/id_rsa
userknownhostsfile ~/.ssh/known_hosts
globalknownhostsfile /etc/ssh/ssh_known_hosts
";

/// The user's OpenSSH client.
#[derive(Debug, Clone)]
pub(super) struct Client {
    pub(super) config: Option<PathBuf>,
    pub(super) variables: BTreeMap<String, String>,
}

/// A destination as the settings name it.
pub(super) struct Destination<'a> {
    pub(super) host: &'a str,
    pub(super) user: Option<&'a str>,
    pub(super) port: Option<u16>,
    pub(super) key: Option<PathBuf>,
}

/// A destination with everything filled in.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Target {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    /// The key named in our own settings, which is tried first.
    pub(super) key: Option<PathBuf>,
    pub(super) identity_files: Vec<PathBuf>,
    pub(super) certificate_files: Vec<PathBuf>,
    pub(super) identities_only: bool,
    pub(super) agent: Option<PathBuf>,
    /// The name that `known_hosts` files list the host under.
    pub(super) known_as: String,
    pub(super) user_known_hosts: Vec<PathBuf>,
    pub(super) global_known_hosts: Vec<PathBuf>,
    /// A program and arguments that print more lines of `known_hosts`. The arguments still hold tokens.
    pub(super) known_hosts_command: Vec<String>,
    pub(super) tokens: Tokens,
    pub(super) revoked_keys: Option<PathBuf>,
    pub(super) refuses_new_keys: bool,
    pub(super) hashes_known_hosts: bool,
    /// A program and arguments whose standard streams lead to the host.
    pub(super) proxy: Vec<String>,
    pub(super) connect_deadline: Duration,
    pub(super) keepalive: Duration,
}

/// The output of `ssh -G`.
struct Options(String);

impl Options {
    fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
    }

    fn get<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next().filter(|value| *value != "none")
    }

    fn is_on(&self, name: &str) -> bool {
        matches!(self.get(name), Some("yes" | "true"))
    }

    fn seconds(&self, name: &str) -> Option<Duration> {
        let seconds: u32 = self.get(name)?.parse().ok()?;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()))
    }
}

impl Client {
    /// Returns a command that sees the host's variables and cannot prompt for anything.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
        command
    }

    pub(super) async fn resolve(&self, destination: Destination<'_>) -> Result<Target, String> {
        let mut arguments = Vec::new();
        arguments.extend(destination.user.map(|user| format!("-l{user}")));
        arguments.extend(destination.port.map(|port| format!("-p{port}")));
        arguments.extend(["--".to_owned(), destination.host.to_owned()]);
        let options = match self.options(&arguments).await? {
            Some(options) => options,
            None => self.default_options(&destination)?,
        };
        let tokens = self.tokens_of_openssh(&options, &arguments).await?;
        let mut target = self.target(&options, destination, tokens)?;
        if let Some(hops) = options.get("proxyjump") {
            target.proxy = self.jump(hops, &target).await?;
        }
        Ok(target)
    }

    /// Returns the values of the tokens that only OpenSSH knows, if the settings use one.
    ///
    /// `ssh -G` fills in the tokens of `ControlPath`, so it is asked again with a path that is made of them.
    async fn tokens_of_openssh(&self, options: &Options, arguments: &[String]) -> Result<Tokens, String> {
        let spelt = KNOWN_TO_OPENSSH.map(|letter| format!("%{letter}"));
        let mut tokens = Tokens::default();
        if !spelt.iter().any(|token| options.0.contains(token)) {
            return Ok(tokens);
        }
        let mut asking = vec![format!("-oControlPath={}", spelt.join("/"))];
        asking.extend_from_slice(arguments);
        let Some(answer) = self.options(&asking).await? else { return Ok(tokens) };
        let values = answer.get("controlpath").unwrap_or_default().split('/');
        for (letter, value) in KNOWN_TO_OPENSSH.into_iter().zip(values) {
            tokens.set(letter, value);
        }
        Ok(tokens)
    }

    fn config_arguments(&self) -> impl Iterator<Item = String> {
        self.config.iter().flat_map(|file| ["-F".to_owned(), file.to_string_lossy().into_owned()])
    }

    /// Runs `ssh -G`, or returns `None` if there is no `ssh` to ask.
    async fn options(&self, arguments: &[String]) -> Result<Option<Options>, String> {
        let mut ssh = tokio::process::Command::from(self.command("ssh"));
        ssh.args(self.config_arguments()).arg("-GT").args(arguments).stdin(Stdio::null()).kill_on_drop(true);
        match timeout(RESOLVE_DEADLINE, ssh.output()).await {
            Err(_) => Err("`ssh -G` gave no answer; look for a slow `Match exec` in the SSH settings".to_owned()),
            Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(Err(error)) => Err(format!("cannot run `ssh -G`: {error}")),
            Ok(Ok(output)) if output.status.success() => {
                Ok(Some(Options(String::from_utf8_lossy(&output.stdout).into())))
            }
            Ok(Ok(output)) => {
                Err(format!("ssh rejects the settings: {}", String::from_utf8_lossy(&output.stderr).trim()))
            }
        }
    }

    fn default_options(&self, destination: &Destination<'_>) -> Result<Options, String> {
        if let Some(file) = &self.config {
            return Err(format!("reading {} takes OpenSSH's `ssh`, which is not installed", file.display()));
        }
        let (named_user, host) = match destination.host.rsplit_once('@') {
            Some((user, host)) => (Some(user), host),
            None => (None, destination.host),
        };
        let user = destination.user.or(named_user).or(self.variables.get("USER").map(String::as_str));
        let user = user.ok_or("set TERMINAL_SSH_USER to the account to log in to")?;
        Ok(Options(format!("hostname {host}\nuser {user}\nport {}\n{DEFAULTS}", destination.port.unwrap_or(22))))
    }

    fn target(&self, options: &Options, destination: Destination<'_>, mut tokens: Tokens) -> Result<Target, String> {
        let required = |name| options.get(name).map(str::to_owned).ok_or(format!("`ssh -G` printed no {name}"));
        let host = required("hostname")?;
        let user = required("user")?;
        let port: u16 = required("port")?.parse().map_err(|_| "`ssh -G` printed an invalid port")?;
        let variable = |name: &str| self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let home = variable("HOME").unwrap_or("~");
        let alias = options.get("hostkeyalias");
        tokens.set('h', &host);
        tokens.set('p', port.to_string());
        tokens.set('r', &user);
        tokens.set('n', destination.host);
        tokens.set('k', alias.unwrap_or(destination.host));
        tokens.set('d', home);
        tokens.set('u', variable("USER").unwrap_or_default());
        let path = |text: &str| {
            let text = expand_variables(&tokens.expand(text), &self.variables);
            PathBuf::from(text.strip_prefix("~/").map_or_else(|| text.clone(), |rest| format!("{home}/{rest}")))
        };
        let paths = |name| options.get(name).into_iter().flat_map(split_paths).map(path).collect();
        let agent = match options.all("identityagent").next() {
            Some("none") => None,
            None | Some("SSH_AUTH_SOCK") => variable("SSH_AUTH_SOCK"),
            Some(value) => value.strip_prefix('$').map_or(Some(value), |name| variable(name.trim_matches(['{', '}']))),
        };
        let shell_line = |line| vec!["/bin/sh".to_owned(), "-c".to_owned(), format!("exec {}", tokens.expand(line))];
        let known_hosts_command = shlex::split(options.get("knownhostscommand").unwrap_or_default())
            .ok_or("the KnownHostsCommand has a quote that is never closed")?;
        Ok(Target {
            key: destination.key,
            identity_files: options.all("identityfile").map(path).collect(),
            certificate_files: options.all("certificatefile").map(path).collect(),
            identities_only: options.is_on("identitiesonly"),
            agent: agent.map(path),
            known_as: match alias {
                Some(alias) => alias.to_owned(),
                None if port == 22 => host.clone(),
                None => format!("[{host}]:{port}"),
            },
            user_known_hosts: paths("userknownhostsfile"),
            global_known_hosts: paths("globalknownhostsfile"),
            known_hosts_command: known_hosts_command
                .iter()
                .map(|word| expand_variables(word, &self.variables))
                .collect(),
            revoked_keys: options.get("revokedhostkeys").map(path),
            hashes_known_hosts: options.is_on("hashknownhosts"),
            refuses_new_keys: options.is_on("stricthostkeychecking"),
            proxy: options.get("proxycommand").map(shell_line).unwrap_or_default(),
            connect_deadline: options.seconds("connecttimeout").unwrap_or(CONNECT_DEADLINE),
            keepalive: options.seconds("serveraliveinterval").unwrap_or(KEEPALIVE_INTERVAL),
            tokens,
            host,
            port,
            user,
        })
    }

    /// Returns the proxy command for a `ProxyJump` list.
    ///
    /// OpenSSH makes the jumps, so a bastion's shared connection or hardware key works as usual.
    async fn jump(&self, hops: &str, target: &Target) -> Result<Vec<String>, String> {
        let (earlier, last) = match hops.rsplit_once(',') {
            Some((earlier, last)) => (Some(earlier), last),
            None => (None, hops),
        };
        let bastion = ["--".to_owned(), format!("ssh://{}", last.trim_start_matches("ssh://"))];
        let strict = self.options(&bastion).await?.is_some_and(|options| options.is_on("stricthostkeychecking"));
        let mut line: Vec<_> = ["ssh".to_owned()].into_iter().chain(self.config_arguments()).collect();
        line.push("-oBatchMode=yes".to_owned());
        line.push(format!("-oStrictHostKeyChecking={}", if strict { "yes" } else { "accept-new" }));
        line.extend(earlier.map(|earlier| format!("-J{earlier}")));
        line.push(format!("-W[{}]:{}", target.host, target.port));
        line.extend(bastion);
        Ok(line)
    }
}

/// `ssh -G` joins paths with spaces and quotes none, so a path ends only where another can start.
fn split_paths(mut list: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    while let Some(at) = [" /", " ~"].iter().filter_map(|start| list.find(start)).min() {
        paths.push(&list[..at]);
        list = &list[at + 1..];
    }
    paths.push(list);
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client() -> Client {
        let variables = [("HOME", "/h"), ("USER", "me"), ("SSH_AUTH_SOCK", "/agent"), ("PATH", "/no/such/folder")];
        Client { config: None, variables: variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into() }
    }

    #[test]
    fn resolved_options_are_read_and_expanded() {
        let options = "user u\nhostname gpu.lab\nport 2222\nidentitiesonly yes\nidentityfile ~/k/%r@%h\n\
            identityagent none\nuserknownhostsfile /a b/c ~/d\nstricthostkeychecking true\n\
            proxycommand relay %n %p 100%%h\nconnecttimeout none\nserveraliveinterval 4\n";
        let destination = Destination { host: "gpu", user: None, port: None, key: None };
        let target = client().target(&Options(options.to_owned()), destination, Tokens::default()).unwrap();
        let wanted = Target {
            tokens: target.tokens.clone(),
            host: "gpu.lab".into(),
            port: 2222,
            user: "u".into(),
            identity_files: vec!["/h/k/u@gpu.lab".into()],
            identities_only: true,
            known_as: "[gpu.lab]:2222".into(),
            user_known_hosts: vec!["/a b/c".into(), "/h/d".into()],
            refuses_new_keys: true,
            proxy: vec!["/bin/sh".into(), "-c".into(), "exec relay gpu 2222 100%h".into()],
            connect_deadline: CONNECT_DEADLINE,
            keepalive: Duration::from_secs(4),
            ..Target::default()
        };
        assert_eq!(target, wanted);
    }

    #[tokio::test]
    async fn without_openssh_the_usual_defaults_apply() {
        let target = client().resolve(Destination { host: "u@gpu", user: None, port: None, key: None }).await.unwrap();
        assert_eq!((&*target.user, &*target.known_as, target.port), ("u", "gpu", 22));
        assert_eq!(
            (target.agent, target.user_known_hosts),
            (Some("/agent".into()), vec!["/h/.ssh/known_hosts".into()])
        );
    }
}
