//! The `search_files` tool.
