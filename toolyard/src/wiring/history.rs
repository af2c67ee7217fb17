//! Turns on the record of calls and undo.

use std::path::PathBuf;
use std::sync::Arc;

use toolyard_dispatch::Observer;
use toolyard_environments::{Capability, Pool};
use toolyard_history::record::{Record, number_calls};
use toolyard_history::{Audience, Follower, Sight, Undo, WithoutUndo, highest_call};
use toolyard_registry::{Host, ProjectFiles};
use toolyard_toolsets::{Toolset, Toolsets};

use crate::error::BuildError;
use crate::settings::Settings;

/// The name of the tool, and of its toolset.
const UNDO: &str = "undo";

/// The folder whose history is kept.
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the program keeps the history of other folders"))]
pub(crate) enum Scope {
    /// The project that the settings name.
    Project,
    /// The Git work tree in which the program was started. No sandbox is given it.
    WorkTree(PathBuf),
    /// A folder whose earlier changes are to be shown or undone.
    Earlier(PathBuf),
}

/// Makes the name of the toolset known even where undo is off, so that the same settings work in every folder.
pub(crate) fn declare_toolset(toolsets: &mut Toolsets) {
    if toolsets.get(UNDO).is_none() {
        toolsets.define(UNDO, Toolset::default().with_description("See and take back changes to the project"));
    }
}

/// Provides the record, undo and the guard's view of the project as services.
pub(super) fn install(
    host: &Arc<Host>,
    settings: &Settings,
    pool: &Pool,
    scope: Option<&Scope>,
) -> Result<(), BuildError> {
    let Some(scope) = scope else { return Ok(()) };
    let history = &settings.history;
    let root = match scope {
        Scope::Project => pool.setup().project.as_deref().ok_or_else(|| {
            BuildError::Setup("The record and undo need a project. Name one with the setting `project`.".into())
        })?,
        Scope::WorkTree(folder) | Scope::Earlier(folder) => folder,
    };
    // Where no command can reach the folder, every change in it is the person's, and must not be taken for a call's.
    let has_undo = history.undo && (!matches!(scope, Scope::WorkTree(_)) || can_reach_host_folders(pool));
    if history.record || has_undo {
        number_calls(host, highest_call(host.home(), history));
    }
    let record = history.record.then(|| Arc::new(Record::new(host.home(), Some(root))));
    if let Some(record) = &record {
        host.provide(Arc::clone(record));
    }
    if !has_undo {
        let files = WithoutUndo { root: root.to_owned(), home: host.home().to_owned() };
        host.provide::<Arc<dyn ProjectFiles>>(Arc::new(files));
        return Ok(());
    }

    let sight = if pool.copies_project() { Sight::Copy } else { Sight::Direct };
    let follower = Follower::install(host, root, sight, history, record);
    if !pool.setup().short_lived {
        follower.warm_up();
    }
    host.provide::<Arc<dyn ProjectFiles>>(Arc::new(follower.undo().clone()));
    host.provide(follower.undo().clone());
    host.provide(follower);
    Ok(())
}

/// Registers the `undo` tool if undo is on. Call it after the host's own tools, since one of them may have the name.
pub(crate) fn register_tool(host: &Host) -> Result<(), BuildError> {
    if let Some(undo) = host.service::<Undo>().filter(|_| host.registry().resolve(UNDO).is_none()) {
        host.registry().register(toolyard_history::tool(undo, Audience::Model))?;
    }
    Ok(())
}

/// The observer that writes the record, if the record is on.
pub(crate) fn observer(host: &Host) -> Option<Arc<dyn Observer>> {
    Some(host.service::<Arc<Record>>()?)
}

fn can_reach_host_folders(pool: &Pool) -> bool {
    let terminal = &pool.setup().settings;
    let has_mounts = terminal.docker_mount_cwd_to_workspace || !terminal.docker_volumes.is_empty();
    pool.capabilities().has(Capability::HostFiles) || (has_mounts && pool.capabilities().has(Capability::MountsProject))
}
