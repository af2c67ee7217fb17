//! The seccomp filter, which refuses the few system calls that reach past every namespace.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, Write};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The kernel's keyrings hold credentials of the user's, and io_uring can open a socket that the filter would not see.
const REFUSED: [libc::c_long; 4] =
    [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key, libc::SYS_io_uring_setup];
/// On x86-64, setting this bit in a call's number reaches the same call through another table.
#[cfg(target_arch = "x86_64")]
const NUMBER_BITS: [i64; 2] = [0, 0x4000_0000];
#[cfg(not(target_arch = "x86_64"))]
const NUMBER_BITS: [i64; 1] = [0];

/// Returns a pipe from which bubblewrap can read the filter.
pub(super) fn filter_pipe() -> io::Result<PipeReader> {
    let (reader, mut writer) = io::pipe()?;
    for instruction in compile().map_err(io::Error::other)? {
        writer.write_all(&instruction.code.to_ne_bytes())?;
        writer.write_all(&[instruction.jt, instruction.jf])?;
        writer.write_all(&instruction.k.to_ne_bytes())?;
    }
    Ok(reader)
}

fn compile() -> Result<BpfProgram, seccompiler::BackendError> {
    // A virtual machine's sockets to its hypervisor are in no network namespace.
    let is_vsock = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?;
    let mut rules = BTreeMap::new();
    for bits in NUMBER_BITS {
        rules.extend(REFUSED.map(|call| (call | bits, Vec::new())));
        rules.insert(libc::SYS_socket | bits, vec![SeccompRule::new(vec![is_vsock.clone()])?]);
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
