//! Events. Outside a capture, each is complete as soon as it is recorded.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::capture::{self, Position};
use super::context::{Context, current};
use super::stream;
use crate::error::Code;
use crate::ffi::{Handle, Handles, Out, Status, give};

const DISABLE_TIMING: u32 = 2;

pub static EVENTS: Handles<Event> = Handles::new();

pub struct Event {
    pub context: Arc<Context>,
    flags: u32,
    record: Mutex<Record>,
}

#[derive(Clone)]
enum Record {
    Never,
    At(Instant),
    Captured(Position),
}

impl Event {
    /// For a call that needs it to have happened.
    fn time(&self) -> Result<Option<Instant>, Code> {
        match &*self.record.lock().unwrap() {
            Record::Never => Ok(None),
            Record::At(time) => Ok(Some(*time)),
            Record::Captured(position) => Err(position.capture.spoil(Code::CAPTURED_EVENT)),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Status {
    give(event, EVENTS.add(Event { context: current()?, flags, record: Mutex::new(Record::Never) }))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    cuEventRecordWithFlags(event, stream, 0)
}

/// The flag `EXTERNAL` makes the record a node of the graph, and no edge.
#[unsafe(no_mangle)]
extern "C" fn cuEventRecordWithFlags(event: Handle, stream: Handle, flags: u32) -> Status {
    const EXTERNAL: u32 = 1;
    let event = EVENTS.get(event)?;
    if event.context != stream::context_of(stream)? {
        return Err(Code::INVALID_HANDLE);
    }
    if let Some(position) = stream::position_of(stream)?
        && flags != EXTERNAL
    {
        *event.record.lock().unwrap() = Record::Captured(position.now(stream));
        return Ok(());
    }
    stream::submit(stream, "record", move || {
        *event.record.lock().unwrap() = Record::At(Instant::now());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Status {
    let record = EVENTS.get(event)?.record.lock().unwrap().clone();
    match record {
        Record::Captured(position) if position.is_open() => capture::join(stream, position),
        _ => stream::position_of(stream).map(drop),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    let event = EVENTS.get(event)?;
    event.time()?;
    *event.context.fault.lock().unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Status {
    cuEventSynchronize(event)
}

/// The host's time, which says nothing about a GPU's.
#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    let time = |event| {
        let event = EVENTS.get(event)?;
        if event.flags & DISABLE_TIMING != 0 {
            return Err(Code::INVALID_HANDLE);
        }
        event.time()?.ok_or(Code::INVALID_HANDLE)
    };
    give(milliseconds, (time(end)? - time(start)?).as_secs_f32() * 1000.0)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    cuEventElapsedTime(milliseconds, start, end)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    EVENTS.remove(event).map(drop)
}
