//! Why a GPU's description is refused.

use crate::text::{join, printable};

const ASK: &str = "`nvidia-smi --query-gpu=compute_cap --format=csv`";

/// Why a GPU's description gave no single capability.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LookupError {
    /// The text names no card that is known here.
    #[error(
        "`{}` is not a known GPU name or a compute capability; give one like 8.6, which {ASK} prints",
        printable(.0)
    )]
    Unknown(String),
    /// The text names no card of AMD's that is known here.
    #[error(
        "`{}` is not a known AMD GPU; give its target, like gfx1100, which `rocminfo` prints",
        printable(.0)
    )]
    UnknownAmd(String),
    /// The text fits cards of different capabilities.
    #[error(
        "`{}` could be {}; give the full name or the capability",
        printable(.text), join(.candidates, " or ")
    )]
    Ambiguous {
        /// What was typed.
        text: String,
        /// A card of each capability that it could mean.
        candidates: Vec<String>,
    },
    /// The text lists GPUs that differ.
    #[error("`{}` names more than one GPU; repeat --gpu for each", printable(.0))]
    Several(String),
    /// The number is a version of CUDA, and no GPU has it as its capability.
    #[error(
        "`{0}` is a CUDA version, and not the compute capability of any known GPU; give the \
         GPU's name, or what {ASK} prints. For a GPU still to come, write it like sm_130"
    )]
    CudaVersion(String),
    /// The text names another maker.
    #[error(
        "`{}` is not an NVIDIA GPU, and only those run CUDA code; {ASK} lists those of a machine",
        printable(.0)
    )]
    OtherVendor(String),
    /// The text names a cloud provider's type of machine.
    #[error(
        "`{}` looks like a cloud instance type; give the name of its GPU, or what {ASK} prints there",
        printable(.0)
    )]
    Instance(String),
}
