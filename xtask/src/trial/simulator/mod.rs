//! The simulated driver of xtask/simulator: builds it, gives it to a container, and reads its report.

pub mod bundle;
mod compile;
mod link;
mod report;

use std::path::Path;

use archfit::gpu::{Branch, Capability};

use crate::engine::Container;
use crate::image::conventions::GKE_DRIVER_FOLDER;
use crate::image::platforms;
use crate::oci::Image;

pub use link::build;
pub use report::{Refusal, Report, ReportFile};

const MEMORY_MIB: u32 = 16_384;
const KEPT_PTX_MOUNT: &str = "/run/archfit-simulator/ptx";

#[derive(Clone, Debug)]
pub struct Host {
    pub driver: Branch,
    pub gpus: Vec<(String, Capability)>,
}

impl Host {
    /// What describes this host to the simulator.
    pub fn variables(&self) -> [(String, String); 2] {
        let mut gpus = Vec::new();
        for (name, capability) in &self.gpus {
            let name = name.replace([':', ';'], " ");
            gpus.push(format!("{name}:{capability}:{MEMORY_MIB}:{MEMORY_MIB}"));
        }
        [
            ("ARCHFIT_SIM_DRIVER".to_owned(), format!("{}.00", self.driver)),
            ("ARCHFIT_SIM_GPUS".to_owned(), gpus.join(";")),
        ]
    }

    /// Gives `container` this host's driver, from the folder that [`build`] returned.
    pub fn attach(&self, simulator: &Path, container: &mut Container) {
        container.mounts.push((simulator.to_owned(), GKE_DRIVER_FOLDER.to_owned()));
        container.env.extend(self.variables());
        // Without a GPU, NVIDIA's own libraries do all that they can do.
        if !self.gpus.is_empty() {
            let redirect = format!("{GKE_DRIVER_FOLDER}/{}", link::REDIRECT);
            container.env.push(("LD_AUDIT".to_owned(), redirect));
        }
    }
}

/// Lets the simulator run the machine code in the pack of `image`.
pub fn attach_kept_ptx(image: &Image, container: &mut Container) {
    let folder = platforms::kept_ptx_folder(&image.layout, platforms::system_of(image));
    if folder.is_dir() {
        container.mounts.push((folder, KEPT_PTX_MOUNT.to_owned()));
        container.env.push(("ARCHFIT_SIM_PTX".to_owned(), KEPT_PTX_MOUNT.to_owned()));
    }
}
