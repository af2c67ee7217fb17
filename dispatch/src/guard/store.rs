//! A file of the guard's, which several processes share.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use toolyard_protocol::{JsonFile, JsonFileError};

/// The version of each of the guard's files.
const VERSION: u64 = 1;
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// A JSON file that holds a `T`. It is read and written on a thread for blocking work, since a slow disk must not hold
/// up other calls.
pub(super) struct Store<T> {
    file: JsonFile,
    contents: PhantomData<fn() -> T>,
}

impl<T: Default + Serialize + DeserializeOwned + Send + 'static> Store<T> {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { file: JsonFile::new(path, VERSION), contents: PhantomData }
    }

    /// Reads the file. One that is missing is empty.
    pub(super) async fn read(&self) -> io::Result<T> {
        let file = self.file.clone();
        let contents = tokio::task::spawn_blocking(move || file.read()).await?;
        Ok(contents?.unwrap_or_default())
    }

    /// Reads the file. One that cannot be read is empty too.
    pub(super) async fn read_or_ignore(&self) -> T {
        self.read().await.unwrap_or_else(|cause| {
            tracing::warn!("{} is ignored: {cause}", self.file.path().display());
            T::default()
        })
    }

    /// Changes the file, safely beside other processes that do the same. A damaged one is set aside and begun afresh.
    pub(super) async fn change<R: Send + 'static>(
        &self,
        change: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> io::Result<R> {
        let file = self.file.clone();
        let changing = move || {
            let _lock = file.lock(LOCK_PATIENCE)?;
            let mut contents = match file.read() {
                Ok(contents) => contents.unwrap_or_default(),
                Err(JsonFileError::Damaged(_)) => {
                    fs::rename(file.path(), file.path().with_extension("damaged"))?;
                    T::default()
                }
                Err(cause) => return Err(cause.into()),
            };
            let outcome = change(&mut contents);
            file.write(&contents)?;
            Ok(outcome)
        };
        tokio::task::spawn_blocking(changing).await?
    }
}
