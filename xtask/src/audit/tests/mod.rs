//! The edges of each rule, on images that exist only as a list of files. Each case starts from an
//! image with no finding, changes one thing, and names every finding that follows.

mod gpu_code;
mod libraries;
mod own_code;
mod pack;
mod runtime;
mod start;

use std::collections::BTreeMap;
use std::sync::Arc;

use archfit::catalog::Catalog;
use serde_json::{Value, json};

use super::{Recipe, against_recipe};
use crate::config::{Config, Variant};
use crate::image::contents::{Contents, FileFacts};
use crate::image::conventions::{CATALOG_LABEL, DRIVER_NEEDS, OWN_CODE_LABEL, driver_folders};
use crate::oci::spec::{self, Descriptor, Manifest, RunConfig};
use crate::oci::{Change, Digest, Entry, Image, Kind, Layout};
use archfit::binary::Binary;

const PROBE: &str = "/usr/share/archfit/probe.fatbin";
const CATALOG: &str = "/usr/share/archfit/catalog.json";
const BASE: &str = "base: example.test/base:1";

type File = Arc<Entry<FileFacts>>;

#[derive(Clone)]
struct Case {
    variant: Variant,
    declared: Catalog,
    files: BTreeMap<String, File>,
    run: RunConfig,
}

impl Case {
    fn cpu(settings: &str) -> Self {
        Self::new("cpu", "[80]", settings)
    }

    /// On CUDA 12.6, whose floor is driver 525.
    fn cuda(archs: &str, settings: &str) -> Self {
        Self::new("cuda", archs, settings)
    }

    fn new(name: &str, archs: &str, settings: &str) -> Self {
        let text = format!(
            "schema: 1\nrepository: app\n{settings}\n\
             variants: {{ cuda: {{ toolkit: \"12.6\", archs: {archs} }}, cpu: {{ suffix: \"\" }} }}"
        );
        let config = Config::parse(text.as_bytes()).unwrap();
        let variant = config.variants.iter().find(|variant| variant.name == name).unwrap().clone();
        let mut catalog = config.catalog("1.0.0");
        catalog.variant = Some(name.to_owned());
        let run = RunConfig {
            user: Some("1000:1000".to_owned()),
            entrypoint: Some(vec!["archfit".to_owned()]),
            env: vec![
                "PATH=/usr/local/bin".to_owned(),
                format!("LD_LIBRARY_PATH={}", driver_folders(variant.target).join(":")),
            ],
            labels: [(OWN_CODE_LABEL.to_owned(), "{}".to_owned())].into(),
            ..RunConfig::default()
        };
        let declared = config.catalog("1.0.0");
        let mut case = Self { variant, declared, files: BTreeMap::new(), run }
            .with("/tmp", folder(0o1777, 0))
            .with("/data", folder(0o755, 1000))
            .with("/etc/ld.so.conf", data(""))
            .with("/etc/ld.so.cache", data(""))
            .with("/usr/local/bin/archfit", elf(Binary::default()));
        for soname in DRIVER_NEEDS {
            case = case.with(&format!("/usr/lib64/{soname}"), library(soname));
        }
        if let Some(gpu) = case.variant.gpu.clone() {
            let sass = gpu.archs.sass.iter().map(ToString::to_string);
            let targets = sass.chain(gpu.archs.ptx.iter().map(|target| format!("ptx{target}")));
            case = case.with(PROBE, gpu_code(&[&targets.collect::<Vec<_>>().join(" ")], 525));
            catalog.kernels.insert("probe.fatbin".to_owned(), Digest::of(b"").hex().to_owned());
        }
        let case = case.with_catalog(&catalog);
        case.finds(&[]);
        case
    }

    fn with(&self, path: &str, file: File) -> Self {
        let mut case = self.clone();
        case.files.insert(path.to_owned(), file);
        case
    }

    fn without(&self, path: &str) -> Self {
        let mut case = self.clone();
        case.files.remove(path).unwrap();
        case
    }

    fn with_run(&self, edit: impl FnOnce(&mut RunConfig)) -> Self {
        let mut case = self.clone();
        edit(&mut case.run);
        case
    }

    fn with_catalog(&self, catalog: &Catalog) -> Self {
        let json = serde_json::to_string(catalog).unwrap();
        self.with(CATALOG, data(&json))
            .with_run(|run| drop(run.labels.insert(CATALOG_LABEL.to_owned(), json)))
    }

    fn editing_catalog(&self, edit: impl FnOnce(&mut Catalog)) -> Self {
        let mut catalog = Catalog::from_json(self.run.labels[CATALOG_LABEL].as_bytes()).unwrap();
        edit(&mut catalog);
        self.with_catalog(&catalog)
    }

    /// Other settings, held against the same image.
    fn configured(&self, edit: impl FnOnce(&mut Variant)) -> Self {
        let mut case = self.clone();
        edit(&mut case.variant);
        case
    }

    /// One finding for each text, in order. A text may span the message and the hint.
    #[track_caller]
    fn finds(&self, expected: &[&str]) {
        let contents = || {
            let put = |(path, file): (&String, &File)| Change::Put(path.clone(), file.clone());
            let mut contents = Contents::default();
            contents.apply(&self.files.iter().map(put).collect::<Vec<_>>());
            contents
        };
        let config = json!({
            "os": "linux", "architecture": "amd64", "config": self.run,
            "rootfs": { "type": "layers", "diff_ids": [] },
        });
        let image = Image {
            layout: Layout::at("unused".as_ref()),
            descriptor: Descriptor::of(spec::MANIFEST, b""),
            manifest: Manifest::new(Descriptor::of(spec::CONFIG, &[0; 1000]), Vec::new()),
            config: serde_json::from_value(config).unwrap(),
        };
        let recipe = Recipe {
            variant: &self.variant,
            declared: &self.declared,
            own_contents: contents(),
            one_arch_builder: None,
        };
        let found: Vec<String> = against_recipe(&recipe, &image, &contents())
            .iter()
            .map(|finding| finding.to_string().replace("\n ", ""))
            .collect();
        let is_expected = found.iter().zip(expected).all(|(found, text)| found.contains(text));
        assert!(is_expected && found.len() == expected.len(), "{expected:#?} is not {found:#?}");
    }
}

fn folder(mode: u32, uid: u64) -> File {
    Arc::new(Entry { kind: Kind::Folder, mode, uid, gid: 0 })
}

fn file(mode: u32, edit: impl FnOnce(&mut FileFacts)) -> File {
    let mut facts = FileFacts {
        digest: Digest::of(b""),
        script: None,
        packages: Default::default(),
        findings: Default::default(),
        bytes: None,
        loader_folders: Vec::new(),
    };
    edit(&mut facts);
    Arc::new(Entry { kind: Kind::File(Arc::new(facts)), mode, uid: 0, gid: 0 })
}

fn data(text: &str) -> File {
    file(0o644, |facts| facts.bytes = Some(text.into()))
}

/// As if `inspect` had read these from its bytes.
fn holding(mode: u32, containers: Value, binary: Option<Binary>) -> File {
    let facts =
        json!({ "code": { "containers": containers }, "binary": binary, "is_damaged": false });
    let findings = json!({ "items": [["", { "File": facts }]] });
    file(mode, |facts| facts.findings = serde_json::from_value(findings).unwrap())
}

fn elf(binary: Binary) -> File {
    holding(
        0o755,
        json!([]),
        Some(Binary { system: "linux/amd64".to_owned(), is_linked_elf: true, ..binary }),
    )
}

fn library(soname: &str) -> File {
    elf(Binary { soname: Some(soname.to_owned()), ..Binary::default() })
}

/// One container for each text, such as `80 90a ptx90`.
fn gpu_code(containers: &[&str], min_driver: u32) -> File {
    let entry = |target: &str| {
        let (kind, target) = match target.strip_prefix("ptx") {
            Some(target) => (json!({ "Ptx": { "major": 8, "minor": 0 } }), target),
            None => (json!("Sass"), target),
        };
        json!({ "kind": kind, "target": target, "min_driver": min_driver })
    };
    let container = |targets: &&str| {
        let entries: Vec<_> = targets.split(' ').map(entry).collect();
        json!({ "entries": entries, "has_content": true, "is_hollow": false })
    };
    holding(0o644, containers.iter().map(container).collect(), None)
}

#[test]
fn a_waiver_covers_its_own_file_only() {
    Case::cuda("[80]", "waivers: [{ file: 'old*', reason: never called }]")
        .with("/opt/new", gpu_code(&["75"], 525))
        .with("/opt/old.so", gpu_code(&["75"], 525))
        .finds(&["error: /opt/new has no code", "warning: /opt/old.so has no code for 8.0, 8.6, 8.9; it holds SASS [75], PTX [] hint: waived: never called"]);
}
