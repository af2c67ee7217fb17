//! What an escape sequence means for the text on a screen.

use super::device::Device;

/// A count of more digits than this exceeds any screen, and would only keep the emulator busy.
const MAX_COUNT_DIGITS: usize = 3;

/// The effect of an escape sequence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect<'a> {
    /// The sequence sets a colour or a mode, and leaves the text as it is.
    Nothing,
    /// The sequence erases from the cursor onwards, which changes nothing if the cursor is at the end of the text.
    EraseAhead,
    /// The sequence moves the cursor or changes text. The emulator is to be given this sequence for it.
    Draw(&'a str),
    /// The sequence erases the whole screen.
    Clear,
    /// The sequence chooses whether letters stand for themselves or for the parts of a box.
    Choose(Alphabet),
    /// The sequence switches to the screen that full-screen programs draw on.
    EnterFullScreen,
    Ask(Query),
}

/// What the letters that a program prints stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Alphabet {
    Letters,
    /// The graphic characters of a VT100, with which curses draws its boxes.
    Graphics,
}

/// The character that a letter stands for in [`Alphabet::Graphics`].
pub(super) fn graphic_for(letter: char) -> char {
    match letter {
        '`' => '◆',
        'a' => '▒',
        'j' => '┘',
        'k' => '┐',
        'l' => '┌',
        'm' => '└',
        'n' => '┼',
        'q' => '─',
        't' => '├',
        'u' => '┤',
        'v' => '┴',
        'w' => '┬',
        'x' => '│',
        '~' => '·',
        other => other,
    }
}

/// A question that a program asks of its terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Query {
    CursorPosition,
    ExtendedCursorPosition,
    Status,
    Attributes,
    SecondaryAttributes,
    Size,
}

impl Query {
    /// What a plain VT100 would type in reply. The cursor's row and column count from 1.
    pub(super) fn answer(self, row: u16, column: u16) -> String {
        match self {
            Self::CursorPosition => format!("\x1b[{row};{column}R"),
            Self::ExtendedCursorPosition => format!("\x1b[?{row};{column}R"),
            Self::Status => "\x1b[0n".into(),
            Self::Attributes => "\x1b[?1;2c".into(),
            Self::SecondaryAttributes => "\x1b[>0;0;0c".into(),
            Self::Size => format!("\x1b[8;{};{}t", Device::Terminal.rows(), Device::Terminal.columns()),
        }
    }
}

/// Finds the effect of a sequence, which is given without its first character.
pub(super) fn effect_of(sequence: &str) -> Effect<'_> {
    match sequence {
        "[K" | "[0K" | "[J" | "[0J" => Effect::EraseAhead,
        "[2J" | "c" => Effect::Clear,
        "(0" => Effect::Choose(Alphabet::Graphics),
        "(B" => Effect::Choose(Alphabet::Letters),
        "[?1049h" | "[?47h" => Effect::EnterFullScreen,
        "[6n" => Effect::Ask(Query::CursorPosition),
        "[?6n" => Effect::Ask(Query::ExtendedCursorPosition),
        "[5n" => Effect::Ask(Query::Status),
        "[c" | "[0c" | "Z" => Effect::Ask(Query::Attributes),
        "[>c" | "[>0c" => Effect::Ask(Query::SecondaryAttributes),
        "[18t" => Effect::Ask(Query::Size),
        // The emulator knows these three only by another spelling.
        "[s" => Effect::Draw("7"),
        "[u" => Effect::Draw("8"),
        "E" => Effect::Draw("[E"),
        "7" | "8" | "M" | "[?1049l" | "[?47l" => Effect::Draw(sequence),
        _ if is_drawing_control(sequence) => Effect::Draw(sequence),
        _ => Effect::Nothing,
    }
}

/// Whether a sequence of the form `[`, numbers and a letter moves the cursor or changes text.
fn is_drawing_control(sequence: &str) -> bool {
    let Some([numbers @ .., command]) = sequence.as_bytes().strip_prefix(b"[") else { return false };
    if !numbers.iter().all(|byte| byte.is_ascii_digit() || *byte == b';') {
        return false;
    }
    let repeats_its_work = b"@LMPSTb".contains(command);
    if repeats_its_work {
        return numbers.len() <= MAX_COUNT_DIGITS;
    }
    b"ABCDEFGHJKX`dfr".contains(command)
}
