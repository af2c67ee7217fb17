//! Fixtures for the cloud backends, which run against stand-ins.

use crate::fixture::Backend;

pub(crate) const BACKENDS: &[Backend] = &[];
