//! Lists the modules in what the workspace compiled, without those that a locked library brought.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use archfit::gpu::{build_of, claims_on};
use archfit::gpu_code::{self, Module};
use object::ReadCache;
use object::read::archive::ArchiveFile;

use crate::config::Variant;
use crate::image::contents::{Contents, FileFacts};
use crate::image::own_code::{Listed, Listing, Place, is_compiled_for};
use crate::oci::{Content, Node, Tree};
use crate::support::files;
use crate::toolchain::{Prefix, Toolchain};

/// Each distinct module by its bytes.
type Modules<'a> = HashMap<&'a [u8], Place>;

/// The files of `trees` that Cargo or a build script wrote below `target`, by their path in the image.
pub(super) fn compiled_in<'a>(target: &Path, trees: &[&'a Tree]) -> Vec<(&'a str, &'a Path)> {
    let real_target = target.canonicalize().unwrap_or_else(|_| target.to_owned());
    let mut found = Vec::new();
    for (path, node) in trees.iter().flat_map(|tree| &tree.0) {
        if let Node::File { content: Content::File(source), .. } = node
            && (source.starts_with(target) || source.starts_with(&real_target))
        {
            found.push((&**path, &**source));
        }
    }
    found
}

pub(super) fn list(
    compiled: &[(&str, &Path)],
    contents: &Contents,
    variant: &Variant,
    toolchain: &Toolchain,
) -> Result<Listing> {
    let mut listing = Listing::default();
    let Some(gpu) = &variant.gpu else { return Ok(listing) };
    let has_gpu_code =
        |file: &&FileFacts| file.findings.gpu_code().is_some_and(|it| !it.is_empty());
    for &(path, source) in compiled {
        let path = contents.real_path(path).unwrap_or_else(|| path.to_owned());
        let Some(file) = contents.file(&path).filter(has_gpu_code) else {
            continue;
        };
        let (claims, build) = (
            claims_on(&gpu.of_file(&path).archs, variant.target.platform),
            build_of(&path).map(|it| it.0),
        );
        let bytes = files::read(source)?;
        let (mut own, mut has_gap) = (Modules::new(), false);
        for (index, Module { range, container, .. }) in
            gpu_code::modules(&bytes).into_iter().enumerate()
        {
            if container.is_runnable() {
                has_gap |= claims.iter().any(|claim| container.choose(claim.gpu).is_none());
                has_gap |= build.is_some_and(|arch| !is_compiled_for(&container, arch));
                own.entry(&bytes[range.clone()]).or_insert(Place { index, offset: range.start });
            }
        }
        // Without a gap it does not matter whose a module is, and the archives can be gigabytes.
        if has_gap {
            drop_borrowed(&mut own, toolchain)?;
        }
        let mut modules: Vec<Place> = own.into_values().collect();
        modules.sort_by_key(|place| place.index);
        listing.0.insert(path, Listed { digest: file.digest.clone(), modules });
    }
    Ok(listing)
}

fn drop_borrowed(own: &mut Modules, toolchain: &Toolchain) -> Result<()> {
    for folder in toolchain.prefixes().flat_map(Prefix::library_folders) {
        for entry in folder.read_dir().into_iter().flatten() {
            let entry = entry?;
            let path = entry.path();
            if path.extension().is_some_and(|end| end == "a") && entry.file_type()?.is_file() {
                drop_modules_of(&path, own)
                    .with_context(|| format!("cannot read {}", path.display()))?;
            }
        }
    }
    Ok(())
}

fn drop_modules_of(archive: &Path, own: &mut Modules) -> Result<()> {
    let file = File::open(archive)?;
    let headers = ReadCache::new(&file);
    // Some files of this name are linker scripts.
    let Ok(members) = ArchiveFile::parse(&headers) else { return Ok(()) };
    for member in members.members() {
        let (offset, size) = member?.file_range();
        let mut bytes = vec![0; size.try_into()?];
        file.read_exact_at(&mut bytes, offset)?;
        for module in gpu_code::modules(&bytes) {
            own.remove(&bytes[module.range]);
        }
    }
    Ok(())
}
