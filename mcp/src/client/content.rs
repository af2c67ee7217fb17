//! A server's results in our form.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::json;
use toolyard_protocol::{Attachment, ToolOutput, tool_result};

/// An `error` is cut at about this length, so a longer text is also given whole.
const SHORT_ERROR_BYTES: usize = 2_000;

/// Text, and the pictures that came between it.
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

    pub(super) fn into_output(self, value: serde_json::Value) -> ToolOutput {
        self.images.into_iter().fold(tool_result(value), ToolOutput::attach)
    }
}

pub(super) fn tool_output(result: CallToolResult) -> ToolOutput {
    let mut gathered = Gathered::default();
    result.content.into_iter().for_each(|block| gathered.block(block));
    let text = gathered.take_text();
    let mut value = match result.is_error {
        Some(true) if text.trim().is_empty() => json!({"error": "The tool failed and gave no reason."}),
        Some(true) if text.len() > SHORT_ERROR_BYTES => json!({"error": text, "result": text}),
        Some(true) => json!({"error": text}),
        _ => json!({"result": text}),
    };
    if let Some(structured) = result.structured_content {
        value["structuredContent"] = structured;
    }
    gathered.into_output(value)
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
    fn a_failure_without_words_is_still_one() {
        let result = json!({"content": [], "isError": true, "structuredContent": {"code": 7}});
        let output = tool_output(serde_json::from_value(result).unwrap());
        assert!(output.is_error());
        assert_eq!(output.value["structuredContent"], json!({"code": 7}));
    }
}
