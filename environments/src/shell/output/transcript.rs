//! Cuts a command's text to size, and saves the whole of it if it is long.

use toolyard_protocol::{Cut, HeadTail};

use super::saved::SavedOutput;
use crate::Shell;

/// The two ends of a command's text, and a file with all of it once it no longer fits.
pub(crate) struct Transcript {
    shell: Shell,
    kept: HeadTail,
    saved: Option<SavedOutput>,
}

/// A command's text as a result shows it.
pub(crate) struct Excerpt {
    /// The text. If its middle was cut, a line there says so and names the file.
    pub(crate) text: String,
    pub(crate) omitted_chars: u64,
    pub(crate) saved_to: Option<String>,
}

impl Transcript {
    pub(crate) fn new(shell: &Shell) -> Self {
        Self { shell: shell.clone(), kept: HeadTail::new(shell.lease.setup.max_output_chars), saved: None }
    }

    pub(crate) async fn push(&mut self, text: &str) {
        if self.saved.is_none() && self.kept.overflows_with(text) {
            self.saved = Some(SavedOutput::starting_with(&self.kept.parts().concat(), &self.shell).await);
        }
        if let Some(saved) = &mut self.saved {
            saved.push(text, &self.shell).await;
        }
        self.kept.push(text);
    }

    /// Ends the text. With `max_tokens` it is cut further if it is too dense for that many.
    pub(crate) async fn finish(self, max_tokens: Option<usize>) -> Excerpt {
        let Self { shell, kept, saved } = self;
        let by_characters = kept.finish();
        let cut = match max_tokens {
            Some(tokens) => by_characters.clone().within_tokens(tokens),
            None => by_characters.clone(),
        };
        if cut.omitted_chars == 0 {
            return Excerpt { text: cut.head + &cut.tail, omitted_chars: 0, saved_to: None };
        }
        let saved = match saved {
            Some(saved) => saved,
            None => SavedOutput::starting_with(&by_characters.to_string(), &shell).await,
        };
        let extent = if saved.is_whole() { "the full text is" } else { "the first 10 MiB are" };
        let stored = saved.finish(&shell).await;
        let whereabouts = match &stored {
            Ok(path) => format!("{extent} in {path}"),
            Err(cause) => format!("the full text could not be saved ({cause})"),
        };
        let Cut { head, omitted_chars, tail, .. } = cut;
        let text = format!("{head}\n[... {omitted_chars} characters omitted; {whereabouts} ...]\n{tail}");
        Excerpt { text, omitted_chars, saved_to: stored.ok() }
    }
}
