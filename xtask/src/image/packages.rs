//! The packages installed in an image, read from the records that their installers leave.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::caches::cache_of;
use crate::locks::{Manager, normalise};
use crate::oci::{Filesystem, file_name};

const DPKG_STATUS: &str = "/var/lib/dpkg/status";
/// Databases that are not read, so that a comparison can say what it left out.
const OTHER_DATABASES: [&str; 4] = [
    "/lib/apk/db/installed",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages",
    "/var/lib/rpm/rpmdb.sqlite",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// A Python distribution's is normalised.
    pub name: String,
    pub version: String,
    /// A conda package's build string.
    #[serde(default)]
    pub build: Option<String>,
}

/// A package, with the file in the image that records it.
#[derive(Clone, Debug)]
pub struct Installation {
    pub package: Package,
    pub record: String,
}

#[derive(Debug, Default)]
pub struct Installed {
    /// A package is there several times when several environments have it.
    pub packages: BTreeMap<(Manager, String), Vec<Installation>>,
    /// Records that are damaged, and databases of other package managers.
    pub unread: Vec<String>,
}

/// By the file's name alone, because an installer may hard-link it into place from its cache.
fn manager_of(path: &str) -> Option<Manager> {
    let (folder, name) = path.rsplit_once('/')?;
    let is_python = match name {
        "METADATA" => folder.ends_with(".dist-info"),
        "PKG-INFO" => folder.ends_with(".egg-info") || folder.ends_with(".egg/EGG-INFO"),
        _ => name.ends_with(".egg-info"),
    };
    // Distroless images have a file for each package.
    let is_dpkg = path == DPKG_STATUS
        || folder.strip_prefix(DPKG_STATUS) == Some(".d") && !name.ends_with(".md5sums");
    if is_python {
        Some(Manager::Python)
    } else if file_name(folder) == "conda-meta" && name.ends_with(".json") {
        Some(Manager::Conda)
    } else {
        is_dpkg.then_some(Manager::Dpkg)
    }
}

/// What the file at `path` says is installed. Most files are no record, and say nothing.
pub(super) fn recorded_in(path: &str, bytes: &[u8]) -> Vec<Package> {
    match manager_of(path) {
        None => Vec::new(),
        Some(Manager::Conda) => Vec::from_iter(serde_json::from_slice(bytes).ok()),
        Some(Manager::Python) => Vec::from_iter(distribution(&String::from_utf8_lossy(bytes))),
        Some(Manager::Dpkg) => {
            String::from_utf8_lossy(bytes).split("\n\n").filter_map(debian_package).collect()
        }
    }
}

fn distribution(metadata: &str) -> Option<Package> {
    let (name, version) = (field(metadata, "Name")?, field(metadata, "Version")?);
    Some(Package { name: normalise(name), version: version.to_owned(), build: None })
}

fn debian_package(paragraph: &str) -> Option<Package> {
    let (name, version) = (field(paragraph, "Package")?, field(paragraph, "Version")?);
    let state = field(paragraph, "Status").and_then(|status| status.rsplit(' ').next());
    let is_removed = matches!(state, Some("config-files" | "not-installed"));
    (!is_removed).then(|| Package {
        name: name.to_owned(),
        version: version.to_owned(),
        build: None,
    })
}

/// Both formats are mail headers, which end at the first empty line.
fn field<'a>(headers: &'a str, wanted: &str) -> Option<&'a str> {
    let lines = headers.trim_start().lines().take_while(|line| !line.is_empty());
    let mut fields = lines.filter_map(|line| line.split_once(':'));
    fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
}

impl Installed {
    /// `recorded` gives what [`recorded_in`] made of a file.
    pub(super) fn among<T>(files: &Filesystem<T>, recorded: impl Fn(&T) -> &[Package]) -> Self {
        let mut installed = Self::default();
        for (path, _) in files.entries() {
            let Some(manager) = manager_of(path) else { continue };
            if !is_in_use(files, path) {
                continue;
            }
            let Some(packages) = files.file(path).map(&recorded) else { continue };
            // An empty dpkg database is an ordinary one.
            if packages.is_empty() && path != DPKG_STATUS {
                installed.unread.push(path.to_owned());
            }
            for package in packages {
                let copies = installed.packages.entry((manager, package.name.clone())).or_default();
                copies.push(Installation { package: package.clone(), record: path.to_owned() });
            }
        }
        let others = OTHER_DATABASES.into_iter().filter(|path| files.file(path).is_some());
        installed.unread.extend(others.take(1).map(str::to_owned));
        installed
    }
}

/// False for a copy in an installer's cache, and for one that another distribution vendors.
fn is_in_use<T>(files: &Filesystem<T>, record: &str) -> bool {
    let is_vendored = ["/site-packages/", "/dist-packages/"].iter().any(|site| {
        let below = record.rsplit_once(site).map(|(_, below)| below.replace("/EGG-INFO", ""));
        below.is_some_and(|below| below.matches('/').count() > 1)
    });
    !is_vendored && cache_of(files, record).is_none()
}
