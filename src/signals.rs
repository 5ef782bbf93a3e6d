//! Lets a program be stopped when it is a container's first process.
//!
//! The kernel drops every signal that PID 1 has no handler for, so Ctrl-C does nothing there and
//! `docker stop` waits out its ten seconds. Outside Linux, these functions change nothing.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicUsize};

/// How many calls of [`uninterrupted`] are running.
static POSTPONING: AtomicUsize = AtomicUsize::new(0);
/// The signal that has asked us to stop, or 0.
static RECEIVED: AtomicI32 = AtomicI32::new(0);

/// Makes SIGINT, SIGTERM and SIGHUP end this process, whatever its ID. Call it first in `main`.
///
/// As PID 1 it exits with 128 plus the signal's number. A signal that was ignored, as under
/// `nohup`, stays ignored.
pub fn exit_when_stopped() {
    #[cfg(target_os = "linux")]
    linux::install();
}

/// Runs `work` to its end before a signal that [`exit_when_stopped`] handles takes effect, so
/// that no file is left half written.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    struct Postponement;
    impl Drop for Postponement {
        fn drop(&mut self) {
            POSTPONING.fetch_sub(1, SeqCst);
            stop_if_due();
        }
    }
    POSTPONING.fetch_add(1, SeqCst);
    let _until_the_end = Postponement;
    work()
}

fn stop_if_due() {
    let signal = RECEIVED.load(SeqCst);
    if signal != 0 && POSTPONING.load(SeqCst) == 0 {
        #[cfg(target_os = "linux")]
        linux::die_of(signal);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::c_int;
    use std::{mem, ptr};

    use crate::signals::{RECEIVED, SeqCst, stop_if_due};

    const STOP_SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

    extern "C" fn on_signal(signal: c_int) {
        RECEIVED.store(signal, SeqCst);
        stop_if_due();
    }

    pub(super) fn install() {
        for signal in STOP_SIGNALS {
            // SAFETY: all zeros is a valid `sigaction`, and the handler uses only atomics and
            // calls that are safe in one.
            unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &raw mut action);
                if action.sa_sigaction == libc::SIG_DFL {
                    action.sa_sigaction = on_signal as extern "C" fn(c_int) as usize;
                    action.sa_flags = libc::SA_RESTART | libc::SA_NODEFER;
                    libc::sigaction(signal, &raw const action, ptr::null_mut());
                }
            }
        }
    }

    /// A shell stops a script only if its child died of the signal. PID 1 cannot, and exits.
    pub(super) fn die_of(signal: c_int) -> ! {
        // SAFETY: none of these touches our memory, and all are safe in a handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            libc::_exit(128 + signal)
        }
    }
}
