//! Images as another tool would build them, written as OCI layouts.

use std::fs;

use archfit_xtask::oci::spec::{self, Manifest};
use archfit_xtask::oci::{Layout, Node, Tree};
use serde_json::{Map, Value, json};

use super::{Workspace, repository_root};

#[path = "../../../tests/inspect/make/binary.rs"]
mod binary;

#[allow(unused_imports)] // Each test crate uses a part.
pub use binary::library;

pub const SITE: &str = "/usr/lib/python3.12/site-packages";
/// Machine code for 50, 60, 70, 75, 80, 86, 89 and 90.
pub const OLD_GPUS: &str = "cuda12.6-eight-archs";
/// Machine code for 75, 80, 86, 89, 90, 100, 110 and 120.
pub const NEW_GPUS: &str = "cuda13.0-eight-archs";

pub fn fatbin(sample: &str) -> Vec<u8> {
    fs::read(repository_root().join(format!("tests/data/fatbins/{sample}.fatbin"))).unwrap()
}

#[derive(Clone, Default)]
pub struct Foreign {
    tree: Tree,
    user: String,
    env: Vec<String>,
    is_for_arm: bool,
    /// In place of the defaults of its config.
    settings: Map<String, Value>,
}

impl Foreign {
    /// A Python application that runs as `app`, which is 1000.
    pub fn python() -> Self {
        let image = Self { user: "app".to_owned(), ..Self::default() };
        let image = image.program("/usr/bin/python", library(&[], b""));
        let image = image.env("LD_LIBRARY_PATH=/usr/local/nvidia/lib64");
        image.account(1000).wheel("numpy", "2.4.0").wheel("Typing_Extensions", "4.12.2")
    }

    pub fn node(mut self, path: &str, node: Node) -> Self {
        self.tree.insert(path, node);
        self
    }

    pub fn file(self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.node(path, Node::data(bytes))
    }

    pub fn program(self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let Node::File { content, .. } = Node::data(bytes) else { unreachable!() };
        self.node(path, Node::File { mode: 0o755, content })
    }

    pub fn without(mut self, part: &str) -> Self {
        self.tree.0.retain(|path, _| !path.contains(part));
        self
    }

    pub fn account(self, uid: u32) -> Self {
        self.file("/etc/passwd", format!("root:x:0:0::/:\napp:x:{uid}:{uid}::/:\n"))
    }

    pub fn for_arm(self) -> Self {
        let python = binary::elf(binary::ARM64, &[], b"", b"");
        Self { is_for_arm: true, ..self }.program("/usr/bin/python", python)
    }

    pub fn env(mut self, entry: &str) -> Self {
        self.env.retain(|own| own.split('=').next() != entry.split('=').next());
        self.env.push(entry.to_owned());
        self
    }

    /// `key` is one of an image's config, such as `Entrypoint`.
    pub fn set(mut self, key: &str, value: Value) -> Self {
        self.settings.insert(key.to_owned(), value);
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
        let mut config = json!({
            "os": "linux", "architecture": if self.is_for_arm { "arm64" } else { "amd64" },
            "config": {"User": self.user, "Env": self.env, "Entrypoint": ["python"], "Cmd": ["app.py"]},
            "rootfs": {"type": "layers", "diff_ids": [layer.diff_id]},
        });
        config["config"].as_object_mut().unwrap().extend(self.settings);
        let config = layout.write_json(spec::CONFIG, &config).unwrap();
        let manifest = Manifest::new(config, vec![layer.descriptor]);
        layout.write_index(vec![layout.write_json(spec::MANIFEST, &manifest).unwrap()]).unwrap();
    }
}
