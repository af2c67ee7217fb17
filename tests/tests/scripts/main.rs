//! `execute_code` over each of its three channels. The two remote ones run on the local backend in disguise.
#![cfg(test)]

mod calls;
mod endings;
mod surroundings;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use toolyard::environments::{Backend, Capabilities, Capability, Error, Pool, Progress, Provider, SandboxSpec};
use toolyard::{Runtime, RuntimeBuilder};
use toolyard_tests::Scratch;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Channel {
    Socket,
    Stream,
    Files,
}

/// Makes a test for each channel from each `async fn(Channel)` named.
macro_rules! on_every_channel {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            $crate::on_every_channel!(@one $test socket Socket);
            $crate::on_every_channel!(@one $test stream Stream);
            $crate::on_every_channel!(@one $test files Files);
        }
    )*};
    (@one $test:ident $name:ident $channel:ident) => {
        #[tokio::test]
        async fn $name() {
            if toolyard_tests::program("python3").is_some() {
                super::$test($crate::Channel::$channel).await;
            }
        }
    };
}
use on_every_channel;

/// The local backend, declaring only what leads to one channel. The pool refuses a stdin that is not declared.
struct Disguised {
    local: Arc<dyn Provider>,
    channel: Channel,
}

#[async_trait]
impl Provider for Disguised {
    fn place(&self) -> String {
        self.local.place()
    }

    fn capabilities(&self) -> Capabilities {
        let local = self.local.capabilities();
        let remote = local.without(Capability::HostSockets).without(Capability::HostPipes);
        match self.channel {
            Channel::Socket => local,
            Channel::Stream => remote,
            Channel::Files => remote.without(Capability::Stdin),
        }
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        self.local.open(spec, progress).await
    }
}

struct Bench {
    runtime: Runtime,
    scratch: Scratch,
}

impl Bench {
    async fn new(channel: Channel) -> Self {
        Self::configured(channel, "").await
    }

    async fn configured(channel: Channel, config: &str) -> Self {
        Self::built(channel, Scratch::new().unwrap().with_config(config).unwrap(), |builder| builder).await
    }

    async fn built(channel: Channel, scratch: Scratch, adjust: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Self {
        let temp = scratch.home().join("t m'p");
        let home = scratch.home();
        std::fs::create_dir(&temp).unwrap();
        let scratch = scratch.with_variable("TMPDIR", temp.display()).with_variable("HOME", home.display());
        let plain = scratch.builder().build().await.unwrap();
        let local = Arc::clone(plain.host().service::<Pool>().unwrap().provider());
        let runtime = adjust(scratch.builder().provider(Arc::new(Disguised { local, channel }))).build().await.unwrap();
        Self { runtime, scratch }
    }

    async fn run(&self, code: &str) -> Value {
        self.runtime.call("execute_code", json!({ "code": code })).await.value
    }

    /// What a script that must succeed prints.
    async fn output(&self, code: &str) -> String {
        let result = self.run(code).await;
        assert_eq!(result["status"], "success", "{result}");
        result["output"].as_str().unwrap().trim_end().to_owned()
    }

    async fn shell(&self, command: &str) -> String {
        toolyard_tests::shell(&self.runtime, command).await.unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.work().join(name)
    }

    fn private_folders(&self) -> usize {
        let entries = std::fs::read_dir(self.scratch.home().join("t m'p")).unwrap().flatten();
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("toolyard-script-")).count()
    }

    /// Every test ends with this, so each also checks that its scripts left no folder.
    async fn finish(self) {
        assert_eq!(self.private_folders(), 0);
        self.runtime.shutdown().await;
    }
}

#[track_caller]
fn assert_holds(text: &Value, wanted: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(wanted)), "no `{wanted}` in {text}");
}
