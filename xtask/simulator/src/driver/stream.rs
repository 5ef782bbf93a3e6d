//! Streams. Their work is done at once, or recorded if they are being captured.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use super::capture::{Capture, Node, Position};
use super::context::{Context, current};
use crate::error::Code;
use crate::ffi::{Handle, Handles, Out, Status, give, offer};

/// 0, 1 and 2 are the default streams.
pub const LAST_DEFAULT: Handle = 2;

pub static STREAMS: Handles<Stream> = Handles::new();

pub struct Stream {
    pub context: Arc<Context>,
    flags: u32,
    /// Where it is in the capture that it last took part in.
    pub position: Mutex<Option<Position>>,
}

pub fn context_of(stream: Handle) -> Result<Arc<Context>, Code> {
    if stream <= LAST_DEFAULT { current() } else { Ok(STREAMS.get(stream)?.context.clone()) }
}

/// The context in which work on `stream` happens, for a call that `ARCHFIT_SIM_FAULTS` knows as `name`.
pub fn step(name: &str, stream: Handle) -> Result<Arc<Context>, Code> {
    let context = context_of(stream)?;
    context.step(name).map(|()| context)
}

/// Where `stream` is in a capture that has not ended.
pub fn position_of(stream: Handle) -> Result<Option<Position>, Code> {
    if stream <= LAST_DEFAULT {
        return Ok(None);
    }
    Ok(STREAMS.get(stream)?.position.lock().unwrap().clone().filter(Position::is_open))
}

pub fn capture_of(stream: Handle) -> Result<Option<Arc<Capture>>, Code> {
    Ok(position_of(stream)?.map(|position| position.capture))
}

/// Does `work` now, or each time that the graph being captured is launched.
pub fn submit(
    stream: Handle,
    kind: &'static str,
    work: impl Fn() -> Status + Send + Sync + 'static,
) -> Status {
    match capture_of(stream)? {
        Some(capture) => capture.add(stream, Node { kind, work: Arc::new(work) }),
        None => work(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Status {
    give(stream, STREAMS.add(Stream { context: current()?, flags, position: Mutex::default() }))
}

/// There is one priority, 0, and any other is clamped to it.
#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(
    stream: Out<Handle>,
    flags: u32,
    _priority: c_int,
) -> Status {
    cuStreamCreate(stream, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) -> Status {
    offer(least, 0);
    offer(greatest, 0);
    current().map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetPriority(stream: Handle, priority: Out<c_int>) -> Status {
    context_of(stream)?;
    give(priority, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetFlags(stream: Handle, flags: Out<u32>) -> Status {
    give(flags, if stream <= LAST_DEFAULT { 0 } else { STREAMS.get(stream)?.flags })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    STREAMS.remove(stream).map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    step("sync", stream)?;
    match capture_of(stream)? {
        Some(capture) => Err(capture.spoil(Code::STREAM_CAPTURE_UNSUPPORTED)),
        None => Ok(()),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Status {
    cuStreamSynchronize(stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(
    stream: Handle,
    function: Option<extern "C" fn(usize)>,
    data: usize,
) -> Status {
    step("sync", stream)?;
    let function = function.ok_or(Code::INVALID_VALUE)?;
    submit(stream, "host", move || {
        function(data);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamAddCallback(
    stream: Handle,
    function: Option<extern "C" fn(Handle, Status, usize)>,
    data: usize,
    _flags: u32,
) -> Status {
    cuStreamSynchronize(stream)?;
    function.ok_or(Code::INVALID_VALUE)?(stream, Ok(()), data);
    Ok(())
}
