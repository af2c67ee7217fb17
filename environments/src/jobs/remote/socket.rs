//! The sockets in `running/`. Only the user can enter that folder, and so only the user can connect.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};

use crate::random_id;
use crate::sandbox::naming::{host_name, short_digest};

/// The longest path that a socket's address holds on every platform.
const MAX_ADDRESS_BYTES: usize = 103;
const EXTENSION: &str = ".sock";

/// The folder of the sockets.
pub(super) struct Sockets {
    folder: PathBuf,
    /// How the names of this machine's sockets start. Machines can share a home folder, but not a socket.
    prefix: String,
}

impl Sockets {
    pub(super) fn in_home(home: &Path) -> Self {
        Self { folder: home.join("running"), prefix: format!("{}-", short_digest(host_name())) }
    }

    /// Listens on a new socket, and returns it with its path.
    pub(super) fn listen(&self) -> io::Result<(UnixListener, PathBuf)> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        // A socket that refuses a connection is taken for a dead one, so it gets its name only once it listens.
        let draft = random_id();
        let folder = File::open(&self.folder)?;
        let listener = UnixListener::bind(self.address(&folder, &draft))?;
        let path = self.folder.join(format!("{}{draft}{EXTENSION}", self.prefix));
        fs::rename(self.folder.join(draft), &path)?;
        Ok((listener, path))
    }

    /// The names of this machine's sockets.
    pub(super) fn names(&self) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter(|name| name.starts_with(&self.prefix) && name.ends_with(EXTENSION)).collect())
    }

    /// Connects to a socket. If its process has ended, this removes what is left of it and returns `None`.
    pub(super) async fn connect(&self, name: &str) -> io::Result<Option<UnixStream>> {
        let folder = File::open(&self.folder)?;
        match UnixStream::connect(self.address(&folder, name)).await {
            Ok(stream) => Ok(Some(stream)),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) => {
                _ = fs::remove_file(self.folder.join(name));
                Ok(None)
            }
            Err(cause) => Err(cause),
        }
    }

    /// The address of a socket. Where its path is too long for one, Linux reaches it through the open folder.
    fn address(&self, open_folder: &File, name: &str) -> PathBuf {
        let path = self.folder.join(name);
        if path.as_os_str().len() <= MAX_ADDRESS_BYTES {
            return path;
        }
        format!("/proc/self/fd/{}/{name}", open_folder.as_raw_fd()).into()
    }
}
