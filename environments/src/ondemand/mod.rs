//! Installs pinned Python packages on first use.
