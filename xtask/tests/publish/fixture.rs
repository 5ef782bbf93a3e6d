//! Real images, built once, and an empty registry for each test.
//!
//! An image names its repository, port and all. So one front keeps its port for the whole run, and
//! the tests take turns behind it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::front::Front;
use crate::support::{Run, Workspace, test_tool};
use crate::workflow;

pub const VARIANTS: [(&str, &str); 3] =
    [("cuda", "-cuda"), ("cuda-legacy", "-cuda-legacy"), ("cpu", "")];
pub const PROVENANCE: &str = "https://slsa.dev/provenance/v1";

pub static FRONT: LazyLock<Front> = LazyLock::new(Front::start);
static NAME: LazyLock<String> = LazyLock::new(|| format!("archfit-test-{:08x}", fastrand::u32(..)));
static TURN: Mutex<()> = Mutex::new(());
/// A checkout of 1.0.0, with the artefacts of one build job for each variant.
static FIRST_RELEASE: LazyLock<PathBuf> = LazyLock::new(build_in_separate_jobs);

pub struct Stage {
    /// A copy of the first release, for this test alone.
    pub workspace: Workspace,
    /// The repository without the front, for looking at what is really stored.
    pub direct: String,
    _registry: Registry,
    _turn: MutexGuard<'static, ()>,
}

pub struct Registry {
    pub address: String,
    process: Child,
}

pub fn repository() -> String {
    format!("{}/{}", FRONT.address, *NAME)
}

fn build_in_separate_jobs() -> PathBuf {
    let source = Workspace::gate_only("");
    source.write(".gitignore", "/target\n");
    for arguments in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "First"]] {
        git(&source, arguments);
    }
    let collected = Path::new(env!("CARGO_TARGET_TMPDIR")).join("publish");
    let _ = fs::remove_dir_all(&collected);
    copy(&source.path(""), &collected);

    for entry in source.run(&["matrix"]).succeeds().json()["include"].as_array().unwrap() {
        let variant = entry["variant"].as_str().unwrap();
        let job = checkout(&source.path(""));
        let mut step = workflow::step("build", &job);
        step.env("PLATFORM", entry["platform"].as_str().unwrap());
        Run::of(step.env("VARIANT", variant).env("ARCHFIT_REPOSITORY", repository())).succeeds();
        for artefact in [format!("target/images/{variant}"), format!("target/packs/{variant}")] {
            copy(&job.path(&artefact), &collected.join(&artefact));
        }
    }
    collected
}

fn checkout(from: &Path) -> Workspace {
    let mut workspace = Workspace::empty();
    // So that it removes our tags from the engine when it is dropped.
    workspace.repository.clone_from(&NAME);
    copy(from, &workspace.path(""));
    workspace
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    Run::of(Command::new("cp").arg("-RT").args([from, to])).succeeds();
}

pub fn git(workspace: &Workspace, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.current_dir(workspace.path("")).env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.org"]).args(arguments);
    Run::of(&mut git).succeeds().stdout.trim().to_owned()
}

impl Stage {
    pub fn new() -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let workspace = checkout(&FIRST_RELEASE);
        let registry = Registry::start();
        FRONT.stand_before(&registry.address);
        let direct = format!("{}/{}", registry.address, *NAME);
        Self { workspace, direct, _registry: registry, _turn: turn }
    }

    /// Aims `command` at the test's registry, with no login but those under `home/`.
    pub fn isolate(&self, mut command: Command) -> Command {
        command
            .env("ARCHFIT_REPOSITORY", repository())
            .env("ARCHFIT_RETRY_MS", "1")
            .env("DOCKER_CONFIG", self.workspace.path("home/docker"))
            .env("XDG_RUNTIME_DIR", self.workspace.path("home/run"))
            .env("XDG_CONFIG_HOME", self.workspace.path("home/config"))
            .env_remove("REGISTRY_AUTH_FILE")
            .env_remove("DOCKER_AUTH_CONFIG");
        command
    }

    /// It accepts the edits that [`Stage::rebuild`] leaves uncommitted.
    pub fn publisher(&self) -> Command {
        let mut command = self.isolate(self.workspace.tool());
        command.arg("publish");
        if !self.workspace.path(".git").exists()
            || !git(&self.workspace, &["status", "-s"]).is_empty()
        {
            command.arg("--allow-dirty");
        }
        command
    }

    pub fn publish(&self, arguments: &[&str]) -> Run {
        Run::of(self.publisher().args(arguments))
    }

    /// Changes the config, and builds and tests every variant again.
    pub fn rebuild(&self, edits: &[(&str, &str)]) {
        edits.iter().for_each(|(from, to)| self.workspace.edit("docker/images.yaml", from, to));
        self.workspace.run(&["images", "--repository", &repository()]).succeeds();
    }

    pub fn drop_gpu_variants(&self) {
        for variant in ["cuda", "cuda-legacy"] {
            fs::remove_file(self.workspace.path(&format!("docker/locks/{variant}.lock"))).unwrap();
        }
        let config = self.workspace.read("docker/images.yaml");
        let dropped = config.find("may-differ").unwrap()..config.find("  cpu:\n").unwrap();
        self.workspace.edit("docker/images.yaml", &config[dropped], "variants:\n");
    }

    pub fn restore_first_release(&self) {
        fs::remove_dir_all(self.workspace.path("")).unwrap();
        copy(&FIRST_RELEASE, &self.workspace.path(""));
    }

    pub fn record(&self, variant: &str) -> Value {
        serde_json::from_str(&self.workspace.read(&record_path(variant))).unwrap()
    }

    pub fn edit_record(&self, variant: &str, edit: impl FnOnce(&mut Value)) {
        let mut record = self.record(variant);
        edit(&mut record);
        self.workspace.write(&record_path(variant), record.to_string());
    }

    pub fn crane(&self, arguments: &[&str]) -> Run {
        Run::of(self.isolate(Command::new(test_tool("bin/crane"))).args(arguments))
    }

    /// `reference` is `:tag` or `@digest`.
    pub fn fetch(&self, kind: &str, reference: &str) -> Value {
        self.crane(&[kind, &format!("{}{reference}", self.direct)]).succeeds().json()
    }

    /// Every tag, with the digest that it points at.
    pub fn tags(&self) -> BTreeMap<String, String> {
        let listing = self.crane(&["ls", &self.direct]);
        assert!(listing.code == 0 || listing.stderr.contains("NAME_UNKNOWN"), "{listing:?}");
        let digest =
            |tag: &str| self.crane(&["digest", &format!("{}:{tag}", self.direct)]).succeeds();
        listing.stdout.lines().map(|tag| (tag.into(), digest(tag).stdout.trim().into())).collect()
    }

    /// Finds an in-toto statement as BuildKit's documents say to.
    pub fn statement(&self, tag: &str, predicate_type: &str) -> Value {
        let at = |descriptor: &Value| format!("@{}", descriptor["digest"].as_str().unwrap());
        let index = self.fetch("manifest", &format!(":{tag}"));
        let manifest = self.fetch("manifest", &at(&index["manifests"][1]));
        let mut layers = manifest["layers"].as_array().unwrap().iter();
        let layer =
            layers.find(|it| it["annotations"]["in-toto.io/predicate-type"] == predicate_type);
        self.fetch("blob", &at(layer.unwrap()))
    }
}

fn record_path(variant: &str) -> String {
    format!("target/images/{variant}/archfit-record.json")
}

impl Registry {
    pub fn start() -> Self {
        let mut serve = Command::new(test_tool("bin/crane"));
        serve.args(["registry", "serve", "--address=127.0.0.1:0"]).env_remove("PORT");
        let mut process = serve.stderr(Stdio::piped()).spawn().unwrap();
        let (mut log, mut first) = (BufReader::new(process.stderr.take().unwrap()), String::new());
        log.read_line(&mut first).unwrap();
        std::thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        let port = first.split_once("serving on port ").expect(&first).1.trim();
        Self { address: format!("127.0.0.1:{port}"), process }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
