//! The simulated driver of xtask/simulator: builds it, describes a host to it, and reads its report.

pub mod bundle;
mod compile;
mod link;
mod report;

use archfit::gpu::{Branch, Capability};

pub use link::build;
pub use report::{Report, VARIABLE as REPORT_VARIABLE};

/// The last that knows Maxwell, and the first for CUDA 13.
pub const DEFAULT_DRIVER: Branch = Branch(580);
const MEMORY_MIB: u32 = 16_384;

#[derive(Clone, Debug)]
pub struct Host {
    pub driver: Branch,
    pub gpus: Vec<(String, Capability)>,
}

impl Host {
    pub fn with(driver: Branch, gpus: impl IntoIterator<Item = Capability>) -> Self {
        let named = |gpu: Capability| (format!("Simulated sm_{}", gpu.sm()), gpu);
        Self { driver, gpus: gpus.into_iter().map(named).collect() }
    }

    /// With `floor`, or with the first driver that knows the GPU.
    pub fn with_oldest_driver(gpu: Capability, floor: Branch) -> Self {
        Self::with(Branch::first_for(gpu).map_or(floor, |first| first.max(floor)), [gpu])
    }

    /// What describes this host to the simulator in `folder`.
    pub fn variables(&self, folder: &str) -> Vec<(String, String)> {
        let mut gpus = Vec::new();
        for (name, capability) in &self.gpus {
            let name = name.replace([':', ';'], " ");
            gpus.push(format!("{name}:{capability}:{MEMORY_MIB}:{MEMORY_MIB}"));
        }
        let mut variables = vec![
            ("ARCHFIT_SIM_DRIVER".to_owned(), format!("{}.00", self.driver)),
            ("ARCHFIT_SIM_GPUS".to_owned(), gpus.join(";")),
        ];
        // Without a GPU, NVIDIA's own libraries do all that they can do.
        if !self.gpus.is_empty() {
            variables.push(("LD_AUDIT".to_owned(), format!("{folder}/{}", link::REDIRECT)));
        }
        variables
    }
}
