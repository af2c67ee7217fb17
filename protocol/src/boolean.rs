//! Environment variables that switch something on or off.

/// Reads `1`, `true`, `yes` and `on` as true, and `0`, `false`, `no` and `off` as false.
/// Case and surrounding spaces do not matter. Any other text gives `None`.
///
/// ```
/// assert_eq!(toolyard_protocol::parse_bool("Off"), Some(false));
/// assert_eq!(toolyard_protocol::parse_bool("perhaps"), None);
/// ```
pub fn parse_bool(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
