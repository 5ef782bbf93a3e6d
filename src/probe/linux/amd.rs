//! AMD's GPUs, as the kernel lists them. Nothing of theirs is opened.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::gpu::Gfx;

/// The first is where ROCm itself looks. The second is usually a link to it.
const TOPOLOGIES: [&str; 2] =
    ["/sys/devices/virtual/kfd/kfd/topology/nodes", "/sys/class/kfd/kfd/topology/nodes"];
const PCI_DEVICES: &str = "/sys/bus/pci/devices";

/// Each GPU, with its chip where that can be read. A container that was not given a GPU cannot read
/// its node, and still sees it on the bus.
pub(crate) fn gpus() -> Vec<Option<Gfx>> {
    let mut listed = TOPOLOGIES.iter().map(|folder| in_topology(Path::new(folder)));
    listed.find(|gpus| !gpus.is_empty()).unwrap_or_else(|| on_bus(Path::new(PCI_DEVICES)))
}

fn in_topology(nodes: &Path) -> Vec<Option<Gfx>> {
    let gpu = |properties: String| {
        let value = |name: &str| {
            let mut lines = properties.lines().filter_map(|line| line.split_once(' '));
            lines.find(|(key, _)| *key == name)?.1.trim().parse::<u32>().ok()
        };
        // A CPU has a node too.
        (value("simd_count")? > 0).then(|| value("gfx_target_version").and_then(Gfx::from_version))
    };
    let entries = fs::read_dir(nodes).into_iter().flatten().flatten();
    let numbers = entries.filter_map(|node| node.file_name().to_str()?.parse::<u32>().ok());
    let read = |number| fs::read_to_string(nodes.join(format!("{number}/properties"))).ok();
    BTreeSet::from_iter(numbers).into_iter().filter_map(read).filter_map(gpu).collect()
}

fn on_bus(devices: &Path) -> Vec<Option<Gfx>> {
    let is_gpu = |device: &fs::DirEntry| {
        let field = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default();
        // A display controller, or an accelerator such as the MI300X.
        field("vendor").trim() == "0x1002"
            && ["0x03", "0x12"].iter().any(|class| field("class").starts_with(class))
    };
    fs::read_dir(devices).into_iter().flatten().flatten().filter(is_gpu).map(|_| None).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        folder
    }

    #[test]
    fn the_topology_gives_each_gpu_and_no_cpu() {
        let nodes = folder(&[
            ("0/properties", "simd_count 0\ngfx_target_version 0\n"),
            ("10/properties", "simd_count 80\ngfx_target_version 110501\n"),
            ("2/properties", "simd_count 416\ngfx_target_version 90010\n"),
            ("3/properties", "simd_count 256\n"),
        ]);
        let expected = ["gfx90a".parse().ok(), None, "gfx1151".parse().ok()];
        assert_eq!(in_topology(nodes.path()), expected);
    }

    #[test]
    fn the_bus_gives_amds_gpus_and_not_their_audio() {
        let devices = folder(&[
            ("a/vendor", "0x1002\n"),
            ("a/class", "0x030000\n"),
            ("b/vendor", "0x1002\n"),
            ("b/class", "0x040300\n"),
            ("c/vendor", "0x10de\n"),
            ("c/class", "0x030000\n"),
        ]);
        assert_eq!(on_bus(devices.path()), [None]);
    }
}
