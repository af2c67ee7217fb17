//! Fills in the `%h` and `${NAME}` that `ssh -G` leaves in paths and commands.

use std::collections::BTreeMap;

/// The tokens whose values only OpenSSH knows: a hash of the connection, the local host's short and full names, and
/// the local user's id.
pub(super) const KNOWN_TO_OPENSSH: [char; 4] = ['C', 'L', 'l', 'i'];

/// The value of each token, by its letter.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Tokens(BTreeMap<char, String>);

impl Tokens {
    pub(super) fn set(&mut self, letter: char, value: impl Into<String>) {
        self.0.insert(letter, value.into());
    }

    /// Replaces each token. One that has no value stays as it is.
    pub(super) fn expand(&self, text: &str) -> String {
        let mut expanded = String::new();
        let mut letters = text.chars();
        while let Some(letter) = letters.next() {
            if letter != '%' {
                expanded.push(letter);
                continue;
            }
            match letters.next() {
                Some('%') | None => expanded.push('%'),
                Some(name) => match self.0.get(&name) {
                    Some(value) => expanded.push_str(value),
                    None => expanded.extend(['%', name]),
                },
            }
        }
        expanded
    }
}

/// Replaces each `${NAME}` of a variable that is set.
pub(super) fn expand_variables(text: &str, variables: &BTreeMap<String, String>) -> String {
    if !text.contains("${") {
        return text.to_owned();
    }
    variables.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
}
