//! A command's output on its way to a result: decoded, bounded, and saved if it is long.

mod head_tail;
mod spill;
mod text;

use self::head_tail::HeadTail;
use self::spill::Spill;
pub(crate) use self::text::TextDecoder;
use crate::{Ending, Outcome, Shell};

pub(crate) struct Transcript<'a> {
    shell: &'a Shell,
    decoder: TextDecoder,
    kept: HeadTail,
    spill: Option<Spill>,
}

impl<'a> Transcript<'a> {
    pub(crate) fn new(shell: &'a Shell, pty: bool) -> Self {
        Self {
            shell,
            decoder: TextDecoder::new(pty),
            kept: HeadTail::new(shell.lease.setup.max_output_chars),
            spill: None,
        }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let text = self.decoder.decode(bytes);
        self.push_text(&text);
    }

    fn push_text(&mut self, text: &str) {
        if self.spill.is_none() && self.kept.overflows_with(text) {
            let spill = self.spill.insert(Spill::new(self.shell));
            self.kept.parts().into_iter().for_each(|part| spill.push(part, self.shell));
        }
        if let Some(spill) = &mut self.spill {
            spill.push(text, self.shell);
        }
        self.kept.push(text);
    }

    pub(crate) async fn finish(mut self, ending: Ending) -> Outcome {
        let rest = self.decoder.finish();
        self.push_text(&rest);
        let (mut output, omitted_chars, tail) = self.kept.finish();
        let mut saved_to = None;
        if let Some(spill) = self.spill {
            let extent = if spill.is_whole() { "the full text is" } else { "the first 10 MiB are" };
            let whereabouts = match spill.finish(self.shell).await {
                Ok(path) => format!("{extent} in {}", saved_to.insert(path)),
                Err(cause) => format!("the full text could not be saved ({cause})"),
            };
            output += &format!("\n[... {omitted_chars} characters omitted; {whereabouts} ...]\n");
        }
        output += &tail;
        output.truncate(output.trim_end_matches('\n').len());
        Outcome { output, ending, omitted_chars, saved_to }
    }
}
