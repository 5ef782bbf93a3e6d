//! Stream capture. Work is recorded in the order of its calls, which every dependency agrees with.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::graph::GRAPHS;
use super::stream::{self, LAST_DEFAULT, STREAMS};
use crate::error::Code;
use crate::ffi::{Handle, Out, Status, give, offer, unserved};

#[derive(Clone)]
pub struct Node {
    /// An update of a graph must keep each node's kind.
    pub kind: &'static str,
    pub work: Arc<dyn Fn() -> Status + Send + Sync>,
}

pub struct Capture {
    /// The stream on which it began.
    origin: Handle,
    graph: Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    has_ended: bool,
    is_spoiled: bool,
    /// How many nodes each stream has added.
    added: BTreeMap<Handle, usize>,
}

/// A point in a capture: how many of each stream's nodes come before it.
#[derive(Clone)]
pub struct Position {
    pub capture: Arc<Capture>,
    after: BTreeMap<Handle, usize>,
}

impl Capture {
    pub fn add(&self, stream: Handle, node: Node) -> Status {
        let mut state = self.state.lock().unwrap();
        if state.is_spoiled {
            return Err(Code::STREAM_CAPTURE_INVALIDATED);
        }
        *state.added.entry(stream).or_default() += 1;
        GRAPHS.get(self.graph)?.lock().unwrap().push(node);
        Ok(())
    }

    /// A call that a capture does not allow also makes its end fail.
    pub fn spoil(&self, code: Code) -> Code {
        self.state.lock().unwrap().is_spoiled = true;
        code
    }
}

impl Position {
    pub fn is_open(&self) -> bool {
        !self.capture.state.lock().unwrap().has_ended
    }

    /// With all that its own stream has added so far.
    pub fn now(mut self, stream: Handle) -> Self {
        if let Some(&added) = self.capture.state.lock().unwrap().added.get(&stream) {
            self.after.insert(stream, added);
        }
        self
    }
}

/// Makes `stream` wait for a point in a capture, and so take part in it.
pub fn join(stream: Handle, mut point: Position) -> Status {
    if stream <= LAST_DEFAULT {
        return Err(unserved("the capture of a default stream"));
    }
    if let Some(own) = stream::position_of(stream)? {
        if !Arc::ptr_eq(&own.capture, &point.capture) {
            return Err(own.capture.spoil(Code::STREAM_CAPTURE_MERGE));
        }
        for (other, count) in own.after {
            let seen = point.after.entry(other).or_default();
            *seen = count.max(*seen);
        }
    }
    *STREAMS.get(stream)?.position.lock().unwrap() = Some(point);
    Ok(())
}

/// The mode says which unsafe calls of other threads are refused, and none is here.
#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, _mode: u32) -> Status {
    const LEGACY: Handle = 1;
    if stream == LEGACY {
        return Err(Code::STREAM_CAPTURE_UNSUPPORTED);
    }
    if stream::capture_of(stream)?.is_some() {
        return Err(Code::ILLEGAL_STATE);
    }
    let (graph, state) = (GRAPHS.add(Mutex::default()), Mutex::default());
    let capture = Arc::new(Capture { origin: stream, graph, state });
    join(stream, Position { capture, after: BTreeMap::new() })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Status {
    let position = stream::position_of(stream)?.ok_or(Code::ILLEGAL_STATE)?;
    let Position { capture, after } = position.now(stream);
    if capture.origin != stream {
        return Err(capture.spoil(Code::STREAM_CAPTURE_UNMATCHED));
    }
    let mut state = capture.state.lock().unwrap();
    state.has_ended = true;
    let problem = if state.is_spoiled {
        Code::STREAM_CAPTURE_INVALIDATED
    } else if after != state.added {
        Code::STREAM_CAPTURE_UNJOINED
    } else {
        return give(graph, capture.graph);
    };
    offer(graph, 0);
    GRAPHS.remove(capture.graph).and(Err(problem))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Status {
    cuStreamGetCaptureInfo(stream, status, None)
}

/// The status is 0 for no capture, 1 for one that is active, and 2 for one that is spoiled.
#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCaptureInfo(stream: Handle, status: Out<u32>, id: Out<u64>) -> Status {
    let Some(capture) = stream::capture_of(stream)? else { return give(status, 0) };
    offer(id, capture.graph as u64);
    give(status, 1 + u32::from(capture.state.lock().unwrap().is_spoiled))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCaptureInfo_v2(
    stream: Handle,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    nodes: Out<usize>,
    count: Out<usize>,
) -> Status {
    if let Some(capture) = stream::capture_of(stream)? {
        if nodes.is_some() || count.is_some() {
            return Err(unserved("cuStreamGetCaptureInfo for a graph's nodes"));
        }
        offer(graph, capture.graph);
    }
    cuStreamGetCaptureInfo(stream, status, id)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCaptureInfo_v3(
    stream: Handle,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    nodes: Out<usize>,
    _edges: usize,
    count: Out<usize>,
) -> Status {
    cuStreamGetCaptureInfo_v2(stream, status, id, graph, nodes, count)
}

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) -> Status {
    thread_local!(static MODE: Cell<u32> = const { Cell::new(0) });
    let mode = mode.ok_or(Code::INVALID_VALUE)?;
    *mode = MODE.replace(*mode);
    Ok(())
}
