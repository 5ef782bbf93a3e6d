//! Which conda-forge package brings each CUDA library.

use crate::support::tool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CudaLibrary {
    /// As after `-l`.
    pub name: &'static str,
    /// The package that a program which loads it at run time needs.
    pub package: &'static str,
    /// Whether what the linker needs is in `-dev` and `-static` packages of their own.
    is_split: bool,
}

const fn split(name: &'static str, package: &'static str) -> CudaLibrary {
    CudaLibrary { name, package, is_split: true }
}

const fn whole(name: &'static str, package: &'static str) -> CudaLibrary {
    CudaLibrary { name, package, is_split: false }
}

const LIBRARIES: [CudaLibrary; 18] = [
    split("cuda", "cuda-driver"),
    split("cudart", "cuda-cudart"),
    split("nvrtc", "cuda-nvrtc"),
    split("cupti", "cuda-cupti"),
    split("nvidia-ml", "cuda-nvml"),
    split("nvToolsExt", "cuda-nvtx"),
    split("cublas", "libcublas"),
    split("cublasLt", "libcublas"),
    split("cufft", "libcufft"),
    split("cufile", "libcufile"),
    split("curand", "libcurand"),
    split("cusolver", "libcusolver"),
    split("cusparse", "libcusparse"),
    split("nvJitLink", "libnvjitlink"),
    split("nvjpeg", "libnvjpeg"),
    whole("cudnn", "cudnn"),
    whole("cutensor", "cutensor"),
    whole("nccl", "nccl"),
];

impl CudaLibrary {
    /// Whatever the case, because crates name their features in lower case.
    pub fn named(name: &str) -> Option<Self> {
        LIBRARIES.into_iter().find(|library| library.name.eq_ignore_ascii_case(name))
    }

    /// The package that gives the linker `-lNAME`, or `-lNAME_static`.
    pub fn package_to_link(self, statically: bool) -> String {
        let part = match (self.is_split, statically && self.name != "cuda") {
            (false, _) => "",
            (true, false) => "-dev",
            (true, true) => "-static",
        };
        format!("{}{part}", self.package)
    }

    /// The next step, for a variant whose linker lacks `packages`.
    pub fn how_to_add(packages: &[String]) -> String {
        let (list, path, tool) = (packages.join(", "), super::PATH, tool::name());
        format!("add {list} to the variant's `packages` in {path}, then run `{tool} lock`")
    }
}
