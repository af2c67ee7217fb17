//! `toolyard mcp login`.

use std::io::{self, Write};
use std::process::Stdio;

use toolyard_registry::{BoxError, Host};

use super::output::print;
use crate::Runtime;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The server's name in the settings
    name: String,
    /// Only print the address to visit, from this machine or any other
    #[arg(long)]
    no_browser: bool,
}

pub(super) async fn run(args: Args, runtime: &Runtime) -> Result<(), BoxError> {
    let login = runtime.mcp().login(&args.name).await?;
    writeln!(io::stderr(), "To sign in to `{}`, visit:", args.name)?;
    print(login.url())?;
    writeln!(io::stderr(), "If the browser ends at a page that does not load, paste that page's address here.")?;
    if !args.no_browser {
        open_browser(runtime.host(), login.url());
    }
    let first_line = || io::stdin().lines().map_while(Result::ok).find(|line| !line.trim().is_empty());
    login.finish(async { tokio::task::spawn_blocking(first_line).await.ok()? }).await?;
    Ok(writeln!(io::stderr(), "Signed in to `{}`.", args.name)?)
}

/// Opens the address in the user's browser. It has been printed too, so a machine with no browser loses nothing.
fn open_browser(host: &Host, url: &str) {
    let has_screen = host.variable("DISPLAY").or(host.variable("WAYLAND_DISPLAY")).is_some();
    let opener = if cfg!(target_os = "macos") { Some("open") } else { has_screen.then_some("xdg-open") };
    if let Some(program) = host.variable("BROWSER").or(opener) {
        let mut browser = std::process::Command::new(program);
        browser.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
    }
}
