//! Tells the command guard which paths undo could bring back.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use toolyard_registry::{Coverage, ProjectFiles};

use crate::store::{Reason, Result};
use crate::tracker::Session;
use crate::tree::Tree;
use crate::undo::Undo;

#[async_trait]
impl ProjectFiles for Undo {
    fn root(&self) -> &Path {
        self.project()
    }

    async fn coverage(&self, relative: &[PathBuf]) -> Vec<Coverage> {
        let paths = relative.to_vec();
        let look_up = move |session: &mut Session<'_>| paths.iter().map(|path| coverage_of(session, path)).collect();
        let answers = self.with_tracker(|tracker| tracker.with_session(look_up)).await;
        answers.unwrap_or_else(|_| vec![Coverage::Unsaved; relative.len()])
    }
}

fn coverage_of(session: &mut Session<'_>, path: &Path) -> Result<Coverage> {
    if path.as_os_str().is_empty() {
        return Ok(Coverage::Saved);
    }
    Ok(match session.store.entry(session.project, path)?.map(|entry| entry.state.unsaved) {
        Some(None) => Coverage::Saved,
        Some(Some(Reason::IgnoredAndLarge)) => Coverage::Ignored,
        _ => coverage_of_unsaved(session.tree, path),
    })
}

/// Tells what is in an ignored folder, and so is expected to be made again, from what else is not saved.
fn coverage_of_unsaved(tree: &mut Tree, path: &Path) -> Coverage {
    let is_folder = tree.root().join(path).symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    let folder = if is_folder { path } else { path.parent().unwrap_or(path) };
    if tree.is_ignored(folder, true) && !tree.is_reserved(path) { Coverage::Ignored } else { Coverage::Unsaved }
}

/// The files of a project for which undo is off.
#[derive(Debug, Clone)]
pub struct WithoutUndo {
    /// The project's folder.
    pub root: PathBuf,
    /// toolyard's home folder.
    pub home: PathBuf,
}

#[async_trait]
impl ProjectFiles for WithoutUndo {
    fn root(&self) -> &Path {
        &self.root
    }

    async fn coverage(&self, relative: &[PathBuf]) -> Vec<Coverage> {
        let mut tree = Tree::new(self.root.clone(), self.home.clone());
        let paths = relative.to_vec();
        let look_up = move || paths.iter().map(|path| coverage_of_unsaved(&mut tree, path)).collect();
        tokio::task::spawn_blocking(look_up).await.unwrap_or_else(|_| vec![Coverage::Unsaved; relative.len()])
    }
}
