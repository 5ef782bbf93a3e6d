//! What `compare-locks` counts as installed is what uv, Poetry and pip install.
//! The wheels are empty ones, from an index on loopback.

mod support;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use regex::Regex;
use support::{Run, Workspace, test_tool};

/// Each as its index, its name, its version and what it needs.
const WHEELS: &str = "
    main numpy 2.4.0
    main six 1.17.0
    main web 1.0 six
    main docs 1.0
    main lint 1.0
    main only-mac 1.0
    main only-arm 1.0
    main cupy-cuda12x 13.6.0
    main nvidia-cublas-cu12 12.8.4.1
    main torch 2.8.0 nvidia-cublas-cu12
    cpu torch 2.8.0+cpu
    cu128 torch 2.8.0+cu128 nvidia-cublas-cu12";

const SERVER: &str = r#"
import http.server, pathlib, sys, zipfile
for index, name, version, *needs in map(str.split, sys.argv[1].strip().splitlines()):
    folder, stem = pathlib.Path(index, name), f"{name.replace('-', '_')}-{version}"
    folder.mkdir(parents=True)
    needs = "".join(f"Requires-Dist: {need}\n" for need in needs)
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"#;

const PLATFORMS: &str =
    r#""only-mac; 'darwin' in sys_platform", "only-arm; platform_machine in 'aarch64 arm64'""#;

/// Each as `NAME VERSION`.
type Packages = BTreeSet<String>;

struct Project {
    folder: Workspace,
    server: Child,
    url: String,
}

impl Project {
    fn new() -> Self {
        let folder = Workspace::empty();
        let names = WHEELS.lines().filter_map(|line| line.split_whitespace().nth(1));
        folder.write("index/.keep", "");
        folder.write("zero.txt", String::from_iter(names.map(|name| format!("{name}==0\n"))));
        let mut server = Command::new(test_tool("bin/python"));
        server.args(["-c", SERVER, WHEELS]).current_dir(folder.path("index"));
        let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { folder, server, url: format!("http://127.0.0.1:{port}") }
    }

    fn write(&self, file: &str, text: &str) {
        self.folder.write(file, text.replace("URL", &self.url).replace("PLATFORMS", PLATFORMS));
    }

    /// The tool's output. It sees none of this machine's settings.
    #[track_caller]
    fn run(&self, command: &str) -> String {
        let mut words = command.split_whitespace();
        let mut tool = Command::new(test_tool("bin").join(words.next().unwrap()));
        tool.args(words).current_dir(self.folder.path("")).env_clear();
        tool.env("PATH", test_tool("bin")).env("HOME", self.folder.path("home"));
        tool.env("PIP_CONFIG_FILE", "/dev/null").env("UV_NO_SYSTEM_CONFIG", "1");
        tool.env("UV_PYTHON_DOWNLOADS", "never").env("POETRY_KEYRING_ENABLED", "false");
        let run = Run::of(&mut tool).succeeds();
        run.stdout
    }

    /// Every package differs from zero.txt, so the findings list what was counted.
    #[track_caller]
    fn assert_counts(&self, lock: &str, installed: &Packages) {
        let arguments = format!("compare-locks --allow-builds * zero=zero.txt own={lock}");
        let run = self.folder.run(&Vec::from_iter(arguments.split(' ')));
        assert!(!installed.is_empty(), "{lock}");
        assert_eq!(
            &packages(&run.stderr, r"own: (\S+) is (\S+) \("),
            installed,
            "{lock}\n{}",
            run.stderr
        );
    }

    #[track_caller]
    fn assert_like_uv(&self, cases: &[(&str, &str)]) {
        let recorded = Regex::new(r"(?m)^default-groups = .*\n").unwrap();
        for (flags, parts) in cases {
            self.run(&format!("uv sync --no-dev --no-install-workspace {flags}"));
            let installed = packages(&self.run("uv pip freeze"), r"(\S+)==(\S+)");
            self.assert_counts(&format!("uv.lock{parts}"), &installed);
            // Older versions of uv leave the default groups to pyproject.toml.
            self.folder
                .write("older.lock", &*recorded.replace_all(&self.folder.read("uv.lock"), ""));
            self.assert_counts(&format!("older.lock{parts}"), &installed);
        }
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// The first two groups of each match of `pattern`.
fn packages(text: &str, pattern: &str) -> Packages {
    let pattern = Regex::new(pattern).unwrap();
    pattern
        .captures_iter(text)
        .map(|it| format!("{} {}", it[1].replace('_', "-"), &it[2]))
        .collect()
}

const UV_WORKSPACE: &str = r#"
[dependency-groups]
dev = ["lint"]
gpu = ["cupy-cuda12x"]
serve = ["web"]
[tool.uv]
default-groups = ["dev", "gpu"]
workspace.members = ["trainer"]
index = [{ url = "URL/main", default = true }]
"#;

const UV_MEMBER: &str = r#"
project = { name = "trainer", version = "1", dependencies = ["torch"], optional-dependencies.fast = ["numpy"] }
dependency-groups = { own = ["docs"], serve = ["six"] }
tool.uv.default-groups = ["own"]
"#;

#[test]
#[ignore = "needs the test tools: run `cargo xtask ci`"]
fn uv_on_a_workspace() {
    let project = Project::new();
    project.write("trainer/pyproject.toml", UV_MEMBER);
    let cases = [
        ("", ""),
        ("--group serve", ":serve"),
        ("--no-default-groups", " --no-default-groups"),
        ("--all-packages", ":*"),
        ("--package trainer --extra fast", ":trainer,fast"),
        ("--package trainer --group serve --group gpu", ":trainer,serve,gpu"),
    ];
    for root in
        ["", r#"project = { name = "app", version = "1", dependencies = ["numpy", PLATFORMS] }"#]
    {
        project.write("pyproject.toml", &format!("{root}{UV_WORKSPACE}"));
        project.assert_like_uv(&cases);
    }
}

#[test]
#[ignore = "needs the test tools: run `cargo xtask ci`"]
fn uv_on_extras_that_conflict() {
    let project = Project::new();
    project.write(
        "pyproject.toml",
        r#"
[project]
name = "app"
version = "1"
dependencies = ["six"]
optional-dependencies = { cpu = ["torch"], cuda = ["torch"], all = ["app[cuda]", "web"] }
[tool.uv]
conflicts = [[{ extra = "cpu" }, { extra = "cuda" }]]
sources.torch = [{ index = "cpu", extra = "cpu" }, { index = "cuda", extra = "cuda" }]
index = [
    { url = "URL/main", default = true },
    { name = "cpu", url = "URL/cpu", explicit = true },
    { name = "cuda", url = "URL/cu128", explicit = true },
]
"#,
    );
    project.assert_like_uv(&[
        ("", ""),
        ("--extra cpu", ":cpu"),
        ("--extra cuda", ":cuda"),
        ("--extra all", ":all"),
    ]);
}

#[test]
#[ignore = "needs the test tools: run `cargo xtask ci`"]
fn poetry_on_groups_and_a_source_for_each_extra() {
    let project = Project::new();
    project.write(
        "pyproject.toml",
        r#"
[project]
name = "app"
requires-python = ">=3.10"
dependencies = ["numpy", PLATFORMS]
optional-dependencies = { cpu = ["torch"], cuda = ["torch"] }
[tool.poetry]
package-mode = false
source = [
    { name = "main", url = "URL/main" },
    { name = "cpu", url = "URL/cpu", priority = "explicit" },
    { name = "cuda", url = "URL/cu128", priority = "explicit" },
]
dependencies.torch = [
    { markers = "extra == 'cpu' and extra != 'cuda'", source = "cpu" },
    { markers = "extra == 'cuda' and extra != 'cpu'", source = "cuda" },
]
group.dev.dependencies.lint = "*"
group.gpu.dependencies.cupy-cuda12x = "*"
group.serve = { optional = true, dependencies.web = "*" }
"#,
    );
    project.run("poetry lock");
    let lock = project.folder.read("poetry.lock");
    // Some locks have no `extra` in their markers, and before Poetry 2 none had groups.
    let without = |pattern| Regex::new(pattern).unwrap().replace_all(&lock, "").into_owned();
    project.folder.write("unmarked.lock", without(r"(?m)^markers = .*extra.*\n"));
    project.folder.write("older.lock", without(r"(?m)^(markers|groups) = .*\n"));
    for (flags, parts) in [
        ("--without dev --extras cpu", ":cpu"),
        ("--without dev --with serve --extras cuda", ":cuda,serve"),
        ("--only main --extras cpu", ":cpu --no-default-groups"),
    ] {
        let command = format!("poetry install --dry-run {flags}");
        let installed = packages(&project.run(&command), r"(?m)Installing (\S+) \((\S+)\)$");
        for lock in ["poetry.lock", "unmarked.lock", "older.lock"] {
            project.assert_counts(&format!("{lock}{parts}"), &installed);
        }
    }
}

#[test]
#[ignore = "needs the test tools: run `cargo xtask ci`"]
fn a_variant_fails_exactly_where_pip_takes_the_other_build() {
    let project = Project::new();
    project.write("limits.txt", "torch==2.8.0+cpu\n");
    for options in [
        "",
        "--extra-index-url URL/cpu",
        "--extra-index-url URL/cu128",
        "--extra-index-url URL/cu128\n--extra-index-url URL/cpu",
        "-f URL/cpu/torch/torch-2.8.0+cpu-py3-none-any.whl\n-c limits.txt",
    ] {
        let others =
            "only-mac==1.0; 'darwin' in sys_platform\nsix==1.17.0; 'linux' in sys_platform";
        project.write("r.txt", &format!("-i URL/main\n{options}\ntorch==2.8.0\n{others}\n"));
        let command = "python -m pip install --dry-run --ignore-installed --disable-pip-version-check -r r.txt";
        let installed = packages(
            project.run(command).lines().last().unwrap(),
            r" ([a-z][a-z_\d-]+)-(\d[\w.+]+)\b",
        );
        let has = |name: &str| installed.iter().any(|package| package.starts_with(name));
        assert!(has("six") && !has("only-mac"), "{installed:?}");
        let passes = |lock| project.folder.run(&["compare-locks", lock]).code == 0;
        let is_cuda = has("nvidia-cublas");
        assert_eq!([passes("cuda=r.txt"), passes("cpu=r.txt")], [is_cuda, !is_cuda], "{options}");
    }
}
