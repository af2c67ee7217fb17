use std::sync::atomic::Ordering::SeqCst;

use toolyard_environments::*;

use crate::support::{Kind, Rig, eventually, is_running};

async fn pwd(pool: &Pool, task: &str, agent: &str) -> String {
    pool.shell(task, agent).await.unwrap().execute(Script::new("pwd")).await.unwrap().output
}

#[tokio::test]
async fn agents_share_one_environment_unless_their_task_has_a_workspace() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    tokio::join!(rig.run("cd /"), pwd(&rig.pool, "default", "a"), pwd(&rig.pool, "other", "b"));
    assert_eq!((pwd(&rig.pool, "default", "a").await, rig.counts.opened.load(SeqCst)), (rig.folder.clone(), 1));
    let mut spec = SandboxSpec::new("own");
    spec.directory = Some("/usr".into());
    rig.pool.open_workspace(spec).await.unwrap();
    assert_eq!((pwd(&rig.pool, "own", "c").await.as_str(), rig.counts.opened.load(SeqCst)), ("/usr", 2));
    rig.pool.close_workspace("own").await;
    assert_eq!(rig.counts.closed.load(SeqCst), 1);
    rig.pool.end_agent("default", "main");
    assert_eq!(rig.run("pwd").await, rig.folder);
    rig.pool.shutdown().await;
    assert_eq!(rig.counts.closed.load(SeqCst), 2);
}

#[tokio::test]
async fn an_idle_environment_is_reclaimed_and_its_agents_keep_their_state() {
    let rig = Rig::new(Kind::Launcher, |setup| setup.settings.lifetime_seconds = 1);
    let server = rig.run("cd /usr; export KEPT=1; sleep 1.6; sleep 60 >/dev/null & echo $!").await;
    tokio::time::sleep(std::time::Duration::from_millis(1_600)).await;
    assert!(rig.counts.closed.load(SeqCst) == 0 && is_running(&server));
    rig.run(&format!("kill {server}")).await;
    eventually("the reclaim", || rig.counts.closed.load(SeqCst) == 1).await;
    assert_eq!((rig.run("echo $KEPT $PWD").await.as_str(), rig.counts.opened.load(SeqCst)), ("1 /usr", 2));
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_backend_without_images_refuses_a_workspace_that_names_one() {
    let pool = Pool::new(Setup::new(Settings::default(), "unused", Default::default())).unwrap();
    let mut spec = SandboxSpec::new("own");
    spec.image = Some("python:3.13".into());
    assert!(matches!(pool.open_workspace(spec).await, Err(Error::Unsupported(what)) if what.starts_with("images")));
}

#[test]
fn an_unknown_backend_is_named_with_the_choices() {
    let mut settings = Settings::default();
    settings.backend = "dokcer".into();
    let message = Pool::new(Setup::new(settings, "unused", Default::default())).unwrap_err().to_string();
    assert!(message.contains("dokcer") && message.contains("local"), "{message}");
}
