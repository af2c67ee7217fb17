//! The host's side of `stub.sh`, the bash that waits for one script on its stdin.
//!
//! Starting that bash early takes its start-up off a call's time, and keeps the script out of process arguments.

use std::sync::LazyLock;

use crate::quote;
use crate::shell::compact::compact_to_one_line;

/// The command that starts a bash which reads no start-up file.
pub(crate) const BASH: [&str; 3] = ["bash", "--noprofile", "--norc"];

/// The source of the stub, for `bash -c`.
pub(crate) static STUB: LazyLock<String> = LazyLock::new(|| compact_to_one_line(include_str!("stub.sh")));

/// How much of the stub's stdin, after the script itself, the script gets as its own input.
pub(crate) enum ScriptInput<'a> {
    Nothing,
    Everything,
    /// Exactly this many bytes of a launcher's channel. Once they have all been taken off the channel, the mark `fed`
    /// is printed with the channel's word.
    Counted {
        bytes: usize,
        channel_word: &'a str,
    },
}

/// Returns the bytes that make a stub run the script.
pub(crate) fn frame(script: &str, input: ScriptInput<'_>) -> Vec<u8> {
    let mut body = String::from("unset __toolyard_length __toolyard_script; ");
    match input {
        ScriptInput::Nothing => body.push_str("exec </dev/null; "),
        ScriptInput::Everything => {}
        ScriptInput::Counted { bytes, channel_word } => {
            let feed = format!("head -c {bytes} <&4 && printf '\\036%s fed\\n' {channel_word} >&2");
            body.push_str(&format!("exec 4<&0; exec < <({feed}) 4<&-; "));
        }
    }
    // `read` counts characters, which are bytes in every locale only for ASCII.
    if script.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        body.push_str(script);
    } else {
        body.push_str("eval ");
        body.push_str(&quote(script));
    }
    body.push('\n');
    format!("{}\n{body}", body.len()).into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stub_is_a_word_that_every_transport_can_carry() {
        assert!(!STUB.contains(['\n', '\\', '#']), "{}", *STUB);
    }
}
