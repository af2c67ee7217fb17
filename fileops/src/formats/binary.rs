//! Tells text from binary data by its first bytes.

/// How much of a file is looked at.
pub(super) const SNIFF_BYTES: usize = 8_192;
/// Any text may have this many runs of NULs, and one more for each [`BYTES_PER_FURTHER_RUN`].
const FEW_NUL_RUNS: usize = 3;
const BYTES_PER_FURTHER_RUN: usize = 100;
/// Text has at least this many other bytes for each run of NULs.
const MIN_BYTES_PER_RUN: usize = 16;
/// Beside NULs, more than one control character in this many bytes means binary data.
const BYTES_PER_CONTROL_BESIDE_NULS: usize = 500;
/// In bytes that are not UTF-8, more than one control character in this many means binary data.
const BYTES_PER_CONTROL_BESIDE_INVALID_UTF8: usize = 25;
const TAR_MAGIC_OFFSET: usize = 257;

/// Whether bytes are binary data, and not text in UTF-8 or a legacy encoding.
///
/// A few NULs do not make them so: source code may have one in a string, and a log has a run of them after a crash.
pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    // A log that was truncated under its writer starts with a hole of any length.
    let hole = bytes.iter().take_while(|byte| **byte == 0).count();
    let start = &bytes[..bytes.len().min(hole + SNIFF_BYTES)];
    let start = &start[hole.saturating_sub(1)..];
    if start.contains(&0) {
        return is_tar(bytes) || start.starts_with(b"%PDF-") || !is_text_with_a_few_nuls(start);
    }
    // An error without a length is only a character that the end of the sample has cut.
    let is_invalid_utf8 = std::str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
    let has_many_controls = || count_controls(start) * BYTES_PER_CONTROL_BESIDE_INVALID_UTF8 > start.len();
    is_invalid_utf8 && (start.starts_with(b"%PDF-") || has_many_controls())
}

/// Whether a byte is a control character that text has no use for. Bells, escapes and the like have one in logs.
pub(super) fn is_control(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, 0x07..=b'\r' | 0x1a | 0x1b)
}

fn count_controls(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte != 0 && is_control(**byte)).count()
}

fn is_text_with_a_few_nuls(start: &[u8]) -> bool {
    let other_bytes = start.iter().filter(|byte| **byte != 0).count();
    let nul_runs = start.chunk_by(|left, right| (*left == 0) == (*right == 0)).filter(|run| run[0] == 0).count();
    let has_few_runs = nul_runs <= FEW_NUL_RUNS + other_bytes / BYTES_PER_FURTHER_RUN;
    let is_mostly_text = other_bytes >= nul_runs * MIN_BYTES_PER_RUN;
    let has_few_controls = count_controls(start) * BYTES_PER_CONTROL_BESIDE_NULS <= other_bytes;
    has_few_runs && is_mostly_text && has_few_controls
}

/// An archive of text files is text and padding, but an edit would break its recorded sizes.
fn is_tar(bytes: &[u8]) -> bool {
    bytes.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(b"ustar\0") || rest.starts_with(b"ustar  \0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "12:00:01 started worker 7 of 8\n";

    #[test]
    fn a_few_nuls_leave_source_and_logs_text() {
        let texts = [
            "const key = (a, b) => a + '\0' + b;\n".to_owned(),
            format!("{LOG}{}{LOG}", "\0".repeat(4_000)),
            format!("{}{LOG}", "\0".repeat(100_000)),
            format!("{}\0", LOG.repeat(5)).repeat(60),
        ];
        assert_eq!(texts.map(|text| is_binary(text.as_bytes())), [false; 4]);
    }

    #[test]
    fn data_with_nuls_is_binary() {
        let tar = format!("{:\0<257}ustar\0{:\0<249}{}", "a.log", "00", LOG.repeat(200));
        let database = format!("SQLite format 3\0\x10\x01\x01\x02CREATE TABLE t(a){}", LOG.repeat(3));
        let data = ["\0".repeat(10_000), "ab\0cd".into(), "src/main.rs\0".repeat(50), tar, database];
        assert_eq!(data.map(|data| is_binary(data.as_bytes())), [true; 5]);
    }
}
