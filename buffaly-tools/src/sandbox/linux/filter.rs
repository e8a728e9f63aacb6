//! The system calls that would reach past namespaces.

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Sandbox;

/// On x86-64 the same calls have a second set of numbers, with this bit.
const X32: i64 = 0x4000_0000;
const X32_PTRACE: i64 = 521;
/// The rest of a socket's type is flags.
const SOCKET_TYPE: u64 = 0xf;

/// The filter in the form that bubblewrap reads.
pub(super) fn compile(sandbox: &Sandbox) -> Result<Vec<u8>, BackendError> {
    let when = |argument, comparison, value: i32| {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)?;
        SeccompRule::new(vec![condition])
    };
    let mut denied = BTreeMap::from([
        // A virtual machine's channel to its host belongs to no network namespace.
        (libc::SYS_socket, vec![when(0, SeccompCmpOp::Eq, libc::AF_VSOCK)?]),
        // It opens sockets without that call.
        (libc::SYS_io_uring_setup, vec![]),
        // The user's keyrings hold credentials.
        (libc::SYS_add_key, vec![]),
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_request_key, vec![]),
        // The first process must stay where it can be killed.
        (libc::SYS_ptrace, vec![when(1, SeccompCmpOp::Eq, 1)?]),
    ]);
    if !sandbox.has_unix_sockets {
        denied.entry(libc::SYS_socket).or_default().push(when(0, SeccompCmpOp::Eq, libc::AF_UNIX)?);
        // Pairs of streams serve as pipes, but one of datagrams can send to any address.
        let datagrams =
            [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| when(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE), kind));
        denied.insert(libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?);
    }
    if cfg!(target_arch = "x86_64") {
        let second = |call| X32 | if call == libc::SYS_ptrace { X32_PTRACE } else { call };
        denied.extend(denied.clone().into_iter().map(|(call, rules)| (second(call), rules)));
    }
    let refuse = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let filter = SeccompFilter::new(denied, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    let program = BpfProgram::try_from(filter)?.into_iter();
    Ok(program
        .flat_map(|step| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat())
        .collect())
}
