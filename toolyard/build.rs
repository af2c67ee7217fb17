//! Packs the program's relocations where the C library can load them. Unpacked, they take 1.5 MB of its memory.

use std::env::var;
use std::process::Command;

const FIRST_GLIBC_WITH_RELR: (u32, u32) = (2, 36);

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let native = var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu") && var("HOST") == Ok(target));
    if native && glibc_version() >= Some(FIRST_GLIBC_WITH_RELR) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
