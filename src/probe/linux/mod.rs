//! Asks this machine's driver, within a deadline, whatever that driver does.
//!
//! Each question is a job of its own, in a child process where possible. They run side by side,
//! so one fault hides nothing else.

pub(crate) mod amd;
pub(crate) mod child;
#[cfg(feature = "cuda")]
mod cuda;
pub(crate) mod environment;
mod job;
mod libcuda;
pub(crate) mod loading;
mod modules;
mod nvml;
pub(crate) mod program;
mod survey;
pub(crate) mod worker;

use std::sync::mpsc;
use std::time::Duration;

use job::{Event, Job};
use worker::{Isolation, Message};

pub(crate) use libcuda::SONAME;
pub(crate) use modules::ModuleFile;
pub(crate) use survey::{Depth, gather};

/// Bounds the work that a nonsensical device count can cause.
const MOST_GPUS: u32 = 128;
/// Finding no library takes milliseconds. Only one that is there can be slow.
const TIME_TO_FIND_NOTHING: Duration = Duration::from_secs(5);

/// Whether it is certain that this machine has no libcuda, working or not. It starts no driver.
pub(crate) fn has_no_driver(isolation: &Isolation) -> bool {
    let (sender, receiver) = mpsc::channel();
    let _child = isolation.start(Job::FindLibrary, move |message| drop(sender.send(message)));
    matches!(receiver.recv_timeout(TIME_TO_FIND_NOTHING), Ok(Message::Event(Event::NoLibrary)))
}
