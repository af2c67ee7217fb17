//! Groups of tools, the definitions a model sees, and tool search.
