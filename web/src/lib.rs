//! The web_search and web_extract tools.
