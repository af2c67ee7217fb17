//! The tools that model providers define, and that their models are trained on.

/// A tool whose name, arguments and meaning a model provider has fixed. In that provider's format it is declared by its
/// type alone. Everywhere else it has a schema, like any other tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProviderTool {
    /// Anthropic's `bash`.
    AnthropicBash,
    /// Anthropic's `str_replace_based_edit_tool`.
    AnthropicEditor,
    /// OpenAI's `shell`.
    OpenAiShell,
    /// OpenAI's `apply_patch`.
    OpenAiApplyPatch,
}

impl ProviderTool {
    /// The name by which the tool is called.
    pub const fn name(self) -> &'static str {
        match self {
            Self::AnthropicBash => "bash",
            Self::AnthropicEditor => "str_replace_based_edit_tool",
            Self::OpenAiShell => "shell",
            Self::OpenAiApplyPatch => "apply_patch",
        }
    }

    /// The toolset that holds the tool.
    pub const fn toolset(self) -> &'static str {
        match self {
            Self::AnthropicBash | Self::AnthropicEditor => "anthropic",
            Self::OpenAiShell | Self::OpenAiApplyPatch => "openai",
        }
    }
}
