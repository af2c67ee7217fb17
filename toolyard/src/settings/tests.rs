use std::collections::BTreeMap;

use toolyard_dispatch::guard::{self, ApprovalMode, CronMode};
use toolyard_registry::ResultFormat;
use toolyard_toolsets::{SearchMode, SearchSettings};

use super::layers::Layers;
use super::sections::{OutputSettings, Settings};

fn layers(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Layers, String> {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("config.toml"), file).unwrap();
    let variables: BTreeMap<_, _> = variables.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
    Layers::read(None, home.path(), &variables).map_err(|refusal| refusal.to_string())
}

fn load(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Settings, String> {
    layers(file, variables)?.settings().map_err(|refusal| refusal.to_string())
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let file = "[terminal]\nbackend = 'ssh'\ntimeout = 1\nssh_user = 'file'\n";
    let mut layers = layers(file, &[("TERMINAL_TIMEOUT", "2"), ("TERMINAL_ENV", "docker")]).unwrap();
    layers.set("--backend", "terminal.backend", "local");
    let terminal = layers.settings().unwrap().terminal;
    assert_eq!((&*terminal.backend, terminal.timeout, terminal.ssh_user.as_deref()), ("local", 2, Some("file")));
}

#[test]
fn a_variable_takes_the_type_of_its_key() {
    let variables = [
        ("TERMINAL_SSH_USER", "1000"),
        ("TERMINAL_SSH_PORT", " 2222"),
        ("TERMINAL_SSH_HOST", ""),
        ("TERMINAL_CONTAINER_CPU", "0.5"),
        ("TERMINAL_DOCKER_NETWORK", "No"),
        ("TERMINAL_DOCKER_RUN_AS_HOST_USER", "1"),
        ("TERMINAL_DOCKER_VOLUMES", r#"["/a,b:/c"]"#),
        ("TERMINAL_DOCKER_ENV", r#"{"A": "1"}"#),
        ("TERMINAL_EMULATOR", "of another program"),
        ("TOOLYARD_TOOLSETS", "file, terminal"),
        ("TOOLYARD_YOLO_MODE", "true"),
    ];
    let settings = load("", &variables).unwrap();
    let wanted = "toolsets = ['file', 'terminal']\n[terminal]\nssh_user = '1000'\nssh_port = 2222\ncontainer_cpu = 0.5\n\
        docker_network = false\ndocker_run_as_host_user = true\ndocker_volumes = ['/a,b:/c']\ndocker_env = { A = '1' }";
    let wanted = Settings::from_toml(wanted).unwrap();
    assert_eq!((settings.terminal, settings.toolsets), (wanted.terminal, wanted.toolsets));
    assert_eq!(settings.approvals.mode, ApprovalMode::Off);
}

#[test]
fn a_file_as_windows_saves_it_works() {
    let text = "\u{feff}version = 1\r\n[terminal]\r\ntimeout = 7 # é\r\n";
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes(), &little, &big] {
        assert_eq!(load(bytes, &[]).unwrap().terminal.timeout, 7);
    }
}

#[test]
fn what_is_wrong_in_a_file_is_named() {
    for (file, wanted) in [
        ("[terminal]\ntimout = 3", "config.toml: `terminal.timout` is not a setting. Did you mean `timeout`?"),
        ("[termnal]", "Did you mean `terminal`?"),
        ("ssh_host = 'a'", "It belongs under [terminal]."),
        ("[terminal]\ntoolsets = []", "It belongs at the top of the file"),
        ("[memory]", "In Hermes it sets up the agent"),
        ("[terminal]\ntimeout = 'soon'", "`terminal.timeout`: invalid type: string \"soon\", expected a whole number"),
        ("[terminal]\ntimeout = 0", "`terminal.timeout` is 0; use 1 to"),
        ("[terminal]\ndaemon_term_grace_seconds = -1", "`terminal.daemon_term_grace_seconds` is -1"),
        ("[terminal]\nyield_after = -1", "`terminal.yield_after` is -1"),
        ("[approvals]\nmode = 'never'", "`approvals.mode` cannot be `never`. The choices are: ask, deny, off."),
        ("[approvals]\nmode = 'smart'", "That mode of Hermes is `ask` here."),
        ("results = 'txt'", "`results` cannot be `txt`. Did you mean `text`? The choices are: json, text."),
        ("[custom_toolsets.mine]\ntool = []", "`custom_toolsets.mine.tool` is not a setting. Did you mean `tools`?"),
        ("[tools]\nzzzz = 1", "`tools.zzzz` is not a setting. The settings there are: tool_search."),
        ("toolsets = ['file', 3]", "`toolsets[1]`: invalid type: integer `3`, expected a string"),
        ("[tools.tool_search]\nenabled = 'maybe'", "`tools.tool_search.enabled`"),
        ("[custom_toolsets.all]", "custom_toolsets.all"),
        ("terminal = []", "`terminal` is a section"),
        ("version = 2", "`version` is 2, and this toolyard reads version 1"),
        ("\n[terminal", "not valid TOML at line 2, column 10"),
    ] {
        let refusal = load(file, &[("TERMINAL_CWD", "/")]).unwrap_err();
        assert!(refusal.contains(wanted), "{refusal}");
    }
    assert!(load(b"# \xe9", &[]).unwrap_err().contains("save it as UTF-8"));
    assert!(load("#".repeat(2 << 20), &[]).unwrap_err().contains("1 MiB"));
    assert!(load(format!("a = {}", "[".repeat(100_000)), &[]).unwrap_err().contains("not valid TOML"));
    assert!(!load("[delegation]\napi_key = made-up-key", &[]).unwrap_err().contains("made-up"));
}

#[cfg(feature = "mcp")]
#[test]
fn what_is_wrong_inside_an_optional_table_is_named() {
    for (file, wanted) in [
        ("[mcp_servers.a.oauth]\nclientid = 'x'", "is not a setting. Did you mean `client_id`?"),
        ("[mcp_servers.a]\ntransport = 'stdoi'", "cannot be `stdoi`. Did you mean `stdio`?"),
        ("[mcp_servers.a]\ntype = 'pigeon'", "`mcp_servers.a.type`: unknown variant `pigeon`"),
    ] {
        let refusal = load(file, &[]).unwrap_err();
        assert!(refusal.contains(wanted), "{refusal}");
    }
}

#[test]
fn a_wrong_variable_is_named() {
    for (name, text) in [
        ("TERMINAL_TIMEOUT", "-3"),
        ("TERMINAL_SSH_PORT", "70000"),
        ("TERMINAL_DOCKER_VOLUMES", "[\"a"),
        ("TERMINAL_DOCKER_NETWORK", "perhaps"),
        ("TOOLYARD_APPROVALS", "never"),
    ] {
        assert!(load("", &[(name, text)]).unwrap_err().starts_with(name), "{name}");
    }
    assert!(load("", &[("TOOLYARD_CONFIG", "absent.toml")]).unwrap_err().starts_with("absent.toml: cannot be read"));
}

#[test]
fn keys_of_hermes_that_do_nothing_here_are_accepted_and_noted() {
    let layers = layers("[terminal]\npersistent_shell = true", &[("TERMINAL_SSH_PERSISTENT", "true")]).unwrap();
    assert!(layers.settings().is_ok());
    let wanted = ["`terminal.persistent_shell`", "TERMINAL_SSH_PERSISTENT"];
    assert_eq!(layers.notes, wanted.map(|key| format!("{key} has no effect: shell state always persists")));
}

#[test]
fn the_builder_methods_set_what_the_file_sets() {
    let approvals = guard::Settings::default()
        .with_mode(ApprovalMode::Deny)
        .with_timeout(5.try_into().unwrap())
        .with_cron_mode(CronMode::Approve)
        .denying("npm publish");
    let built = Settings::default()
        .with_toolsets(["coding"])
        .without_toolsets(["web"])
        .with_results(ResultFormat::Text)
        .with_approvals(approvals)
        .with_tool_output(OutputSettings::default().with_max_bytes(700).with_max_lines(8).with_max_line_length(9))
        .with_tool_search(
            SearchSettings::default().with_mode(SearchMode::On).with_threshold(2.0, 300).with_limits(4, 6),
        );
    let file = "
        toolsets = ['coding']
        disabled_toolsets = ['web']
        results = 'text'
        approvals = { mode = 'deny', timeout = 5, cron_mode = 'approve', deny = ['npm publish'] }
        tool_output = { max_bytes = 700, max_lines = 8, max_line_length = 9 }
        [tools.tool_search]
        enabled = 'on'
        threshold_pct = 2.0
        context_tokens = 300
        search_default_limit = 4
        max_search_limit = 6
    ";
    assert_eq!(format!("{built:?}"), format!("{:?}", Settings::from_toml(file).unwrap()));
}
