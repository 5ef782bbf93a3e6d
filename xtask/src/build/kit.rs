//! The kit's gates and its pack, made by the steps that make an image's.

use anyhow::Result;
use archfit::pack::{CATALOG_FILE, PROBE_FILE, checksum};

use super::{Plan, gate, kernels};
use crate::support::files;
use crate::toolchain::Kit;
use crate::workspace::Project;

/// All that `verify` mounts, but for the simulator.
pub fn for_launches(project: &Project, plan: &Plan, kit: &Kit) -> Result<()> {
    gate::add_to(kit, &gate::get(&plan.toolchain.shared, true)?, true)?;
    let probe =
        &kernels::compile(&project.paths, std::slice::from_ref(plan))?[0].fatbins()[PROBE_FILE];
    let mut catalog = project.config.catalog(archfit::VERSION);
    catalog.variant = Some(plan.variant.name.clone());
    catalog.kernels.insert(PROBE_FILE.to_owned(), checksum(probe));
    let folder = kit.folder.join(Kit::PACK);
    files::write(&folder.join(PROBE_FILE), probe)?;
    files::write(&folder.join(CATALOG_FILE), &serde_json::to_vec_pretty(&catalog)?)
}

/// Also the gate that images without a GPU get.
pub fn for_a_release(project: &Project, plan: &Plan, kit: &Kit) -> Result<()> {
    gate::add_to(kit, &gate::get(&plan.toolchain.shared, false)?, false)?;
    for_launches(project, plan, kit)
}
