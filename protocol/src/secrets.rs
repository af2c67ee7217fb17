//! Masks the values of known secrets. Text that merely looks secret is left alone.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use memchr::memmem;
use serde_json::{Map, Value};

/// A shorter value would match ordinary text.
const MIN_LENGTH: usize = 6;

/// Secret values that must not appear in a result.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that a secret inside another leaves nothing of the outer one.
    known: Vec<Secret>,
}

#[derive(Clone)]
struct Secret {
    value: String,
    mask: String,
}

impl Secret {
    fn is_in(&self, text: &str) -> bool {
        text.len() >= self.value.len() && memmem::find(text.as_bytes(), self.value.as_bytes()).is_some()
    }

    /// The length of the longest end of `text` that is a start of this secret, but not all of it.
    fn unfinished_at_end(&self, text: &str) -> usize {
        let value = self.value.as_bytes();
        let longest = text.len().min(value.len() - 1);
        (1..=longest).rev().find(|length| text.as_bytes().ends_with(&value[..*length])).unwrap_or(0)
    }

    /// The length of the longest start of `text` that is an end of this secret, but not all of it.
    fn unfinished_at_start(&self, text: &str) -> usize {
        let value = self.value.as_bytes();
        let longest = text.len().min(value.len() - 1);
        (1..=longest).rev().find(|length| text.as_bytes().starts_with(&value[value.len() - length..])).unwrap_or(0)
    }

    /// Where an occurrence of this secret starts that a split of `text` at `offset` would break.
    fn straddling(&self, text: &str, offset: usize) -> Option<usize> {
        let reach = self.value.len() - 1;
        let window_start = offset.saturating_sub(reach);
        let window_end = text.len().min(offset + reach);
        memmem::find(&text.as_bytes()[window_start..window_end], self.value.as_bytes())?;

        // A secret that ends as it starts can overlap itself. Masking takes occurrences from the left, as this does.
        let mut starts = memmem::find_iter(text.as_bytes(), self.value.as_bytes());
        let start = starts.find(|start| start + self.value.len() > offset)?;
        (start < offset).then_some(start)
    }
}

impl Secrets {
    /// Adds a value, to be shown as `[masked NAME]`. One under six characters is ignored.
    pub fn add(&mut self, name: &str, value: &str) {
        if value.chars().count() < MIN_LENGTH || self.known.iter().any(|secret| secret.value == value) {
            return;
        }
        self.known.push(Secret { value: value.to_owned(), mask: format!("[masked {name}]") });
        self.known.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
    }

    /// Whether there is no secret to mask.
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// The length of the longest secret in bytes. Whoever fetches this much beyond a cut can mask before cutting.
    pub fn longest(&self) -> usize {
        self.known.first().map_or(0, |secret| secret.value.len())
    }

    /// A text with every secret masked. A text without any is not copied.
    pub fn masked<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in &self.known {
            if secret.is_in(&text) {
                text = Cow::Owned(text.replace(&secret.value, &secret.mask));
            }
        }
        text
    }

    /// Masks every secret in a text, in place.
    pub fn mask_text(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.masked(text) {
            *text = masked;
        }
    }

    /// Masks every secret in the strings of a JSON value, and in the names of its fields.
    pub fn mask(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => self.mask_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item)),
            Value::Object(fields) => self.mask_fields(fields),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn mask_fields(&self, fields: &mut Map<String, Value>) {
        fields.values_mut().for_each(|field| self.mask(field));
        let holds_a_secret = |name: &String| self.known.iter().any(|secret| secret.is_in(name));
        if fields.keys().any(holds_a_secret) {
            for (name, field) in std::mem::take(fields) {
                fields.insert(self.masked(&name).into_owned(), field);
            }
        }
    }

    /// The first mask that `text` holds. Writing such text to a file would overwrite the real value.
    pub fn mask_in(&self, text: &str) -> Option<&str> {
        self.known.iter().map(|secret| secret.mask.as_str()).find(|mask| text.contains(mask))
    }

    /// For a text whose end something else has cut off: drops a last piece that may be the start of a secret.
    /// Whole secrets stay, so mask the text afterwards.
    pub fn trim_cut_end<'a>(&self, text: &'a str) -> &'a str {
        let settled = self.settled_length(text);
        // A secret that ends as it starts is unsettled even when it is whole.
        let whole = self.known.iter().find(|secret| text[settled..].starts_with(&secret.value));
        let is_exactly_whole = whole.is_some_and(|secret| settled + secret.value.len() == text.len());
        if is_exactly_whole { text } else { &text[..settled] }
    }

    /// For a text whose start something else has cut off: drops a first piece that may be the end of a secret.
    /// Whole secrets stay, so mask the text afterwards.
    pub fn trim_cut_start<'a>(&self, text: &'a str) -> &'a str {
        let unfinished = self.known.iter().map(|secret| secret.unfinished_at_start(text)).max().unwrap_or(0);
        &text[self.split_outside_secrets(text, unfinished)..]
    }

    /// How much of a text can be masked without knowing what follows it.
    fn settled_length(&self, text: &str) -> usize {
        let unfinished = self.known.iter().map(|secret| secret.unfinished_at_end(text)).max().unwrap_or(0);
        let offset = text.len() - unfinished;
        self.split_outside_secrets(text, offset)
    }

    /// Moves a place to split a text back to the start of any whole secret that lies across it.
    fn split_outside_secrets(&self, text: &str, mut offset: usize) -> usize {
        for secret in &self.known {
            offset = secret.straddling(text, offset).unwrap_or(offset);
        }
        offset
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.known.iter().map(|secret| &secret.mask)).finish()
    }
}

/// Masks a text that arrives in pieces, also where a secret is split between two of them.
///
/// The end of a piece that may be the start of a secret is held back until the next piece settles the question.
#[derive(Clone)]
pub struct MaskingStream {
    secrets: Arc<Secrets>,
    held_back: String,
}

impl MaskingStream {
    /// Makes a stream that masks these secrets.
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, held_back: String::new() }
    }

    /// Takes the next piece, and returns the masked text that is now safe to pass on.
    pub fn push<'a>(&mut self, piece: &'a str) -> Cow<'a, str> {
        if self.held_back.is_empty() {
            let (settled, unsettled) = piece.split_at(self.secrets.settled_length(piece));
            self.held_back.push_str(unsettled);
            return self.secrets.masked(settled);
        }
        let mut text = std::mem::take(&mut self.held_back);
        text.push_str(piece);
        self.held_back = text.split_off(self.secrets.settled_length(&text));
        self.secrets.mask_text(&mut text);
        Cow::Owned(text)
    }

    /// Takes the next piece, and returns all of it at once with the secrets that lie wholly inside it masked.
    ///
    /// A secret that is split between two pieces passes as it is, for a second stream to mask. Masking each piece alone
    /// would not do: in a run of a secret that repeats itself, it would start at the wrong place and leave parts behind.
    #[doc(hidden)]
    pub fn push_without_waiting<'a>(&mut self, piece: &'a str) -> Cow<'a, str> {
        let earlier = std::mem::take(&mut self.held_back);
        let text = if earlier.is_empty() { Cow::Borrowed(piece) } else { Cow::Owned(format!("{earlier}{piece}")) };
        self.held_back.push_str(&text[self.secrets.settled_length(&text)..]);

        let end_of_split = |secret: &Secret| Some(secret.straddling(&text, earlier.len())? + secret.value.len());
        let Some(end) = self.secrets.known.iter().filter_map(end_of_split).max() else {
            return self.secrets.masked(piece);
        };
        let (rest_of_secret, after) = piece.split_at(end - earlier.len());
        Cow::Owned(format!("{rest_of_secret}{}", self.secrets.masked(after)))
    }

    /// The text that waits for the next piece. It is not masked.
    pub fn held_back(&self) -> &str {
        &self.held_back
    }

    /// Ends the text, and returns what was held back, masked. The stream can then take another text.
    pub fn finish(&mut self) -> String {
        let mut rest = std::mem::take(&mut self.held_back);
        self.secrets.mask_text(&mut rest);
        rest
    }
}

impl fmt::Debug for MaskingStream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("MaskingStream").field("secrets", &self.secrets).finish_non_exhaustive()
    }
}
