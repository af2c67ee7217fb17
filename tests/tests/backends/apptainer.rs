//! Apptainer's own settings and faults.

use std::sync::atomic::Ordering;

use toolyard_tests::{find_program, shell};

use crate::registry::Registry;
use crate::rig::{Rig, assert_error};

pub(crate) async fn the_overlay_has_one_instance_at_a_time() {
    let mut rig = Rig::new();
    let secret = rig.write("secret", "x");
    let holder = rig.start().await;
    shell(&holder, &format!("echo kept >/opt/mark && ! test -e {}", secret.display())).await.unwrap();
    rig.set("TERMINAL_CONTAINER_MEMORY", 999);
    assert_error(&rig.once("true").await, "with other settings");
    holder.shutdown().await;
    assert_eq!(rig.once("cat /opt/mark").await["output"], "kept");
}

pub(crate) async fn the_older_program_name_works() {
    let mut rig = Rig::new();
    rig.set("PATH", rig.path("bin").display());
    assert_error(&rig.once("true").await, "Neither `apptainer` nor `singularity`");
    std::fs::create_dir(rig.path("bin")).unwrap();
    std::os::unix::fs::symlink(find_program("apptainer").unwrap(), rig.path("bin/singularity")).unwrap();
    assert_eq!(rig.once("echo inside").await["output"], "inside");
}

pub(crate) async fn an_image_is_downloaded_once() {
    let mut rig = Rig::new();
    let registry = Registry::start(&rig).await;
    rig.set("APPTAINER_NOHTTPS", true);
    rig.set("APPTAINER_CACHEDIR", rig.path("cache").display());
    rig.set("TERMINAL_SINGULARITY_IMAGE", format!("docker://{}/mistyped", registry.address));
    assert_error(&rig.once("true").await, "TERMINAL_SINGULARITY_IMAGE");
    rig.set("TERMINAL_SINGULARITY_IMAGE", format!("docker://{}/tiny", registry.address));
    assert_error(&rig.once("true").await, "needs bash");
    let requests = registry.requests.load(Ordering::SeqCst);
    assert_error(&rig.once("true").await, "needs bash");
    assert_eq!(registry.requests.load(Ordering::SeqCst), requests);
    assert_eq!(rig.path("sandboxes/apptainer/.images").read_dir().unwrap().count(), 1);
}
