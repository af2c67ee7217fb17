//! Shows the outputs of a notebook's cell as text.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use toolyard_protocol::{Cut, Secrets};

use super::html;

/// How the line above each output starts.
pub(super) const OUTPUT_MARK: &str = "# output";
/// A longer output loses its middle.
const MAX_OUTPUT_CHARS: usize = 2_000;

/// Text that a notebook stores either as one string or as a list of lines.
#[derive(Default)]
pub(super) struct Multiline(pub(super) String);

impl<'de> Deserialize<'de> for Multiline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let text = if json.starts_with('[') {
            serde_json::from_str::<Vec<String>>(json).map(|lines| lines.concat())
        } else {
            serde_json::from_str::<Option<String>>(json).map(Option::unwrap_or_default)
        };
        text.map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output<'a> {
    /// `stdout` or `stderr`, for what the cell printed.
    name: Option<String>,
    text: Multiline,
    /// One result in several forms, by media type.
    #[serde(borrow)]
    data: BTreeMap<String, &'a RawValue>,
    ename: Option<String>,
    evalue: Multiline,
    traceback: Vec<String>,
}

/// The lines that show a cell's outputs, each below a line `# output:`.
pub(super) fn show(stored: &[&RawValue], secrets: &Secrets) -> String {
    let mut texts: Vec<String> = Vec::new();
    let mut last_stream = None;
    for json in stored {
        let output: Output = serde_json::from_str(json.get()).unwrap_or_else(|_| Output::unreadable());
        // A kernel sends what is printed in as many pieces as it likes.
        let continues_stream = output.name.is_some() && output.name == last_stream;
        match texts.last_mut() {
            Some(text) if continues_stream => text.push_str(&output.as_text()),
            _ => texts.push(output.as_text()),
        }
        last_stream = output.name;
    }
    let mut shown = String::new();
    for text in texts {
        let text = as_on_screen(&text);
        let cut = shorten(secrets.masked(&text).trim_end());
        if cut.omitted_chars > 0 {
            shown.push_str(&format!("{OUTPUT_MARK} (truncated):\n{cut}\n"));
        } else if !cut.head.is_empty() {
            shown.push_str(&format!("{OUTPUT_MARK}:\n{cut}\n"));
        }
    }
    shown
}

impl Output<'_> {
    fn unreadable() -> Self {
        Self { text: Multiline("[an output that is damaged]".to_owned()), ..Self::default() }
    }

    fn as_text(&self) -> String {
        match &self.ename {
            Some(name) => self.error_text(name),
            None if self.data.is_empty() => self.text.0.clone(),
            None => self.result_text(),
        }
    }

    /// The traceback, which names the line that failed, and the error itself if the traceback does not.
    fn error_text(&self, name: &str) -> String {
        let Multiline(message) = &self.evalue;
        let summary = format!("{name}: {message}");
        let traceback = as_on_screen(&self.traceback.join("\n"));
        let is_rule = |line: &&str| line.len() > 3 && line.bytes().all(|byte| byte == b'-');
        let mut lines: Vec<&str> = traceback.lines().filter(|line| !is_rule(line)).collect();
        if !traceback.contains(summary.trim_end()) {
            lines.push(&summary);
        }
        lines.join("\n")
    }

    /// The most telling form of a result as text, and the name of each picture or other form that text cannot show.
    fn result_text(&self) -> String {
        let telling = self.most_telling_form();
        let is_left_out = |media_type: &str| match telling {
            Some(_) => media_type.starts_with("image/"),
            None => media_type != "text/plain",
        };
        let left_out = self.data.keys().filter(|media_type| is_left_out(media_type));
        let mut lines = Vec::from_iter(telling.clone().or_else(|| self.form("text/plain")));
        lines.extend(left_out.map(|media_type| format!("[{media_type}, not shown]")));
        lines.join("\n")
    }

    fn most_telling_form(&self) -> Option<String> {
        // The plain form of a rich object is often only its type, as in `<IPython.core.display.HTML object>`.
        let names_only_a_type = |text: &str| text.starts_with('<') && text.trim_end().ends_with('>');
        self.form("text/plain")
            .filter(|text| !names_only_a_type(text))
            .or_else(|| self.form("text/markdown"))
            .or_else(|| self.form("text/latex"))
            .or_else(|| self.form("text/html").map(|markup| html::to_text(&markup)).filter(|text| !text.is_empty()))
            .or_else(|| self.data.get("application/json").map(|json| on_one_line(json.get())))
    }

    /// The text of the result's form with this media type, unless that is missing or blank.
    fn form(&self, media_type: &str) -> Option<String> {
        let Multiline(text) = serde_json::from_str(self.data.get(media_type)?.get()).ok()?;
        (!text.trim().is_empty()).then_some(text)
    }
}

/// Removes the layout from JSON. A string in JSON holds no line break, so no value changes.
fn on_one_line(json: &str) -> String {
    json.lines().map(str::trim).collect()
}

/// Removes colour codes, and keeps only the last state of a line that a progress bar redrew.
fn as_on_screen(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_final = |character: char| ('@'..='~').contains(&character);
        plain.push_str(piece.split_once(is_final).map_or("", |(_, after_code)| after_code));
    }
    let last_states = plain.split('\n').map(|line| line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or(""));
    last_states.collect::<Vec<_>>().join("\n").replace('\x08', "")
}

/// Cuts the middle out of a long output. The cuts fall between lines, unless a line is longer than what is kept.
fn shorten(text: &str) -> Cut {
    let mut cut = Cut::of(text, MAX_OUTPUT_CHARS);
    if cut.omitted_chars == 0 {
        return cut;
    }
    if let Some(last_break) = cut.head.rfind('\n') {
        cut.omitted_chars += cut.head.drain(last_break..).count() as u64;
    }
    if let Some(first_break) = cut.tail.find('\n') {
        cut.omitted_chars += cut.tail.drain(..=first_break).count() as u64;
    }
    cut
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const SECRET: &str = "made-up-secret-value";

    fn shown(outputs: Value) -> String {
        let json = outputs.to_string();
        let mut secrets = Secrets::default();
        secrets.add("KEY", SECRET);
        show(&serde_json::from_str::<Vec<&RawValue>>(&json).unwrap(), &secrets)
    }

    #[test]
    fn a_result_is_shown_in_its_most_telling_form() {
        for (data, text) in [
            (json!({"text/plain": ["   a\n", "0  1"], "text/html": "<table></table>"}), "   a\n0  1"),
            (json!({"text/plain": "<IPython.core.display.HTML object>", "text/html": "<b>71</b>"}), "71"),
            (json!({"text/plain": "<Markdown object>", "text/markdown": "**done**"}), "**done**"),
            (
                json!({"text/plain": "<Figure size 1x1>", "image/png": "AAAA"}),
                "<Figure size 1x1>\n[image/png, not shown]",
            ),
            (json!({"application/json": {"a": [1]}}), r#"{"a":[1]}"#),
            (json!({"text/html": "<script>plot()</script>"}), "[text/html, not shown]"),
        ] {
            assert_eq!(shown(json!([{ "data": data }])), format!("# output:\n{text}\n"));
        }
    }

    #[test]
    fn printed_pieces_are_joined_and_read_as_on_screen() {
        let pieces =
            json!([{"name": "stderr", "text": "\r10%"}, {"name": "stderr", "text": "\r\x1b[32m100%\x1b[0m\r\n"}]);
        assert_eq!(shown(pieces), "# output:\n100%\n");
    }

    #[test]
    fn an_error_shows_its_traceback_and_its_message_once() {
        let traceback = ["\x1b[31m--------\x1b[0m", "----> 1 f()", "\x1b[31mKeyError\x1b[0m: 'a'"];
        let error = json!([{"ename": "KeyError", "evalue": "'a'", "traceback": traceback}]);
        assert_eq!(shown(error), "# output:\n----> 1 f()\nKeyError: 'a'\n");
        assert_eq!(shown(json!([{"ename": "KeyError", "evalue": "'a'"}])), "# output:\nKeyError: 'a'\n");
    }

    #[test]
    fn a_long_output_keeps_whole_lines_at_both_ends() {
        let text: String = (1..=1_000).map(|number| format!("step {number:04}\n")).collect();
        let shown = shown(json!([{ "text": text }]));
        assert!(shown.starts_with("# output (truncated):\nstep 0001\n") && shown.ends_with("step 1000\n"), "{shown}");
        assert!(shown.contains("step 0080\n[... 8001 characters omitted ...]\nstep 0881\n"), "{shown}");
    }

    #[test]
    fn a_cut_cannot_split_a_secret() {
        let shown = shown(json!([{"text": format!("{}{SECRET}{}", "a".repeat(790), "b".repeat(2_000))}]));
        assert!(shown.contains("a[masked KE\n[...") && !shown.contains("made"), "{shown}");
    }
}
