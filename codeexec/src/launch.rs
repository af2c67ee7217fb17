//! The bash that starts Python. Nothing here runs anything.

use std::collections::BTreeMap;

use toolyard_environments::{Shell, quote};

use crate::{Mode, scrub};

/// The folder is first on Python's path, so the name must not hide one of the project's modules.
pub(crate) const SCRIPT_FILE: &str = "toolyard_script.py";
/// Where a script runs in strict mode.
pub(crate) const WORK_FOLDER: &str = "work";

const FIND_PYTHON: &str = include_str!("sandbox/find_python.sh");
const SITE_CUSTOMIZE: &str = include_str!("sandbox/sitecustomize.py");
const RELAY: &str = include_str!("sandbox/relay.py");
/// Output must be out before a kill, and be UTF-8 in any locale and for any file name. The project gets no `__pycache__`.
const PYTHON_VARIABLES: [(&str, &str); 4] = [
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONIOENCODING", "utf-8:backslashreplace"),
    ("PYTHONUTF8", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
];
const PROJECT_PREFIXES: [&str; 3] = ["VIRTUAL_ENV", "CONDA", "PYTHONPATH"];

/// Where a script runs, and with which variables.
pub(crate) struct Launch {
    /// None for the private folder.
    directory: Option<String>,
    variables: BTreeMap<String, String>,
    login_path: String,
}

impl Launch {
    pub(crate) fn new(shell: &Shell, mode: Mode, passed_through: &[String]) -> Self {
        let visible = shell.variable_names().into_iter().filter(|name| scrub::is_visible(name, passed_through));
        let mut variables: BTreeMap<_, _> =
            visible.filter_map(|name| shell.variable(&name).map(|value| (name, value))).collect();
        variables.extend(PYTHON_VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let login_path = shell.login_path().to_owned();
        match mode {
            Mode::Project => {
                let pyenv_version = shell.variable("PYENV_VERSION").unwrap_or_default();
                if !pyenv_version.is_empty() {
                    variables.insert("PYENV_VERSION".into(), pyenv_version);
                }
                Self { directory: Some(shell.directory()), variables, login_path }
            }
            Mode::Strict => {
                variables.retain(|name, _| !PROJECT_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
                variables.insert("PATH".into(), login_path.clone());
                Self { directory: None, variables, login_path }
            }
        }
    }

    /// The source of `sitecustomize`, if there is a project to import from. A JSON string is also a Python one.
    pub(crate) fn site_customize(&self) -> Option<String> {
        let project = serde_json::Value::from(self.directory.as_deref()?);
        Some(SITE_CUSTOMIZE.replacen("PROJECT = \"\"", &format!("PROJECT = {project}"), 1))
    }

    /// Runs the script that is in `folder`.
    ///
    /// `exec -c` also clears variables whose names bash cannot unset, and the here-document keeps values out of
    /// process arguments. The call's marker is carried across, since that is how stray processes are found.
    pub(crate) fn script(&self, folder: &str) -> String {
        let inherited = self.variables.get("PYTHONPATH").map(String::as_str);
        let python_path: Vec<&str> = [Some(folder), inherited].into_iter().flatten().collect();
        format!(
            "exec -c \"$BASH\" --noprofile --norc -s \"$TOOLYARD_CALL\" <<'END_OF_LAUNCH'\n\
             {}export TOOLYARD_CALL=$1 PYTHONPATH={}\nexec \"$python\" {} </dev/null\nEND_OF_LAUNCH\n",
            self.preamble(folder),
            quote(python_path.join(":")),
            quote(format!("{folder}/{SCRIPT_FILE}")),
        )
    }

    /// Runs the relay for `folder`. Any Python 3 will do for that, so it avoids a version manager's slow shim.
    pub(crate) fn relay(&self, folder: &str) -> String {
        format!(
            "unset VIRTUAL_ENV CONDA_PREFIX\n{}\
             [[ $python = */shims/* && -x /usr/bin/python3 ]] && python=/usr/bin/python3\n\"$python\" -I -S -c {} {}\n",
            self.preamble(folder),
            quote(RELAY),
            quote(format!("{folder}/socket")),
        )
    }

    fn preamble(&self, folder: &str) -> String {
        let directory = quote(self.directory.clone().unwrap_or_else(|| format!("{folder}/{WORK_FOLDER}")));
        let exports: Vec<String> =
            self.variables.iter().map(|(name, value)| quote(format!("{name}={value}"))).collect();
        // Bash reads a here-document a byte at a time.
        let find_python = FIND_PYTHON.lines().filter(|line| !line.starts_with('#')).map(str::trim_start);
        format!(
            "cd -- {directory} 2>/dev/null || {{ echo 'Cannot enter the directory' {directory}. \
             'Change to one that exists, then run the script again.' >&2; exit 126; }}\n\
             unset OLDPWD; export {}\nlogin_path={}\n{}\n",
            exports.join(" "),
            quote(&self.login_path),
            find_python.collect::<Vec<_>>().join("\n"),
        )
    }
}
