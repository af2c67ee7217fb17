//! Agents and sub-agents, against a scripted model server on loopback that speaks all three wire formats.
#![cfg(test)]

/// Makes a test for each wire format of each `async fn(Format)`.
macro_rules! in_every_format {
    ($($name:ident),* $(,)?) => {
        in_format!(chat, Chat: $($name),*);
        in_format!(responses, Responses: $($name),*);
        in_format!(anthropic, Anthropic: $($name),*);
    };
}

/// Makes a module with a test of each `async fn(Format)` for one wire format.
macro_rules! in_format {
    ($module:ident, $format:ident: $($name:ident),* $(,)?) => {
        mod $module {
            $(#[tokio::test]
            async fn $name() {
                if crate::sdk::is_installed() {
                    super::$name(crate::wire::Format::$format).await;
                }
            })*
        }
    };
}

mod children;
mod clients;
mod following;
mod host_runner;
mod long_runs;
mod manners;
mod outside_servers;
mod pictures;
mod projects;
mod rig;
mod sdk;
mod server;
mod streams;
mod terminal;
mod the_loop;
mod watching;
mod wire;
