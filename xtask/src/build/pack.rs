//! Puts the kernels and the catalog together. The catalog also takes in what the rest of the image holds.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use archfit::catalog::{Catalog, GpuSupport, OtherCode};
use archfit::cpu::Platform;
use archfit::gpu::{ArchList, Capability, Claim, Fit, claims_on};
use archfit::gpu_code::Kind;
use archfit::inspect::{Inspection, Question};
use archfit::pack::{CATALOG_FILE, DEFAULT_FOLDER, checksum};

use super::per_arch;
use crate::config::Variant;
use crate::image::contents::Contents;
use crate::image::own_code::{Listing, OwnFile};
use crate::image::{conventions, platforms};
use crate::oci::{Node, Tree};
use crate::support::files;

pub(super) struct Pack {
    pub catalog: Catalog,
    files: BTreeMap<String, Vec<u8>>,
}

pub(super) fn assemble(
    mut catalog: Catalog,
    variant: &Variant,
    mut files: BTreeMap<String, Vec<u8>>,
    below: &Contents,
    own_code: &Listing,
) -> Result<Pack> {
    catalog.variant = Some(variant.name.clone());
    catalog.kernels = files.iter().map(|(name, bytes)| (name.clone(), checksum(bytes))).collect();
    let on = variant.target.platform;
    let mut own_entry =
        catalog.current().and_then(|entry| entry.on(on)).context("the catalog lacks this image")?;
    if let Some(support) = &mut own_entry.gpu {
        let own_files = own_code.files(below);
        catalog.builds = per_arch::describe(variant, support, &own_files);
        let is_waived = |path: &str| variant.waivers.iter().any(|waiver| waiver.covers(path));
        raise_floors(on, support, &below.inspection(own_code, |path| !is_waived(path)));
        for (path, code) in below.gpu_code().filter(|(path, _)| !conventions::is_in_pack(path)) {
            let waiver = variant
                .waivers
                .iter()
                .find(|waiver| waiver.covers(path))
                .map(|waiver| waiver.reason.clone());
            let own = own_files.iter().find(|own| own.path == path);
            let archs = own.and_then(|own| served_despite_gaps(on, &support.of_file(path), own));
            let archs = archs.unwrap_or_else(|| code.archs());
            catalog.other_code.push(OtherCode::new(path.to_owned(), archs, waiver));
        }
    }
    for entry in catalog.variants.iter_mut().filter(|entry| entry.name == variant.name) {
        platforms::adopt(entry, &own_entry, variant.target);
    }
    let json = serde_json::to_string_pretty(&catalog)? + "\n";
    files.insert(CATALOG_FILE.to_owned(), json.into_bytes());
    Ok(Pack { catalog, files })
}

/// The targets that every module serves, if some claimed GPU lacks one. All the targets in the file
/// together would tell `doctor` that nothing is missing.
fn served_despite_gaps(on: Platform, support: &GpuSupport, own: &OwnFile) -> Option<ArchList> {
    let (served, lacking): (Vec<Claim>, Vec<Claim>) =
        claims_on(&support.archs, on).into_iter().partition(|claim| own.gaps(claim.gpu).is_empty());
    let reaches = |fit: &dyn Fn(Capability) -> Fit, claims: &[Claim]| {
        claims.iter().any(|claim| fit(claim.gpu) == Fit::Yes)
    };
    let is_true =
        |fit: &dyn Fn(Capability) -> Fit| reaches(fit, &served) && !reaches(fit, &lacking);
    let mut archs = ArchList::default();
    for entry in own.modules.iter().flat_map(|module| &module.entries) {
        let target = entry.target;
        match entry.kind {
            Kind::Sass if is_true(&|gpu| target.sass_fit(gpu)) => archs.sass.insert(target),
            Kind::Ptx(_) if is_true(&|gpu| target.ptx_fit(gpu)) => archs.ptx.insert(target),
            _ => false,
        };
    }
    (!lacking.is_empty()).then_some(archs)
}

fn raise_floors(on: Platform, support: &mut GpuSupport, inspection: &Inspection) {
    let claims = claims_on(&support.archs, on);
    let report = inspection.report(&Question::of_claim(claims.iter().map(|claim| claim.gpu)));
    for (claim, row) in claims.iter().zip(report.generations) {
        let floor =
            if claim.through_ptx { &mut support.ptx_min_driver } else { &mut support.min_driver };
        *floor = row.min_driver.map_or(*floor, |needed| needed.max(*floor));
    }
    support.ptx_min_driver = support.ptx_min_driver.max(support.min_driver);
}

impl Pack {
    pub fn tree(&self) -> Tree {
        Tree(
            self.files
                .iter()
                .map(|(name, bytes)| {
                    (format!("{DEFAULT_FOLDER}/{name}"), Node::data(bytes.clone()))
                })
                .collect(),
        )
    }

    pub fn write_to(&self, folder: &Path) -> Result<()> {
        files::replace_folder(folder, |partial| {
            self.files.iter().try_for_each(|(name, bytes)| files::write(&partial.join(name), bytes))
        })
    }
}
