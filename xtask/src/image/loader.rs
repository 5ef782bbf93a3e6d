//! Which files the dynamic loader of an image would load. A test holds this against the real one.

use std::collections::{HashMap, HashSet};

use archfit::binary::Binary;

use super::contents::{Contents, FileFacts};
use super::conventions::{SYSTEM_LIBRARY_FOLDER, driver_folders};
use super::loader_settings;
use crate::oci::file_name;
use crate::oci::spec::RunConfig;
use crate::platform::System;

/// NVIDIA's forward compatibility: an image holds a newer libcuda here, and the container runtime
/// puts this folder first in the loader's cache on a host whose driver is older.
const FORWARD_COMPAT_FOLDER: &str = "/usr/local/cuda/compat";
const LOADER_FOLDERS: [&str; 2] = ["/lib64", "/lib"];
/// musl's loader is all of these itself.
const MUSL_PARTS: [&str; 7] = ["c", "pthread", "rt", "m", "dl", "util", "xnet"];

pub struct Loader<'a> {
    contents: &'a Contents,
    target: System,
    workdir: &'a str,
    library_path: Vec<&'a str>,
    preloaded: Vec<&'a str>,
    cache: HashMap<&'a str, Vec<&'a str>>,
    /// What it tries last.
    system_folders: Vec<&'a str>,
    /// Those of ld.so.conf.
    pub configured_folders: Vec<&'a str>,
}

/// A program or library, by the path at which it was opened.
#[derive(Clone)]
pub struct Object<'a> {
    pub path: String,
    pub elf: &'a Binary,
    /// The RPATHs of the files that brought it in.
    inherited: Vec<String>,
    is_under_musl: bool,
}

/// One file's need of one library.
pub struct Link<'a> {
    pub from: Object<'a>,
    pub soname: &'a str,
    pub to: Option<Object<'a>>,
    /// Whether the loader does not find `to` by itself.
    pub is_off_path: bool,
}

impl<'a> Loader<'a> {
    /// A distribution's loader searches more folders than the one in an image without a base.
    pub fn new(contents: &'a Contents, run: &'a RunConfig, target: System, has_base: bool) -> Self {
        let variables = run.variables();
        let list = |name| variables.get(name).copied().filter(|list| !list.is_empty());
        let library_path = list("LD_LIBRARY_PATH").into_iter().flat_map(|it| it.split([':', ';']));
        let preloaded = list("LD_PRELOAD").into_iter().chain(contents.text("/etc/ld.so.preload"));
        let preloaded = preloaded.flat_map(|list| list.split([':', ' ', '\t', '\n']));

        let own = own_file(contents, target).map(|file| file.loader_folders.iter());
        let mut system_folders = Vec::from_iter(own.into_iter().flatten().map(String::as_str));
        if system_folders.is_empty() {
            system_folders.extend([SYSTEM_LIBRARY_FOLDER, "/lib64"]);
            if has_base {
                let multiarch = target.multiarch_folder;
                let short = multiarch.trim_start_matches("/usr");
                system_folders.extend([multiarch, short, "/lib", "/usr/lib"]);
            }
        }
        let configured_folders = loader_settings::configured_folders(contents);
        let cache = loader_settings::cache(contents).unwrap_or_else(|| {
            system_folders.splice(..0, configured_folders.iter().copied());
            HashMap::new()
        });
        Self {
            contents,
            target,
            workdir: run.working_dir.as_deref().unwrap_or_default(),
            library_path: library_path.collect(),
            preloaded: preloaded.filter(|name| !name.is_empty()).collect(),
            cache,
            system_folders,
            configured_folders,
        }
    }

    /// The folders that it searches for every file, once NVIDIA's runtime has run `ldconfig`.
    pub fn common_folders(&self) -> impl Iterator<Item = String> {
        let lists = [&self.library_path, &self.configured_folders, &self.system_folders];
        lists.into_iter().flatten().map(|folder| self.absolute(folder))
    }

    /// `None` for a file that it passes over, such as a library for another CPU.
    pub fn open(&self, path: &str) -> Option<Object<'a>> {
        let path = self.absolute(path);
        let file = self.contents.file(&path).filter(|file| self.foreign_system(file).is_none())?;
        let elf = file.linked_elf()?;
        let interpreter = elf.interpreter.as_ref().and_then(|it| self.contents.real_path(it));
        // gcompat stands in for glibc's loader, and hands the program to musl's.
        let is_under_musl = interpreter.is_some_and(|it| file_name(&it).starts_with("ld-musl"))
            || elf.interpreter.is_some() && self.contents.file("/lib/libgcompat.so.0").is_some();
        Some(Object { path, elf, inherited: Vec::new(), is_under_musl })
    }

    /// The library that a file with no search path of its own gets for `soname`.
    pub fn find(&self, soname: &str) -> Option<Object<'a>> {
        static PLAIN: std::sync::LazyLock<Binary> = std::sync::LazyLock::new(Binary::default);
        let path = String::new();
        let plain = Object { path, elf: &PLAIN, inherited: Vec::new(), is_under_musl: false };
        self.find_for(&plain, soname)
    }

    /// The library that `from` gets for `soname`, unless one of that name is loaded already.
    pub fn find_for(&self, from: &Object, soname: &str) -> Option<Object<'a>> {
        // The loader is there before any search, in whatever folder.
        if soname == self.target.loader
            && let Some(own) =
                LOADER_FOLDERS.iter().find_map(|it| self.open(&format!("{it}/{soname}")))
        {
            return Some(own);
        }
        let own = self.own_folders(from);
        let library_path = self.library_path.iter().map(|folder| self.expand(folder, &from.path));
        let mut folders = Vec::new();
        if from.is_under_musl {
            folders.extend(library_path.chain(own.clone()).chain(from.inherited.clone()));
            folders.extend(self.musl_folders().map(str::to_owned));
        } else if from.elf.has_runpath {
            folders.extend(library_path.chain(own.clone()));
        } else {
            folders.extend(own.iter().chain(&from.inherited).cloned().chain(library_path));
        }
        let in_folder = |folder: &str| self.open(&format!("{folder}/{soname}"));
        let found = if soname.contains('/') {
            self.open(&self.expand(soname, &from.path))
        } else if from.is_under_musl {
            folders.iter().find_map(|folder| in_folder(folder))
        } else {
            (folders.iter().find_map(|folder| in_folder(folder)))
                .or_else(|| self.cache.get(soname)?.iter().find_map(|path| self.open(path)))
                .or_else(|| self.system_folders.iter().find_map(|folder| in_folder(folder)))
        };
        let mut inherited = if from.is_under_musl || !from.elf.has_runpath { own } else { vec![] };
        inherited.extend(from.inherited.iter().cloned());
        Some(Object { inherited, is_under_musl: from.is_under_musl, ..found? })
    }

    /// Its RUNPATH or RPATH.
    pub fn own_folders(&self, object: &Object) -> Vec<String> {
        object.elf.search_path.iter().map(|folder| self.expand(folder, &object.path)).collect()
    }

    /// Every link that loading `root` follows, in order. `elsewhere` may give the path of a
    /// library that the loader does not find, from the path of the file that needs it.
    pub fn load(
        &self,
        root: Object<'a>,
        elsewhere: impl Fn(&str, &str) -> Option<&'a str>,
    ) -> Vec<Link<'a>> {
        let preloaded = self.preloaded.iter().filter_map(|name| self.find_for(&root, name));
        let mut queue = Vec::from_iter([root.clone()].into_iter().chain(preloaded));
        queue.extend(root.elf.interpreter.as_ref().and_then(|path| self.open(path)));
        let mut by_name: HashMap<&str, Object> = HashMap::new();
        by_name.extend(queue.iter().filter_map(|it| Some((it.elf.soname.as_deref()?, it.clone()))));
        let mut seen = HashSet::new();

        let (mut links, mut next) = (Vec::new(), 0);
        while let Some(from) = queue.get(next).cloned() {
            next += 1;
            if !seen.insert(std::ptr::from_ref(from.elf)) {
                continue;
            }
            for soname in from.elf.needed.iter().map(String::as_str) {
                if from.is_under_musl && is_part_of_musl(soname) {
                    continue;
                }
                let known = by_name.get(soname).cloned();
                let found = known.or_else(|| self.find_for(&from, soname));
                let is_off_path = found.is_none();
                let to = found.or_else(|| self.open(elsewhere(&from.path, soname)?));
                if let Some(to) = &to {
                    for name in to.elf.soname.as_deref().into_iter().chain([soname]) {
                        by_name.entry(name).or_insert_with(|| to.clone());
                    }
                    queue.push(to.clone());
                }
                links.push(Link { from: from.clone(), soname, to, is_off_path });
            }
        }
        links
    }

    fn musl_folders(&self) -> impl Iterator<Item = &'a str> {
        let settings = ["x86_64", "aarch64"].map(|cpu| format!("/etc/ld-musl-{cpu}.path"));
        let list = settings.iter().find_map(|path| self.contents.text(path));
        list.unwrap_or("/lib:/usr/local/lib:/usr/lib")
            .split([':', '\n'])
            .filter(|it| !it.is_empty())
    }

    fn expand(&self, entry: &str, origin: &str) -> String {
        let lib = self.system_folders.first().map_or("", |it| it.trim_start_matches('/'));
        let mut entry = entry.to_owned();
        if entry.contains('$') {
            let folder = origin.rsplit_once('/').unwrap_or_default().0;
            for (name, value) in [("ORIGIN", folder), ("LIB", lib)] {
                entry = entry.replace(&format!("${{{name}}}"), value);
                entry = entry.replace(&format!("${name}"), value);
            }
        } else if entry.is_empty() {
            entry = self.workdir.to_owned();
        }
        entry
    }

    fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.workdir) }
    }

    /// The system that `file` is built for, if it is not the image's.
    pub fn foreign_system<'f>(&self, file: &'f FileFacts) -> Option<&'f str> {
        let system = &file.findings.binary()?.system;
        (*system != self.target.to_string()).then_some(system)
    }

    /// Whether the image has the loader itself, and a glibc that is new enough for the gate.
    pub fn has_glibc(&self) -> bool {
        let is_new_enough =
            |libc: Object| libc.elf.defined_versions.iter().any(|it| it == "GLIBC_2.17");
        self.find("libc.so.6").is_some_and(is_new_enough)
            && own_file(self.contents, self.target).is_some()
    }
}

impl Object<'_> {
    /// The symbol versions that it needs of `soname`, and `library` lacks.
    pub fn lacking_versions(&self, soname: &str, library: &Binary) -> Vec<&str> {
        let mut lacking = Vec::new();
        // Only glibc checks them, and only against a library that has some.
        if !self.is_under_musl && !library.defined_versions.is_empty() {
            for (from, version) in &self.elf.needed_versions {
                if from == soname && !library.defined_versions.contains(version) {
                    lacking.push(&**version);
                }
            }
        }
        lacking.sort_unstable();
        lacking
    }
}

fn own_file(contents: &Contents, target: System) -> Option<&FileFacts> {
    LOADER_FOLDERS.iter().find_map(|it| contents.file(&format!("{it}/{}", target.loader)))
}

fn is_part_of_musl(soname: &str) -> bool {
    let stem = soname.strip_prefix("lib").and_then(|rest| rest.split('.').next());
    stem.is_some_and(|stem| MUSL_PARTS.contains(&stem)) || soname.starts_with("ld-linux")
}

pub fn offers_forward_compat(contents: &Contents) -> bool {
    let Some(folder) = contents.real_path(FORWARD_COMPAT_FOLDER) else { return false };
    let library = format!("{folder}/libcuda.so.");
    contents.files().any(|(path, _)| path.starts_with(&library))
}

/// What an image needs on `LD_LIBRARY_PATH`. That comes before the loader's cache, so with forward
/// compatibility it must not name the folder where the runtime mounts the host's own libcuda.
pub fn driver_path(contents: &Contents, target: System) -> Vec<&'static str> {
    let mut folders = driver_folders(target);
    if offers_forward_compat(contents) {
        folders.retain(|&folder| folder != target.multiarch_folder);
    }
    folders
}
