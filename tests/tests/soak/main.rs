//! Many agents at once, under cancellations, timeouts and faults, and then a search for what went wrong.
//!
//! `cargo xtask soak` runs this under each fixture, with a [`Plan`] in `TOOLYARD_SOAK`. Without one, it tests the
//! checks on the agents' work: it plants a flaw for each, and each has to find it.
#![cfg(test)]

mod agent;
mod checks;
mod faults;
mod hazards;
mod ledger;
mod site;
mod tasks;
mod usage;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Trial};
use serde::Deserialize;
use tokio::task::JoinSet;
use toolyard_tests::skip_or_fail;

use crate::checks::Findings;
use crate::faults::Faults;
use crate::ledger::Ledger;
use crate::site::Site;

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    agents: usize,
    calls: usize,
    /// How often the container is killed or the connections are cut.
    faults: usize,
    /// How many tasks get a container of their own.
    tasks: usize,
    seed: u64,
    /// The calls fail the run if they take longer.
    seconds: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Flaws {
    None,
    Planted,
}

fn main() -> ExitCode {
    let Ok(plan) = std::env::var("TOOLYARD_SOAK") else {
        let trial = Trial::test("every_check_finds_a_planted_flaw", || {
            every_check_finds_a_planted_flaw();
            Ok(())
        });
        return libtest_mimic::run(&Arguments::from_args(), vec![trial]).exit_code();
    };
    let findings = run(serde_json::from_str(&plan).unwrap(), Flaws::None);
    print!("{findings}");
    if findings.failed().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn every_check_finds_a_planted_flaw() {
    if !cfg!(target_os = "linux") {
        return skip_or_fail("the soak reads /proc");
    }
    let findings = run(Plan { agents: 4, calls: 80, faults: 0, tasks: 1, seed: 1, seconds: 300 }, Flaws::Planted);
    assert_eq!(findings.failed(), findings.names(), "{findings}");
}

fn run(plan: Plan, flaws: Flaws) -> Findings {
    tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap().block_on(soak(plan, flaws))
}

async fn soak(plan: Plan, flaws: Flaws) -> Findings {
    let mut site = Site::new();
    let faults = Arc::new(Faults::prepare(&mut site).await);
    let descriptors = usage::descriptors();
    let started = Instant::now();
    let runtime = site.start().await;
    let ledger = Arc::new(Ledger::new(plan.calls));
    site.furnish(&runtime, plan.agents).await;

    let mut agents = JoinSet::new();
    for number in 0..plan.agents {
        agents.spawn(agent::work(runtime.context(), number, plan.seed, Arc::clone(&ledger), Arc::clone(&faults)));
    }
    let work = async {
        tokio::join!(
            agents.join_all(),
            faults.strike(&site, &ledger, plan.faults),
            tasks::run(&site, &ledger, plan.tasks),
            usage::watch_memory(&ledger),
        )
    };
    let Ok((_, (), (), mut memory)) = tokio::time::timeout(Duration::from_secs(plan.seconds), work).await else {
        runtime.shutdown().await;
        panic!("only {} of {} calls were made in {} s", ledger.calls(), plan.calls, plan.seconds);
    };
    let seconds = started.elapsed().as_secs();
    let patience = Duration::from_secs(if flaws == Flaws::Planted { 0 } else { 30 });
    let sleepers = checks::settled(patience, async || site.sleepers().await).await;
    runtime.shutdown().await;
    drop(runtime);

    let _planted = match flaws {
        Flaws::Planted => Some(checks::plant(&site, &ledger, &mut memory).await),
        Flaws::None => None,
    };
    println!(
        "{}: {} agents, seed {}, {seconds} s; {}; {memory}",
        site.backend,
        plan.agents,
        plan.seed,
        ledger.summary()
    );
    let mut findings = Findings::default();
    findings.add("every answer is right", ledger.wrong_answers());
    checks::contents(&site, &ledger, plan.agents, &mut findings).await;
    let processes = checks::settled(patience, async || site.processes().await).await;
    findings.add("no process is left", [sleepers, processes].concat());
    findings.add("no temporary file is left", site.stray_files().await);
    if site.backend == "docker" {
        findings.add("no container is left", site.prune().await);
    }
    let new_descriptors = async || usage::descriptors().difference(&descriptors).cloned().collect();
    findings.add("no descriptor is left", checks::settled(patience, new_descriptors).await);
    findings.add("memory is flat", memory.growth());
    if plan.faults > 0 {
        findings.add("the faults hit calls", ledger.is_unscathed().then(|| "none failed".to_owned()));
    }
    if flaws == Flaws::None {
        hazards::meet_all(&mut findings).await;
    }
    findings
}
