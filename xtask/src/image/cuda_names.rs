//! Recognises CUDA packages, crates and libraries by name.

use crate::oci::file_name;

const COMPONENTS: &[&str] = &[
    "cuda",
    "cublas",
    "cudnn",
    "cufft",
    "cufile",
    "cupti",
    "curand",
    "cusolver",
    "cusparse",
    "cutensor",
    "nccl",
    "nvcc",
    "nvinfer",
    "nvjitlink",
    "nvjpeg",
    "nvrtc",
    "nvvm",
    "tensorrt",
];
const OTHER_CRATES: &[&str] =
    &["cust", "cust_raw", "rustacuda", "candle-kernels", "candle-flash-attn"];
const OTHER_WHEELS: &[&str] = &["cupy", "pycuda"];
/// Libraries whose soname ends in the toolkit's major version. The others count on their own.
const VERSIONED_WITH_TOOLKIT: &[&str] =
    &["libcudart", "libcublas", "libcupti", "libnvrtc", "libnvJitLink", "libnvjpeg", "libnpp"];

/// Whether a word of `name` starts like a CUDA component: `libcublas-dev`, but not `barracuda`.
pub fn is_cuda(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let mut words = lower.split(['-', '_', '.']).map(|word| word.trim_start_matches("lib"));
    OTHER_CRATES.contains(&name)
        || lower.starts_with("libnpp")
        || words.any(|word| COMPONENTS.iter().any(|component| word.starts_with(component)))
}

/// Whether a Python distribution, by its normalised name and its version, is a CUDA build.
pub fn is_cuda_wheel(name: &str, version: &str) -> bool {
    // `cu128` in a local label, `cu12` or `cuda12x` in a name.
    let names_toolkit = |word: &str| {
        let number = word.strip_prefix("cuda").or(word.strip_prefix("cu")).unwrap_or_default();
        number.len() >= 2 && number.bytes().take(2).all(|byte| byte.is_ascii_digit())
    };
    let label = version.split_once('+').unwrap_or_default().1;
    let is_component = |word: &str| COMPONENTS.contains(&word) || OTHER_WHEELS.contains(&word);
    let own = name.strip_prefix("nvidia-").unwrap_or_default();
    label.split('.').chain(name.split('-')).any(names_toolkit)
        || name.split('-').any(is_component)
        || is_cuda(own)
        || ["nvtx", "nvshmem", "npp", "nvfatbin"].contains(&own)
        || ["triton", "pytorch-triton"].contains(&name)
        || name.ends_with("-gpu")
}

/// Whether the file at `path` is part of one of NVIDIA's toolkits or libraries.
pub fn is_nvidias(path: &str) -> bool {
    const FOLDERS: [&str; 3] = ["/usr/local/cuda", "-packages/nvidia/", "/backends/nvidia/"];
    let name = file_name(path).to_ascii_lowercase();
    let stem = name.strip_prefix("lib").unwrap_or_default();
    let libraries = COMPONENTS.iter().filter(|&&component| component != "cuda");
    let others = ["cudart", "cudadevrt", "cuda.so", "npp", "nvblas", "nvshmem"];
    FOLDERS.iter().any(|folder| path.contains(folder))
        || libraries.chain(&others).any(|start| stem.starts_with(start))
}

/// Whether a library belongs to the driver, which only the host may provide.
pub fn is_driver_library(file_name: &str) -> bool {
    let Some((stem, _)) = file_name.split_once(".so") else { return false };
    matches!(stem, "libcuda" | "libnvcuvid" | "libcudadebugger") || stem.starts_with("libnvidia-")
}

/// Whether `path` is among the driver libraries that a base keeps for hosts with an older driver.
/// `/usr/local/cuda` is usually a link to a folder such as `/usr/local/cuda-13.0`.
pub fn is_forward_compat(path: &str) -> bool {
    let Some(rest) = path.strip_prefix("/usr/local/cuda") else { return false };
    let version_ends = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "-.".contains(c));
    version_ends.starts_with("/compat/")
}

/// The CUDA major version that a library's soname gives away.
pub fn toolkit_major(soname: &str) -> Option<u32> {
    let (stem, version) = soname.split_once(".so.")?;
    let is_versioned = VERSIONED_WITH_TOOLKIT.iter().any(|name| stem.starts_with(name));
    version.split('.').next()?.parse().ok().filter(|_| is_versioned)
}

/// A glob of the libraries that `soname` loads with dlopen, and is useless without.
pub fn companions(soname: &str) -> Option<String> {
    match soname.split_once(".so.")? {
        ("libcudnn", major) => Some(format!("libcudnn_*.so.{major}")),
        ("libnvrtc", major) => Some(format!("libnvrtc-builtins.so.{major}.?")),
        _ => None,
    }
}
