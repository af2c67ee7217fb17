//! `write_file`.

use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_protocol::{ToolError, ToolResult, tool_result};
use toolyard_registry::{CallContext, Tool, async_trait};

use crate::engine::compute;
use crate::tools::access::FileAccess;
use crate::tools::edit_reply::WriteReply;
use crate::tools::wording::edit_failure;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The file: absolute, under `~`, or relative to the terminal's directory.
    path: String,
    /// The whole new content.
    content: String,
    /// Accepted for compatibility; it has no effect.
    #[serde(rename = "cross_profile")]
    _cross_profile: Option<bool>,
}

pub(crate) struct WriteFile {
    pub(crate) access: FileAccess,
}

#[async_trait]
impl Tool for WriteFile {
    type Args = Args;
    const NAME: &str = "write_file";
    const TOOLSET: &str = "file";

    fn description(&self) -> String {
        "Creates a file, with any missing directories, or replaces all its content. To change part of a file, use patch. \
         An existing file keeps its encoding, line endings and permissions. The write is refused if the file has changed \
         since you read it. `lint` reports syntax errors in Python, JSON, YAML and TOML."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        match self.write(args, context).await {
            Ok(reply) => Ok(tool_result(reply)),
            // As an output, a failure too goes through this tool's renderer of plain text.
            Err(failure) => Ok(failure.with("bytes_written", 0).into()),
        }
    }
}

impl WriteFile {
    async fn write(&self, args: Args, context: &CallContext) -> Result<WriteReply, ToolError> {
        let files = self.access.files_for(context).await?;
        let written = files.write(&args.path, args.content).await.map_err(|error| edit_failure(error, ""))?;
        Ok(compute(written.text_bytes(), move || WriteReply::of(&written)).await?)
    }
}
