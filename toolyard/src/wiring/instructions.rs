//! The few lines with which the MCP server and `run` tell a model where its commands run.
//!
//! They come from the settings alone, so that greeting a client never waits for a sandbox. What only a sandbox could
//! say is left to a command, and the text names that command.

use std::env::consts::ARCH;
use std::path::Path;

use toolyard_environments::{Capability, Pool, SandboxOutline, Settings};
use toolyard_mcp::Instructions;

pub(super) fn for_pool(pool: &Pool) -> Instructions {
    Instructions::new(&describe_place(pool))
}

/// Says where commands run, where they start and what limits them.
pub(crate) fn describe_place(pool: &Pool) -> String {
    let outline = pool.provider().outline();
    let directory = directory(pool, &outline);
    let lines = [
        format!("Commands (bash) and file tools run {}.", place(pool, &outline)),
        format!("Shells start in {directory}. The directory and exported variables carry over between calls."),
        limits(pool, &outline),
    ];
    lines.join("\n")
}

/// Names the backend and the system.
fn place(pool: &Pool, outline: &SandboxOutline) -> String {
    let backend = &pool.setup().settings.backend;
    if pool.capabilities().has(Capability::HostFiles) {
        return format!("on this server's own machine ({backend} backend): {}, {ARCH}", system_name());
    }
    match &outline.image {
        Some(image) => format!("in a Linux sandbox ({backend} backend) from the image {image}"),
        None => format!("at {}, not on this server's machine; `uname -sm` names the system", pool.provider().place()),
    }
}

/// The name of this machine's system, with its distribution if that is known.
fn system_name() -> String {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let distribution = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    match distribution {
        Some(name) => format!("{}, {}", std::env::consts::OS, name.trim_matches('"')),
        None => std::env::consts::OS.into(),
    }
}

fn directory(pool: &Pool, outline: &SandboxOutline) -> String {
    let setup = pool.setup();
    if let Some(project) = &setup.project {
        return describe_project(pool, project);
    }
    if let Some(directory) = &outline.directory {
        return directory.clone();
    }
    let configured = setup.settings.cwd.as_deref().filter(|directory| !directory.is_empty());
    if pool.capabilities().has(Capability::HostFiles) {
        return setup.host_path(configured.unwrap_or(".")).display().to_string();
    }
    match configured {
        Some(directory) if directory.starts_with(['/', '~']) => directory.into(),
        Some(directory) => format!("~/{directory}"),
        None => "the home directory (~)".into(),
    }
}

fn describe_project(pool: &Pool, project: &Path) -> String {
    let path = project.display();
    if !pool.copies_project() {
        return format!("{path}, the user's project");
    }
    format!(
        "a copy of the user's project {path}, so use relative paths. Your changes reach the user's folder when a call \
         returns. Ignored files are not copied either way. `.git` is copied here and never back, so your commits and \
         branches stay here"
    )
}

fn limits(pool: &Pool, outline: &SandboxOutline) -> String {
    let setup = pool.setup();
    let Settings { timeout, max_foreground_timeout, yield_after, .. } = &setup.settings;
    let mut text = format!(
        "A command is ended after {timeout} s unless it asks for up to {max_foreground_timeout} s; run longer ones \
         in the background. Output over {} characters keeps its start and end.",
        setup.max_output_chars
    );
    if let Some(seconds) = yield_after {
        text += &format!(" A command that still runs after {seconds} s becomes a background job.");
    }
    for limit in &outline.limits {
        text += &format!(" {limit}");
    }
    text
}
