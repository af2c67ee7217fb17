//! Sub-agents: an agent loop, model clients and the conversation store.
