//! MCP in both directions, against the official SDK, the reference servers and fastmcp, all on loopback.
#![cfg(test)]

mod client;
mod commands;
mod declarations;
mod faults;
mod harness;
mod http_faults;
mod http_server;
mod load;
mod oauth;
mod outside;
mod peers;
mod scripted;
mod server;
mod starting;
mod workspaces;
