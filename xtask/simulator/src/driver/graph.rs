//! The graphs that a capture makes. Their nodes cannot be listed, added or changed one by one.

use std::sync::Mutex;

use super::capture::Node;
use super::stream::{step, submit};
use crate::error::Code;
use crate::ffi::{Handle, Handles, Out, Status, give, offer, unserved};

pub static GRAPHS: Handles<Mutex<Vec<Node>>> = Handles::new();
static EXECUTABLES: Handles<Mutex<Vec<Node>>> = Handles::new();

/// `CUgraphExecUpdateResultInfo`.
#[repr(C)]
struct Update {
    result: u32,
    nodes: [Handle; 2],
}

fn nodes_of(graph: Handle) -> Result<Vec<Node>, Code> {
    Ok(GRAPHS.get(graph).or(Err(Code::INVALID_VALUE))?.lock().unwrap().clone())
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(
    executable: Out<Handle>,
    graph: Handle,
    _flags: u64,
) -> Status {
    give(executable, EXECUTABLES.add(Mutex::new(nodes_of(graph)?)))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecUpdate_v2(executable: Handle, graph: Handle, info: Out<Update>) -> Status {
    const TOPOLOGY_CHANGED: u32 = 2;
    let (executable, new) = (EXECUTABLES.get(executable)?, nodes_of(graph)?);
    let mut old = executable.lock().unwrap();
    if !old.iter().map(|node| node.kind).eq(new.iter().map(|node| node.kind)) {
        offer(info, Update { result: TOPOLOGY_CHANGED, nodes: [0; 2] });
        return Err(Code::GRAPH_EXEC_UPDATE_FAILURE);
    }
    *old = new;
    give(info, Update { result: 0, nodes: [0; 2] })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphUpload(executable: Handle, stream: Handle) -> Status {
    EXECUTABLES.get(executable).and(step("load", stream)).map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Status {
    step("launch", stream)?;
    let nodes = EXECUTABLES.get(executable).or(Err(Code::INVALID_VALUE))?.lock().unwrap().clone();
    submit(stream, "graph", move || nodes.iter().try_for_each(|node| (node.work)()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphGetNodes(graph: Handle, nodes: usize, count: Out<usize>) -> Status {
    if nodes != 0 {
        return Err(unserved("cuGraphGetNodes for more than their number"));
    }
    give(count, nodes_of(graph)?.len())
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Status {
    GRAPHS.remove(graph).map(drop).or(Err(Code::INVALID_VALUE))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Status {
    EXECUTABLES.remove(executable).map(drop).or(Err(Code::INVALID_VALUE))
}
