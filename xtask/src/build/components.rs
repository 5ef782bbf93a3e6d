//! Works out which packages and crates an image holds, and gathers their licence texts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::libraries::files_of;
use super::rust::Compiled;
use crate::image::components::{Component, Components, Ecosystem};
use crate::image::conventions::{COMPONENTS_FILE, LICENCE_FOLDER};
use crate::locks::Lock;
use crate::oci::{Node, Tree};
use crate::support::files;
use crate::support::hint::hinted;
use crate::toolchain::{Origin, Toolchain};

const LICENCE_NAMES: [&str; 6] =
    ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE"];

/// What has been read of each crate, with its licences' folder and files. Variants share most.
#[derive(Default)]
pub(super) struct KnownCrates(HashMap<PathBuf, (Component, PathBuf, Vec<PathBuf>)>);

/// The list of components, and their licences, as a tree. Fails if a package's file is damaged.
pub(super) fn describe(
    shipped: &[&Tree],
    compiled: &Compiled,
    toolchain: &Toolchain,
    lock: &Lock,
    known: &mut KnownCrates,
) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut components = BTreeSet::new();
    let mut add = |mut component: Component, folder: &Path, texts: Vec<PathBuf>| -> Result<()> {
        for text in texts {
            let name = text.strip_prefix(folder)?.display();
            let path = format!("{LICENCE_FOLDER}/{}-{}/{name}", component.name, component.version);
            tree.insert(&path, Node::data(files::read(&text)?));
            component.license_files.push(path);
        }
        components.insert(component);
        Ok(())
    };

    let shipped = shipped.iter().flat_map(|tree| files_of(tree)).map(Path::canonicalize);
    let shipped: BTreeSet<PathBuf> = shipped.collect::<Result<_, _>>()?;
    for prefix in toolchain.prefixes() {
        let origins = prefix.check_files(&shipped, lock)?.into_iter();
        let packages = origins.map(|Origin { package, extracted, .. }| (package, extracted));
        for (name, extracted) in BTreeMap::from_iter(packages) {
            ensure!(
                extracted.exists(),
                hinted(
                    format!("{} is gone, with the licence of {name}", extracted.display()),
                    format!("delete {}", prefix.folder.display())
                )
            );
            // GCC's runtime packages install their licences instead of declaring them.
            let folders = ["info/licenses", "share/licenses"].map(|folder| extracted.join(folder));
            let folder = folders.iter().find(|folder| folder.exists()).unwrap_or(&folders[0]);
            let package = lock
                .all_packages()
                .find(|it| {
                    it.name == name
                        && extracted.ends_with(format!("{name}-{}-{}", it.version, it.build()))
                })
                .with_context(|| format!("{name} is not in the lock"))?;
            add(conda_component(package), folder, files_under(folder, usize::MAX))?;
        }
    }
    for ((name, version), manifest) in &compiled.common.crates {
        if !known.0.contains_key(manifest) {
            let (folder, texts) = crate_licences(manifest);
            let component = crate_component(name, version, manifest)?;
            known.0.insert(manifest.clone(), (component, folder.to_owned(), texts));
        }
        let (component, folder, texts) = known.0[manifest].clone();
        add(component, &folder, texts)?;
    }

    let list = Components { schema: 1, components: components.into_iter().collect() };
    tree.insert(COMPONENTS_FILE, Node::data(serde_json::to_vec_pretty(&list)?));
    Ok(tree)
}

fn conda_component(package: &crate::locks::Package) -> Component {
    let (name, version) = (package.name.clone(), package.version.clone());
    let qualifiers =
        format!("build={}&channel={}&subdir={}", package.build(), package.channel, package.subdir);
    Component {
        ecosystem: Ecosystem::Conda,
        purl: format!("pkg:conda/{name}@{}?{qualifiers}", version.replace('+', "%2B")),
        name,
        version,
        license: package.license.clone(),
        sha256: Some(package.sha256.clone()),
        license_files: Vec::new(),
    }
}

fn crate_component(name: &str, version: &str, manifest: &Path) -> Result<Component> {
    Ok(Component {
        ecosystem: Ecosystem::Cargo,
        purl: format!("pkg:cargo/{name}@{}", version.replace('+', "%2B")),
        name: name.to_owned(),
        version: version.to_owned(),
        license: licence_of(manifest)?,
        sha256: None,
        license_files: Vec::new(),
    })
}

/// Writes what [`describe`] reads of a crate as the manifest `copy`, and beside it.
pub(super) fn copy_crate(manifest: &Path, copy: &Path) -> Result<()> {
    let licence = licence_of(manifest)?.map(|text| ("license".to_owned(), text.into()));
    files::write(copy, format!("[package]\n{}", toml::Table::from_iter(licence)).as_bytes())?;
    for text in crate_licences(manifest).1 {
        let name = text.file_name().unwrap_or_default();
        files::write(&copy.with_file_name(name), &files::read(&text)?)?;
    }
    Ok(())
}

/// A package may inherit it from `[workspace.package]`.
fn licence_of(manifest: &Path) -> Result<Option<String>> {
    let inherited = |folder: &Path| {
        let root: toml::Value =
            toml::from_slice(&files::read(&folder.join("Cargo.toml")).ok()?).ok()?;
        Some(root.get("workspace")?.get("package")?.get("license")?.as_str()?.to_owned())
    };
    Ok(match package_table(manifest)?.get("license") {
        Some(toml::Value::String(text)) => Some(text.clone()),
        Some(_) => manifest.ancestors().skip(1).find_map(inherited),
        None => None,
    })
}

/// Cargo writes `[package]` first in a published crate, whose other tables are long.
fn package_table(manifest: &Path) -> Result<toml::Value> {
    let text = String::from_utf8(files::read(manifest)?)?;
    let table = |text: &str| text.parse::<toml::Table>().ok()?.remove("package");
    if manifest.with_extension("toml.orig").exists()
        && let Some((end, _)) = text.match_indices("\n[").nth(1)
        && let Some(package) = table(&text[..end])
    {
        return Ok(package);
    }
    table(&text).with_context(|| format!("{} has no package", manifest.display()))
}

/// A crate's own licence files, or else those at the root of its workspace.
pub fn crate_licences(manifest: &Path) -> (&Path, Vec<PathBuf>) {
    let is_licence = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_uppercase();
        LICENCE_NAMES.iter().any(|start| name.starts_with(start))
    };
    let folders = manifest.ancestors().skip(1).filter(|folder| folder.join("Cargo.toml").exists());
    let mut found = folders.map(|folder| {
        (folder, files_under(folder, 1).into_iter().filter(is_licence).collect::<Vec<_>>())
    });
    found.find(|(_, texts)| !texts.is_empty()).unwrap_or((manifest, Vec::new()))
}

fn files_under(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter().flatten();
    entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file()).collect()
}
