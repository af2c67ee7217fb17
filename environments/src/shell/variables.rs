//! Checks the variables that a caller wants a shell to have.

use std::collections::BTreeMap;

use crate::{Error, ErrorKind};

/// Bash refuses to assign these, and the reaper finds processes by the last.
const RESERVED: [&str; 7] = ["BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID", "TOOLYARD_CALL"];

/// Fails unless bash can export every variable as it is. A name that passes is safe to write into a script unquoted.
pub(crate) fn check_variables(variables: &BTreeMap<String, String>) -> Result<(), Error> {
    for (name, value) in variables {
        let problem = if !is_identifier(name) {
            "is not a name that a shell can export. Use letters, digits and `_`, and no digit first"
        } else if RESERVED.contains(&name.as_str()) || name.starts_with("__toolyard") {
            "is reserved. Use another name"
        } else if value.contains('\0') {
            "holds a NUL character, which no variable can"
        } else {
            continue;
        };
        return Err(Error::new(ErrorKind::InvalidInput, format!("The variable {name:?} {problem}.")));
    }
    Ok(())
}

fn is_identifier(name: &str) -> bool {
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    starts_well && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
