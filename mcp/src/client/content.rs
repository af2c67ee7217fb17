//! Turns a server's results into ours.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};
use toolyard_protocol::{Attachment, TextResult, ToolOutput, tool_result};

/// An `error` is cut at about this length, so a longer text is also given whole.
const SHORT_ERROR_BYTES: usize = 2_000;
const STRUCTURED: &str = "structuredContent";

/// Collects blocks of content as text and pictures. Content that is neither is named in the text.
#[derive(Default)]
pub(super) struct Gathered {
    texts: Vec<String>,
    pub images: Vec<Attachment>,
}

impl Gathered {
    pub(super) fn block(&mut self, block: ContentBlock) {
        match block {
            ContentBlock::Text(block) => self.texts.push(block.text),
            ContentBlock::Image(image) => self.binary(image.mime_type, &image.data),
            ContentBlock::Audio(audio) => self.binary(audio.mime_type, &audio.data),
            ContentBlock::Resource(embedded) => self.resource(embedded.resource),
            ContentBlock::ResourceLink(link) => self.texts.push(format!("[resource {}: {}]", link.name, link.uri)),
            _ => self.texts.push("[content of an unknown kind]".into()),
        }
    }

    pub(super) fn resource(&mut self, resource: ResourceContents) {
        match resource {
            ResourceContents::TextResourceContents { text, .. } => self.texts.push(text),
            ResourceContents::BlobResourceContents { mime_type, blob, .. } => {
                self.binary(mime_type.unwrap_or_else(|| "application/octet-stream".into()), &blob);
            }
            _ => self.texts.push("[a resource of an unknown kind]".into()),
        }
    }

    fn binary(&mut self, media_type: String, encoded: &str) {
        let lenient = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
        let encoded: Vec<u8> = encoded.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        match GeneralPurpose::new(&base64::alphabet::STANDARD, lenient).decode(encoded) {
            Ok(data) if media_type.starts_with("image/") => self.images.push(Attachment::Image { media_type, data }),
            Ok(data) => self.texts.push(format!("[{media_type}, {} bytes, not shown]", data.len())),
            Err(_) => self.texts.push(format!("[{media_type} that is not valid base64]")),
        }
    }

    pub(super) fn take_text(&mut self) -> String {
        std::mem::take(&mut self.texts).join("\n")
    }

    pub(super) fn into_output(self, value: Value) -> ToolOutput {
        self.images.into_iter().fold(tool_result(value), ToolOutput::attach)
    }
}

pub(super) fn tool_output(result: CallToolResult) -> ToolOutput {
    let mut gathered = Gathered::default();
    for block in result.content {
        gathered.block(block);
    }
    let structured = result.structured_content;
    let is_repeated = structured.as_ref().is_some_and(|structured| repeats(structured, &gathered.texts));
    let text = gathered.take_text();
    let mut value = match result.is_error {
        Some(true) if text.trim().is_empty() => json!({"error": "The tool failed and gave no reason."}),
        Some(true) if text.len() > SHORT_ERROR_BYTES => json!({"error": text, "result": text}),
        Some(true) => json!({"error": text}),
        _ => json!({"result": text}),
    };
    if let Some(structured) = structured {
        value[STRUCTURED] = structured;
    }
    let text_field = if value.get("result").is_some() { "result" } else { "error" };
    let output = gathered.into_output(value);
    if is_repeated { output.with_repetition(text_field, STRUCTURED) } else { output }
}

/// Shows an outside tool's result as its text, and then any structured content.
pub(super) fn render(text: &mut TextResult) {
    let result = text.take_str("result");
    // A failure has a `result` only when that is the whole of an `error` that was cut.
    if text.failed() && !result.is_empty() {
        text.omit(&["error"]);
        text.block(&format!("Error: {result}"));
    } else {
        text.block(&result);
    }
    let structured = text.take(STRUCTURED);
    if !structured.is_null() {
        text.block(&structured.to_string());
    }
}

/// Whether blocks of text say all that structured content does.
///
/// The official Python SDK wraps a value that is no object as `{"result": VALUE}`, and gives each item of a list a
/// block of its own.
fn repeats(structured: &Value, texts: &[String]) -> bool {
    let is_in_one_block = |value: &Value| texts.iter().any(|text| spells(text, value));
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    let is_in_a_block_each = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| spells(text, item))
    };
    let mut forms = std::iter::once(structured).chain(wrapped);
    forms.any(|value| is_in_one_block(value) || value.as_array().is_some_and(is_in_a_block_each))
}

/// Whether a text is a value, as it is or as JSON.
fn spells(text: &str, value: &Value) -> bool {
    value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_content_leaves_a_trace() {
        let content = json!([
            {"type": "text", "text": "one"},
            {"type": "image", "mimeType": "image/png", "data": "AQ\nI"},
            {"type": "image", "mimeType": "image/png", "data": "!"},
            {"type": "audio", "mimeType": "audio/wav", "data": "AQID"},
            {"type": "resource", "resource": {"uri": "x:1", "text": "two"}},
            {"type": "resource_link", "uri": "x:2", "name": "three"},
        ]);
        let output = tool_output(serde_json::from_value(json!({"content": content})).unwrap());
        let text =
            "one\n[image/png that is not valid base64]\n[audio/wav, 3 bytes, not shown]\ntwo\n[resource three: x:2]";
        assert_eq!(output.value, json!({"result": text}));
        assert_eq!(output.attachments, [Attachment::Image { media_type: "image/png".into(), data: vec![1, 2] }]);
    }

    #[test]
    fn the_text_shows_structured_content_only_if_it_adds_something() {
        for (said, structured, wanted) in [
            (r#"{ "a": 1 }"#, json!({"a": 1}), r#"{ "a": 1 }"#),
            ("5", json!({"result": 5}), "5"),
            ("five", json!({"result": "five"}), "five"),
            ("Found one.", json!({"ok": false}), "Found one.\n{\"ok\":false}"),
        ] {
            let result = json!({"content": [{"type": "text", "text": said}], "structuredContent": structured});
            assert_eq!(tool_output(serde_json::from_value(result).unwrap()).rendered_by(render).to_text(), wanted);
        }
    }

    #[test]
    fn a_failure_without_words_is_still_one() {
        let result = json!({"content": [], "isError": true, "structuredContent": {"code": 7}});
        let output = tool_output(serde_json::from_value(result).unwrap());
        assert!(output.is_error());
        assert_eq!(output.value["structuredContent"], json!({"code": 7}));
    }
}
