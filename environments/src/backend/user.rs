//! Runs a command as another user, for a transport that has no way of its own.

use std::sync::LazyLock;

use crate::shell::compact::compact_to_one_line;

/// What `switch_user.sh` says when the sandbox does not allow the switch.
pub(crate) const SWITCH_REFUSED: &str = "toolyard cannot switch users here";

static SWITCH_USER: LazyLock<String> = LazyLock::new(|| compact_to_one_line(include_str!("switch_user.sh")));

/// Returns the words that run `command` as the user with this number.
pub(crate) fn as_user<'a>(uid: &'a str, command: &[&'a str]) -> Vec<&'a str> {
    [&["bash", "-pc", SWITCH_USER.as_str(), SWITCH_REFUSED, uid], command].concat()
}
