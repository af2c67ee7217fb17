//! Agents and sub-agents, against a scripted model server on loopback that speaks both wire formats.
#![cfg(test)]

/// Makes a test for each wire format of each `async fn(Format)`.
macro_rules! in_both_formats {
    ($($name:ident),* $(,)?) => {
        in_both_formats!(@ chat Chat $($name)*);
        in_both_formats!(@ anthropic Anthropic $($name)*);
    };
    (@ $module:ident $format:ident $($name:ident)*) => {
        mod $module {
            $(#[tokio::test]
            async fn $name() {
                super::$name(crate::wire::Format::$format).await;
            })*
        }
    };
}

mod children;
mod host_runner;
mod rig;
mod server;
mod the_loop;
mod watching;
mod wire;
