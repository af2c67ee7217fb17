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
    rig.pool.open_workspace(SandboxSpec::new("own").with_directory("/usr")).await.unwrap();
    assert_eq!((pwd(&rig.pool, "own", "c").await.as_str(), rig.counts.opened.load(SeqCst)), ("/usr", 2));
    rig.pool.close_workspace("own").await;
    assert_eq!(rig.counts.closed.load(SeqCst), 1);
    rig.pool.end_agent("default", "main");
    assert_eq!(rig.run("pwd").await, rig.folder);
    rig.pool.shutdown().await;
    assert_eq!(rig.counts.closed.load(SeqCst), 2);
}

/// Uses another environment and waits until it is reclaimed. Whatever was idle before has then had its turn too.
async fn let_a_lifetime_pass(rig: &Rig) {
    let closed = rig.counts.closed.load(SeqCst);
    rig.pool.open_workspace(SandboxSpec::new("witness")).await.unwrap();
    pwd(&rig.pool, "witness", "main").await;
    eventually("the witness to be reclaimed", || rig.counts.closed.load(SeqCst) > closed).await;
}

#[tokio::test]
async fn an_environment_is_reclaimed_only_when_idle_and_its_agents_keep_their_state() {
    let rig = Rig::new(Kind::Launcher, |setup| setup.settings.lifetime_seconds = 1);
    let command = "echo >began; until [ -e go ]; do sleep 0.1; done; \
                   cd /usr; export KEPT=1; sleep 600 >/dev/null & echo $!";
    let let_it_finish = async {
        rig.line_in("began").await;
        let_a_lifetime_pass(&rig).await;
        std::fs::write(format!("{}/go", rig.folder), "").unwrap();
    };
    let (server, ()) = tokio::join!(rig.run(command), let_it_finish);
    let_a_lifetime_pass(&rig).await;
    assert!(is_running(&server));
    assert_eq!(rig.counts.closed.load(SeqCst), 2);

    rig.run(&format!("kill {server}")).await;
    eventually("the reclaim", || rig.counts.closed.load(SeqCst) == 3).await;
    assert_eq!(rig.run("echo $KEPT $PWD").await, "1 /usr");
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_backend_without_images_refuses_a_workspace_that_names_one() {
    let pool = Pool::new(Setup::new(Settings::default(), "unused", Default::default())).unwrap();
    let spec = SandboxSpec::new("own").with_image("python:3.13");
    assert!(matches!(pool.open_workspace(spec).await, Err(Error::Unsupported(what)) if what.starts_with("images")));
}

#[test]
fn an_unknown_backend_is_named_with_the_choices() {
    let mut settings = Settings::default();
    settings.backend = "dokcer".into();
    let message = Pool::new(Setup::new(settings, "unused", Default::default())).unwrap_err().to_string();
    assert!(message.contains("dokcer") && message.contains("local"), "{message}");
}
