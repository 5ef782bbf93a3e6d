//! The machine that files are held against.

use crate::cpu::Platform;
use crate::gpu::{AnyCard, Branch, Card, Chip};

/// What `inspect` is asked. Without GPUs, each generation gets a verdict and none fails.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct Question {
    /// A GPU, as 8.6, sm_86, gfx1100 or a name such as "GTX 1080"; repeat it for several
    #[arg(long = "gpu", value_name = "GPU")]
    pub gpus: Vec<AnyCard>,

    /// The version of NVIDIA's driver, such as 550 or 550.144.03
    #[arg(long, value_name = "VERSION", requires = "gpus")]
    pub driver: Option<Branch>,

    /// The machine's OS and CPU, such as linux/arm64; code built for another is then a no
    #[arg(long, value_name = "PLATFORM")]
    pub platform: Option<Platform>,

    /// Exit 3 for every verdict but yes
    #[arg(long, requires = "gpus")]
    pub strict: bool,

    /// List every file with its targets, every reason, and all that was skipped
    #[arg(long)]
    pub details: bool,

    /// Whether every file is needed, as it is for a claim: also the modules that a Python package
    /// may never import, and each of a library's builds for different toolkits.
    #[arg(skip)]
    pub needs_every_file: bool,
}

impl Question {
    /// Whether files run on `gpus`, with `driver` if one is given.
    pub fn new(gpus: Vec<Card>, driver: Option<Branch>) -> Self {
        Self { gpus: gpus.into_iter().map(AnyCard::from).collect(), driver, ..Self::default() }
    }

    /// Whether files run on `gpus`, which may be of either vendor.
    pub fn of_chips(gpus: impl IntoIterator<Item = impl Into<Chip>>) -> Self {
        Self { gpus: gpus.into_iter().map(|gpu| gpu.into().into()).collect(), ..Self::default() }
    }

    /// Whether every file runs on `gpus`.
    pub fn of_claim(gpus: impl IntoIterator<Item = impl Into<Chip>>) -> Self {
        Self { needs_every_file: true, ..Self::of_chips(gpus) }
    }
}
