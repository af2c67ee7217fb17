//! Takes pictures out of a history, and leaves a note in their place.

use super::state::History;
use crate::model::{CallResult, Message, Original, encoded_bytes};

/// How many pictures, and how many bytes of them as base64.
#[derive(Clone, Copy, Default)]
struct Amount {
    count: usize,
    bytes: usize,
}

/// With more than 20 pictures Claude takes only small ones, and it takes no request of more than 32 MB.
const LIMIT: Amount = Amount { count: 20, bytes: 20 << 20 };
/// What is left of the pictures that the model has seen once the limit is passed. Each change to the past costs the
/// cache, so it makes room for many more.
const KEPT: Amount = Amount { count: 10, bytes: 10 << 20 };

const TOO_MANY: &str = "the conversation had too many; fetch what you still need again, a few at a time";
const REFUSED: &str = "the model's server refused the request that held them";

/// Which pictures are taken out after a refusal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::agent) enum Withdrawal {
    /// Those that came after the latest reply.
    Unseen,
    All,
}

impl Amount {
    fn and(self, bytes: usize) -> Self {
        Self { count: self.count + 1, bytes: self.bytes + bytes }
    }

    fn is_within(self, limit: Self) -> bool {
        self.count <= limit.count && self.bytes <= limit.bytes
    }
}

impl History {
    /// Takes out the oldest pictures if there are more than one request may hold. Returns how many.
    pub(in crate::agent) fn limit_pictures(&mut self) -> usize {
        let pictures = self.messages.iter().flat_map(results_of).flat_map(|result| &result.output.attachments);
        let total = pictures.map(encoded_bytes).fold(Amount::default(), Amount::and);
        if total.is_within(LIMIT) {
            return 0;
        }
        let mut kept = Amount::default();
        self.remove_pictures(TOO_MANY, |bytes, is_seen| {
            let fits = kept.and(bytes).is_within(if is_seen { KEPT } else { LIMIT });
            if fits {
                kept = kept.and(bytes);
            }
            fits
        })
    }

    /// Takes out pictures that a server may have refused. Returns how many.
    pub(in crate::agent) fn withdraw_pictures(&mut self, which: Withdrawal) -> usize {
        self.remove_pictures(REFUSED, |_, is_seen| is_seen && which == Withdrawal::Unseen)
    }

    /// Asks `stays` about each picture, newest first, with its size and whether the model has seen it.
    fn remove_pictures(&mut self, reason: &str, mut stays: impl FnMut(usize, bool) -> bool) -> usize {
        let mut is_seen = false;
        let mut removed = 0;
        let mut has_changed_the_past = false;
        for message in self.messages.iter_mut().rev() {
            is_seen |= matches!(message, Message::Assistant(_));
            let Message::Results(results) = message else { continue };
            for result in results.iter_mut().rev() {
                let pictures = &mut result.output.attachments;
                let before = pictures.len();
                pictures.reverse();
                pictures.retain(|picture| stays(encoded_bytes(picture), is_seen));
                pictures.reverse();
                let count = before - pictures.len();
                if count > 0 {
                    result.notes.push(format!("[{count} image(s) of this result are not shown: {reason}.]"));
                    removed += count;
                    has_changed_the_past |= is_seen;
                }
            }
        }
        if has_changed_the_past {
            // Claude refuses thinking whose past has changed. Other providers want theirs back even so.
            self.forget_originals(|original| matches!(original, Original::Anthropic(_)));
        }
        removed
    }
}

fn results_of(message: &Message) -> &[CallResult] {
    match message {
        Message::Results(results) => results,
        Message::User { .. } | Message::Assistant(_) => &[],
    }
}

#[cfg(test)]
mod tests {
    use toolyard_protocol::{Attachment, tool_result};

    use super::*;
    use crate::model::Reply;

    /// Adds a step whose result has pictures of these sizes. Returns how many each result is left with.
    fn after_step(history: &mut History, sizes: &[usize]) -> Vec<usize> {
        let mut output = tool_result("drawn");
        let picture = |size: &usize| Attachment::Image { media_type: "image/png".into(), data: vec![0; *size] };
        output.attachments = sizes.iter().map(picture).collect();
        history.push(Message::Assistant(Reply::default()));
        history.push(Message::Results(vec![CallResult::new("id", output)]));
        history.limit_pictures();
        history.messages.iter().flat_map(results_of).map(|result| result.output.attachments.len()).collect()
    }

    #[test]
    fn the_oldest_pictures_make_room_for_new_ones() {
        let mut history = History::new(Default::default());
        assert_eq!(after_step(&mut history, &[1; 20]), [20]);
        assert_eq!(after_step(&mut history, &[1]), [9, 1]);
        assert_eq!(after_step(&mut history, &[1; 25]), [0, 0, 20]);
        assert_eq!(after_step(&mut history, &[4 << 20; 5]), [0, 0, 0, 3]);
    }
}
