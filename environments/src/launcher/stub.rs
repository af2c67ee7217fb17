//! The bash that waits for one script on its stdin.

use crate::quote;

pub(crate) const BASH_ARGUMENTS: [&str; 3] = ["bash", "--noprofile", "--norc"];

/// Reads a length, then that many bytes, and runs them. A short read runs nothing.
/// `read -N` takes a block at a time; bash 3.2 lacks it.
pub(crate) const STUB: &str = "read -r __toolyard && { IFS= read -r -N $__toolyard __toolyard 2>/dev/null || \
    IFS= read -r -d '' -n $__toolyard __toolyard; } && eval \"$__toolyard\"";

/// What the script reads of the stub's stdin.
pub(crate) enum StubInput<'a> {
    Null,
    Rest,
    /// This many bytes. The mark, with the channel's word, says that none is left for the next script.
    Counted {
        bytes: usize,
        word: &'a str,
    },
}

pub(crate) fn frame(script: &str, input: StubInput<'_>) -> Vec<u8> {
    let redirection = match input {
        StubInput::Null => "exec </dev/null; ".to_owned(),
        StubInput::Rest => String::new(),
        StubInput::Counted { bytes, word } => {
            format!("exec 4<&0; exec < <(head -c {bytes} <&4 && printf '\\036%s fed\\n' {word} >&2) 4<&-; ")
        }
    };
    // `read` counts characters, which are bytes in every locale only for ASCII.
    let body = if script.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        format!("unset __toolyard; {redirection}{script}\n")
    } else {
        format!("unset __toolyard; {redirection}eval {}\n", quote(script))
    };
    format!("{}\n{body}", body.len()).into_bytes()
}
