//! Our verdict on each sample, against what the HIP runtime does with it on a mock of the kernel.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{inspect, large, output_of, verdicts};

/// Each GPU as `--gpu` takes it, and its `gfx_target_version`.
const GPUS: [(&str, u32); 20] = [
    ("gfx900", 90000),
    ("gfx906:sramecc-", 90006),
    ("gfx906:sramecc+", 90006),
    ("gfx908:sramecc+", 90008),
    ("gfx908:sramecc+:xnack+", 90008),
    ("gfx90a:sramecc+", 90010),
    ("gfx90a:sramecc+:xnack+", 90010),
    ("gfx90c", 90012),
    ("gfx942:sramecc+", 90402),
    ("gfx942:sramecc-", 90402),
    ("gfx950:sramecc+", 90500),
    ("gfx1010", 100100),
    ("gfx1030", 100300),
    ("gfx1031", 100301),
    ("gfx1100", 110000),
    ("gfx1101", 110001),
    ("gfx1103", 110003),
    ("gfx1151", 110501),
    ("gfx1152", 110502),
    ("gfx1201", 120001),
];
const HAS_SRAMECC: u32 = 1 << 26;

fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)
}

fn write(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// What the kernel shows of a CPU, which is node 0, and one GPU.
fn write_machine(root: &Path, gpu: &str, version: u32) {
    let file = |name: &str, fields: &str| {
        let lines = fields.split_whitespace().map(|field| field.replace('=', " ") + "\n");
        write(
            root.join("sys/devices/virtual/kfd/kfd/topology").join(name),
            &String::from_iter(lines),
        );
    };
    let capability = 0x2280 | if gpu.contains("sramecc+") { HAS_SRAMECC } else { 0 };
    let shape = match version {
        100_000.. => "wave_front_size=32 simd_per_cu=2 simd_count=80 max_waves_per_simd=16",
        _ => "wave_front_size=64 simd_per_cu=4 simd_count=160 max_waves_per_simd=8",
    };
    let counts = "mem_banks_count=1 caches_count=0 io_links_count=1 p2p_links_count=0";
    file("generation_id", "1");
    file("system_properties", "platform_oem=1 platform_id=1 platform_rev=1");
    file("nodes/0/gpu_id", "0");
    file("nodes/0/properties", &format!("{counts} cpu_cores_count=1 simd_count=0"));
    file("nodes/0/mem_banks/0/properties", "heap_type=0 size_in_bytes=17179869184");
    file("nodes/0/io_links/0/properties", "type=2 node_from=0 node_to=1 weight=20 flags=1");
    file("nodes/1/gpu_id", "1001");
    let properties = format!(
        "{counts} {shape} gfx_target_version={version} capability={capability} vendor_id=4098 \
         device_id=65521 drm_render_minor=128 location_id=256 num_xcc=1 array_count=4 \
         simd_arrays_per_engine=2 cu_per_simd_array=10 lds_size_in_kb=64 max_slots_scratch_cu=32 \
         num_sdma_engines=2 num_sdma_queues_per_engine=2 num_cp_queues=8 fw_version=120 \
         max_engine_clk_fcompute=2000"
    );
    file("nodes/1/properties", &properties.replace("caches_count=0", "caches_count=1"));
    file("nodes/1/caches/0/properties", "level=1 size=16 cache_line_size=64 type=9 sibling_map=1");
    file("nodes/1/mem_banks/0/properties", "heap_type=2 size_in_bytes=8589934592 width=192");
    file("nodes/1/io_links/0/properties", "type=2 node_from=1 node_to=0 weight=20 flags=1");
    write(root.join("sys/module/amdgpu/initstate"), "live\n");
    write(root.join("dev/kfd"), "");
    write(root.join("dev/dri/renderD128"), "");
}

struct Mock(tempfile::TempDir);

impl Mock {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // The kernel's header includes this one, and uses nothing of it.
        write(folder.path().join("drm/drm.h"), "#include <linux/types.h>\n");
        for (source, output, flags) in
            [("kfd.c", "kfd.so", &["-shared", "-fPIC"][..]), ("load.c", "load", &[])]
        {
            let mut cc = Command::new("cc");
            cc.current_dir(&folder).args(["-Wall", "-Werror", "-I.", "-o", output]).args(flags);
            output_of(cc.arg(here("amd").join(source)).args(["-ldl", "-pthread"]));
        }
        Self(folder)
    }

    /// `before` is the program and the arguments that start the loader, if any do.
    fn loads(
        &self,
        before: &[&str],
        (gpu, version): (&str, u32),
        files: &[PathBuf],
    ) -> Vec<String> {
        let folder = self.0.path();
        write_machine(folder, gpu, version);
        let mut load = Command::new("timeout");
        load.arg("20").args(before).arg(folder.join("load")).arg(hip()).args(files);
        load.env("LD_PRELOAD", folder.join("kfd.so")).env("MOCK_ROOT", folder);
        load.env("HSA_XNACK", if gpu.contains("xnack+") { "1" } else { "0" });
        output_of(&mut load).lines().map(str::to_owned).collect()
    }
}

fn hip() -> PathBuf {
    large("hip/lib/libamdhip64.so").canonicalize().unwrap()
}

#[test]
fn each_verdict_is_what_hip_does() {
    let samples = fs::read_dir(here("data/amd")).unwrap().map(|file| file.unwrap().path());
    let samples = Vec::from_iter(samples.filter(|path| !path.ends_with("make.sh")));
    let names = GPUS.map(|(name, _)| name);
    let reports = Vec::from_iter(samples.iter().map(|it| inspect(&[it.clone(), hip()], &names)));
    let (mock, mut differences, mut counts) = (Mock::new(), Vec::new(), [0; 3]);
    for (index, gpu) in GPUS.into_iter().enumerate() {
        let answers = mock.loads(&[], gpu, &samples);
        assert_eq!(answers.len(), samples.len());
        for ((sample, report), theirs) in samples.iter().zip(&reports).zip(answers) {
            let ours = verdicts(report)[index];
            counts[["yes", "no", "unknown"].iter().position(|it| *it == ours).unwrap()] += 1;
            let is_open = ours == "unknown" && sample.ends_with("spirv.hipfb");
            if ours != theirs && !is_open {
                differences.push(format!("{sample:?} on {}: {ours}, and HIP says {theirs}", gpu.0));
            }
        }
    }
    println!("yes, no and unknown: {counts:?}");
    assert_eq!(differences, [""; 0]);
}

#[test]
fn the_gate_leaves_hip_its_gpu_and_doctor_names_it() {
    let (mock, gate) = (Mock::new(), env!("CARGO_BIN_EXE_archfit"));
    let (gpu, files) = (("gfx1100", 110000), [here("data/amd/plain.hipfb")]);
    assert_eq!(mock.loads(&["env", "CUDA_VISIBLE_DEVICES="], gpu, &files), ["no"]);
    assert_eq!(mock.loads(&[gate, "exec"], gpu, &files), ["yes"]);

    let mut doctor = Command::new(gate);
    doctor
        .arg("doctor")
        .env("LD_PRELOAD", mock.0.path().join("kfd.so"))
        .env("MOCK_ROOT", mock.0.path());
    assert!(output_of(&mut doctor).contains("an AMD GPU (gfx1100, as in the RX 7900 XTX)"));
}
