//! Streams, events and graphs, which are the driver's own.

use std::ffi::c_int;

use super::{forward, with_context};
use crate::ffi::{Handle, Status, call};
use crate::stand_in::real;

forward! { with_context:
    cudaStreamCreateWithFlags(stream: usize, flags: u32) = cuStreamCreate;
    cudaStreamCreateWithPriority(stream: usize, flags: u32, priority: c_int) = cuStreamCreateWithPriority;
    cudaStreamGetPriority(stream: Handle, priority: usize) = cuStreamGetPriority;
    cudaStreamGetFlags(stream: Handle, flags: usize) = cuStreamGetFlags;
    cudaStreamDestroy(stream: Handle) = cuStreamDestroy_v2;
    cudaStreamSynchronize(stream: Handle) = cuStreamSynchronize;
    cudaStreamQuery(stream: Handle) = cuStreamQuery;
    cudaStreamWaitEvent(stream: Handle, event: Handle, flags: u32) = cuStreamWaitEvent;
    cudaStreamAddCallback(stream: Handle, function: usize, data: usize, flags: u32) = cuStreamAddCallback;
    cudaLaunchHostFunc(stream: Handle, function: usize, data: usize) = cuLaunchHostFunc;

    cudaEventCreateWithFlags(event: usize, flags: u32) = cuEventCreate;
    cudaEventRecord(event: Handle, stream: Handle) = cuEventRecord;
    cudaEventRecordWithFlags(event: Handle, stream: Handle, flags: u32) = cuEventRecordWithFlags;
    cudaEventQuery(event: Handle) = cuEventQuery;
    cudaEventSynchronize(event: Handle) = cuEventSynchronize;
    cudaEventElapsedTime(time: usize, start: Handle, end: Handle) = cuEventElapsedTime;
    cudaEventElapsedTime_v2(time: usize, start: Handle, end: Handle) = cuEventElapsedTime;
    cudaEventDestroy(event: Handle) = cuEventDestroy_v2;

    cudaStreamBeginCapture(stream: Handle, mode: u32) = cuStreamBeginCapture_v2;
    cudaStreamEndCapture(stream: Handle, graph: usize) = cuStreamEndCapture;
    cudaStreamIsCapturing(stream: Handle, status: usize) = cuStreamIsCapturing;
    cudaStreamGetCaptureInfo_v2(
        stream: Handle, status: usize, id: usize, graph: usize, nodes: usize, count: usize
    ) = cuStreamGetCaptureInfo_v2;
    cudaStreamGetCaptureInfo_v3(
        stream: Handle, status: usize, id: usize, graph: usize, nodes: usize, edges: usize, count: usize
    ) = cuStreamGetCaptureInfo_v3;
    cudaThreadExchangeStreamCaptureMode(mode: usize) = cuThreadExchangeStreamCaptureMode;

    cudaGraphInstantiate(out: usize, graph: Handle, flags: u64) = cuGraphInstantiateWithFlags;
    cudaGraphInstantiateWithFlags(out: usize, graph: Handle, flags: u64) = cuGraphInstantiateWithFlags;
    cudaGraphExecUpdate(executable: Handle, graph: Handle, info: usize) = cuGraphExecUpdate_v2;
    cudaGraphUpload(executable: Handle, stream: Handle) = cuGraphUpload;
    cudaGraphLaunch(executable: Handle, stream: Handle) = cuGraphLaunch;
    cudaGraphGetNodes(graph: Handle, nodes: usize, count: usize) = cuGraphGetNodes;
    cudaGraphDestroy(graph: Handle) = cuGraphDestroy;
    cudaGraphExecDestroy(executable: Handle) = cuGraphExecDestroy;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaStreamCreate(stream: usize) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cudaStreamCreateWithFlags(stream, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaEventCreate(event: usize) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cudaEventCreateWithFlags(event, 0) }
}

/// In libcudart 12 it has only the first three parameters.
#[unsafe(no_mangle)]
unsafe extern "C" fn cudaStreamGetCaptureInfo(
    stream: Handle,
    status: usize,
    id: usize,
    graph: usize,
    nodes: usize,
    edges: usize,
    count: usize,
) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe {
        if real::major() < 13 {
            return cudaStreamGetCaptureInfo_v2(stream, status, id, 0, 0, 0);
        }
        cudaStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, edges, count)
    }
}
