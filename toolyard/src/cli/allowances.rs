//! The flags that lift rules of the confined backend.

use std::path::PathBuf;

use toolyard_environments::Settings;

#[derive(clap::Args)]
pub(super) struct Allowances {
    /// Let confined commands also write in this folder; may be repeated [env: TERMINAL_ALLOW_WRITE]
    #[arg(long, global = true, value_name = "DIR")]
    allow_write: Vec<PathBuf>,
    /// Let confined commands read this hidden path, or use this socket; may be repeated [env: TERMINAL_ALLOW_READ]
    #[arg(long, global = true, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Let confined commands and the web tools reach this host or *.DOMAIN; may be repeated [env: TERMINAL_ALLOW_HOST]
    #[arg(long, global = true, value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow_host: Vec<String>,
}

impl Allowances {
    /// Adds the flags to what the settings allow. It fails on any other backend, where they would suggest rules that
    /// do not hold.
    pub(super) fn add_to(&self, settings: &mut Settings) -> Result<(), String> {
        let is_used = !(self.allow_write.is_empty() && self.allow_read.is_empty() && self.allow_host.is_empty());
        if is_used && settings.backend != "confined" {
            return Err(format!(
                "--allow-write, --allow-read and --allow-host lift rules that the backend `{}` does not have. Add \
                 `--backend confined`, or leave them out.",
                settings.backend
            ));
        }
        settings.allow_write.extend_from_slice(&self.allow_write);
        settings.allow_read.extend_from_slice(&self.allow_read);
        settings.allow_host.extend_from_slice(&self.allow_host);
        Ok(())
    }
}
