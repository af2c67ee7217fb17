//! The terminal emulator, read as lines of text.
//!
//! An emulator holds cells, so it turns a tab into spaces and forgets the CR of a CRLF. The canvas therefore remembers
//! each line that was printed without a cursor move, and gives that back for as long as the cells still spell it.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use super::device::Device;

/// The scrollback is emptied after each piece of text, and a piece of this size fills fewer rows than it holds.
const MAX_PIECE_BYTES: usize = 1_024;
const SCROLLBACK_ROWS: usize = 2 * MAX_PIECE_BYTES;
/// The tab, the vertical tab and the form feed.
const SPACING_CONTROLS: [char; 3] = ['\t', '\x0b', '\x0c'];
/// A longer line is not remembered as it was printed, and one that has left the screen is passed on in parts.
const MAX_LINE_BYTES: usize = 1 << 20;

/// A screen that a program draws on. What scrolls off its top can no longer change, and is passed on.
pub(super) struct Canvas {
    device: Device,
    emulator: vt100::Parser,
    /// How many rows have scrolled off. Rows are numbered from the first that the canvas ever had.
    rows_scrolled: usize,
    /// The rows of a wrapped line that have scrolled off while its end is still on the screen.
    scrolled_part: Line,
    /// The lines that were printed without a cursor move, by the number of their first row.
    plain_lines: BTreeMap<usize, String>,
    /// The line that is being printed, unless the cursor has been moved since it began.
    open_line: Option<Line>,
    lines_since_last_move: usize,
    has_been_drawn_on: bool,
    /// What a full-screen program is covering.
    covered_text: String,
    /// The visible characters that were printed, less those that have scrolled off.
    characters_owed: usize,
}

#[derive(Default, Clone)]
struct Line {
    first_row: usize,
    text: String,
}

impl Canvas {
    /// Makes a canvas that shows this plain text, with the cursor at its end.
    pub(super) fn showing(text: &str, device: Device, scrolled: &mut String) -> Self {
        let at_least_one = |count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN);
        let mut canvas = Self {
            device,
            emulator: vt100::Parser::new(at_least_one(device.rows()), at_least_one(device.columns()), SCROLLBACK_ROWS),
            rows_scrolled: 0,
            scrolled_part: Line::default(),
            plain_lines: BTreeMap::new(),
            open_line: Some(Line::default()),
            lines_since_last_move: 0,
            has_been_drawn_on: false,
            covered_text: String::new(),
            characters_owed: 0,
        };
        canvas.print(text, scrolled);
        canvas
    }

    /// Prints text at the cursor. A newline goes to the start of the next row.
    pub(super) fn print(&mut self, text: &str, scrolled: &mut String) {
        for part in text.split_inclusive('\n') {
            let content = part.strip_suffix('\n');
            self.print_within_line(content.unwrap_or(part), scrolled);
            if content.is_some() {
                self.end_line(scrolled);
            }
        }
    }

    fn print_within_line(&mut self, mut text: &str, scrolled: &mut String) {
        self.characters_owed += visible(text).count();
        // A program that erases its progress bar to print a line prints that line as plainly as any other.
        if self.open_line.is_none() && !text.is_empty() && self.is_at_start_of_blank_line() {
            self.open_line_at_cursor();
        }
        self.open_line.take_if(|line| line.text.len() + text.len() > MAX_LINE_BYTES);
        if let Some(line) = &mut self.open_line {
            line.text.push_str(text);
        }
        while let Some(first) = text.chars().next() {
            let longest_piece = &text[..text.floor_char_boundary(MAX_PIECE_BYTES)];
            let length = match longest_piece.find(SPACING_CONTROLS) {
                Some(0) => first.len_utf8(),
                Some(before_control) => before_control,
                None => longest_piece.len(),
            };
            let (piece, rest) = text.split_at(length);
            match piece {
                // At the end of a full row a tab would step back, and the next character would replace the last.
                "\t" if self.cursor().1 >= self.device.columns() => self.feed(" ", scrolled),
                // The emulator would start a new row at these, in what is one line of a file.
                "\x0b" | "\x0c" => {}
                _ => self.feed(piece, scrolled),
            }
            text = rest;
        }
    }

    fn end_line(&mut self, scrolled: &mut String) {
        if let Some(mut line) = self.open_line.take() {
            // On a line that has been drawn on, a CR before the newline is one more move of the cursor.
            if self.lines_since_last_move == 0 && self.has_been_drawn_on {
                line.text.truncate(line.text.trim_end_matches('\r').len());
            }
            self.plain_lines.insert(line.first_row, line.text);
        }
        self.feed("\r\n", scrolled);
        self.lines_since_last_move += 1;
        self.open_line_at_cursor();
    }

    fn is_at_start_of_blank_line(&self) -> bool {
        let screen = self.emulator.screen();
        let (row, column) = self.cursor();
        let continues_a_line = row > 0 && screen.row_wrapped(row - 1);
        column == 0 && !continues_a_line && (0..self.device.columns()).all(|column| self.is_blank(row, column))
    }

    fn is_blank(&self, row: u16, column: u16) -> bool {
        let cell = self.emulator.screen().cell(row, column);
        cell.is_none_or(|cell| cell.contents().trim().is_empty() && !cell.is_wide_continuation())
    }

    fn open_line_at_cursor(&mut self) {
        if !self.is_full_screen() {
            let first_row = self.rows_scrolled + usize::from(self.cursor().0);
            self.open_line = Some(Line { first_row, text: String::new() });
        }
    }

    /// Moves the cursor to the start of its row. Nothing wraps on a pipe, so there it goes to the start of its line.
    pub(super) fn carriage_return(&mut self, scrolled: &mut String) {
        let (row, column) = self.cursor();
        if column == 0 {
            return;
        }
        self.draw("\r", scrolled);
        let screen = self.emulator.screen();
        let wrapped_rows = (0..row).rev().take_while(|above| screen.row_wrapped(*above)).count();
        if self.device == Device::Pipe && wrapped_rows > 0 {
            self.draw(&format!("\x1b[{wrapped_rows}A"), scrolled);
        }
    }

    /// Carries out a control code that moves the cursor or changes text.
    pub(super) fn draw(&mut self, code: &str, scrolled: &mut String) {
        self.open_line = None;
        self.lines_since_last_move = 0;
        self.has_been_drawn_on = true;
        self.feed(code, scrolled);
    }

    /// Carries out the code with which a full-screen program covers the text.
    pub(super) fn enter_full_screen(&mut self, code: &str, scrolled: &mut String) {
        if !self.is_full_screen() {
            self.covered_text = self.text();
        }
        self.draw(code, scrolled);
    }

    /// Gives the emulator some text or a code, and appends the lines that it scrolls off to `scrolled`.
    pub(super) fn feed(&mut self, input: &str, scrolled: &mut String) {
        self.emulator.process(input.as_bytes());
        let mut unread_rows = self.emulator.screen().scrollback_len();
        if unread_rows == 0 {
            return;
        }
        while unread_rows > 0 {
            // This brings the oldest unread row to the top of the view.
            self.emulator.screen_mut().set_scrollback(unread_rows);
            self.pass_on_top_row(scrolled);
            unread_rows -= 1;
        }
        self.emulator.screen_mut().clear_scrollback();
    }

    fn pass_on_top_row(&mut self, scrolled: &mut String) {
        let screen = self.emulator.screen();
        let row = screen.rows(0, self.device.columns()).next().unwrap_or_default();
        let line_goes_on = screen.row_wrapped(0);
        self.rows_scrolled += 1;
        self.scrolled_part.text.push_str(&row);
        if line_goes_on && self.scrolled_part.text.len() <= MAX_LINE_BYTES {
            return;
        }
        let next_line = Line { first_row: self.rows_scrolled, text: String::new() };
        let line = std::mem::replace(&mut self.scrolled_part, next_line);
        let text = if line_goes_on { &line.text } else { self.spelling_of(&line) };
        scrolled.push_str(text);
        if !line_goes_on {
            scrolled.push('\n');
        }
        self.characters_owed = self.characters_owed.saturating_sub(visible(text).count());
        self.plain_lines = self.plain_lines.split_off(&self.rows_scrolled);
    }

    /// The text of a line of cells: as it was printed if it has not changed since, and otherwise as it looks.
    fn spelling_of<'a>(&'a self, line: &'a Line) -> &'a str {
        let open_line = self.open_line.as_ref().filter(|open| open.first_row == line.first_row);
        let printed = open_line.map(|open| &open.text).or_else(|| self.plain_lines.get(&line.first_row));
        match printed {
            Some(printed) if visible(printed).eq(visible(&line.text)) => printed,
            _ => line.text.trim_end_matches(' '),
        }
    }

    /// All the text that has not been passed on. That of a full-screen program follows what it covers.
    pub(super) fn text(&self) -> String {
        if self.is_full_screen() {
            let separator = if self.covered_text.is_empty() || self.covered_text.ends_with('\n') { "" } else { "\n" };
            return format!("{}{separator}{}", self.covered_text, self.screen());
        }
        let screen = self.emulator.screen();
        let rows: Vec<String> = screen.rows(0, self.device.columns()).collect();
        let last_filled_row = rows.iter().rposition(|row| !row.trim().is_empty()).unwrap_or(0);
        let cursor_row = usize::from(self.cursor().0);
        let last_row = last_filled_row.max(cursor_row);

        let mut text = String::new();
        let mut line = self.scrolled_part.clone();
        for (index, row) in (0..).zip(&rows[..last_row]) {
            line.text.push_str(row);
            if !screen.row_wrapped(index) {
                text.push_str(self.spelling_of(&line));
                text.push('\n');
                line = Line { first_row: self.rows_scrolled + usize::from(index) + 1, text: String::new() };
            }
        }
        line.text.push_str(&rows[last_row]);
        let last_line = self.spelling_of(&line);
        if self.open_line.is_none() && cursor_row == last_row {
            text.push_str(last_line.trim_end());
            text.push_str(&" ".repeat(self.blanks_after_prompt()));
        } else {
            text.push_str(last_line);
        }
        text
    }

    /// How far the cursor stands beyond the text of its row. A prompt such as `>>> ` is known by that gap.
    fn blanks_after_prompt(&self) -> usize {
        let (row, column) = self.cursor();
        match (0..self.device.columns()).rfind(|column| !self.is_blank(row, *column)) {
            Some(last_filled) => usize::from(column.saturating_sub(last_filled + 1)),
            None => 0,
        }
    }

    /// The rows of the screen as they look, without blanks at the end of a row or empty rows at the bottom.
    pub(super) fn screen(&self) -> String {
        let mut text = String::new();
        for row in self.emulator.screen().rows(0, self.device.columns()) {
            text.push_str(row.trim_end_matches(' '));
            text.push('\n');
        }
        text.truncate(text.trim_end_matches('\n').len());
        text
    }

    /// The cursor's row and column, counted from 0.
    pub(super) fn cursor(&self) -> (u16, u16) {
        self.emulator.screen().cursor_position()
    }

    pub(super) fn is_full_screen(&self) -> bool {
        self.emulator.screen().alternate_screen()
    }

    /// Whether plain lines have scrolled everything that was drawn off the screen, so the canvas is not needed.
    pub(super) fn is_plain_again(&self) -> bool {
        let rows = self.device.rows();
        self.lines_since_last_move >= usize::from(rows) && self.cursor() == (rows - 1, 0) && !self.is_full_screen()
    }

    /// How many visible characters were printed on the canvas and then overwritten or erased.
    pub(super) fn erased_characters(&self) -> usize {
        self.characters_owed.saturating_sub(visible(&self.text()).count())
    }
}

/// The characters of a text that the emulator puts into cells, apart from blanks.
fn visible(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| {
        !character.is_whitespace() && !character.is_control() && *character != char::REPLACEMENT_CHARACTER
    })
}
