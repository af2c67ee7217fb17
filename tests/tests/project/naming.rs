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
