//! Works out which packages and crates an image holds, and gathers their licence texts.

use std::collections::{BTreeSet, HashMap};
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
use crate::toolchain::Toolchain;

const LICENCE_NAMES: [&str; 6] =
    ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE"];

/// What has been read of each crate, with its licences' folder and files. Variants share most.
#[derive(Default)]
pub(super) struct KnownCrates(HashMap<String, (Component, PathBuf, Vec<PathBuf>)>);

/// The list of components, and their licences, as a tree.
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

    let shipped: BTreeSet<&Path> = shipped.iter().flat_map(|tree| files_of(tree)).collect();
    for prefix in toolchain.prefixes() {
        let own_files: BTreeSet<&Path> =
            shipped.iter().filter_map(|path| path.strip_prefix(&prefix.folder).ok()).collect();
        for (name, extracted) in prefix.owners(&own_files, lock)? {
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
            let package =
                lock.package(&name).with_context(|| format!("{name} is not in the lock"))?;
            add(conda_component(package), folder, files_under(folder, usize::MAX))?;
        }
    }
    for (id, manifest) in &compiled.common.crates {
        if !known.0.contains_key(id) {
            let (folder, texts) = crate_licences(manifest);
            known.0.insert(id.clone(), (crate_component(id, manifest)?, folder.to_owned(), texts));
        }
        let (component, folder, texts) = known.0[id].clone();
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

fn crate_component(id: &str, manifest: &Path) -> Result<Component> {
    let package = package_table(manifest)?;
    let field = |name: &str| package_field(manifest, &package, name);
    let name = field("name").unwrap_or_default();
    // A package id ends in `#VERSION` or `#NAME@VERSION`.
    let version = id.rsplit(['#', '@']).next().unwrap_or_default().to_owned();
    Ok(Component {
        ecosystem: Ecosystem::Cargo,
        purl: format!("pkg:cargo/{name}@{}", version.replace('+', "%2B")),
        name,
        version,
        license: field("license"),
        sha256: None,
        license_files: Vec::new(),
    })
}

/// Copies what [`describe`] reads of a crate to `folder/NAME-VERSION`, and returns those two.
pub(super) fn copy_crate(id: &str, manifest: &Path, folder: &Path) -> Result<(String, String)> {
    let Component { name, version, license, .. } = crate_component(id, manifest)?;
    let copy = folder.join(format!("{name}-{version}"));
    let mut package = toml::Table::from_iter([("name".to_owned(), name.clone().into())]);
    package.extend(license.map(|license| ("license".to_owned(), license.into())));
    files::write(&copy.join("Cargo.toml"), format!("[package]\n{package}").as_bytes())?;
    for text in crate_licences(manifest).1 {
        files::write(&copy.join(text.file_name().unwrap_or_default()), &files::read(&text)?)?;
    }
    Ok((name, version))
}

/// The `[package]` table. Cargo writes it first in a published crate, whose other tables are long.
fn package_table(manifest: &Path) -> Result<toml::Value> {
    let text = String::from_utf8(files::read(manifest)?)?;
    let table = |text: &str| text.parse::<toml::Table>().ok()?.remove("package");
    let end =
        text.match_indices("\n[").nth(1).filter(|_| manifest.with_extension("toml.orig").exists());
    let head = end.and_then(|(end, _)| table(&text[..end]));
    head.or_else(|| table(&text)).with_context(|| format!("{} has no package", manifest.display()))
}

/// A text field of a package, which may inherit it from `[workspace.package]`.
fn package_field(manifest: &Path, package: &toml::Value, name: &str) -> Option<String> {
    let inherited = |folder: &Path| {
        let root: toml::Value =
            toml::from_slice(&files::read(&folder.join("Cargo.toml")).ok()?).ok()?;
        Some(root.get("workspace")?.get("package")?.get(name)?.as_str()?.to_owned())
    };
    match package.get(name)? {
        toml::Value::String(text) => Some(text.clone()),
        _ => manifest.ancestors().skip(1).find_map(inherited),
    }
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
