//! Situations that the agents' random mix never reaches, each set up on purpose.
//!
//! A hazard returns what went wrong, or nothing. Each starts the runtimes that it needs, so none depends on another.

mod edits;
mod endings;
mod resources;
mod workspaces;

use toolyard_tests::shell;

use crate::checks::Findings;
use crate::site::Site;

pub(crate) async fn meet_all(findings: &mut Findings) {
    let site = Site::new();
    // This runtime keeps the shared sandbox up, so that the hazards can look into it after ending their own.
    let keeper = site.start().await;
    shell(&keeper, "mkdir -p ~/work").await.unwrap();

    findings.add("a shutdown leaves a patch whole or undone", edits::shutdown_during_patch(&site).await);
    findings.add("an edit does not pass a held lock", edits::edit_under_held_lock(&site).await);
    findings.add("an idle workspace keeps its files", workspaces::idle(&site).await);
    findings.add("a closed workspace runs nothing", workspaces::call_after_close(&site).await);
    findings.add("a job's result outlasts a busy neighbour", workspaces::busy_neighbour(&site).await);
    findings.add("commands that time out together all end", endings::many_timeouts(&site).await);
    findings.add("a call under way is answered at shutdown", endings::call_at_shutdown(&site).await);
    findings.add("a chatty survivor is not read", resources::chatty_survivor(&site).await);
    findings.add("no cut shows part of a secret", resources::secret_across_cuts(&site).await);
    if site.backend == "docker" {
        findings.add("running out of memory is named", resources::out_of_memory(&site).await);
    }
    findings.add("commands end after kill -9", endings::crash(&site).await);
    keeper.shutdown().await;
}
