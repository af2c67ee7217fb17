//! Starts the one sandbox when it is first needed, and tells the rest of the runtime of its rules.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Mutex;
use toolyard_protocol::ToolOutput;
use toolyard_registry::{AllowedHosts, CallContext, Effect};

use super::bubblewrap::Programs;
use super::calls::{Calls, Note};
use super::explain::Failure;
use super::janitor::Janitor;
use super::layout::Layout;
use super::sandbox::{Foundation, Sandbox};
use super::storage::Storage;
use crate::backend::confinement::Confinement;
use crate::sandbox::naming::host_name;
use crate::{
    Backend, Capabilities, Capability, Error, ErrorKind, Progress, Provider, SandboxOutline, SandboxSpec, Setup,
};

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    let allowed_hosts = AllowedHosts::new(&setup.settings.allow_host).map_err(Error::Unavailable)?;
    let rules = Rules {
        setup: Arc::clone(setup),
        layout: OnceLock::new(),
        allowed_hosts: Arc::new(allowed_hosts),
        calls: Arc::default(),
    };
    Ok(Arc::new(Confined { rules: Arc::new(rules), running: Mutex::default() }))
}

struct Confined {
    rules: Arc<Rules>,
    running: Mutex<Running>,
}

#[derive(Default)]
struct Running {
    foundation: Option<Arc<Foundation>>,
    sandbox: Option<Sandbox>,
}

struct Rules {
    setup: Arc<Setup>,
    /// Worked out once, before any command has run, so that no command can change what a later sandbox may write.
    layout: OnceLock<Arc<Layout>>,
    allowed_hosts: Arc<AllowedHosts>,
    calls: Arc<Calls>,
}

impl Rules {
    fn layout(&self) -> Result<&Arc<Layout>, Error> {
        if let Some(layout) = self.layout.get() {
            return Ok(layout);
        }
        let layout = Layout::new(&self.setup)?;
        Ok(self.layout.get_or_init(|| Arc::new(layout)))
    }

    fn lay_foundation(&self) -> Result<Foundation, Error> {
        let layout = self.layout()?;
        let programs = Programs::find(&self.setup, layout)?;
        let janitor = Janitor::start(&programs.bash, &layout.trusted_path(&self.setup))
            .map_err(|cause| Error::Unavailable(format!("Could not start {}: {cause}", programs.bash.display())))?;
        let storage = Storage::claim(layout, &janitor).map_err(|cause| {
            Error::Unavailable(format!("Cannot write to {}: {cause}. Set TOOLYARD_HOME.", layout.own_home.display()))
        })?;
        Ok(Foundation {
            setup: Arc::clone(&self.setup),
            layout: Arc::clone(layout),
            programs,
            storage,
            janitor: Arc::new(janitor),
            allowed_hosts: Arc::clone(&self.allowed_hosts),
            calls: Arc::clone(&self.calls),
        })
    }

    async fn rules_behind(&self, failure: Failure) -> Vec<String> {
        let Some(layout) = self.layout.get().cloned() else { return Vec::new() };
        let protected = self.calls.protected();
        tokio::task::spawn_blocking(move || failure.rules(&layout, &protected)).await.unwrap_or_default()
    }
}

#[async_trait]
impl Provider for Confined {
    fn place(&self) -> String {
        format!("confined:{}", host_name())
    }

    fn capabilities(&self) -> Capabilities {
        let on_host = Capabilities::default().on_host().without(Capability::HostSockets);
        on_host.with(Capability::Stdin).with(Capability::Pty).with(Capability::Confined)
    }

    fn confinement(&self) -> Option<Arc<dyn Confinement>> {
        Some(self.rules.clone())
    }

    fn outline(&self) -> SandboxOutline {
        let network = match self.rules.setup.settings.allow_host.join(", ") {
            hosts if hosts.is_empty() => "There is no network, unless the user allows a host when asked.".to_owned(),
            hosts => format!("The network reaches only {hosts}, through the proxy in $https_proxy."),
        };
        let writable = self.rules.layout().map(|layout| layout.writable_names()).unwrap_or_default();
        let writing = format!("Commands can write only to a private /tmp and to {}.", writable.join(", "));
        let git = "Git can commit, but its config and hooks are read-only.";
        SandboxOutline::default().with_limit(writing).with_limit(git).with_limit(network)
    }

    fn check_spec(&self, spec: &SandboxSpec) -> Result<(), Error> {
        spec.refuse_resources()?;
        // All workspaces share one sandbox, in which a person can allow a host at any time.
        if spec.network.is_some() {
            let message = "The confined backend cannot give one workspace a network of its own. Leave `network` out, \
                           and choose the hosts with --allow-host.";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }

    async fn probe(&self) -> Result<(), Error> {
        Programs::find(&self.rules.setup, self.rules.layout()?).map(drop)
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        let mut running = self.running.lock().await;
        if let Some(ended) = running.sandbox.take_if(|sandbox| sandbox.has_ended()) {
            ended.end().await;
        }
        if let Some(sandbox) = &running.sandbox {
            return Ok(Arc::new(sandbox.clone()));
        }
        let foundation = match running.foundation.clone() {
            Some(foundation) => foundation,
            None => Arc::clone(running.foundation.insert(Arc::new(self.rules.lay_foundation()?))),
        };
        let sandbox = Sandbox::start(&foundation).await?;
        Ok(Arc::new(running.sandbox.insert(sandbox).clone()))
    }

    async fn shut_down(&self) {
        let mut running = self.running.lock().await;
        if let Some(sandbox) = running.sandbox.take() {
            sandbox.end().await;
        }
        if let Some(foundation) = running.foundation.take() {
            foundation.janitor.finish().await;
        }
        self.rules.calls.forget();
    }
}

#[async_trait]
impl Confinement for Rules {
    fn allowed_hosts(&self) -> Arc<AllowedHosts> {
        Arc::clone(&self.allowed_hosts)
    }

    async fn attend(
        &self,
        context: &CallContext,
        effect: Effect,
        arguments: &Value,
        call: BoxFuture<'_, ToolOutput>,
    ) -> ToolOutput {
        let presence = self.calls.enter((effect == Effect::Acts).then(|| context.clone()));
        let mut output = call.await;
        let mut notes = presence.take_notes();
        if let Some(failure) = Failure::of(&output, effect, arguments) {
            let rules = self.rules_behind(failure).await;
            notes.extend(rules.into_iter().map(|text| Note { text, approval_id: None }));
        }
        add_notes(&mut output, notes);
        output
    }
}

/// Puts the notes at the end of a failure's message, and into the field `confinement` of any other result.
fn add_notes(output: &mut ToolOutput, notes: Vec<Note>) {
    let message = output.error().map(str::to_owned);
    let Some(fields) = output.value.as_object_mut().filter(|_| !notes.is_empty()) else { return };
    let text = notes.iter().map(|note| note.text.as_str()).collect::<Vec<_>>().join(" ");
    match message {
        Some(message) => fields.insert("error".into(), format!("{}. {text}", message.trim_end_matches('.')).into()),
        None => fields.insert("confinement".into(), text.into()),
    };
    if let Some(id) = notes.into_iter().find_map(|note| note.approval_id) {
        fields.entry("approval_id").or_insert(id);
    }
}
