//! The bash that starts Python. Nothing here runs anything.

use std::collections::BTreeMap;

use toolyard_environments::{Shell, compact_script, quote};

use crate::scrub;
use crate::settings::Mode;

/// The script's file. Its folder is first on Python's path, so the name must not hide one of the project's modules.
const SCRIPT_FILE: &str = "toolyard_script.py";
/// Where a script runs in strict mode.
pub(crate) const WORK_FOLDER: &str = "work";

const FIND_PYTHON: &str = include_str!("sandbox/find_python.sh");
const SITE_CUSTOMIZE: &str = include_str!("sandbox/sitecustomize.py");
const RELAY: &str = include_str!("sandbox/relay.py");
/// Makes Python write its output before a kill can lose it, in UTF-8 whatever the locale and the file names, and keeps
/// `__pycache__` out of the project.
const PYTHON_VARIABLES: [(&str, &str); 4] = [
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONIOENCODING", "utf-8:backslashreplace"),
    ("PYTHONUTF8", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
];
/// The variables through which a project's packages reach Python. Strict mode drops them.
const PROJECT_PREFIXES: [&str; 3] = ["VIRTUAL_ENV", "CONDA", "PYTHONPATH"];

/// A file for the script's private folder.
pub(crate) struct File {
    pub(crate) name: &'static str,
    pub(crate) text: String,
}

/// Where a script runs, and with which variables.
pub(crate) struct Launch {
    /// The project's directory. Without one, the script runs in [`WORK_FOLDER`] of its private folder.
    directory: Option<String>,
    variables: BTreeMap<String, String>,
    login_path: String,
}

impl Launch {
    pub(crate) fn new(shell: &Shell, mode: Mode, passed_through: &[String]) -> Self {
        let mut variables = BTreeMap::new();
        for name in shell.variable_names() {
            if scrub::is_visible(&name, passed_through)
                && let Some(value) = shell.variable(&name)
            {
                variables.insert(name, value);
            }
        }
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

    /// The variables that the script will see.
    pub(crate) fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// The files of the private folder: the script, its `hermes_tools`, and what lets it import from a project.
    pub(crate) fn files(&self, code: &str, hermes_tools: String) -> Vec<File> {
        let mut files =
            vec![File { name: "hermes_tools.py", text: hermes_tools }, File { name: SCRIPT_FILE, text: code.into() }];
        if let Some(directory) = &self.directory {
            // A JSON string is also a Python one.
            let project = serde_json::Value::from(directory.as_str());
            let text = SITE_CUSTOMIZE.replacen("PROJECT = \"\"", &format!("PROJECT = {project}"), 1);
            files.push(File { name: "sitecustomize.py", text });
        }
        files
    }

    /// The bash that runs the script in `folder`.
    ///
    /// It starts a second bash with `exec -c`, which also clears the variables whose names bash cannot unset. That bash
    /// reads a here-document, which keeps values out of process arguments. `TOOLYARD_CALL` is carried across, since it
    /// marks the processes that are to be killed with the script.
    pub(crate) fn script(&self, folder: &str) -> String {
        let python_path = match self.variables.get("PYTHONPATH") {
            Some(inherited) => quote(format!("{folder}:{inherited}")),
            None => quote(folder),
        };
        let script = quote(format!("{folder}/{SCRIPT_FILE}"));
        let lines = [
            r#"exec -c "$BASH" --noprofile --norc -s "$TOOLYARD_CALL" <<'END_OF_LAUNCH'"#,
            &self.preparation(folder),
            &format!("export TOOLYARD_CALL=$1 PYTHONPATH={python_path}"),
            &format!(r#"exec "$python" {script} </dev/null"#),
            "END_OF_LAUNCH\n",
        ];
        lines.join("\n")
    }

    /// The bash that runs the relay for `folder`. Any Python 3 will do, so it avoids a version manager's slow shim.
    pub(crate) fn relay(&self, folder: &str) -> String {
        let socket = quote(format!("{folder}/socket"));
        let lines = [
            "unset VIRTUAL_ENV CONDA_PREFIX",
            &self.preparation(folder),
            "[[ $python = */shims/* && -x /usr/bin/python3 ]] && python=/usr/bin/python3",
            &format!("\"$python\" -I -S -c {} {socket}\n", quote(RELAY)),
        ];
        lines.join("\n")
    }

    /// The bash that enters the script's directory, exports its variables, and sets `python`.
    fn preparation(&self, folder: &str) -> String {
        let directory = quote(self.directory.clone().unwrap_or_else(|| format!("{folder}/{WORK_FOLDER}")));
        let advice = "'Change to one that exists, then run the script again.'";
        let complaint = format!("echo 'Cannot enter the directory' {directory}. {advice} >&2");
        let exports: Vec<String> =
            self.variables.iter().map(|(name, value)| quote(format!("{name}={value}"))).collect();
        let lines = [
            &format!("cd -- {directory} 2>/dev/null || {{ {complaint}; exit 126; }}"),
            "unset OLDPWD",
            &format!("export {}", exports.join(" ")),
            &format!("login_path={}", quote(&self.login_path)),
            &compact_script(FIND_PYTHON),
        ];
        lines.join("\n")
    }
}
