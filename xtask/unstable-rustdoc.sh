#!/bin/sh
# Runs rustdoc with its unstable options allowed, which JSON output needs.
# Giving the variable to cargo instead would make it build the dependencies again.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
