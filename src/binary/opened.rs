//! The libraries that well-known packages open by name, and cannot use a GPU without. No table of
//! a binary lists them. The optional ones, such as NCCL and TensorRT, are left out.

use memchr::memmem;

use super::gpu_libraries::library_name;
use crate::text::{file_name, number};

/// A library, by its stem, and the stems that it needs if its bytes name them.
const OPENERS: &[(&str, &[&str])] = &[
    ("ctranslate2", &["cublas"]),
    ("cudnn", &["cudnn_ops", "cudnn_cnn", "cudnn_graph", "cudnn_ops_infer", "cudnn_cnn_infer"]),
    (
        "cudnn_graph",
        &["cudnn_engines_precompiled", "cudnn_engines_runtime_compiled", "cudnn_heuristic"],
    ),
    ("onnxruntime_providers_cuda", &["cublas", "cublasLt", "cudnn"]),
];

/// Plug-ins that their hosts do without, by the start of their file names.
const OPTIONAL: [&str; 6] = [
    // PyTorch's module for NCCL's expert parallelism, whose library it does not require.
    "_nccl_ep.",
    "libonnxruntime_providers_tensorrt",
    "libonnxruntime_providers_nv_tensorrt",
    "libcufile_rdma",
    "nvshmem_bootstrap_",
    "nvshmem_transport_",
];

/// A Python distribution that puts the names together at run time, so that its bytes hold none.
pub struct Framework {
    /// The folder in site-packages that has its GPU code.
    pub folder: String,
    /// A name that ends in `.so` stands for any version.
    pub opens: Vec<String>,
    /// What to install, to get them all.
    pub requirement: String,
}

/// The sonames that the library at `path` opens. `bytes` is as much as there is of its start.
pub(crate) fn named_in(path: &str, bytes: &[u8]) -> Vec<String> {
    let name = file_name(path);
    let Some((stem, version)) = library_name(name) else { return Vec::new() };
    let Some((_, wanted)) = OPENERS.iter().find(|(opener, _)| *opener == stem) else {
        return Vec::new();
    };
    let mut sonames = Vec::new();
    for part in *wanted {
        let start = format!("lib{part}.so");
        let major = |at: usize| {
            let rest = bytes[at + start.len()..].strip_prefix(b".")?;
            number(str::from_utf8(rest.split(|byte| !byte.is_ascii_digit()).next()?).ok()?)
        };
        let places = Vec::from_iter(memmem::find_iter(bytes, &start).take(16));
        let mut found = places.iter().find_map(|&at| major(at));
        // cuDNN adds its own major to the names of its parts.
        if part.starts_with(stem) && !places.is_empty() {
            found = found.or(version.first().copied());
        }
        sonames.extend(found.map(|major| format!("{start}.{major}")));
    }
    // A wheel that vendors cuDNN gets only this front, since nothing links the parts.
    if let ("cudnn", [], &[major @ (8..), ..]) = (stem, &sonames[..], &version[..])
        && name.starts_with("libcudnn-")
    {
        sonames.push(format!("libcudnn_ops{}.so.{major}", if major == 8 { "_infer" } else { "" }));
    }
    sonames
}

/// Whether the file at `path` may fail to load, with no harm to the rest.
pub fn is_optional(path: &str) -> bool {
    OPTIONAL.iter().any(|start| file_name(path).starts_with(start))
}

impl Framework {
    /// `name` is normalised. Only for a build from PyPI does `version` say which CUDA it takes.
    pub fn of(name: &str, version: &str, is_from_pypi: bool) -> Option<Self> {
        let release: Vec<u32> = version.split('.').map_while(number).collect();
        if ["tensorflow", "tensorflow-gpu", "tf-nightly"].contains(&name) {
            let (cuda, cudnn) = match release[..] {
                _ if !is_from_pypi => (None, None),
                [2, 4..15, ..] => (Some(11), Some(8)),
                [2, 15..18, ..] => (Some(12), Some(8)),
                [2, 18..22, ..] => (Some(12), Some(9)),
                _ => (None, None),
            };
            return Some(Self {
                folder: "tensorflow".to_owned(),
                opens: math_libraries(cuda, cudnn),
                requirement: format!("{name}[and-cuda]"),
            });
        }
        if let Some(cuda @ ("12" | "13")) =
            name.strip_prefix("cupy-cuda").and_then(|it| it.strip_suffix('x'))
        {
            let ending = if cuda == "12" { "-cu12" } else { "" };
            return Some(Self {
                folder: "cupy".to_owned(),
                opens: vec![format!("libnvrtc.so.{cuda}")],
                requirement: format!("nvidia-cuda-nvrtc{ending}"),
            });
        }
        let cuda = number(name.strip_prefix("jax-cuda")?.strip_suffix("-plugin")?)?;
        let cudnn = (release[..] >= [0, 4, 31][..]).then_some(9);
        Some(Self {
            folder: name.replace('-', "_"),
            opens: math_libraries(Some(cuda), cudnn),
            requirement: format!("jax[cuda{cuda}]"),
        })
    }
}

/// What TensorFlow and JAX both look for before they take a GPU.
fn math_libraries(cuda: Option<u32>, cudnn: Option<u32>) -> Vec<String> {
    let versions = match cuda {
        Some(11) => [".11.0", ".11", ".10", ".11", ".11"],
        Some(12) => [".12", ".12", ".11", ".11", ".12"],
        Some(13) => [".13", ".13", ".12", ".12", ".12"],
        _ => [""; 5],
    };
    let stems = ["cudart", "cublas", "cufft", "cusolver", "cusparse"];
    let names = stems.iter().zip(versions).map(|(stem, version)| format!("lib{stem}.so{version}"));
    let cudnn = cudnn.map(|major| format!(".{major}")).unwrap_or_default();
    names.chain([format!("libcudnn.so{cudnn}")]).collect()
}
