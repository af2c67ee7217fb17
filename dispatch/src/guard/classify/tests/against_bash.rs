//! Bash is the judge of the parser. It sees only scripts made of the harmless pieces below, with no program on its `PATH`.

use std::process::Command;

use super::*;

/// `@` is a command that runs.
const RUNNING: &[&str] = &[
    "@\n: x",
    ": a#b; @",
    ": | : | :\n@\n: >/dev/null",
    "true && { @\n}",
    "false || ( @\n)",
    "if :; then @\nfi",
    "if false; then :; elif :; then @\nelse :; fi",
    "for i in 1; do @\ndone",
    "for ((i = 0; i < 1; i++)) do @\ndone",
    "until @\ndo break; done",
    "case a in b) ;; (a|c) @\n;; esac",
    ": $( @\n)",
    ": \"it's $( @\n) \\\" \"",
    ": ${unset:-$( @\n)}",
    ": \"${PWD#$( @\n)}\"",
    ": $(( 1 << 2 )) $(( 0 $( @\n) ))",
    "[[ a < b && -z $( @\n) ]]",
    "x=( a $( @\n) )",
    ": <<< \"$( @\n)\"",
    ": <<A <<'B'\n'\nA\n\"\nB\n@",
    ": <<-E\n\t(\n\tE\n@",
    ": $'\\'' \\' \"'\"; @",
    ": # it's \\\n@",
    "! { @\n}",
    "time { @\n}",
];
/// `@` is text.
const INERT: &[&str] =
    &[": '@'", ": \"\\$(@)\"", ": # @", ": <<'Q'\n$(@)\nQ", ": <<Q\nQx\n Q\n@\nQ", ": \\\n@", ": $'\\'; @'"];
const LIVE: &[&str] =
    &["@", "\\@", "A=1 @ b", ">/dev/null @", ": `@`", ": <<Q\n  $(@)\nQ", ": <<Q\n'`@`'\nQ", "eval '@'"];

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_command_is_seen_exactly_when_bash_runs_it(
        core in prop::sample::select([LIVE, INERT].concat()),
        layers in prop::collection::vec(prop::sample::select(RUNNING), 0..4),
    ) {
        let script = layers.iter().fold(core.replace('@', "marker"), |inner, layer| layer.replace('@', &inner));
        let prelude = "PATH=/nonexistent; exec 9>&1; marker() { echo ran >&9; }\n";
        let bash = Command::new("bash").args(["-c", &format!("{prelude}{script}")]).env_remove("BASH_ENV").output().unwrap();
        prop_assume!(!String::from_utf8_lossy(&bash.stderr).contains("syntax error"));
        let verdict = under(&["marker"], &[], &script);
        prop_assert!(syntax::parse(&script, &WorkBudget::full()).1.is_none(), "{script}");
        prop_assert_eq!(verdict.denied_by.is_some(), !bash.stdout.is_empty(), "{}", script);
    }
}
