//! Splits a page's content into operations without parsing their operands.
//!
//! A chart can have a million operations and no text. Parsing them all would take hundreds of megabytes, and `lopdf`
//! stops in silence at the first that it does not understand.

/// One operation, as it is written.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct RawOperation<'a> {
    pub(super) operator: &'a [u8],
    /// The operands and then the operator.
    pub(super) source: &'a [u8],
}

pub(super) struct Operations<'a> {
    content: &'a [u8],
    position: usize,
}

impl<'a> Operations<'a> {
    pub(super) fn new(content: &'a [u8]) -> Self {
        Self { content, position: 0 }
    }

    fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) {
        while self.content.get(self.position).copied().is_some_and(&is_skipped) {
            self.position += 1;
        }
    }

    /// Moves past the end of a string whose `(` has been read. Strings may hold balanced parentheses.
    fn skip_string(&mut self) {
        let mut depth = 1;
        while depth > 0 && self.position < self.content.len() {
            match self.content[self.position] {
                b'\\' => self.position += 1,
                b'(' => depth += 1,
                b')' => depth -= 1,
                _ => {}
            }
            self.position += 1;
        }
    }

    /// Moves past the pixels of an inline image. They end at a lone `EI` after which the content is text again.
    fn skip_image(&mut self) {
        const LOOKAHEAD: usize = 8;
        let rest = &self.content[self.position..];
        let is_end = |at: &usize| {
            let after = &rest[at + 2..];
            let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
            after.first().is_none_or(u8::is_ascii_whitespace) && after.iter().take(LOOKAHEAD).all(is_text)
        };
        self.position += memchr::memmem::find_iter(rest, b"EI").find(is_end).map_or(rest.len(), |at| at + 2);
    }
}

impl<'a> Iterator for Operations<'a> {
    type Item = RawOperation<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut first_operand = None;
        loop {
            self.skip_while(is_space);
            let start = self.position;
            let first_byte = *self.content.get(start)?;
            self.position += 1;
            match first_byte {
                b'%' => {
                    self.skip_while(|byte| byte != b'\n' && byte != b'\r');
                    continue;
                }
                b'(' => self.skip_string(),
                b'<' if self.content.get(self.position) == Some(&b'<') => self.position += 1,
                b'<' => self.skip_while(|byte| byte != b'>'),
                b'/' => self.skip_while(is_regular),
                b'0'..=b'9' | b'+' | b'-' | b'.' => self.skip_while(|byte| byte.is_ascii_digit() || byte == b'.'),
                _ if is_regular(first_byte) => {
                    self.skip_while(is_regular);
                    let operator = &self.content[start..self.position];
                    let source = &self.content[first_operand.unwrap_or(start)..self.position];
                    if operator == b"ID" {
                        self.skip_image();
                    }
                    return Some(RawOperation { operator, source });
                }
                _ => {}
            }
            first_operand.get_or_insert(start);
        }
    }
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0
}

fn is_regular(byte: u8) -> bool {
    !is_space(byte) && !b"()<>[]{}/%".contains(&byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_comments_and_pixels_hide_no_operator_and_invent_none() {
        let content = b"% Tj\n /F1 9 Tf (a (b) \\) Q)Tj[<ab>-3(c)]TJ BI /W 1 ID \xFF(EI \xFF\xFF EI T*";
        let sources: Vec<_> = Operations::new(content).map(|found| String::from_utf8_lossy(found.source)).collect();
        assert_eq!(sources, ["/F1 9 Tf", "(a (b) \\) Q)Tj", "[<ab>-3(c)]TJ", "BI", "/W 1 ID", "T*"]);
    }
}
