//! Checks a result against the `outputSchema` that its tool declares.

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use rmcp::model::{CallToolResult, JsonObject};
use serde_json::Value;

use super::scan;

pub(super) struct OutputSchema {
    schema: Arc<JsonObject>,
    /// Compiled on the tool's first call. There is none for a schema that does not compile.
    validator: OnceLock<Option<Validator>>,
}

impl OutputSchema {
    pub(super) fn new(schema: Arc<JsonObject>) -> Self {
        Self { schema, validator: OnceLock::new() }
    }

    /// Words a warning about a result that breaks the schema. It is no error, since the tool has done its work.
    pub(super) fn warning(&self, result: &CallToolResult) -> Option<String> {
        if result.is_error == Some(true) {
            return None;
        }
        let Some(structured) = &result.structured_content else {
            return Some("The tool declares an output schema, but sent no structured content.".into());
        };
        let validator = self.validator.get_or_init(|| self.compile()).as_ref()?;
        let fault = validator.validate(structured).err()?;
        // The value is not quoted, since the excerpt could cut a secret in it, which masking would then miss.
        let problem = scan::excerpt(&format!("at `{}`, {}", fault.instance_path().as_str(), fault.masked()));
        Some(format!("The result does not match the tool's output schema: {problem}."))
    }

    fn compile(&self) -> Option<Validator> {
        let schema = Value::Object(JsonObject::clone(&self.schema));
        let compiled = jsonschema::options().offline().should_validate_formats(false).build(&schema);
        if let Err(cause) = &compiled {
            tracing::warn!("a tool's output schema is unusable, so its results go unchecked: {cause}");
        }
        compiled.ok()
    }
}
