//! The apptainer backend.

use std::sync::Arc;

use crate::{Error, Provider, Setup};

pub(crate) fn provider(_: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    Err(Error::Unsupported("apptainer yet"))
}
