//! The completion queue.

use std::sync::Arc;
use std::time::Duration;

use toolyard_protocol::{CompletionEvent, EventKind};
use toolyard_registry::{CompletionQueue, Host};

fn event(agent: &str, number: usize) -> CompletionEvent {
    CompletionEvent::new(agent, EventKind::ProcessCompleted, "", number.into())
}

#[tokio::test(start_paused = true)]
async fn a_waiter_gets_its_own_event_and_leaves_the_others_in_order() {
    let queue = CompletionQueue::default();
    let push = async { [event("c", 0), event("a", 1), event("b", 2)].map(|event| queue.push(event)) };
    let wait = tokio::time::timeout(Duration::from_secs(60), queue.next_for("b"));
    let (waited, _) = tokio::join!(wait, push);
    assert_eq!(waited.unwrap(), event("b", 2));
    assert_eq!(queue.next().await, event("c", 0));
    assert_eq!(queue.take("a"), [event("a", 1)]);
    assert_eq!(queue.take("a"), []);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_gives_up_leaves_another_waiting_for_the_same_agent() {
    let queue = CompletionQueue::default();
    let patient = tokio::time::timeout(Duration::from_secs(60), queue.next_for("a"));
    let give_up_and_push = async {
        tokio::time::timeout(Duration::from_secs(1), queue.next_for("a")).await.unwrap_err();
        queue.push(event("a", 1));
    };
    let started = tokio::time::Instant::now();
    let (waited, ()) = tokio::join!(patient, give_up_and_push);
    assert_eq!((waited.unwrap(), started.elapsed()), (event("a", 1), Duration::from_secs(1)));
}

#[test]
fn a_secret_that_came_after_the_queue_is_masked() {
    let host = Host::new("unused", Default::default());
    let queue = Arc::clone(host.events());
    host.add_secret("LATE", "made-up");
    queue.push(CompletionEvent::new("a", EventKind::WatchMatched, "saw made-up", "made-up".into()));
    let masked = CompletionEvent::new("a", EventKind::WatchMatched, "saw [masked LATE]", "[masked LATE]".into());
    assert_eq!(queue.take("a"), [masked]);
}

#[test]
fn a_noisy_agent_loses_only_its_own_events_and_is_told() {
    let queue = CompletionQueue::default();
    let quiet: Vec<String> = (0..2_000).map(|number| format!("quiet-{number}")).collect();
    quiet.iter().for_each(|agent| queue.push(event(agent, 0)));
    (0..1_026).for_each(|number| queue.push(event("noisy", number)));
    for agent in &quiet {
        assert_eq!(queue.take(agent), [event(agent, 0)]);
    }
    let noisy = queue.take("noisy");
    assert_eq!((noisy.len(), &noisy[1]), (1_024, &event("noisy", 3)));
    assert!(noisy[0].message.contains("2 earlier notice(s) were dropped"));
}

#[test]
fn an_agent_keeps_its_whole_share_however_many_events_the_others_leave_unread() {
    let queue = CompletionQueue::default();
    for noisy in 0..65 {
        (0..1_024).for_each(|number| queue.push(event(&format!("noisy-{noisy}"), number)));
    }
    (0..1_024).for_each(|number| queue.push(event("late", number)));
    assert_eq!(queue.take("late"), (0..1_024).map(|number| event("late", number)).collect::<Vec<_>>());
}
