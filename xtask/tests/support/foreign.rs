//! Images as another tool would build them, written as OCI layouts.

use std::fs;

use archfit_xtask::oci::spec::{self, Manifest};
use archfit_xtask::oci::{Layout, Node, Tree};
use serde_json::json;

use super::{Workspace, repository_root};

pub const SITE: &str = "/usr/lib/python3.12/site-packages";
/// Machine code for 50, 60, 70, 75, 80, 86, 89 and 90.
pub const OLD_GPUS: &str = "cuda12.6-eight-archs";
/// Machine code for 75, 80, 86, 89, 90, 100, 110 and 120.
pub const NEW_GPUS: &str = "cuda13.0-eight-archs";

pub fn fatbin(sample: &str) -> Vec<u8> {
    fs::read(repository_root().join(format!("tests/data/fatbins/{sample}.fatbin"))).unwrap()
}

/// An x86-64 shared library with only a dynamic section, and `body` behind it.
pub fn library(links: &[&str], body: &[u8]) -> Vec<u8> {
    let words = |words: &[usize]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let section = |kind: usize, at, size, link| words(&[kind << 32, 0, 0, at, size, link, 0, 0]);
    let (mut entries, mut names) = (Vec::new(), Vec::new());
    for link in links {
        entries.extend(words(&[1, names.len()]));
        names.extend(link.bytes().chain([0]));
    }
    [
        b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\x3e\0\x01\0\0\0".to_vec(),
        words(&[0, 0, 64, 0, 64 << 16 | 3 << 32 | 2 << 48]),
        section(0, 0, 0, 0),
        section(6, 256, entries.len(), 2),
        section(3, 256 + entries.len(), names.len(), 0),
        entries,
        names,
        body.to_vec(),
    ]
    .concat()
}

#[derive(Clone, Default)]
pub struct Foreign {
    tree: Tree,
    user: String,
    env: Vec<String>,
}

impl Foreign {
    /// A Python application that runs as `app`, which is 1000.
    pub fn python() -> Self {
        let image = Self { user: "app".to_owned(), ..Self::default() };
        image.account(1000).wheel("numpy", "2.4.0").wheel("Typing_Extensions", "4.12.2")
    }

    pub fn node(mut self, path: &str, node: Node) -> Self {
        self.tree.insert(path, node);
        self
    }

    pub fn file(self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.node(path, Node::data(bytes))
    }

    pub fn without(mut self, part: &str) -> Self {
        self.tree.0.retain(|path, _| !path.contains(part));
        self
    }

    pub fn account(self, uid: u32) -> Self {
        self.file("/etc/passwd", format!("root:x:0:0::/:\napp:x:{uid}:{uid}::/:\n"))
    }

    pub fn env(mut self, entry: &str) -> Self {
        self.env.push(entry.to_owned());
        self
    }

    /// In place of any other version.
    pub fn wheel(self, name: &str, version: &str) -> Self {
        self.without(&format!("{SITE}/{name}-")).wheel_in(SITE, name, version)
    }

    pub fn wheel_in(self, folder: &str, name: &str, version: &str) -> Self {
        let metadata = format!(
            "Metadata-Version: 2.1\r\nName: {name}\r\nVersion: {version}\r\n\r\nVersion: 0"
        );
        self.file(&format!("{folder}/{name}-{version}.dist-info/METADATA"), metadata)
    }

    /// `module` is a path in site-packages.
    pub fn kernels(self, module: &str, sample: &str) -> Self {
        self.file(&format!("{SITE}/{module}"), fatbin(sample))
    }

    pub fn write(self, workspace: &Workspace, name: &str) {
        let layout = Layout::at(&workspace.path(name));
        let layer = self.tree.with_parents(|_| None).write(&layout).unwrap();
        let config = json!({
            "os": "linux", "architecture": "amd64",
            "config": {"User": self.user, "Env": self.env, "Entrypoint": ["python"], "Cmd": ["app.py"]},
            "rootfs": {"type": "layers", "diff_ids": [layer.diff_id]},
        });
        let config = layout.write_json(spec::CONFIG, &config).unwrap();
        let manifest = Manifest::new(config, vec![layer.descriptor]);
        layout.write_index(vec![layout.write_json(spec::MANIFEST, &manifest).unwrap()]).unwrap();
    }
}
