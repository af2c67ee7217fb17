//! Lets several toolyard processes share one sandbox.
