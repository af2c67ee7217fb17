//! MCP client, OAuth and MCP server.
