//! All the pods of one owner: finding or making a task's pod, and clearing away those that nobody will use.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ListParams;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::api::{Api, CLAIMS, PODS};
use super::backend::PodBackend;
use super::claims;
use super::held::HeldPod;
use super::labels::{self, Owner};
use super::network;
use super::plan::Plan;
use super::start::{RETRIES_AT_ONCE, Start};
use super::status::{Pod, Stage};
use super::watch::PodWatch;
use crate::sandbox::locks::lock_failure;
use crate::sandbox::{Gate, Opening};
use crate::{Error, SandboxInfo, Settings, random_id};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const DELETIONS_AT_ONCE: usize = 8;

pub(super) struct Fleet {
    pub(super) api: Arc<Api>,
    owner: Owner,
    retries: Semaphore,
    /// The watch and the sweeping task, which start with the first pod.
    background: OnceLock<(Arc<PodWatch>, AbortOnDropHandle<()>)>,
}

impl Fleet {
    pub(super) fn new(api: Api, owner: Owner) -> Self {
        Self { api: Arc::new(api), owner, retries: Semaphore::new(RETRIES_AT_ONCE), background: OnceLock::new() }
    }

    /// Holds the plan's pod, which is made if there is none, and returns once it runs.
    pub(super) async fn open(&self, plan: &Plan, settings: &Settings, opening: &Opening) -> Result<PodBackend, Error> {
        let start = Start {
            api: &self.api,
            opening,
            retries: &self.retries,
            began: Instant::now(),
            patience: Duration::from_secs(settings.kubernetes_start_timeout),
        };
        if !plan.has_network {
            opening.wait_for(network::ensure_policy(&self.api)).await??;
        }
        // The plan's gate keeps two processes from each making a pod.
        let gate = Gate::enter(self.owner.lock_folder(&plan.fingerprint));
        let gate = opening.wait_for(gate).await?.map_err(lock_failure)?;
        let pod = match opening.wait_for(self.adopt(plan, settings)).await?? {
            Some(pod) => pod,
            None => self.create(plan, &start).await?,
        };
        drop(gate);

        let running = async {
            opening.commit()?;
            opening.wait_for(start.await_running(&pod)).await?
        };
        match running.await {
            Ok(()) => Ok(PodBackend::new(pod, plan, Arc::clone(self.watch()))),
            Err(reason) => Err(pod.give_up(reason).await),
        }
    }

    /// Holds a pod of this plan that another process is using, or that one has left behind in a crash.
    async fn adopt(&self, plan: &Plan, settings: &Settings) -> Result<Option<HeldPod>, Error> {
        let selector = format!("{},{}={}", self.owner.selector(), labels::PLAN, plan.fingerprint);
        for name in self.pods(&selector).await?.iter().map(ResourceExt::name_any) {
            let gate = Gate::enter(self.owner.lock_folder(&name)).await.map_err(lock_failure)?;
            let is_throwaway = !settings.container_persistent && !gate.has_holders().map_err(lock_failure)?;
            // The last holder may have deleted the pod since it was listed.
            let pod = self.api.get::<Pod>(PODS, &name).await.map_err(|cause| self.api.failure("read a pod", &cause))?;
            match pod.as_ref().map(Stage::of) {
                None => {}
                Some(Stage::Ended(_)) => self.api.delete_pod(&name).await?,
                Some(_) if is_throwaway => self.api.delete_pod(&name).await?,
                Some(_) => return self.hold(&gate, name, Origin::Adopted).map(Some),
            }
        }
        Ok(None)
    }

    async fn create(&self, plan: &Plan, start: &Start<'_>) -> Result<HeldPod, Error> {
        if let Some(claim) = &plan.claim {
            self.ensure_claim(claim, start).await?;
        }
        // No name is used twice, so a command never reaches the successor of the pod that it was meant for. Choosing
        // the name here makes the request safe to repeat.
        let name = labels::object_name(&plan.task, &random_id());
        let mut manifest = plan.pod.clone();
        manifest["metadata"]["name"] = name.as_str().into();
        let gate = Gate::enter(self.owner.lock_folder(&name)).await.map_err(lock_failure)?;
        let pod = self.hold(&gate, name, Origin::Made)?;
        drop(gate);
        match start.create(PODS, &manifest).await {
            Ok(()) => Ok(pod),
            // The server may have made the pod and failed only to say so.
            Err(reason) => Err(pod.give_up(reason).await),
        }
    }

    /// Creates a claim unless it exists. A full quota refuses even a claim that does, so that is asked first.
    async fn ensure_claim(&self, claim: &serde_json::Value, start: &Start<'_>) -> Result<(), Error> {
        let name = claim["metadata"]["name"].as_str().unwrap_or_default();
        let found = start.opening.wait_for(self.api.get::<serde::de::IgnoredAny>(CLAIMS, name)).await?;
        match found.map_err(|cause| self.api.failure("read a claim", &cause))? {
            Some(_) => Ok(()),
            None => start.create(CLAIMS, claim).await,
        }
    }

    fn hold(&self, gate: &Gate, name: String, origin: Origin) -> Result<HeldPod, Error> {
        Ok(HeldPod {
            api: Arc::clone(&self.api),
            tracker: self.watch().track(&name),
            name,
            is_adopted: origin == Origin::Adopted,
            hold: gate.hold().map_err(lock_failure)?,
        })
    }

    fn watch(&self) -> &Arc<PodWatch> {
        let (watch, _) = self.background.get_or_init(|| {
            let watch = PodWatch::start(&self.api, &self.owner.selector());
            (Arc::new(watch), AbortOnDropHandle::new(tokio::spawn(keep_sweeping(Arc::clone(&self.api)))))
        });
        watch
    }

    async fn pods(&self, selector: &str) -> Result<Vec<Pod>, Error> {
        let listed = self.api.list(PODS, &ListParams::default().labels(selector)).await;
        listed.map_err(|cause| self.api.failure("list pods", &cause))
    }

    /// Describes the pods, and then the claims. A claim is in use if a pod that is in use mounts it.
    pub(super) async fn list(&self, settings: &Settings) -> Result<Vec<SandboxInfo>, Error> {
        let mut sandboxes = Vec::new();
        let mut claims_in_use = HashSet::new();
        for pod in self.pods(&self.owner.selector()).await? {
            let sandbox = labels::describe(&pod);
            let in_use = self.gate_if_unused(&sandbox)?.is_none();
            if in_use {
                claims_in_use.extend(pod.spec.claims().map(claims::id));
            }
            sandboxes.push(SandboxInfo { in_use, ..sandbox });
        }
        for claim in claims::list(&self.api, &self.owner, settings).await? {
            sandboxes.push(SandboxInfo { in_use: claims_in_use.contains(&claim.id), ..claim });
        }
        Ok(sandboxes)
    }

    /// Deletes the pods that nobody holds. Their claims stay, as a pruned container's folders do on Docker.
    pub(super) async fn prune(&self, settings: &Settings) -> Result<Vec<SandboxInfo>, Error> {
        let kept = claims::list(&self.api, &self.owner, settings).await?;
        if !kept.is_empty() {
            claims::tell_of_kept(&self.api, &self.owner, settings, kept.len());
        }
        let mut removed = Vec::new();
        for sandbox in self.pods(&self.owner.selector()).await?.iter().map(labels::describe) {
            if let Some(_gate) = self.gate_if_unused(&sandbox)? {
                self.api.delete_pod(&sandbox.id).await?;
                removed.push(sandbox);
            }
        }
        Ok(removed)
    }

    fn gate_if_unused(&self, sandbox: &SandboxInfo) -> Result<Option<Gate>, Error> {
        Gate::of_unused(&self.owner.lock_folder(&sandbox.id)).map_err(lock_failure)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Made,
    Adopted,
}

/// Deletes the pods that have ended or will never be waited for, whichever toolyard made them. Their owner may never
/// come back, and Kubernetes keeps ended pods until there are thousands.
async fn keep_sweeping(api: Arc<Api>) {
    let not_running = ListParams::default().labels(&labels::of_any_owner()).fields("status.phase!=Running");
    loop {
        let pods = api.list::<Pod>(PODS, &not_running).await.unwrap_or_default();
        let litter = pods.iter().filter(|pod| labels::is_litter(pod, Timestamp::now()));
        let names: Vec<String> = litter.map(ResourceExt::name_any).collect();
        let delete = |name: String| {
            let api = Arc::clone(&api);
            async move {
                if let Err(cause) = api.delete_pod(&name).await {
                    tracing::debug!("an ended pod is left for a later sweep: {cause}");
                }
            }
        };
        stream::iter(names).for_each_concurrent(DELETIONS_AT_ONCE, delete).await;
        sleep(SWEEP_INTERVAL).await;
    }
}
