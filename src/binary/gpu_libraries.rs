//! NVIDIA's libraries, and what the name of a file, package or crate gives away about them.

use super::rocm;
use crate::gpu::{Chip, CudaVersion, Vendor};
use crate::text::{file_name, number};
use Numbering::{Own, Toolkit};
use Packaging::{Absent, Split, Whole};

/// One of NVIDIA's libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CudaLibrary {
    /// As after `-l`. It also stands for the libraries whose names start so: `cudnn_ops`.
    pub name: &'static str,
    numbering: Numbering,
    packaging: Packaging,
}

/// What the number in its soname counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Numbering {
    Toolkit,
    Own,
}

/// Its package on conda-forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Packaging {
    /// What the linker needs is in `-dev` and `-static` packages of their own.
    Split(&'static str),
    Whole(&'static str),
    Absent,
}

const fn row(name: &'static str, numbering: Numbering, packaging: Packaging) -> CudaLibrary {
    CudaLibrary { name, numbering, packaging }
}

const DRIVER: CudaLibrary = row("cuda", Own, Split("cuda-driver"));
const LIBRARIES: &[CudaLibrary] = &[
    DRIVER,
    row("cublas", Toolkit, Split("libcublas")),
    row("cublasLt", Toolkit, Split("libcublas")),
    row("cudadevrt", Own, Absent),
    row("cudart", Toolkit, Split("cuda-cudart")),
    row("cudnn", Own, Whole("cudnn")),
    row("cufft", Own, Split("libcufft")),
    row("cufile", Own, Split("libcufile")),
    row("cupti", Toolkit, Split("cuda-cupti")),
    row("curand", Own, Split("libcurand")),
    row("cusolver", Own, Split("libcusolver")),
    row("cusparse", Own, Split("libcusparse")),
    row("cutensor", Own, Whole("cutensor")),
    row("nccl", Own, Whole("nccl")),
    row("nppc", Toolkit, Absent),
    row("nppi", Toolkit, Absent),
    row("npps", Toolkit, Absent),
    row("nvblas", Toolkit, Absent),
    row("nvfatbin", Toolkit, Absent),
    row("nvidia-ml", Own, Split("cuda-nvml")),
    row("nvinfer", Own, Absent),
    row("nvJitLink", Toolkit, Split("libnvjitlink")),
    row("nvjpeg", Toolkit, Split("libnvjpeg")),
    row("nvjpeg2k", Own, Absent),
    row("nvrtc", Toolkit, Split("cuda-nvrtc")),
    row("nvshmem", Own, Absent),
    row("nvToolsExt", Own, Split("cuda-nvtx")),
    row("nvvm", Own, Absent),
];
/// Words in the names of CUDA's packages that are no library's name.
const PRODUCTS: [&str; 2] = ["nvcc", "tensorrt"];
const CRATES: [&str; 5] = ["cust", "cust_raw", "rustacuda", "candle-kernels", "candle-flash-attn"];
const WHEELS: [&str; 2] = ["cupy", "pycuda"];

impl CudaLibrary {
    /// One that conda-forge has. Case is ignored, because crates name their features in lower case.
    pub fn named(name: &str) -> Option<Self> {
        let mut packaged = LIBRARIES.iter().filter(|library| library.packaging != Absent);
        packaged.find(|library| library.name.eq_ignore_ascii_case(name)).copied()
    }

    /// The library with the longest name that `word` starts with.
    fn starting(word: &str) -> Option<Self> {
        let is_start = |name: &str| {
            word.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        LIBRARIES.iter().filter(|it| is_start(it.name)).max_by_key(|it| it.name.len()).copied()
    }

    /// The package that a program which loads it at run time needs.
    pub fn package(self) -> &'static str {
        match self.packaging {
            Split(package) | Whole(package) => package,
            Absent => self.name,
        }
    }

    /// The package that gives the linker `-lNAME`, or `-lNAME_static`.
    pub fn package_to_link(self, statically: bool) -> String {
        match self.packaging {
            Split(package) if statically && self != DRIVER => format!("{package}-static"),
            Split(package) => format!("{package}-dev"),
            Whole(_) | Absent => self.package().to_owned(),
        }
    }
}

/// The name of a library file that carries its toolkit's version.
pub struct VersionedName {
    /// In lower case: `cudart`.
    pub stem: String,
    /// A lower bound: most names keep one minor, or none, through a whole major.
    pub toolkit: CudaVersion,
    /// Whether the minor is that of the release.
    pub is_exact: bool,
}

impl VersionedName {
    /// Reads `libcudart.so.12`, `cudart64_110.dll`, and a wheel's `libcudart-9335f6a2.so.12.4.127`.
    pub fn of(path: &str) -> Option<Self> {
        let name = file_name(path).to_ascii_lowercase();
        let (stem, numbers) = match name.strip_suffix(".dll") {
            Some(name) => windows_name(name)?,
            None => library_name(&name)?,
        };
        let toolkit =
            CudaVersion { major: *numbers.first()?, minor: *numbers.get(1).unwrap_or(&0) };
        let is_exact = numbers.len() > 2 || stem == "nvrtc-builtins" || toolkit.major < 11;
        (CudaLibrary::starting(stem)?.numbering == Toolkit && (9..100).contains(&toolkit.major))
            .then(|| Self { stem: stem.to_owned(), toolkit, is_exact })
    }
}

/// The stem, without the hash that a wheel adds, and the numbers after `.so`.
pub fn library_name(name: &str) -> Option<(&str, Vec<u32>)> {
    let (stem, version) = name.strip_prefix("lib")?.split_once(".so")?;
    let is_hash = |text: &str| text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let stem =
        stem.rsplit_once(['-', '.']).filter(|(_, end)| is_hash(end)).map_or(stem, |(stem, _)| stem);
    Some((stem, version.split('.').skip(1).map_while(number).collect()))
}

fn windows_name(name: &str) -> Option<(&str, Vec<u32>)> {
    let (stem, version) = name.split_once('_')?;
    let numbers = match number(version.split(['_', '-']).next()?)? {
        major @ ..50 => vec![major],
        both => vec![both / 10, both % 10],
    };
    Some((stem.trim_end_matches("64"), numbers))
}

/// Whether a word of `name` starts like a part of CUDA: `libcublas-dev`, but not `barracuda`.
pub fn is_cuda(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let is_part = |word: &str| {
        let stem = word.trim_start_matches("lib");
        word == "libnpp"
            || CudaLibrary::starting(stem).is_some()
            || PRODUCTS.iter().any(|product| stem.starts_with(product))
    };
    CRATES.contains(&name) || lower.split(['-', '_', '.']).any(is_part)
}

/// Whether a Python distribution, by its normalised name and its version, is a CUDA build.
pub fn is_cuda_wheel(name: &str, version: &str) -> bool {
    // `cu128` in a local label, `cu12` or `cuda12x` in a name.
    let names_toolkit = |word: &str| {
        let number = word.strip_prefix("cuda").or(word.strip_prefix("cu")).unwrap_or_default();
        number.len() >= 2 && number.bytes().take(2).all(|byte| byte.is_ascii_digit())
    };
    let label = version.split_once('+').unwrap_or_default().1;
    let is_part = |word: &str| {
        let names = LIBRARIES.iter().map(|library| library.name);
        names.chain(PRODUCTS).chain(WHEELS).any(|name| name.eq_ignore_ascii_case(word))
    };
    let own = name.strip_prefix("nvidia-").unwrap_or_default();
    label.split('.').chain(name.split('-')).any(names_toolkit)
        || name.split('-').any(is_part)
        || is_cuda(own)
        || ["nvtx", "npp"].contains(&own)
        || ["triton", "pytorch-triton"].contains(&name)
        || name.ends_with("-gpu")
}

/// Whether the file at `path` is part of one of NVIDIA's toolkits or libraries.
pub fn is_nvidias(path: &str) -> bool {
    const FOLDERS: [&str; 3] = ["/usr/local/cuda", "-packages/nvidia/", "/backends/nvidia/"];
    let name = file_name(path);
    let stem = name.strip_prefix("lib").or(name.strip_suffix(".dll")).unwrap_or_default();
    // Many a project names a library of its own `libcuda_kernels.so`.
    let is_library = |library| library != DRIVER || stem.starts_with("cuda.so");
    FOLDERS.iter().any(|folder| path.contains(folder))
        || CudaLibrary::starting(stem).is_some_and(is_library) && !stem.starts_with("nvidia-")
}

/// Whether a library belongs to the driver, which only the host may provide.
pub fn is_driver_library(file_name: &str) -> bool {
    const OTHERS: [&str; 2] = ["nvidia-container", "nvidia-egl-"];
    library_name(file_name).is_some_and(|(stem, _)| {
        matches!(stem, "cuda" | "nvcuvid" | "cudadebugger")
            || stem.starts_with("nvidia-") && !OTHERS.iter().any(|other| stem.starts_with(other))
    })
}

/// Whether a wheel has put a hash in a library's name, as in `libcuda-1a2b3c4d.so.1`.
pub fn is_renamed(file_name: &str) -> bool {
    library_name(file_name)
        .is_some_and(|(stem, _)| !file_name.starts_with(&format!("lib{stem}.so")))
}

/// Whether `path` is among the driver libraries that a base keeps for hosts with an older driver.
/// `/usr/local/cuda` is usually a link to a folder such as `/usr/local/cuda-13.0`.
pub fn is_forward_compat(path: &str) -> bool {
    let Some(rest) = path.strip_prefix("/usr/local/cuda") else {
        return path.contains("/cuda-compat/");
    };
    let version_ends = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "-.".contains(c));
    version_ends.starts_with("/compat/") || version_ends.starts_with("/compat_orin/")
}

/// Whether a symbol that starts with these four bytes may be one of CUDA's.
pub(super) fn is_cuda_symbol(start: &[u8]) -> bool {
    let starts: [&[u8]; 6] = [b"cu", b"nv", b"nccl", b"npp", b"__cu", b"__nv"];
    starts.iter().any(|own| start.starts_with(own))
}

/// Whether the file at `path` serves only a linker, a profiler or a debugger.
pub fn is_for_developers(path: &str) -> bool {
    const LIBRARIES: [&str; 3] = ["libcupti", "libnvperf_", "libpcsamplingutil"];
    const FOLDERS: [&str; 5] =
        ["/cupti/", "/cuda_cupti/", "/extras/CUPTI/", "/nsight-", "/compute-sanitizer/"];
    let name = file_name(path);
    name.ends_with(".a")
        || LIBRARIES.iter().any(|start| name.starts_with(start))
        || name == "libcheckpoint.so" && is_nvidias(path)
        || FOLDERS.iter().any(|folder| path.contains(folder))
}

/// Whether the file at `path` is a ptxas that Triton compiles its kernels with.
pub fn is_tritons_ptxas(path: &str) -> bool {
    const FOLDERS: [&str; 2] = ["triton/backends/nvidia/bin", "triton/third_party/cuda/bin"];
    path.rsplit_once('/').is_some_and(|(folder, name)| {
        ["ptxas", "ptxas-blackwell"].contains(&name)
            && FOLDERS.iter().any(|it| folder.ends_with(it))
    })
}

/// Whether the library at `path` falls back on its few portable kernels, on a GPU that its many
/// tuned ones do not fit. cuBLAS 12.4 is known to work so on Blackwell.
pub fn has_fallback_kernels(path: &str) -> bool {
    file_name(path).trim_start_matches("lib").starts_with("cublas")
}

/// Whether programs that link the library at `path` leave it alone on `gpu`. PyTorch links
/// cuSPARSELt for every GPU, though it drives the sparse tensor cores that came with 8.0.
pub fn is_idle_on(path: &str, gpu: Chip) -> bool {
    let name = file_name(path).to_ascii_lowercase();
    match gpu {
        Chip::Nvidia(gpu) => {
            gpu.major() < 8 && name.trim_start_matches("lib").starts_with("cusparselt")
        }
        Chip::Amd(gpu) => rocm::is_idle_on(path, gpu),
    }
}

impl Vendor {
    /// Whether the library of this name is one of the vendor's.
    #[doc(hidden)]
    pub fn has_library(self, name: &str) -> bool {
        if self == Self::Nvidia { is_cuda(name) } else { rocm::is_rocm(name) }
    }

    /// Whether the file at `path` is part of the vendor's own software.
    #[doc(hidden)]
    pub fn has_file(self, path: &str) -> bool {
        if self == Self::Nvidia { is_nvidias(path) } else { rocm::is_amds(path) }
    }
}

/// A glob of the libraries that `soname` loads with dlopen, and is useless without.
pub fn companions(soname: &str) -> Option<String> {
    match soname.split_once(".so.")? {
        ("libcudnn", major) => Some(format!("libcudnn_*.so.{major}")),
        ("libnvrtc", major) => Some(format!("libnvrtc-builtins.so.{major}.?")),
        ("libmkl_rt", major) => Some(format!("libmkl_core.so.{major}")),
        ("libmkl_core", major) => Some(format!("libmkl_def.so.{major}")),
        _ => None,
    }
}

/// Globs of the further libraries that `soname` loads with dlopen. Not every build has them all.
pub fn plug_ins(soname: &str) -> &'static [&'static str] {
    match library_name(soname).map_or("", |(stem, _)| stem) {
        "mkl_rt" => &[
            "libmkl_intel_lp64.so.*",
            "libmkl_intel_thread.so.*",
            "libmkl_gnu_thread.so.*",
            "libmkl_sequential.so.*",
        ],
        "mkl_core" => &["libmkl_mc*.so.*", "libmkl_avx*.so.*", "libmkl_vml_*.so.*"],
        "onnxruntime" => {
            &["libonnxruntime_providers_shared.so", "libonnxruntime_providers_cuda.so"]
        }
        "torch_cuda" => &["libtorch_cuda_linalg.so", "libcaffe2_nvrtc.so"],
        _ => &[],
    }
}
