//! The one way into a tool: coercion, validation, scope, hooks and approval.
