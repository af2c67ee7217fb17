//! Turns a command's bytes into masked text.

use std::borrow::Cow;
use std::sync::Arc;

use tokio::sync::mpsc;
use toolyard_protocol::{MaskingStream, Secrets};

use super::device::Device;
use super::renderer::Renderer;
use super::scanner::Scanner;
use super::utf8::Utf8Decoder;

/// Ordinary text often ends as some secret begins. Up to this many such bytes are shown, since they give nothing away.
const HARMLESS_PREFIX_BYTES: usize = 3;
/// How many batches of answers wait for a program that asks its terminal questions and does not read the replies.
const MAX_WAITING_ANSWERS: usize = 64;

/// The form in which a caller wants output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Form {
    /// What a person would see.
    #[default]
    Seen,
    /// Every character that was printed, control codes included.
    Raw,
}

/// A command's output as text, with secrets masked.
///
/// The text is *settled* once nothing that the command prints can change it. [`Display::push`] returns settled text,
/// each part once. [`Display::live`] is the text after that, which a program may still redraw.
pub(crate) struct Display {
    device: Device,
    form: Form,
    decoder: Utf8Decoder,
    scanner: Scanner,
    renderer: Renderer,
    secrets: Arc<Secrets>,
    masking_before_drawing: MaskingStream,
    masking: MaskingStream,
    answers: Option<mpsc::Sender<String>>,
}

impl Display {
    pub(crate) fn new(device: Device, form: Form, secrets: Arc<Secrets>) -> Self {
        Self {
            device,
            form,
            decoder: Utf8Decoder::default(),
            scanner: Scanner::default(),
            renderer: Renderer::new(device),
            masking_before_drawing: MaskingStream::new(Arc::clone(&secrets)),
            masking: MaskingStream::new(Arc::clone(&secrets)),
            secrets,
            answers: None,
        }
    }

    pub(crate) fn device(&self) -> Device {
        self.device
    }

    pub(crate) fn form(&self) -> Form {
        self.form
    }

    pub(crate) fn secrets(&self) -> Arc<Secrets> {
        Arc::clone(&self.secrets)
    }

    /// Returns what a terminal would type in answer to the program's queries. The caller writes it to the program.
    pub(crate) fn answers(&mut self) -> mpsc::Receiver<String> {
        let (sender, receiver) = mpsc::channel(MAX_WAITING_ANSWERS);
        self.answers = Some(sender);
        receiver
    }

    /// Takes the next bytes, and returns the text that has settled.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> String {
        let text = self.decoder.decode(bytes);
        self.push_text(&text)
    }

    fn push_text(&mut self, text: &str) -> String {
        // A secret is masked before drawing, which may overwrite a part of it, and again after, which may join it up.
        let text = self.masking_before_drawing.push_without_waiting(text);
        let renderer = &mut self.renderer;
        self.scanner.scan(&text, |token| renderer.push(token));
        self.send_answers();
        let rendered = self.renderer.take_settled();
        let settled = match self.form {
            Form::Seen => rendered,
            Form::Raw => text.into_owned(),
        };
        match self.masking.push(&settled) {
            Cow::Borrowed(unchanged) if unchanged.len() == settled.len() => settled,
            masked => masked.into_owned(),
        }
    }

    fn send_answers(&mut self) {
        let answers = self.renderer.take_answers();
        if let Some(sender) = self.answers.as_ref().filter(|_| !answers.is_empty()) {
            _ = sender.try_send(answers);
        }
    }

    /// The text after the settled text, as it looks now. It stops before a secret that is still being printed.
    pub(crate) fn live(&self) -> String {
        let unmasked = self.unmasked_live();
        let without_prefix = self.secrets.trim_cut_end(&unmasked);
        let is_harmless = unmasked.len() - without_prefix.len() <= HARMLESS_PREFIX_BYTES;
        self.secrets.masked(if is_harmless { &unmasked } else { without_prefix }).into_owned()
    }

    fn unmasked_live(&self) -> String {
        let held_back = self.masking.held_back();
        match self.form {
            Form::Seen => format!("{held_back}{}", self.renderer.live()),
            Form::Raw => held_back.to_owned(),
        }
    }

    /// The last lines as a person would see them, whatever the form. They are not masked, so no result may hold them.
    pub(crate) fn last_lines(&self) -> String {
        self.renderer.live()
    }

    /// Ends the output, and returns all the text that had not settled.
    pub(crate) fn finish(&mut self) -> String {
        let broken_character = self.decoder.finish();
        let settled = self.push_text(&broken_character);
        settled + &self.secrets.masked(&self.unmasked_live())
    }

    /// The rows of the screen as they look now. If they hold a secret, the masked live text stands in for them.
    pub(crate) fn screen(&self) -> String {
        let screen = self.renderer.screen();
        // A secret that arrived in pieces may be split between two rows, where masking would not find it.
        let joined = screen.replace('\n', "");
        if let Cow::Owned(_) = self.secrets.masked(&joined) {
            return self.live();
        }
        screen
    }

    /// Whether the output is going through the emulator, which is far slower than passing on plain text.
    pub(crate) fn is_drawing(&self) -> bool {
        self.renderer.is_drawing()
    }

    /// Whether a program such as an editor has taken over the screen.
    pub(crate) fn is_full_screen(&self) -> bool {
        self.renderer.is_full_screen()
    }

    /// How often the text has lost its live part because the screen was cleared.
    pub(crate) fn times_cleared(&self) -> usize {
        match self.form {
            Form::Seen => self.renderer.times_cleared(),
            Form::Raw => 0,
        }
    }

    /// How many visible characters the text leaves out because they were overwritten or erased.
    pub(crate) fn erased_characters(&self) -> usize {
        match self.form {
            Form::Seen => self.renderer.erased_characters(),
            Form::Raw => 0,
        }
    }
}
