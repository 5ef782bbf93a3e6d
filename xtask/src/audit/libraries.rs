//! A file with GPU code has each library that it links or opens, where the loader looks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use archfit::binary::gpu_libraries::{is_driver_library, is_for_developers, is_forward_compat};
use archfit::binary::opened::is_optional;
use archfit::gpu::Vendor;
use archfit::text::file_name;
use indexmap::{IndexMap, IndexSet};

use super::{Subject, copies};
use crate::image::caches::Stored;
use crate::image::contents::{Contents, FileFacts};
use crate::image::loader::{Link, Object};
use crate::image::start;
use crate::support::finding::Finding;

/// The paths of an image's installed libraries, by each name that they have.
pub(super) struct Libraries<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Libraries<'a> {
    pub(super) fn of(contents: &'a Contents, stored: &Stored<FileFacts>) -> Self {
        let mut paths: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, entry) in contents.entries() {
            let soname = entry.file().and_then(|file| file.soname());
            // A toolkit's stubs have the real libraries' names.
            if (file_name(path).contains(".so") || soname.is_some())
                && !path.contains("/stubs/")
                && !stored.has(path)
                && contents.file(path).is_some()
            {
                for name in BTreeSet::from_iter(soname.into_iter().chain([file_name(path)])) {
                    paths.entry(name).or_default().push(path);
                }
            }
        }
        Self(paths)
    }

    /// The copy nearest to the file at `near`, which is the one in its own environment.
    pub(super) fn nearest(&self, near: &str, soname: &str) -> Option<&'a str> {
        let shared =
            |path: &str| path.bytes().zip(near.bytes()).take_while(|(a, b)| a == b).count();
        let paths = self.0.get(soname)?.iter().copied();
        paths.max_by_key(|path| (file_name(path) == soname, shared(path)))
    }

    /// A name that ends in `.so` stands for any version.
    pub(super) fn has(&self, soname: &str) -> bool {
        let next = self.0.range(soname..).next();
        next.is_some_and(|(&name, _)| {
            name == soname || soname.ends_with(".so") && name.starts_with(soname)
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.0.keys().copied()
    }
}

/// What the files of an image lack.
#[derive(Default)]
struct Gaps {
    /// The sonames that are nowhere, by the file that links them.
    linked: IndexMap<String, IndexSet<String>>,
    /// The same by the file that opens them.
    opened: IndexMap<String, IndexSet<String>>,
    /// By a file, the sonames that the loader does not find, each with the folder that has it.
    off_path: IndexMap<String, IndexMap<String, String>>,
    others: IndexMap<String, Finding>,
}

/// Of the files for `vendor`'s GPUs. A wheel's builds for the other's are never loaded.
pub(super) fn check(subject: &Subject, vendor: Vendor) -> Vec<Finding> {
    let run = &subject.image.config.config;
    let programs = start::programs(subject.contents, run).into_iter();
    let programs = programs.filter_map(|it| start::binary_behind(subject.contents, run, it.name));
    // A plug-in can use what its program has loaded. The rule for starting speaks of those files.
    let mut started = HashMap::new();
    for program in programs.filter_map(|path| subject.loader.open(&path)) {
        started.insert(subject.real(&program), "");
        let links = subject.load(program);
        started
            .extend(links.iter().filter_map(|it| Some((subject.real(it.to.as_ref()?), it.soname))));
    }
    let loaded = BTreeSet::from_iter(started.values().copied());

    let mut gaps = Gaps::default();
    for (path, file) in subject.contents.files() {
        let opens =
            vendor == Vendor::Nvidia && file.linked_elf().is_some_and(|elf| !elf.opened.is_empty());
        let has_code = file.findings.has_code_for(vendor);
        if !(opens || has_code || file.links().any(|it| vendor.has_library(it)))
            || !subject.is_run(path)
        {
            continue;
        }
        let Some(root) = subject.loader.open(path) else { continue };
        let links = subject.load(root.clone());
        for finding in copies::check(subject, &root, &links) {
            gaps.others.entry(finding.message.clone()).or_insert(finding);
        }
        // Every link of a file that archfit put there has a stricter rule.
        if subject.is_archfits(path) {
            continue;
        }
        let calls_vendors = is_program(&root)
            && !vendor.has_file(path)
            && file.links().any(|it| vendor.has_library(it));
        if (has_code || calls_vendors) && !started.contains_key(path) {
            gaps.add_links(subject, vendor, &root, &links, &loaded);
        }
        gaps.add_opened(subject, &root, &links);
    }
    gaps.findings(subject, vendor)
}

impl Subject<'_> {
    /// Whether a program may need the file at `path` to load.
    pub(super) fn is_run(&self, path: &str) -> bool {
        let is_spare = is_for_developers(path) || is_optional(path) || is_forward_compat(path);
        !is_spare && !path.contains("/stubs/") && !self.stored.has(path)
    }

    pub(super) fn real(&self, object: &Object) -> String {
        self.contents.real_path(&object.path).unwrap_or_else(|| object.path.clone())
    }
}

impl Gaps {
    fn add_links(
        &mut self,
        subject: &Subject,
        vendor: Vendor,
        root: &Object,
        links: &[Link],
        loaded: &BTreeSet<&str>,
    ) {
        // Where there is no C library, every file would list its parts.
        let is_wanted = |soname: &str| {
            vendor.has_library(soname)
                || !vendor.has_file(&root.path) && subject.libraries.has("libc.so.6")
        };
        // PyTorch loads NVIDIA's wheels before any extension, and other packages their own files.
        let is_prepared = links.iter().any(|link| link.soname == "libc10.so");
        for link in links.iter().filter(|link| link.is_off_path) {
            let (from, soname) = (subject.real(&link.from), link.soname);
            if is_driver_library(soname) || !is_wanted(soname) {
                continue;
            }
            match subject.libraries.nearest(&from, soname) {
                None => drop(self.linked.entry(from).or_default().insert(soname.to_owned())),
                Some(_) if is_prepared || vendor.has_file(&from) || loaded.contains(soname) => {}
                // A wheel's vendored libraries inherit the RPATH of the module that loads them.
                Some(path) if folder(path) == folder(&from) && from.contains("-packages/") => {}
                Some(path) if is_program(root) || vendor.has_library(soname) => {
                    self.add_off_path(from, soname, path)
                }
                Some(_) => {}
            }
        }
    }

    fn add_opened(&mut self, subject: &Subject, root: &Object, links: &[Link]) {
        let path = root.path.clone();
        for soname in &root.elf.opened {
            let is_loaded = links.iter().any(|link| link.soname == soname);
            if is_loaded || subject.loader.find_for(root, soname).is_some() {
                continue;
            }
            match subject.libraries.nearest(&path, soname) {
                Some(found) => self.add_off_path(path.clone(), soname, found),
                None => drop(self.opened.entry(path.clone()).or_default().insert(soname.clone())),
            }
        }
    }

    fn add_off_path(&mut self, from: String, soname: &str, path: &str) {
        self.off_path.entry(from).or_default().insert(soname.to_owned(), folder(path).to_owned());
    }

    fn findings(self, subject: &Subject, vendor: Vendor) -> Vec<Finding> {
        let list = |names: IndexSet<String>| Vec::from_iter(names).join(", ");
        let mut findings = Vec::new();
        for (path, names) in self.linked {
            let step = match names.iter().any(|name| vendor.has_library(name)) {
                true => format!(
                    "install those, or a build for the {} that the image has",
                    vendor.stack()
                ),
                false => subject.how_to_add_library().to_owned(),
            };
            let message = format!("{path} cannot load, because the image has no {}", list(names));
            let hint = format!("{step}, or {}", subject.how_to_waive(&path));
            findings.push(Finding::error(message, hint).about(&path));
        }
        for (path, names) in self.opened {
            let message =
                format!("{path} opens {} at run time, which the image lacks", list(names));
            let hint = format!("install that version, or {}", subject.how_to_waive(&path));
            findings.push(Finding::error(message, hint).about(&path));
        }
        findings.extend(self.others.into_values());
        // One setting mends all the files that look for the same folders.
        let mut advised = BTreeSet::new();
        for (path, places) in self.off_path {
            let folders = IndexSet::<String>::from_iter(places.values().cloned());
            let hint = subject.how_to_reach(&Vec::from_iter(folders).join(":"));
            let message = format!(
                "{path} needs {}, which the image has only where the loader does not look",
                list(places.into_keys().collect())
            );
            if advised.insert(hint.clone()) {
                findings.push(Finding::warning(message, hint).about(&path));
            }
        }
        findings
    }
}

/// Outside Python's packages, whose libraries are prepared at import.
fn is_program(object: &Object) -> bool {
    object.elf.interpreter.is_some() && !object.path.contains("-packages/")
}

pub(super) fn folder(path: &str) -> &str {
    path.rsplit_once('/').unwrap_or_default().0
}
