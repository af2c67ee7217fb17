//! Follows a running script: reads its output and serves its calls, until nothing of either is left.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::Fuse;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use toolyard_environments::{Ending, Output, Running};
use toolyard_protocol::ToolError;

use crate::calls::Calls;
use crate::channel::Channel;
use crate::report::Streams;

const MAX_CALLS_AT_ONCE: usize = 16;
/// How long a script whose channel has failed is left to end by itself. A channel also fails when the environment
/// shuts down, and the script's own ending then says more than the channel's error.
const FAULT_PATIENCE: Duration = Duration::from_secs(3);

/// Returns how the script ended. An error is a fault of the environment or of the channel, not of the script.
pub(crate) async fn follow(
    mut running: Running,
    channel: &mut dyn Channel,
    calls: &Calls,
    streams: &mut Streams,
) -> Result<Ending, ToolError> {
    let mut serving = FuturesUnordered::new();
    let mut channel_fault = None;
    let mut patience = pin!(Fuse::terminated());
    let mut was_stopped_for_fault = false;
    let ending = loop {
        let mut new_fault = None;
        tokio::select! {
            output = running.next() => match output {
                Ok(Output::Stdout(bytes)) => streams.stdout.push(&bytes),
                Ok(Output::Stderr(bytes)) => streams.stderr.push(&bytes),
                Ok(Output::End(ending)) => break Ok(ending),
                Err(cause) => break Err(cause.into_tool_error()),
            },
            request = channel.next(), if channel_fault.is_none() && serving.len() < MAX_CALLS_AT_ONCE => match request {
                Ok(request) => serving.push(calls.serve(request)),
                Err(cause) => new_fault = Some(cause),
            },
            Some(delivery) = serving.next() => new_fault = delivery.err(),
            // Without its channel the script would wait for an answer until its time ran out.
            () = &mut patience => {
                running.stop();
                was_stopped_for_fault = true;
            }
        }
        if channel_fault.is_none() && new_fault.is_some() {
            channel_fault = new_fault;
            patience.set(tokio::time::sleep(FAULT_PATIENCE).fuse());
        }
    };

    calls.cancel();
    let kill_survivors = async {
        // Any other ending has already killed the whole tree.
        if let Ok(Ending::Exited(_)) = ending {
            running.kill_leftovers().await;
        }
    };
    let finish_calls = async { while serving.next().await.is_some() {} };
    tokio::join!(kill_survivors, finish_calls);
    match (ending, channel_fault) {
        (Ok(Ending::Cancelled), Some(fault)) if was_stopped_for_fault => Err(fault),
        (ending, _) => ending,
    }
}
