//! Seeded changes on both sides, compared with the same changes in a plain folder.

use std::fs;
use std::os::unix::fs::symlink;

use toolyard_tests::program;

use super::elsewhere::{Agent, contents, person};
use crate::rig::Rig;

/// Bash words for paths, few so that they meet: each is a file, a link and a folder in turn.
const PATHS: [&str; 8] = ["a", "b", "a/a", "b/'x y'", "./-n", "$'new\\nline'", "$'\\xff[*'", "a/a/$'\\n'"];
/// The set-up gives these the same size and time, so only the time of the last change of status tells them apart.
const START: &str = "echo 1 >twin1; echo 2 >twin2; touch -d @1000000000 twin1 twin2; mkdir a b; echo 3 >a/a";

fn change(random: &mut fastrand::Rng) -> String {
    let one = PATHS[random.usize(..PATHS.len())];
    let other = PATHS[random.usize(..PATHS.len())];
    let digit = random.u8(..10);
    let command = match random.u8(..13) {
        0 | 1 => format!("echo {digit} >{one}"),
        2 => format!("printf '\\0\\377{digit}' >>{one}"),
        3 => format!("rm -rf {one}"),
        4 => format!("rm -rf {one}; mkdir -p {one}"),
        5 => format!("rm -rf {one}; mkdir -p {one}/deep; echo {digit} >{one}/deep/file"),
        6 => format!("mv {one} spare; mv {other} {one}; mv spare {other}"),
        7 => format!("rm -rf {one}; ln -s ./nowhere//{digit} {one}"),
        8 => format!("[ -L {one} ] || chmod 7{}0 {one}", random.u8(..8)),
        9 => "cp -p twin1 spare1; cp -p twin2 twin1; cp -p spare1 twin2; rm spare1".to_owned(),
        10 => format!("cp -pRP {one} copied; rm -rf {other}; mv copied {other}"),
        11 => format!("[ -f {one} ] && : >{one}"),
        _ => format!("echo {digit} >{one}; touch -d @1000000000 {one}"),
    };
    format!("umask 022; {{ {command}; }} 2>/dev/null; true")
}

fn both_sides_end_like_a_plain_folder(seed: u64, rounds: usize, rig: &Rig, start: impl Fn() -> Agent) {
    let plain = rig.beside("plain");
    fs::create_dir(&plain).unwrap();
    person(&plain, START);
    person(&rig.project(), START);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut agent = start();
    let copy = agent.folder();
    let mut story = Vec::new();
    for _ in 0..rounds {
        if random.u8(..3) == 0 {
            let own = change(&mut random);
            person(&rig.project(), &own);
            person(&plain, &own);
            story.push(format!("person: {own}"));
        }
        if random.u8(..15) == 0 {
            drop(agent);
            agent = start();
        }
        let command = [change(&mut random), change(&mut random)].join("; ");
        let note = agent.note_after(&command);
        person(&plain, &command);
        story.push(format!("agent: {command}"));
        assert_eq!(contents(&copy), contents(&plain), "the copy, with seed {seed}: {note} {story:#?}");
        assert_eq!(contents(&rig.project()), contents(&plain), "the host, with seed {seed}: {note} {story:#?}");
        assert_eq!(note, "", "with seed {seed}: {story:#?}");
    }
}

/// `TOOLYARD_TEST_SEEDS` asks for more runs.
#[test]
fn changes_on_either_side_arrive_exactly() {
    let seeds = std::env::var("TOOLYARD_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let rig = Rig::local();
        both_sides_end_like_a_plain_folder(seed, 40, &rig, || Agent::start(&rig));
    }
}

#[test]
fn the_far_end_needs_only_bash_and_busybox_without_tar() {
    let (Some(busybox), Some(bash), Some(_)) = (program("busybox"), program("bash"), program("bwrap")) else { return };
    let rig = Rig::local();
    let programs = rig.beside("bin");
    fs::create_dir(&programs).unwrap();
    fs::copy(busybox, programs.join("busybox")).unwrap();
    fs::copy(bash, programs.join("bash")).unwrap();
    for name in person(&programs, "./busybox --list").lines().filter(|name| !matches!(*name, "tar" | "gzip")) {
        symlink("busybox", programs.join(name)).ok();
    }
    let wrapper = ["bwrap", "--dev-bind", "/", "/", "--bind", programs.to_str().unwrap(), "/usr/bin"];
    let start = || Agent::start_through(&rig, wrapper.map(String::from).into());
    both_sides_end_like_a_plain_folder(7, 25, &rig, start);
    assert_eq!(start().shell("type -P tar; readlink /usr/bin/find"), "busybox");
}

#[test]
fn files_larger_than_one_piece_go_both_ways() {
    let rig = Rig::local();
    person(&rig.project(), "head -c 17000000 /dev/zero >large; echo end >>large");
    Agent::start(&rig).shell("{ echo start; cat large; } >larger");
    person(&rig.project(), "{ echo start; cat large; } | cmp - larger");
}
