//! The flag, the variable and the setting that name the project.

use std::fs;

use crate::rig::Rig;

const WHERE: [&str; 3] = ["call", "terminal", r#"{"command": "basename \"$PWD\""}"#];

#[test]
fn the_flag_beats_the_variable_which_beats_the_setting_and_cwd() {
    let mut rig = Rig::local();
    for name in ["home", "by-flag", "by-setting"] {
        fs::create_dir(rig.beside(name)).unwrap();
    }
    fs::write(rig.beside("home/config.toml"), "project = 'by-setting'\n[terminal]\ncwd = '/usr'").unwrap();
    assert!(rig.succeed(&[&WHERE[..], &["--project", "by-flag"]].concat()).contains("by-flag"));
    assert!(rig.succeed(&WHERE).contains("my app"));
    rig.variables.remove("TOOLYARD_PROJECT");
    assert!(rig.succeed(&WHERE).contains("by-setting"));
}

#[test]
fn a_project_that_is_no_folder_is_refused_by_name() {
    let rig = Rig::local();
    rig.write("file", "");
    for (project, complaint) in [("missing", "cannot be found"), ("my app/file", "is not a folder"), ("", "empty path")]
    {
        let output = rig.run(&[&WHERE[..], &["--project", project]].concat());
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{stderr}");
        assert!(stderr.contains(complaint) && stderr.contains("--project"), "{stderr}");
    }
}

#[test]
fn log_and_undo_mean_the_same_one_of_two_nested_projects() {
    let mut rig = Rig::local();
    rig.variables.remove("TOOLYARD_PROJECT");
    rig.write("inner/sub/file", "");
    for (project, name) in [("my app/inner", "by-inner"), ("my app", "by-outer")] {
        rig.succeed(&["call", "terminal", &format!(r#"{{"command": "touch {name}"}}"#), "--project", project]);
    }
    for (folder, name) in [("inner/sub", "by-inner"), ("", "by-outer")] {
        for command in ["log", "diff", "undo"] {
            let output = rig.program(&[command]).current_dir(rig.project().join(folder)).output().unwrap();
            let printed = String::from_utf8_lossy(&output.stdout);
            let named = ["by-inner", "by-outer"].into_iter().filter(|name| printed.contains(name));
            assert_eq!(Vec::from_iter(named), [name], "{command} in `{folder}`: {output:?}");
        }
    }
}
