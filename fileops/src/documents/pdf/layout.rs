//! Joins placed characters into words and lines. A PDF stores only where each character is.
//!
//! Distances are measured along and across the direction of writing, so that turned text reads like any other, and in
//! multiples of the font's size.

use pdf_extract::{MediaBox, OutputDev, OutputError, Transform};
use unicode_normalization::UnicodeNormalization;

/// A gap this wide separates words. Kerning is narrower.
const WORD_GAP: f64 = 0.15;
/// A step this far back on the same line starts another piece of text. An accent steps back less.
const BACKWARD_JUMP: f64 = 1.5;
/// A step this far across starts a line. Superscripts step less.
const LINE_STEP: f64 = 0.7;
/// A step this far up, into a smaller font, starts a superscript.
const RAISED_STEP: f64 = 0.2;
/// A step this far across starts a paragraph.
const PARAGRAPH_STEP: f64 = 2.2;
/// Ligatures such as `ﬁ`, which are spelled out so that the word can be searched for.
const LIGATURES: std::ops::RangeInclusive<char> = '\u{FB00}'..='\u{FB06}';

/// Collects the text of one page.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) text: String,
    /// How many characters were drawn in a font that does not say what they mean.
    pub(super) unknown_characters: usize,
    previous: Option<Pen>,
}

/// Where a character ended, which is where the next letter of its word would start.
#[derive(Clone, Copy)]
struct Pen {
    x: f64,
    y: f64,
    font_size: f64,
}

impl Layout {
    fn start_line(&mut self, breaks: &str) {
        self.text.truncate(self.text.trim_end().len());
        if !self.text.is_empty() {
            self.text.push_str(breaks);
        }
    }

    fn start_word(&mut self) {
        if self.text.ends_with(|last: char| !last.is_whitespace()) {
            self.text.push(' ');
        }
    }

    /// Sets a raised number apart from a digit before it, since 10³ would otherwise read as 103.
    fn mark_exponent(&mut self, raised: &str) {
        let starts_number = raised.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '-' | '−'));
        if starts_number && self.text.ends_with(|last: char| last.is_ascii_digit()) {
            self.text.push('^');
        }
    }

    fn push(&mut self, characters: &str) {
        let length_before = self.text.len();
        for character in characters.chars() {
            match character {
                _ if LIGATURES.contains(&character) => self.text.extend(character.nfkc()),
                '\t' | '\n' | '\r' => self.text.push(' '),
                _ if character.is_control() => {}
                _ => self.text.push(character),
            }
        }
        self.unknown_characters += usize::from(self.text.len() == length_before);
    }
}

impl OutputDev for Layout {
    /// `place` maps the character's own space to the page. `width` is in font sizes, and `spacing` is extra width.
    fn output_character(
        &mut self,
        place: &Transform,
        width: f64,
        spacing: f64,
        font_size: f64,
        characters: &str,
    ) -> Result<(), OutputError> {
        /// Some programs space the columns of a table by spacing their letters, and that much is a gap.
        const WIDEST_LETTER_SPACING: f64 = 0.5;
        // The row `m1` of the matrix points along the writing, `m2` points up, and `m3` is the position.
        let size_on_page = (font_size * place.m21.hypot(place.m22)).abs();
        if let Some(previous) = self.previous {
            let unit = size_on_page.max(previous.font_size) * place.m11.hypot(place.m12);
            let step_x = place.m31 - previous.x;
            let step_y = place.m32 - previous.y;
            let along = (step_x * place.m11 + step_y * place.m12) / unit;
            let upwards = (step_y * place.m11 - step_x * place.m12) * place.determinant().signum() / unit;
            let across = upwards.abs();
            if across > PARAGRAPH_STEP {
                self.start_line("\n\n");
            } else if across > LINE_STEP {
                self.start_line("\n");
            } else if !(-BACKWARD_JUMP..=WORD_GAP).contains(&along) && along.is_finite() && characters != " " {
                self.start_word();
            } else if upwards > RAISED_STEP && size_on_page < previous.font_size {
                self.mark_exponent(characters);
            }
        }
        self.push(characters);
        let advance = width * font_size + spacing.min(WIDEST_LETTER_SPACING * font_size);
        let x = place.m31 + advance * place.m11;
        let y = place.m32 + advance * place.m12;
        self.previous = Some(Pen { x, y, font_size: size_on_page });
        Ok(())
    }

    fn begin_page(&mut self, _: u32, _: &MediaBox, _: Option<(f64, f64, f64, f64)>) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}
