//! MCP in both directions, against the official SDK, the reference servers and fastmcp, all on loopback.
#![cfg(test)]

mod client;
mod commands;
mod faults;
mod http_faults;
mod oauth;
mod peers;
mod scripted;
mod server;
mod starting;
