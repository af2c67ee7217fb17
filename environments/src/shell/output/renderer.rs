//! Works out what a person would see of a command's output.
//!
//! Plain output never meets the emulator: its latest lines are only held back, in case the cursor returns to them. The
//! first code that draws puts those lines on a [`Canvas`], and the canvas is dropped again once plain lines have
//! scrolled all the drawing away.

use std::borrow::Cow;

use super::canvas::Canvas;
use super::device::Device;
use super::escape::{Alphabet, Effect, Query, effect_of, graphic_for};
use super::scanner::Token;

/// The most plain text that the cursor can return to, however long its lines are.
const MAX_REACHABLE_BYTES: usize = 32 << 10;
/// Finding the rows that the cursor can reach takes a search, so it is done only once for this much plain text.
const PLAIN_BATCH_BYTES: usize = 48 << 10;
/// A longer run of carriage returns before a newline is shortened to this.
const MAX_PENDING_RETURNS: usize = 1_024;

/// Turns tokens into text. The text is *settled* once no code can change it, and *live* until then.
pub(super) struct Renderer {
    device: Device,
    /// Text that has not been taken yet. Without a canvas its last lines are live, and with one all of it is settled.
    text: String,
    canvas: Option<Box<Canvas>>,
    /// Carriage returns whose meaning is still open: before a newline they end a line, and otherwise they redraw it.
    pending_returns: usize,
    erased_on_earlier_canvases: usize,
    times_cleared: usize,
    alphabet: Alphabet,
    /// What the terminal has to type in answer to the program's queries.
    answers: String,
}

impl Renderer {
    pub(super) fn new(device: Device) -> Self {
        Self {
            device,
            text: String::new(),
            canvas: None,
            pending_returns: 0,
            erased_on_earlier_canvases: 0,
            times_cleared: 0,
            alphabet: Alphabet::Letters,
            answers: String::new(),
        }
    }

    pub(super) fn push(&mut self, token: Token<'_>) {
        match token {
            // Only a program that draws means this alphabet. Elsewhere a stray code would garble all later text.
            Token::Text(text) if self.alphabet == Alphabet::Graphics && self.is_drawing() => {
                self.push_text(&text.chars().map(graphic_for).collect::<String>());
            }
            Token::Text(text) => self.push_text(text),
            Token::CarriageReturn => self.pending_returns = MAX_PENDING_RETURNS.min(self.pending_returns + 1),
            Token::Backspace => self.draw_with(|canvas, settled| canvas.draw("\x08", settled)),
            Token::Escape(sequence) => self.push_escape(sequence),
        }
    }

    fn push_text(&mut self, mut text: &str) {
        if self.pending_returns > 0
            && let Some(rest) = text.strip_prefix('\n')
        {
            self.end_line_after_returns();
            text = rest;
        }
        self.apply_pending_returns();
        while let Some(canvas) = self.canvas.as_mut().filter(|_| !text.is_empty()) {
            let (part, rest) = text.split_at(text.find('\n').map_or(text.len(), |newline| newline + 1));
            match part.strip_suffix('\n') {
                // A terminal adds a CR to each newline unless the program wants the cursor to keep its column.
                Some(content) if self.device == Device::Terminal => {
                    canvas.print(content, &mut self.text);
                    canvas.draw("\n", &mut self.text);
                }
                _ => canvas.print(part, &mut self.text),
            }
            self.drop_needless_canvas();
            text = rest;
        }
        self.text.push_str(text);
    }

    /// Ends a line with the carriage returns that the program printed, which leaves out the one that a terminal adds.
    fn end_line_after_returns(&mut self) {
        let added_by_device = usize::from(self.device == Device::Terminal);
        let printed = std::mem::take(&mut self.pending_returns) - added_by_device;
        // A line editor makes room on its terminal with CRLFs, which are not lines of a file.
        let only_makes_room =
            self.device == Device::Terminal && self.canvas.as_ref().is_some_and(|canvas| canvas.cursor().1 == 0);
        let line_end =
            if printed == 0 || only_makes_room { Cow::Borrowed("\n") } else { Cow::Owned("\r".repeat(printed) + "\n") };
        match &mut self.canvas {
            Some(canvas) => canvas.print(&line_end, &mut self.text),
            None => self.text.push_str(&line_end),
        }
        self.drop_needless_canvas();
    }

    fn apply_pending_returns(&mut self) {
        if std::mem::take(&mut self.pending_returns) == 0 {
            return;
        }
        let is_at_line_start = self.canvas.is_none() && (self.text.is_empty() || self.text.ends_with('\n'));
        if !is_at_line_start {
            self.draw_with(Canvas::carriage_return);
        }
    }

    fn push_escape(&mut self, sequence: &str) {
        let code = |sequence: &str| format!("\x1b{sequence}");
        match effect_of(sequence) {
            Effect::Nothing => {}
            Effect::EraseAhead => {
                self.apply_pending_returns();
                if let Some(canvas) = &mut self.canvas {
                    canvas.feed(&code(sequence), &mut self.text);
                }
            }
            Effect::Draw(sequence) => self.draw_with(|canvas, settled| canvas.draw(&code(sequence), settled)),
            Effect::Clear => {
                self.draw_with(|canvas, settled| canvas.draw(&code(sequence), settled));
                if !self.is_full_screen() {
                    self.times_cleared += 1;
                }
            }
            Effect::Choose(alphabet) => self.alphabet = alphabet,
            Effect::EnterFullScreen => {
                self.draw_with(|canvas, settled| canvas.enter_full_screen(&code(sequence), settled));
            }
            Effect::Ask(query) if self.device == Device::Terminal => self.answer(query),
            Effect::Ask(_) => {}
        }
    }

    fn answer(&mut self, query: Query) {
        let (row, column) = self.draw_with(|canvas, _| canvas.cursor());
        // After a character in the last column the emulator's cursor stands beyond it, and a real one does not.
        let column = self.device.columns().min(column + 1);
        self.answers.push_str(&query.answer(row + 1, column));
    }

    /// Runs an action on the canvas, which is first made from the live text if there is none.
    fn draw_with<T>(&mut self, action: impl FnOnce(&mut Canvas, &mut String) -> T) -> T {
        self.apply_pending_returns();
        let live_start = self.start_of_live_text();
        let canvas = self.canvas.get_or_insert_with(|| {
            let live = self.text.split_off(live_start);
            Box::new(Canvas::showing(&live, self.device, &mut self.text))
        });
        action(canvas, &mut self.text)
    }

    fn drop_needless_canvas(&mut self) {
        if let Some(canvas) = self.canvas.take_if(|canvas| canvas.is_plain_again()) {
            self.erased_on_earlier_canvases += canvas.erased_characters();
            self.text.push_str(&canvas.text());
        }
    }

    /// Where in `text` the rows begin that the cursor could still reach.
    fn start_of_live_text(&self) -> usize {
        if self.canvas.is_some() {
            return self.text.len();
        }
        let earliest = self.text.ceil_char_boundary(self.text.len().saturating_sub(MAX_REACHABLE_BYTES));
        let mut newlines = memchr::memrchr_iter(b'\n', &self.text.as_bytes()[earliest..]);
        let above_the_screen = newlines.nth(usize::from(self.device.rows()) - 1);
        above_the_screen.map_or(earliest, |newline| earliest + newline + 1)
    }

    /// Takes the text that has settled. Plain text is passed on in batches, and counts as live until then.
    pub(super) fn take_settled(&mut self) -> String {
        if self.canvas.is_some() {
            return std::mem::take(&mut self.text);
        }
        if self.text.len() < PLAIN_BATCH_BYTES {
            return String::new();
        }
        let live_start = self.start_of_live_text();
        let mut live = String::with_capacity(self.text.len());
        live.push_str(&self.text[live_start..]);
        self.text.truncate(live_start);
        std::mem::replace(&mut self.text, live)
    }

    /// The text after what [`Renderer::take_settled`] has just returned, as it looks now.
    pub(super) fn live(&self) -> String {
        self.canvas.as_ref().map_or_else(|| self.text.clone(), |canvas| canvas.text())
    }

    /// The screen as it looks now.
    pub(super) fn screen(&self) -> String {
        match &self.canvas {
            Some(canvas) => canvas.screen(),
            None => Canvas::showing(&self.text[self.start_of_live_text()..], self.device, &mut String::new()).screen(),
        }
    }

    /// Whether text is going through the emulator.
    pub(super) fn is_drawing(&self) -> bool {
        self.canvas.is_some()
    }

    pub(super) fn is_full_screen(&self) -> bool {
        self.canvas.as_ref().is_some_and(|canvas| canvas.is_full_screen())
    }

    /// How many visible characters have been overwritten or erased so far.
    pub(super) fn erased_characters(&self) -> usize {
        self.erased_on_earlier_canvases + self.canvas.as_ref().map_or(0, |canvas| canvas.erased_characters())
    }

    /// How often the screen has been cleared, other than by a full-screen program.
    pub(super) fn times_cleared(&self) -> usize {
        self.times_cleared
    }

    /// Takes what the terminal has to type in answer to the program's queries.
    pub(super) fn take_answers(&mut self) -> String {
        std::mem::take(&mut self.answers)
    }
}
