//! The tool layer of an LLM agent: a runtime to embed and an MCP server to run.
