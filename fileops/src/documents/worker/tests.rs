use std::hint::black_box;
use std::io::{self, Write};

use super::limits::{LIMITS, Limits};
use super::parent::{run, run_within};
use crate::documents::document::DocumentError;

const SMALL: Limits = Limits { memory_bytes: 64 << 20, processor_seconds: 1 };

fn failure(limits: Limits, parse: fn() -> u8) -> DocumentError {
    run_within(limits, || Ok(parse())).unwrap_err()
}

#[test]
fn answers_and_errors_come_back_whole() {
    let long = "é\n".repeat(200_000);
    assert_eq!(run(|| Ok(long.clone())), Ok(long.clone()));
    assert_eq!(run::<u8>(|| Err(DocumentError::Password)), Err(DocumentError::Password));
}

#[test]
fn a_panic_is_an_error() {
    assert_eq!(failure(LIMITS, || panic!("no such font")), DocumentError::Damaged("no such font".into()));
}

#[test]
fn endless_recursion_is_an_error() {
    fn descend(depth: u64) -> u8 {
        if black_box(depth) == u64::MAX { 0 } else { black_box(descend(depth + 1)) }
    }
    assert!(failure(LIMITS, || descend(0)).to_string().contains("nested too deeply"));
}

#[test]
fn an_endless_loop_is_an_error() {
    let spin = || loop {
        black_box(());
    };
    assert_eq!(failure(SMALL, spin), SMALL.out_of_time());
}

#[test]
#[cfg(target_os = "linux")]
fn memory_past_the_cap_is_an_error() {
    let limits = Limits { processor_seconds: 60, ..SMALL };
    assert_eq!(failure(limits, || black_box(vec![0_u8; 256 << 20])[0]), limits.out_of_memory());
}

#[test]
fn the_child_cannot_reach_standard_output_or_the_parents_files() {
    let file = tempfile::tempfile().unwrap();
    let writes = run(|| {
        let to_output = rustix::io::write(io::stdout(), b"stray").is_ok();
        Ok([to_output, (&file).write(b"stray").is_ok()])
    });
    assert_eq!(writes, Ok([false, false]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_that_meets_a_lock_which_was_held_at_the_fork_is_replaced() {
    let lock = std::sync::Mutex::new(7_u8);
    let mut held = Some(lock.lock().unwrap());
    let answer = super::parent::retry_while_stuck(|| {
        let ending = super::parent::fork_and_wait(LIMITS, || Ok(*lock.lock().unwrap()));
        // The first child found the lock held. The next one finds it free.
        held = None;
        ending
    });
    assert_eq!(answer, Ok(7));
}
