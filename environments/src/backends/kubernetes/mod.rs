//! The Kubernetes backend: one pod for each task, reached through kept `pods/exec` streams.
//!
//! Kubernetes schedules, and nothing of ours runs in the cluster but bash. One backend stands for one pod: if the pod
//! ends, the backend reports the loss, and the pool opens another.
//!
//! | step | files |
//! |---|---|
//! | Reaching the cluster | `client` finds it, `api` sends requests, and `permissions` checks them for `doctor` |
//! | Describing a pod | `plan`, from the settings and the `template`, with `quantity`, `labels` and `network` |
//! | Getting it to run | `fleet` finds or makes it, `start` queues and waits, and `held` lets go of it |
//! | Showing what is left | `fleet` lists and prunes pods, and `claims` lists the files that have outlived them |
//! | Knowing how it is | One `watch` hears of all pods, and `status` reads what it hears |
//! | Running scripts | `backend`, over the channels of `link`, `exec` and `terminal` |
//! | Surviving faults | `pulse` renews the lease in `keeper.sh` and notices silence, and `fence` stops late scripts |
//! | Telling of faults | `inquiry` finds the cause before a call fails |

mod api;
mod backend;
mod claims;
mod client;
mod exec;
mod fence;
mod fleet;
mod held;
mod inquiry;
mod labels;
mod link;
mod network;
mod permissions;
mod plan;
mod pulse;
mod quantity;
mod start;
mod status;
mod template;
mod terminal;
mod watch;

use std::sync::{Arc, Once};

use async_trait::async_trait;
use kube::core::Status;
use tokio::sync::OnceCell;

use self::api::{Api, status_of};
use self::client::Source;
use self::fleet::Fleet;
use self::labels::Owner;
use self::plan::{Plan, storage_class};
use self::template::Template;
use crate::sandbox::Opening;
use crate::{
    Backend, Capabilities, Capability, Error, Finding, Progress, Provider, Retention, SandboxInfo, SandboxOutline,
    SandboxSpec, Setup,
};

const FILES_END_WITH_THE_POD: &str = "Files end with the pod, which is deleted when its workspace is closed or \
    toolyard ends. To keep /workspace and the home folder, name a storage class in terminal.kubernetes_storage_class.";

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    Ok(Arc::new(Kubernetes {
        setup: Arc::clone(setup),
        source: Source::find(setup).map_err(Error::Unavailable),
        template: Template::load(setup).map_err(Error::Unavailable),
        fleet: OnceCell::new(),
        notice_about_files: Once::new(),
    }))
}

struct Kubernetes {
    setup: Arc<Setup>,
    /// A fault in either of these files fails each use of the backend, and not the whole runtime.
    source: Result<Source, Error>,
    template: Result<Template, Error>,
    fleet: OnceCell<Fleet>,
    notice_about_files: Once,
}

impl Kubernetes {
    async fn fleet(&self) -> Result<&Fleet, Error> {
        let source = self.source.as_ref().map_err(Error::clone)?;
        let connect = async || Ok(Fleet::new(Api::connect(source, &self.setup).await?, Owner::new(&self.setup)));
        self.fleet.get_or_try_init(connect).await
    }

    fn plan(&self, spec: &SandboxSpec) -> Result<Plan, Error> {
        let template = self.template.as_ref().map_err(Error::clone)?;
        Plan::new(&self.setup.settings, template, &Owner::new(&self.setup), spec)
    }

    /// Whether the settings ask for files to be kept, and name nowhere to keep them.
    fn lacks_storage(&self) -> bool {
        self.setup.settings.container_persistent && storage_class(&self.setup.settings).is_none()
    }

    /// Whether the cluster may hold pods of ours. `env list` asks every backend, and must not sign in to a cluster
    /// only because this user has a kubeconfig.
    fn may_have_pods(&self) -> bool {
        self.setup.settings.backend == "kubernetes" || Owner::new(&self.setup).folder.exists()
    }
}

#[async_trait]
impl Provider for Kubernetes {
    fn place(&self) -> String {
        let cluster = self.source.as_ref().map(Source::name).unwrap_or_default();
        match &self.setup.settings.kubernetes_namespace {
            Some(namespace) => format!("kubernetes {cluster}/{namespace}"),
            None => format!("kubernetes {cluster}"),
        }
    }

    fn capabilities(&self) -> Capabilities {
        use Capability::{FileSync, Images, NeedsHeartbeat, OwnSandbox, Pty, Stdin};
        let facts = [Stdin, Pty, Images, FileSync, OwnSandbox, NeedsHeartbeat];
        let capabilities = facts.into_iter().fold(Capabilities::default(), Capabilities::with);
        if self.template.as_ref().is_ok_and(Template::is_isolated) { capabilities.in_isolation() } else { capabilities }
    }

    fn check_spec(&self, spec: &SandboxSpec) -> Result<(), Error> {
        self.plan(spec).map(drop)
    }

    /// Even a pod with a claim loses what it had in other folders.
    fn retention(&self, _spec: &SandboxSpec) -> Retention {
        Retention::Lost
    }

    fn outline(&self) -> SandboxOutline {
        let mut outline = SandboxOutline::default().with_image(&self.setup.settings.kubernetes_image);
        let Ok(plan) = self.plan(&SandboxSpec::default()) else { return outline };
        if let Some(limit) = plan.memory_limit() {
            outline = outline.with_limit(format!("Memory is limited to {limit}."));
        }
        if !plan.has_network {
            outline = outline.with_limit("There is no network.");
        }
        outline.with_limit(match plan.claim {
            Some(_) => "Only files in /workspace and the home folder outlive the pod.",
            None => "Files end with the pod.",
        })
    }

    /// Only a cluster that has never answered fails this. One that is down for a moment is waited for by each call.
    async fn probe(&self) -> Result<(), Error> {
        self.plan(&SandboxSpec::default())?;
        let api = &self.fleet().await?.api;
        api.check_contact().await.map_err(|cause| api.failure("list pods", &cause))
    }

    async fn examine(&self) -> Vec<Finding> {
        let Ok(fleet) = self.fleet().await else { return Vec::new() };
        // If the server does not answer, the probe says so once. If it only refuses, each permission is named.
        let contact = fleet.api.check_contact().await;
        if contact.is_err_and(|cause| !status_of(&cause).is_some_and(Status::is_forbidden)) {
            return Vec::new();
        }
        let mut findings = permissions::check(&fleet.api, &self.setup.settings).await;
        if self.lacks_storage() {
            findings.push(Finding::note("files", FILES_END_WITH_THE_POD));
        }
        findings
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        self.start(spec, &Opening::new(progress)).await
    }

    async fn start(&self, spec: &SandboxSpec, opening: &Opening) -> Result<Arc<dyn Backend>, Error> {
        let plan = self.plan(spec)?;
        let fleet = opening.request(self.fleet()).await??;
        let backend = fleet.open(&plan, &self.setup.settings, opening).await?;
        if self.lacks_storage() {
            self.notice_about_files.call_once(|| tracing::warn!("{FILES_END_WITH_THE_POD}"));
        }
        Ok(Arc::new(backend))
    }

    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        if self.may_have_pods() { self.fleet().await?.list(&self.setup.settings).await } else { Ok(Vec::new()) }
    }

    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        if self.may_have_pods() { self.fleet().await?.prune(&self.setup.settings).await } else { Ok(Vec::new()) }
    }
}
