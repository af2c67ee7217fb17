//! The check that a program written against the last release keeps working.
//!
//! Each part of the product is described as a list of facts, one to a line, such as a function's signature or a tool's
//! argument. `tests/released/` holds the facts of the release. The check fails if one of them no longer holds, and
//! allows new ones. An addition that would break a program, such as a variant of an exhaustive enum, changes a fact
//! that lists the whole, and so fails too.

mod api;
mod shapes;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use crate::{folders, process, suites};

/// The facts of each part: a crate by its name, or `program`.
type Parts = BTreeMap<String, BTreeSet<String>>;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// After a check that passes, record today's facts as released. Do this only when making a release.
    #[arg(long)]
    record: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let folder = folders::root().join("tests/released");
    let released = read_parts(&folder)?;
    ensure!(args.record || !released.is_empty(), "{} holds no facts", folder.display());

    let mut current = api::facts_by_crate()?;
    current.insert("program".into(), program_facts()?);

    let broken = broken_facts(&released, &current);
    for fact in &broken {
        eprintln!("error: no longer true of {fact}");
    }
    let checked: usize = released.values().map(BTreeSet::len).sum();
    println!("{checked} released facts checked, {} broken", broken.len());
    if args.record && broken.is_empty() {
        write_parts(&folder, &current)?;
    }
    Ok(process::verdict(broken.is_empty()))
}

/// The tools, arguments, result fields, flags and routes, as a client of the program sees them.
fn program_facts() -> Result<BTreeSet<String>> {
    let built = suites::build(&["released"])?;
    let mut script = Command::new("python3");
    script.arg("-B").arg(folders::acceptance_script("surface.py")).arg(built.program()?);
    Ok(process::output(&mut script)?.lines().map(str::to_owned).collect())
}

fn broken_facts(released: &Parts, current: &Parts) -> Vec<String> {
    let no_facts = BTreeSet::new();
    let mut broken = Vec::new();
    for (part, promised) in released {
        let holding = current.get(part).unwrap_or(&no_facts);
        broken.extend(promised.difference(holding).map(|fact| format!("{part}: {fact}")));
    }
    broken
}

fn read_parts(folder: &Path) -> Result<Parts> {
    let mut parts = Parts::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(part) = file_name.strip_suffix(".txt") {
            let facts = fs::read_to_string(&path)?.lines().map(str::to_owned).collect();
            parts.insert(part.to_owned(), facts);
        }
    }
    Ok(parts)
}

fn write_parts(folder: &Path, parts: &Parts) -> Result<()> {
    for (part, facts) in parts {
        let path: PathBuf = folder.join(format!("{part}.txt"));
        let text: String = facts.iter().map(|fact| format!("{fact}\n")).collect();
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A crate with one item of each kind that a release can promise.
    const RELEASE: &str = "
        pub fn open(path: &str) -> u32 { 0 }
        pub enum Ending { Exited { code: i32 }, Killed }
        #[non_exhaustive] pub enum Effect { Reads }
        pub struct Spec { pub image: String }
        #[derive(Clone)] pub struct Pool(u32);
        pub trait Backend { fn spawn(&self); }
    ";

    fn parts_of(source: &str) -> Parts {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("sample.rs"), source).unwrap();
        let mut rustdoc = Command::new(api::rustdoc_wrapper());
        rustdoc.args(api::JSON_FLAGS.split(' ')).args(["--edition", "2024", "sample.rs"]).current_dir(&folder);
        process::output(&mut rustdoc).unwrap();
        Parts::from([("sample".into(), api::facts_of(&folder.path().join("doc/sample.json")).unwrap())])
    }

    #[test]
    fn each_planted_break_is_caught() {
        let released = parts_of(RELEASE);
        let breaks = [
            ("pub fn open", "fn open", "sample::open"),
            ("path: &str", "path: String", "sample::open"),
            ("-> u32", "-> u64", "sample::open"),
            ("Killed }", "Killed, Lost }", "Ending"),
            ("code: i32", "code: i32, signal: i32", "Exited"),
            ("pub image: String", "pub image: String, user: String", "Spec"),
            ("pub struct Spec", "#[non_exhaustive] pub struct Spec", "Spec"),
            ("#[derive(Clone)]", "", "impl Clone"),
            ("Pool(u32)", "Pool(std::rc::Rc<u32>)", "impl Send"),
            ("fn spawn(&self);", "fn spawn(&self); fn close(&self);", "Backend"),
        ];
        for (old, new, named) in breaks {
            let broken = broken_facts(&released, &parts_of(&RELEASE.replace(old, new)));
            assert!(broken.iter().any(|fact| fact.contains(named)), "`{old}` became `{new}`, and broke {broken:?}");
        }
    }

    #[test]
    fn harmless_changes_pass() {
        let later = RELEASE
            .replace("path: &str", "name: &str")
            .replace("Reads", "Reads, Edits")
            .replace("Pool(u32)", "Pool(u32, u64)")
            .replace("fn spawn(&self);", "fn spawn(&self); fn close(&self) {}")
            + "pub fn close() {}";
        assert_eq!(broken_facts(&parts_of(RELEASE), &parts_of(&later)), Vec::<String>::new());
    }
}
