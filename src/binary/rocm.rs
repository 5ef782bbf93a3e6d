//! ROCm's libraries, and what the HIP runtime's bytes say that it can load.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::gpu_libraries::library_name;
use crate::gpu::Gfx;
use crate::text::file_name;

const HIP: &str = "amdhip64";
/// They start the GPU or compile for it. The kernels that they hold are their own helpers.
const RUNTIME: [&str; 7] =
    [HIP, "amdocl64", "hsa-runtime64", "amd_comgr", "hiprtc", "rocprofiler", "rocm-debug-agent"];
/// Each also stands for the libraries whose names start so: `hipblaslt`.
const LIBRARIES: [&str; 16] = [
    "hipblas",
    "hipfft",
    "hiprand",
    "hipsolver",
    "hipsparse",
    "hiptensor",
    "migraphx",
    "MIOpen",
    "rccl",
    "rocalution",
    "rocblas",
    "rocfft",
    "rocrand",
    "rocsolver",
    "rocsparse",
    "roctracer",
];

/// A `libamdhip64`. ROCm's driver is the kernel's, so this sets the floor, and not the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HipRuntime {
    pub major: Option<u32>,
    pub minor: Option<u32>,
    /// The chips and generic targets that it names. Empty if that list was not found.
    pub targets: Vec<Gfx>,
}

impl HipRuntime {
    /// `bytes` is as much as there is of the file's start.
    pub(crate) fn of(path: &str, soname: Option<&str>, bytes: &[u8]) -> Option<Self> {
        let names = [Some(file_name(path)), soname].into_iter().flatten();
        let numbers = names.filter_map(hip_version).max_by_key(Vec::len)?;
        let name = |at: usize| {
            let mut text = bytes[at..bytes.len().min(at + 20)].split(|&byte| byte == 0);
            str::from_utf8(text.next()?).ok()?.parse::<Gfx>().ok()
        };
        let mut targets =
            Vec::from_iter(memmem::find_iter(bytes, b"gfx").filter_map(name).map(Gfx::chip));
        targets.sort();
        targets.dedup();
        // Every release names dozens.
        if targets.len() < 10 {
            targets.clear();
        }
        Some(Self { major: numbers.first().copied(), minor: numbers.get(1).copied(), targets })
    }
}

/// The numbers after `.so`, if `name` is that of the HIP runtime.
pub(crate) fn hip_version(name: &str) -> Option<Vec<u32>> {
    library_name(name).filter(|(stem, _)| *stem == HIP).map(|(_, numbers)| numbers)
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    let stem = library_name(name).map(|(stem, _)| stem).or(name.strip_suffix(".dll"));
    stem.is_some_and(|stem| starts.iter().any(|start| stem.starts_with(start)))
}

/// Whether the library of this name is a part of ROCm's runtime.
pub fn is_runtime(name: &str) -> bool {
    starts_with_any(name, &RUNTIME)
}

/// Whether the library of this name is one of ROCm's.
pub fn is_rocm(name: &str) -> bool {
    is_runtime(name) || starts_with_any(name, &LIBRARIES)
}

/// Whether the file at `path` is a part of ROCm.
pub fn is_amds(path: &str) -> bool {
    const FOLDERS: [&str; 5] =
        ["/opt/rocm", "/_rocm_sdk_", "/rocblas/", "/hipblaslt/", "/hipsparselt/"];
    FOLDERS.iter().any(|folder| path.contains(folder)) || is_rocm(file_name(path))
}

/// Whether programs that link the library of the file at `path` leave it alone on `gpu`. PyTorch
/// and rocBLAS link these two for every GPU, though they need matrix cores.
pub(super) fn is_idle_on(path: &str, gpu: Gfx) -> bool {
    let name = gpu.chip().to_string();
    let is_one_of = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_part_of = |library: &str| {
        path.contains(&format!("/{library}/")) || starts_with_any(file_name(path), &[library])
    };
    is_part_of("hipblaslt") && !is_one_of(&["gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12"])
        || is_part_of("hipsparselt") && !is_one_of(&["gfx94", "gfx95"])
}
