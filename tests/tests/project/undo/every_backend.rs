//! The property of undo: after any mix of an agent's work and a person's, undoing everything leaves exactly the
//! person's changes, and redo restores the rest.
//!
//! The person does everything twice, in the project and in a twin of it that no agent touches. The two share some
//! files, in which they have alternate lines, and each has a folder to do anything in.
//! `TOOLYARD_UNDO_SEEDS` sets the number of cases.

use std::fs;

use fastrand::Rng;
use serde_json::json;

use super::helpers::{by_hand, picture, refused, wait_for_trace};
use crate::rig::{Rig, Server};

const DEFAULT_SEEDS: u64 = 4;
const STEPS: usize = 30;
const SHARED_FILES: [&str; 3] = ["shared.txt", "src/crlf.txt", "src/no final newline.txt"];
const LINES_EACH: usize = 4;
const NAMES: [&str; 7] = ["one", "two", "-dash", "sp ace é", "one/in", "two/deep", "two/deep/er"];

#[test]
fn undoing_everything_leaves_the_persons_changes_and_redo_restores_the_rest() {
    // Each case needs sandboxes of its own, and the matrix repeats this test on every backend.
    let usual = if std::env::var_os("TOOLYARD_TEST_FIXTURE").is_some() { 1 } else { DEFAULT_SEEDS };
    let seeds = std::env::var("TOOLYARD_UNDO_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        Case::new(seed).run();
    }
}

struct Case {
    seed: u64,
    random: Rng,
    rig: Rig,
    /// Makes each piece of content differ from all others.
    serial: u32,
    /// What has been done, for the message of a failure.
    story: Vec<String>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let rig = Rig::on_backend();
        let lines: Vec<String> =
            (0..LINES_EACH).flat_map(|n| [format!("agent{n}=0;"), format!("person{n}=0;")]).collect();
        let contents = [lines.join("\n") + "\n", lines.join("\r\n") + "\r\n", lines.join("\n")];
        for (name, content) in SHARED_FILES.iter().zip(contents) {
            rig.write(name, content);
        }
        for name in ["agent/one/in", "agent/two/deep/er", "agent/-dash", "person/one/in"] {
            rig.write(name, format!("{name}\n"));
        }
        by_hand(&rig.project(), "cp -a . ../twin");
        Self { seed, random: Rng::with_seed(seed), rig, serial: 0, story: Vec::new() }
    }

    fn run(mut self) {
        let mut server = self.rig.serve();
        server.shell("echo first > agent/first");
        for _ in 0..STEPS {
            match self.random.usize(..20) {
                0..7 => self.person_acts(),
                7..19 => self.agent_acts(&mut server),
                _ => server = self.crash(server),
            }
        }
        // The even cases undo beside a running server, and the odd ones after it has gone.
        let _running = self.seed.is_multiple_of(2).then_some(server);
        let together = picture(&self.rig.project());
        let story = format!("seed {}:\n{}", self.seed, self.story.join("\n"));

        let undos = if self.seed % 4 < 2 { self.undo_at_once() } else { self.undo_one_by_one() };
        assert_eq!(picture(&self.rig.project()), picture(&self.rig.beside("twin")), "{story}");
        assert!(refused(&self.rig, &["undo"]).contains("nothing to undo"), "{story}");
        for _ in 0..undos {
            self.rig.succeed(&["redo"]);
        }
        assert_eq!(picture(&self.rig.project()), together, "{story}");
    }

    /// Returns the number of undos.
    fn undo_at_once(&self) -> usize {
        self.rig.succeed(&["undo", "--since", "1"]);
        1
    }

    fn undo_one_by_one(&self) -> usize {
        std::iter::repeat_with(|| self.rig.run(&["undo"])).take_while(|output| output.status.success()).count()
    }

    fn person_acts(&mut self) {
        let command = if self.random.bool() { self.change_of_line("person") } else { self.anything_in("person") };
        by_hand(&self.rig.project(), &command);
        by_hand(&self.rig.beside("twin"), &command);
        self.story.push(format!("person: {command}"));
    }

    fn agent_acts(&mut self, server: &mut Server) {
        let serial = self.next_serial();
        let (tool, arguments) = match self.random.usize(..8) {
            0 | 1 => ("terminal", json!({"command": self.change_of_line("agent")})),
            2 => {
                let slot = format!("agent{}=", self.random.usize(..LINES_EACH));
                let inserted = format!("added{serial}\n{slot}");
                ("patch", json!({"path": SHARED_FILES[0], "old_string": slot, "new_string": inserted}))
            }
            3 => ("write_file", json!({"path": format!("agent/new{serial}/file"), "content": format!("{serial}\n")})),
            4 => ("terminal", json!({"command": self.anything_in("agent"), "background": true})),
            _ => ("terminal", json!({"command": self.anything_in("agent")})),
        };
        self.story.push(format!("agent: {tool} {arguments}"));
        let result = server.call(tool, arguments);
        // An edit of a file that the person has changed since the agent's last one is refused, which is no matter.
        assert!(tool == "patch" || result["error"].is_null(), "{result}");
        if let Some(job) = result["session_id"].as_str() {
            assert_eq!(server.call("process", json!({"action": "wait", "session_id": job}))["exit_code"], 0);
        }
    }

    /// Kills the server, lets the person work while there is none, and starts another.
    fn crash(&mut self, mut server: Server) -> Server {
        // A command's work on a copy is not in the project before the command ends, so there is nothing to wait for.
        if !self.rig.variables.contains_key("TOOLYARD_TEST_FIXTURE") {
            let name = format!("agent/crash{}", self.next_serial());
            server.begin("terminal", json!({"command": format!("ln -s anywhere {name}; sleep 60")}));
            wait_for_trace(&self.rig, &name);
            assert!(fs::read_link(self.rig.project().join(name)).is_ok());
        }
        server.crash();
        self.story.push("crash".into());
        self.person_acts();
        self.rig.serve()
    }

    /// A command that gives one of somebody's lines in a shared file a new value.
    fn change_of_line(&mut self, owner: &str) -> String {
        let file = self.random.choice(SHARED_FILES).unwrap();
        let slot = format!("{owner}{}", self.random.usize(..LINES_EACH));
        format!("sed -i 's/^{slot}=[0-9]*;/{slot}={};/' '{file}'", self.next_serial())
    }

    /// A command that does a few things in a folder. It succeeds even where some of them make no sense.
    fn anything_in(&mut self, folder: &str) -> String {
        let mut steps = Vec::new();
        for _ in 0..self.random.usize(1..=3) {
            let [path, other] = [(); 2].map(|()| format!("'{folder}/{}'", self.random.choice(NAMES).unwrap()));
            let serial = self.next_serial();
            steps.push(match self.random.usize(..9) {
                0 => format!("echo {serial} >> {path}"),
                1 => format!("rm -rf {path}; printf '\\0\\377{serial}' > {path}"),
                2 => format!("rm -rf {path}"),
                3 => format!("mv {path} {other}"),
                4 => format!("test -f {path} && chmod 755 {path}"),
                5 => format!("rm -rf {path}; ln -s missing/{serial} {path}"),
                6 => format!("rm -f {path}; mkdir -p {path}"),
                7 => format!("test -e {other} || cp -R {path} {other}"),
                _ => format!("test -f {path} && : > {path}"),
            });
        }
        format!("{{ {}; }} 2>/dev/null; true", steps.join("; "))
    }

    fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }
}
