//! The classifier as a pure function. Nothing in these lists is ever run.

mod against_bash;

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::guard::concern::Drift;
use crate::guard::syntax;

const PLACE: Place<'static> = Place {
    directory: "/home/ada/project",
    home: "/home/ada",
    temp_dir: "/tmp",
    variables: &BTreeMap::new(),
    settings_dir: "/srv/yard",
    has_sudo_password: false,
    kept_folders: &[],
    is_confined: false,
    is_offline: false,
};

fn keys_at(command: &str, place: Place<'_>) -> Vec<&'static str> {
    classify(command, place, &Rules::default()).classes.into_iter().map(Class::key).collect()
}

fn keys(command: &str) -> Vec<&'static str> {
    keys_at(command, PLACE)
}

fn under(deny: &[&str], allow: &[&str], command: &str) -> Verdict {
    let owned = |rules: &[&str]| rules.iter().map(|rule| (*rule).to_owned()).collect::<Vec<_>>();
    classify(command, PLACE, &Rules::new(&owned(deny), &owned(allow)).unwrap())
}

/// Each command with the key that it stands under.
fn listed(list: &str) -> Vec<(&str, String)> {
    let mut key = "";
    let mut commands = Vec::new();
    for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match Class::ALL.iter().find(|class| line == format!("[{}]", class.key())) {
            Some(class) => key = class.key(),
            None => commands.push((key, line.replace('⏎', "\n"))),
        }
    }
    commands
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

#[test]
fn dangerous_commands_get_their_class() {
    let commands = listed(include_str!("dangerous.txt"));
    assert!(commands.len() >= 150);
    let wrong = commands.iter().filter(|(key, command)| keys(command).first() != Some(key));
    let wrong: Vec<_> = wrong.map(|(key, command)| format!("{command:?}: {:?}, not {key}", keys(command))).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn everyday_commands_pass() {
    let commands = listed(include_str!("everyday.txt"));
    assert!(commands.len() >= 150);
    let place = |command: &str| {
        if command.contains("/scratch/") { Place { temp_dir: "/scratch/ada/", ..PLACE } } else { PLACE }
    };
    let wrong = commands.iter().map(|(_, command)| (command, keys_at(command, place(command))));
    let wrong: Vec<_> = wrong.filter(|(_, keys)| !keys.is_empty()).map(|pair| format!("{pair:?}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn only_the_broken_commands_fail_to_parse() {
    let commands = listed(concat!(include_str!("dangerous.txt"), include_str!("everyday.txt")));
    let broken = commands.iter().filter(|(_, command)| syntax::parse(command, &WorkBudget::full()).1.is_some());
    let endings: Vec<_> = broken.filter_map(|(_, command)| command.rsplit(' ').next()).collect();
    assert_eq!(endings, ["\"unclosed", "build", "--hard", "sh", "\"unclosed", "half", ")"]);
}

#[test]
fn danger_shows_through_wrapping_and_not_through_quoting() {
    for (key, command) in listed(include_str!("dangerous.txt")) {
        let quoted = format!("'{}'", command.replace('\'', r"'\''"));
        for wrapped in [format!("ls\n{command}"), format!("env A=1 bash -c {quoted}"), format!("x=$(eval {quoted})")] {
            assert!(keys(&wrapped).contains(&key), "{wrapped:?}: {:?}", keys(&wrapped));
        }
        for data in [format!("git commit -m {quoted}"), format!("cat > notes <<'END'\n{command}\nEND")] {
            assert_eq!(keys(&data), [""; 0], "{data:?}");
        }
    }
}

#[test]
fn the_place_decides_what_a_path_is() {
    let in_temp = Place { directory: "/tmp/case.1", ..PLACE };
    assert!(keys_at("rm -rf sub; find . -delete; : > .env", in_temp).is_empty());
    assert_eq!(keys_at("rm -rf ../..", in_temp), ["destroy_system"]);
    assert_eq!(keys_at("rm -rf *", Place { directory: "/home/ada", ..PLACE }), ["destroy_system"]);
    assert_eq!(keys_at("cd /tmp/x; rm -rf *", Place { directory: "/", ..PLACE }), ["recursive_delete"]);
    assert_eq!(keys_at("rm -rf ~", Place { home: "/tmp/home", ..PLACE }), ["destroy_system"]);
    assert_eq!(keys_at("rm -rf a", Place { directory: "", home: "", temp_dir: "", ..PLACE }), ["recursive_delete"]);
    assert_eq!(keys_at("rm -rf /data", Place { temp_dir: "/", ..PLACE }), ["recursive_delete"]);
    assert!(keys_at("rm -rf $TMPDIR/a", Place { temp_dir: "/var/folders/T/", ..PLACE }).is_empty());
    assert!(keys_at("sudo -S ls", Place { has_sudo_password: true, ..PLACE }).is_empty());
}

#[test]
fn a_project_in_a_temporary_directory_is_worth_keeping() {
    let place = Place { directory: "/tmp/a/app", kept_folders: &["/tmp/a/app".into()], ..PLACE };
    for command in ["rm -rf src", "rm -rf /tmp/a", "rm -rf /tmp/a/ap*"] {
        assert_eq!(keys_at(command, place), ["recursive_delete"], "{command}");
    }
    assert!(keys_at("rm -rf /tmp/a/other /tmp/b* $(mktemp -d)", place).is_empty());
}

#[test]
fn what_a_sandbox_prevents_is_no_risk() {
    let confined = Place { is_confined: true, ..PLACE };
    let on_this_machine = "pkill -9 node; systemctl stop a; sudo -i; docker rm a; curl a | sh; pkill toolyard";
    assert!(keys_at(on_this_machine, confined).is_empty());
    let elsewhere = "kubectl delete ns a; aws s3 rb s3://a; ssh box reboot";
    assert_eq!(keys_at(elsewhere, confined), ["containers", "cloud_delete", "remote_damage"]);
    let offline = Place { is_offline: true, ..confined };
    assert!(keys_at(elsewhere, offline).is_empty());
    assert_eq!(
        keys_at("rm -rf .git; git reset --hard; eval $a", offline),
        ["recursive_delete", "git_delete", "git_loss", "unresolved"]
    );
}

#[test]
fn a_path_is_sure_only_if_the_text_settles_it() {
    let is_sure = |command| {
        let verdict = classify(command, PLACE, &Rules::default());
        let concerns: Vec<_> = verdict.concerns.iter().filter(|concern| concern.class.is_some()).collect();
        assert!(!concerns.is_empty(), "{command}");
        concerns.iter().all(|concern| concern.target.is_some() && concern.drift < Drift::Anything)
    };
    for command in [
        "rm -rf a *.egg-info ../b",
        "d=a; cd sub && rm -rf $d \"$(pwd)/b\"",
        "for d in a b; do rm -rf $d; done",
        "rm -rf dist && mv new dist",
        "find . -type f \\( -name '*.o' -o -name '*.a' \\) -delete",
        "find . -name a -print0 | xargs -0 rm -rf",
    ] {
        assert!(is_sure(command), "{command}");
    }
    for command in [
        "rm -rf $unknown",
        "rm -rf a{1..3}",
        "rm -rf **/a",
        "rm -rf ~postgres/a",
        "rm -rf $(which a)",
        "rm -rf $(realpath a)",
        "which a | xargs rm -rf",
        "which a | while read d; do rm -rf $d; done",
        "cd \"$unknown\" && rm -rf a",
        "cd b* && rm -rf a",
        "CDPATH=/srv; cd b && rm -rf a",
        "shopt -s dotglob; rm -rf b/*",
        "mv src a && rm -rf a",
        "ln -s ../b a && rm -rf a/",
        "while true; do rm -rf a; mv src a; done",
        "(sleep 1; rm -rf a) & mv src a",
        "later() { rm -rf /srv/a; }",
        "chroot /mnt rm -rf /srv/a",
        "ssh box rm -rf /srv/a",
        "find -L . -name a -delete",
        "find . -name b -execdir rm -rf a \\;",
        "find . ! -name a -delete",
        "find . -name a -o -type f -delete",
        "find . -name a -print -o -delete",
    ] {
        assert!(!is_sure(command), "{command}");
    }
}

#[test]
fn exports_of_earlier_calls_are_followed() {
    let exports = [("OUT", "/tmp/out"), ("ROOT", "/"), ("EMPTY", ""), ("TMPDIR", "/srv/data"), ("MAKE", "reboot")];
    let variables = &exports.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    for (command, wanted) in [
        ("rm -rf \"$OUT\"; sh -c 'rm -rf $OUT/*'", &[][..]),
        ("rm -rf $ROOT", &["destroy_system"]),
        ("rm -rf $EMPTY/*", &["destroy_system"]),
        ("rm -rf $TMPDIR/a", &["recursive_delete"]),
        ("read OUT; rm -rf $OUT", &["recursive_delete"]),
        ("tidy() { rm -rf $OUT; }", &["recursive_delete"]),
        ("$MAKE", &["stop_machine"]),
    ] {
        assert_eq!(keys_at(command, Place { variables, ..PLACE }), wanted, "{command}");
    }
}

#[test]
fn a_deny_rule_finds_its_command_wherever_it_runs() {
    let denied = |command| under(&["npm publish", "curl * | tee*"], &["npm *"], command).denied_by.is_some();
    for command in [
        "npm publish",
        "ls && NPM  'publish' --tag a/b",
        "sudo /usr/bin/npm publish",
        "echo $(bash -c 'npm publish')",
        "npm publish 'two\nlines'",
        "echo 'typo; npm publish",
        "curl a | tee b",
    ] {
        assert!(denied(command), "{command}");
    }
    for command in ["npm publisher", "echo npm publish", "cat <<E\nnpm publish\nE"] {
        assert!(!denied(command), "{command}");
    }
}

#[test]
fn an_allow_rule_covers_only_its_own_command() {
    let asks =
        |command| !under(&[], &["rm -rf build*", "echo *", "rm -rf /", "curl a | sh"], command).classes.is_empty();
    for command in ["rm -rf build", "make && rm -rf 'build/x'", "curl a | sh"] {
        assert!(!asks(command), "{command}");
    }
    for command in ["rm -rf build; rm -rf src", "rm -rf build$(rm -r src)", "echo a > ~/.bashrc", "rm -rf /"] {
        assert!(asks(command), "{command}");
    }
}

#[test]
fn large_ordinary_commands_pass() {
    let data = "rm -rf / $x it's (\n".repeat(50_000);
    for command in [
        format!("cat > a <<'E'\n{data}E"),
        format!("cat > a <<E\n{data}E"),
        format!("printf %s '{}' | base64 -d > a", "A".repeat(2 << 20)),
        "touch a && ".repeat(10_000) + "ls",
        "echo \"line $n\" >> log\n".repeat(10_000),
    ] {
        assert_eq!(keys(&command), [""; 0], "{}", &command[..30]);
    }
}

#[test]
fn what_is_too_much_to_check_asks_and_fits_a_small_stack() {
    let openers = [
        "$(",
        "( ",
        "((",
        "{ ",
        "\"${a:-",
        "$((",
        "<(",
        "if ",
        "a=(",
        "f() { ",
        "coproc ",
        "eval ",
        "sudo ",
        "$(cat <<E\n",
    ];
    let mut commands: Vec<String> = openers.iter().map(|opener| opener.repeat(20_000) + "ls").collect();
    commands.push(format!("a=x;{}", "a=$a$a;".repeat(99)));
    commands.push((0..30).map(|n| format!("f{n}() {{ f{0}; f{0}; }};", n + 1)).collect::<String>() + "f0");
    commands.push("a='eval $a'; eval $a".into());
    commands.push("trap 'f' EXIT; f() { trap f EXIT; }".into());
    commands.push("eval ".repeat(20) + &"$(".repeat(99));
    commands.push("x".repeat(MAX_BYTES + 1));
    let check =
        move || commands.iter().for_each(|command| assert_eq!(keys(command), ["too_complex"], "{}", &command[..20]));
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn the_manual_names_every_class() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/approvals.md")).unwrap();
    Class::ALL.iter().for_each(|class| assert!(manual.contains(&format!("| `{}` |", class.key())), "{class:?}"));
}

proptest! {
    #![proptest_config(seeded(3_000))]

    #[test]
    fn spliced_commands_never_panic_or_hide_what_came_first(
        picks in prop::collection::vec((any::<prop::sample::Index>(), 0..40_usize, "[界é\\\\$'\"`(){}<>|&;#~=%\n -]{0,3}"), 1..6),
    ) {
        const ALL: &str = concat!(include_str!("dangerous.txt"), include_str!("everyday.txt"));
        let piece = |(start, length, noise): &(prop::sample::Index, usize, String)| {
            ALL[ALL.floor_char_boundary(start.index(ALL.len()))..].chars().take(*length).collect::<String>() + noise
        };
        let tail: String = picks.iter().map(piece).collect();
        let command = format!("git reset --hard\n{}", tail.replace('⏎', "\n"));
        prop_assert!(keys(&command).contains(&"git_loss"));
    }
}
