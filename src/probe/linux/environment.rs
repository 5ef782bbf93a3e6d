//! The variables and device nodes that decide which GPUs a process may use.

use std::os::unix::fs::MetadataExt;
use std::{env, fs};

use rustix::fs::{Access, access};

use crate::probe::facts::{DeniedNode, Environment};

pub(crate) fn read() -> Environment {
    Environment {
        cuda_visible_devices: env::var_os("CUDA_VISIBLE_DEVICES")
            .map(|value| value.to_string_lossy().into_owned()),
        pci_order: env::var_os("CUDA_DEVICE_ORDER").is_some_and(|order| order == "PCI_BUS_ID"),
        uid: rustix::process::getuid().as_raw(),
        denied_nodes: denied_nodes(),
        amd_gpus: super::amd::gpus(),
    }
}

/// Asks for permission without opening anything: opening a node can wake or hang a GPU.
fn denied_nodes() -> Vec<DeniedNode> {
    let is_gpu_node = |name: &str| match name.strip_prefix("nvidia") {
        Some(rest) => matches!(rest, "ctl" | "-uvm") || rest.parse::<u32>().is_ok(),
        // WSL2 has the first, and a Jetson the other two.
        None => matches!(name, "dxg" | "nvmap" | "nvhost-ctrl-gpu"),
    };
    let mut nodes: Vec<DeniedNode> = (fs::read_dir("/dev").into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().to_str().is_some_and(is_gpu_node))
        .filter(|entry| access(entry.path(), Access::READ_OK | Access::WRITE_OK).is_err())
        .filter_map(|entry| {
            let gid = entry.metadata().ok()?.gid();
            Some(DeniedNode { path: entry.path().display().to_string(), gid })
        })
        .collect();
    nodes.sort_by(|a, b| a.path.cmp(&b.path));
    nodes
}
