//! Runs shell commands locally, in containers, over SSH and in cloud sandboxes.
