//! Numbers that scripts set as their limit on file locks, which Linux ignores but hands down to every descendant.
//!
//! The marker variable shows in `/proc` only once a program is started with it, so it misses a subshell and `env -i`.
//! A stamp is eleven digits for the environment, one for its kind, and a serial of seven.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::lock;

const SERIALS: u64 = 10_000_000;
/// What was started under a forgotten stamp ends with the environment instead of its owner.
const MAX_REMEMBERED: usize = 1_024;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// One script's own.
    Script = 0,
    /// Shared by an owner's commands, which are too many to remember singly.
    Shared = 1,
    /// One detached job's own.
    Job = 2,
}

pub(crate) struct Stamps {
    prefix: u64,
    issued: Mutex<Issued>,
}

#[derive(Default)]
struct Issued {
    count: u64,
    by_owner: VecDeque<(String, Kind, String)>,
}

impl Stamps {
    /// The first digit is neither 0 nor 9, so that a stamp has a fixed length and fits 63 bits.
    pub(crate) fn new() -> Self {
        let prefix = 10_000_000_000 + uuid::Uuid::new_v4().as_u64_pair().1 % 80_000_000_000;
        Self { prefix, issued: Mutex::default() }
    }

    pub(crate) fn issue(&self, owner: &str, kind: Kind) -> String {
        let mut issued = lock(&self.issued);
        if kind == Kind::Shared
            && let Some((.., stamp)) = issued.by_owner.iter().find(|known| known.1 == kind && known.0 == owner)
        {
            return stamp.clone();
        }
        issued.count += 1;
        let stamp = format!("{}{}{:07}", self.prefix, kind as u8, issued.count % SERIALS);
        if !owner.is_empty() {
            if issued.by_owner.len() == MAX_REMEMBERED {
                issued.by_owner.pop_front();
            }
            issued.by_owner.push_back((owner.to_owned(), kind, stamp.clone()));
        }
        stamp
    }

    /// A pattern for the stamps of every owner that starts with this. They are not issued again.
    #[cfg(feature = "tools")]
    pub(crate) fn withdraw(&self, family: &str) -> String {
        let by_owner = &mut lock(&self.issued).by_owner;
        let (withdrawn, kept) = by_owner.drain(..).partition::<VecDeque<_>, _>(|known| known.0.starts_with(family));
        *by_owner = kept;
        withdrawn.into_iter().map(|known| known.2).collect::<Vec<_>>().join("|")
    }

    pub(crate) fn any(&self) -> String {
        format!("{}[0-9]{{8}}", self.prefix)
    }

    pub(crate) fn any_but_jobs(&self) -> String {
        format!("{}[^{}][0-9]{{7}}", self.prefix, Kind::Job as u8)
    }
}

#[cfg(feature = "tools")]
pub(crate) fn is_stamp(text: &str) -> bool {
    text.len() == 19 && text.bytes().all(|byte| byte.is_ascii_digit())
}
