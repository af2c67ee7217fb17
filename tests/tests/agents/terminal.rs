//! The program on a pseudo-terminal of 80 columns.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::process::{Child, Command};
use toolyard_tests::{binary, in_time};

use crate::rig::{Rig, until};

/// Runs the program, and then reads one line as the user's shell would.
const SHELL: &str = r#""$@"; echo "shell is back"; read -r typed; echo "shell got <$typed>""#;

pub(crate) struct Terminal {
    shell: Child,
    keyboard: File,
    written: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    #[expect(unsafe_code, reason = "only a hook between fork and exec can give a child its terminal")]
    pub(crate) fn start(rig: &Rig, variables: &[(&str, &str)], arguments: &[&str]) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NOCTTY);
        let open = || options.open(std::ffi::OsStr::from_bytes(name.as_bytes())).unwrap();

        let mut command = Command::from(rig.scratch.command("bash"));
        command.args(["-c", SHELL, "shell"]).arg(binary!()).args(arguments);
        command.env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CLICOLOR").envs(variables.iter().copied());
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: the hook makes two system calls and allocates nothing.
        unsafe { command.pre_exec(take_terminal) };
        let shell = command.stdin(open()).stdout(open()).stderr(open()).kill_on_drop(true).spawn().unwrap();

        let keyboard = File::from(master);
        let mut display = keyboard.try_clone().unwrap();
        let written = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&written);
        std::thread::spawn(move || {
            let mut buffer = [0; 4_096];
            while let Ok(length @ 1..) = display.read(&mut buffer) {
                record.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { shell, keyboard, written }
    }

    /// Everything that has been written, with each line as it stands after its last carriage return.
    pub(crate) fn text(&self) -> String {
        let written = String::from_utf8_lossy(&self.written.lock().unwrap()).into_owned();
        written.split("\r\n").map(|line| line.rsplit('\r').next().unwrap()).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn type_in(&mut self, text: &str) {
        self.keyboard.write_all(text.as_bytes()).unwrap();
    }

    pub(crate) async fn wait_for(&self, text: &str) {
        until(text, async || self.text().contains(text).then_some(())).await;
    }

    /// Waits for the run to end, types the line `next` for the shell, and returns all that was written.
    pub(crate) async fn finish(mut self) -> String {
        self.wait_for("shell is back").await;
        self.type_in("next\n");
        self.wait_for("shell got").await;
        in_time("the shell to exit", self.shell.wait()).await.unwrap();
        self.text()
    }
}
