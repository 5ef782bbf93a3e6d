//! One digest of all that tells Cargo what to build.

use memchr::memmem;

use super::Project;
use crate::support::digest::Digest;
use crate::support::files;

/// Of Cargo.lock, the manifests, the targets that Cargo finds by itself, and its config files.
/// `None` where there may be more: a local crate outside the workspace, or a config's `include`.
pub fn digest(project: &Project) -> Option<Digest> {
    let metadata = project.metadata().ok()?;
    let root = &metadata.workspace_root;
    let lock = files::read(&root.join("Cargo.lock")).ok()?;
    let count = |text: &str| memmem::find_iter(&lock, text).count();
    if count("[[package]]") != count("\nsource = ") + metadata.packages.len() {
        return None;
    }
    let mut digests = vec![Digest::of(&lock), Digest::of_file(&root.join("Cargo.toml")).ok()?];
    for package in &metadata.packages {
        digests.push(Digest::of_file(package.manifest_path.as_ref()).ok()?);
        digests.push(Digest::of_debug(&package.targets));
    }
    for path in cargo_config2::Walk::new(&project.paths.root) {
        let settings: toml::Table = toml::from_slice(&files::read(&path).ok()?).ok()?;
        if settings.contains_key("include") {
            return None;
        }
        digests.push(Digest::of_debug(&(path, settings)));
    }
    Some(Digest::of_debug(&digests))
}
