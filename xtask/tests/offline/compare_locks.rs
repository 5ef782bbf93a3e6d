//! `compare-locks`, in a folder with nothing but lock files. Each snapshot is a transcript.

use std::fmt::Write;

use insta::assert_snapshot;

use crate::support::{Run, Workspace, ways_to_save};

const INDEX: &str = "https://example.test/whl";

struct Transcript {
    folder: Workspace,
    text: String,
}

impl Transcript {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = Workspace::empty();
        files.iter().for_each(|(name, text)| folder.write(name, text));
        Self { folder, text: String::new() }
    }

    fn run(&mut self, arguments: &str) -> &mut Self {
        let Run { code, stdout, stderr } = self
            .folder
            .run(&Vec::from_iter(["compare-locks"].into_iter().chain(arguments.split(' '))));
        writeln!(self.text, "$ {arguments}\n{stderr}{stdout}exit {code}\n").unwrap();
        self
    }

    /// With `lines` as the file `r.txt`.
    fn on(&mut self, lines: &str, arguments: &str) -> &mut Self {
        self.folder.write("r.txt", lines);
        lines.lines().for_each(|line| writeln!(self.text, "| {line}").unwrap());
        self.run(arguments)
    }
}

#[test]
fn it_compares_files_with_no_workspace() {
    let mut runs = Transcript::new(&[
        ("cuda.txt", "numpy==2.4.0\ntorch==2.8.0+cu128\n"),
        ("cpu.txt", "torch==2.8.0+cpu\n"),
        ("more:cpu.txt", "numpy==1.26.4\n"),
        ("empty.txt", ""),
    ]);
    runs.run("cuda=cuda.txt cpu=cpu.txt cpu=more:cpu.txt --may-differ torch+* --json")
        .run("cuda=cuda.txt cpu=cpu.txt --may-differ torch+* --may-differ scipy")
        .run("cuda=cuda.txt cpu=cpu.txt")
        .run("cuda=cuda.txt cpu=cpu.txt:gpu --may-differ torch+*")
        .run("cuda=cuda.txt cpu=gone.txt")
        .run("cuda=cuda.txt cpu=empty.txt")
        .run("cuda=cuda.txt cuda-old=cuda.txt")
        .run("cuda.txt cpu.txt");
    assert_snapshot!(runs.text);
}

#[test]
fn a_gpu_variant_has_builds_for_its_gpu() {
    let mut runs = Transcript::new(&[]);
    runs.on("torch==2.8.0+cpu", "cuda=r.txt --may-differ torch")
        .run("cuda=r.txt --allow-builds torch")
        .on("torch==2.8.0+rocm6.4", "cuda=r.txt")
        .run("rocm=r.txt")
        .run("cpu=r.txt")
        .on("torch==2.8.0\nonnxruntime-gpu==1.23.0\ntriton==3.4.0", "rocm=r.txt")
        .on(
            &format!("-i {INDEX}/rocm6.4\ntorch==2.8.0\nonnxruntime-migraphx==1.27.1"),
            "rocm=r.txt",
        )
        .on("torch==2.8.0+rocm6.4\ncupy-rocm-7-0==14.2.0", "rocm=r.txt")
        .on("torch==2.8.0+rocm6.4\njax-rocm60-plugin==0.5.0", "rocm=r.txt")
        .on("onnxruntime-migraphx==1.27.1", "cpu=r.txt")
        .on(&format!("--extra-index-url {INDEX}/cpu\ntorch==2.8.0"), "cuda=r.txt")
        .on(&format!("-i {INDEX}/cu128\n--extra-index-url={INDEX}/cpu\ntorch==2.8.0"), "cuda=r.txt")
        .on("tensorflow-cpu==2.18.0\nnvidia-cublas-cu12==12.4.5.8", "cuda=r.txt")
        .on("onnxruntime==1.23.0", "cuda=r.txt")
        .on("onnxruntime==1.23.0\nfaiss-cpu==1.12.0\nctranslate2==4.7.1", "cuda=r.txt")
        .on("jax[cuda12]==0.6.1\njaxlib==0.6.1", "cuda=r.txt");
    assert_snapshot!(runs.text);
}

#[test]
fn a_cpu_variant_gets_no_cuda_from_an_index() {
    let mut runs = Transcript::new(&[("limits.txt", "torch==2.8.0+cpu")]);
    runs.on(&format!("--extra-index-url {INDEX}/cu128\ntorch==2.8.0"), "cpu=r.txt")
        .on(&format!("-f {INDEX}/torch-2.8.0+cu128.html\nsix==1"), "cpu=r.txt")
        .on(&format!("--index-url {INDEX}/cuda12.9/simple/\nsix==1"), "cpu=r.txt")
        .on(&format!("{INDEX}/cu128/xformers-0.0.33-cp39-abi3-linux_x86_64.whl"), "cpu=r.txt")
        .on("torch==2.8.0\nxgboost==3.0.0", "cpu=r.txt")
        .run("cpu=r.txt --platform linux/arm64")
        .on(&format!("--extra-index-url {INDEX}/cpu\ntorch==2.8.0"), "cpu=r.txt")
        .on("-c limits.txt\ntorch==2.8.0", "cpu=r.txt")
        .on("-i https://example.test/cuda-team/internal/simple\nsix==1", "cpu=r.txt")
        .on("six==1\ncupy==1; 'darwin' in sys_platform\ntriton==1; platform_machine in 'aarch64 arm64'", "cpu=r.txt")
        .run("cpu=r.txt --platform linux/arm64");
    assert_snapshot!(runs.text);
}

#[test]
fn one_variant_has_one_cuda_major_and_one_build_of_a_package() {
    let mut runs = Transcript::new(&[]);
    for lines in [
        "torch==2.12.0+cu130\ntorchaudio==2.11.0+cu128",
        "cupy-cuda12x==13.6.0\ncupy-cuda13x==13.6.0",
        "onnxruntime==1.23.0\nonnxruntime-gpu==1.23.0",
        "cupy-cuda12x==13.6.0\nnvidia-cuda-nvrtc==13.0.88",
        "torch==2.12.0+cu130\nnvidia-cublas==13.1.0.3\nnvidia-cublas-cu12==12.4.5.8",
        "torch==2.8.0+cu128\ncupy-cuda12x==13.6.0\nnvidia-cufft-cu12==11.3.3.83\ntorch-scatter==2.1.2+pt28cu126",
        "cupy-cuda11x==13.6.0; python_version < '3.10'\ncupy-cuda12x==13.6.0; python_version >= '3.10'",
        "torch==2.8.0+cu128\ntorch==2.8.0+cu126",
    ] {
        runs.on(lines, "cuda=r.txt");
    }
    assert_snapshot!(runs.text);
}

#[test]
fn open_lines_that_are_alike_do_not_bury_a_difference() {
    let mut runs =
        Transcript::new(&[("cuda.txt", "rich\nscipy\npeft==0.18.*\nnumpy==2.2.*\nsix==1\n")]);
    runs.on("rich\nscipy\npeft==0.18.*\nnumpy<2\nsix==2", "cuda=cuda.txt cpu=r.txt");
    assert_snapshot!(runs.text);
}

#[test]
fn no_password_is_repeated() {
    let (folder, token) = (Workspace::empty(), "5ec2e7".repeat(7)[..40].to_owned());
    folder.write("other.txt", "tool==1\n");
    for text in [
        "lib==1.0 @ git+https://me:TOKEN@example.test/a/b.git",
        "extra-index-url https://me:TOKEN@example.test/simple",
        "--extra-index-url https://me:TOKEN@example.test/t/TOKEN/cu128\nsix==1",
        "-r https://me:TOKEN@example.test/r.txt",
        "https://TOKEN@example.test",
        "https://example.test/download/TOKEN",
        "tool @ git+https://TOKEN@example.test/a/tool.git@main",
        "six==1; TOKEN",
        "./a-1.tar.gz ; TOKEN",
        "version = 1\n[[package]]\nsource = { registry = https://me:TOKEN@example.test }",
        "version = 1\n[[package]]\nsource = 'https://me:TOKEN@example.test'",
        "version: 6\nenvironments: https://me:TOKEN@example.test",
        "@EXPLICIT\nhttps://example.test/t/TOKEN/linux-64",
    ] {
        folder.write("lock", text.replace("TOKEN", &token));
        let run = folder.run(&["compare-locks", "cpu=lock", "cuda=other.txt", "--json"]);
        let run = run.fails_with(&["lock"]);
        assert!(!format!("{run:?}").contains(&token), "{run:?}");
    }
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let mut runs = Transcript::new(&[
        (
            "pdm.lock",
            "[metadata]\ngroups = ['default']\nlock_version = '4.5.0'\n[[package]]\nname = 'a'\ndependencies = ['b']",
        ),
        ("Pipfile.lock", "{\n  \"_meta\": { \"pipfile-spec\": 6 }\n}"),
        ("environment.yml", "name: app\ndependencies:\n  - numpy=2.4\n"),
        ("pixi.lock", "version: 99\nenvironments: {}\npackages: []\n"),
    ]);
    runs.run("a=pdm.lock b=Pipfile.lock c=environment.yml d=pixi.lock");
    assert_snapshot!(runs.text);
}

const CHANNEL: &str = "https://example.test/channel";

fn pixi_lock() -> String {
    let environment = |name: &str, files: &[&str], wheel: &str| {
        let mut text = format!("  {name}:\n    packages:\n      linux-64:\n");
        for file in files {
            writeln!(text, "      - conda: {CHANNEL}/linux-64/{file}.conda").unwrap();
        }
        writeln!(text, "      - pypi: {INDEX}/six-{wheel}-py3-none-any.whl\n      - pypi: ./")
            .unwrap();
        text + &format!(
            "      osx-arm64:\n      - conda: {CHANNEL}/osx-arm64/numpy-1.0-py_0.conda\n"
        )
    };
    let wheel = |version| {
        format!(
            "- pypi: {INDEX}/six-{version}-py3-none-any.whl\n  name: six\n  version: {version}\n"
        )
    };
    let arrow = "libarrow-21.0.0-h1_0_cpu";
    [
        "version: 6\nenvironments:\n".to_owned(),
        environment(
            "cpu",
            &["numpy-2.3.0-py313h1_0", "pytorch-2.7.1-cpu_mkl_py313_h1_103", arrow],
            "1.10",
        ),
        environment(
            "gpu",
            &[
                "numpy-2.4.0-py313h1_0",
                "pytorch-2.7.1-cuda129_mkl_py313_h1_304",
                "cuda-version-12.9-h4_3",
                arrow,
            ],
            "1.17",
        ),
        "packages:\n".to_owned(),
        wheel("1.10"),
        wheel("1.17"),
    ]
    .concat()
}

#[test]
fn pixis_environments_are_compared() {
    let named = pixi_lock()
        .replace(
            "version: 6",
            "version: 7\nplatforms:\n- name: p1\n  subdir: linux-64\n- name: osx-arm64",
        )
        .replace("      linux-64:", "      p1:");
    let mut runs = Transcript::new(&[("pixi.lock", &pixi_lock()), ("seven.lock", &named)]);
    runs.run("cuda=pixi.lock:gpu cpu=pixi.lock:cpu")
        .run("cuda=seven.lock:gpu cpu=seven.lock:cpu --may-differ conda:numpy --may-differ six")
        .run("cuda=pixi.lock:cpu cpu=pixi.lock:gpu --may-differ *")
        .run("cuda=pixi.lock cpu=pixi.lock:cpus")
        .run("cpu=pixi.lock:cpu --platform linux/arm64");
    assert_snapshot!(runs.text);
}

fn conda_lock() -> String {
    let package = |name: &str, version: &str, platform: &str, category: &str| {
        format!(
            "- name: {name}\n  version: {version}\n  manager: conda\n  platform: {platform}\n  \
             url: {CHANNEL}/{platform}/{name}-{version}-py313h1_0.conda\n  category: {category}\n"
        )
    };
    [
        "version: 1\nmetadata:\n  platforms: [linux-64, osx-arm64]\npackage:\n".to_owned(),
        package("numpy", "2.4.0", "linux-64", "main"),
        package("numpy", "1.0", "osx-arm64", "main"),
        package("cupy", "13.6.0", "linux-64", "gpu"),
        package("nccl", "2.27", "linux-64", "dev"),
        format!("- name: six\n  version: 1.10\n  manager: pip\n  platform: linux-64\n  url: {INDEX}/six.whl\n"),
    ]
    .concat()
}

fn explicit_list() -> String {
    format!(
        "# platform: linux-64\n@EXPLICIT\n{CHANNEL}/linux-64/numpy-2.3.0-py313h1_0.conda#0123\n\
         {CHANNEL}/noarch/tzdata-2025b-h7_0.tar.bz2\n# pip six @ {INDEX}/six-1.17-py3-none-any.whl#sha256=aa\n"
    )
}

#[test]
fn condas_locks_are_compared_with_each_other_and_with_pips() {
    let mut runs =
        Transcript::new(&[("conda-lock.yml", &conda_lock()), ("explicit.lock", &explicit_list())]);
    runs.run("cuda=conda-lock.yml:gpu cpu=explicit.lock")
        .run("cpu=conda-lock.yml")
        .run("cpu=conda-lock.yml:gpu,dev")
        .on("numpy==2.4.0\ntzdata==2025.2", "cuda=r.txt cpu=explicit.lock")
        .run("a=explicit.lock b=conda-lock.yml --platform linux/arm64");
    assert_snapshot!(runs.text);
}

#[test]
fn a_conda_lock_means_the_same_however_it_was_saved() {
    let folder = Workspace::empty();
    folder.write("r.txt", "numpy==1\nsix==1\n");
    for (text, lock) in
        [(pixi_lock(), "cpu=lock:cpu"), (conda_lock(), "cpu=lock"), (explicit_list(), "cpu=lock")]
    {
        folder.write("lock", &text);
        let run = || folder.run(&["compare-locks", "cuda=r.txt", lock]);
        let expected = run().fails_with(&["2 findings"]).stderr;
        for bytes in ways_to_save(&text) {
            folder.write("lock", bytes);
            assert_eq!(run().stderr, expected);
        }
    }
}

#[test]
fn poetry_takes_the_source_that_the_extra_names() {
    let package = |name: &str, version: &str, group: &str, rest: &str| {
        format!(
            "[[package]]\nname = '{name}'\nversion = '{version}'\ngroups = ['{group}']\n{rest}\n"
        )
    };
    let source = |name| {
        format!("source = {{ type = 'legacy', url = '{INDEX}/{name}', reference = '{name}' }}")
    };
    let lock = [
        package("torch", "2.7.1+cpu", "main", &source("cpu")),
        package(
            "torch",
            "2.7.1+cu126",
            "main",
            &(source("cu126") + "\ndependencies.nvidia-cublas-cu12 = '*'"),
        ),
        package("nvidia-cublas-cu12", "12.6.4.1", "main", ""),
        package("cupy-cuda12x", "13.6.0", "fast", ""),
        "[extras]\ncpu = ['torch']\ncuda = ['torch']\n[metadata]\nlock-version = '2.1'".to_owned(),
    ]
    .concat();
    let project = "project.optional-dependencies = { cpu = ['torch (==2.7.1)'], cuda = ['torch (==2.7.1)'] }\n\
        [tool.poetry]\ngroup.fast.dependencies.cupy-cuda12x = '*'\ndependencies.torch = [\n\
        { markers = \"extra == 'cpu' and extra != 'cuda'\", source = 'cpu' },\n\
        { markers = \"extra == 'cuda' and extra != 'cpu'\", source = 'cu126' }]\n";
    let alone = package("six", "1", "main", "") + &package("cupy", "13", "fast", "") + "[metadata]";
    let mut runs = Transcript::new(&[
        ("poetry.lock", &lock),
        ("pyproject.toml", project),
        ("alone/poetry.lock", &lock),
        ("alone/groups.lock", &alone),
    ]);
    runs.run("cuda=poetry.lock:cuda cpu=poetry.lock:cpu --may-differ torch+* --no-default-groups")
        .run("cpu=poetry.lock:cpu")
        .run("cpu=alone/poetry.lock:cpu --no-default-groups")
        .run("cpu=alone/groups.lock");
    assert_snapshot!(runs.text);
}

#[test]
fn uv_installs_the_root_and_its_default_groups() {
    let package =
        |name: &str, rest: &str| format!("[[package]]\nname = '{name}'\nversion = '1'\n{rest}\n");
    let members = [
        package("trainer", "source.editable = 'trainer'\ndependencies = [{ name = 'triton' }]\noptional-dependencies.fast = []"),
        package("triton", ""),
        package("cupy", ""),
        package("six", ""),
    ]
    .concat();
    let root = "source.virtual = '.'\ndependencies = [{ name = 'six' }]\noptional-dependencies.serve = []\n\
        dev-dependencies = { gpu = [{ name = 'cupy' }], serve = [] }";
    let rooted = format!(
        "version = 1\nmanifest.members = ['app', 'trainer']\n{}{members}",
        package("app", root)
    );
    let bare = format!(
        "version = 1\nmanifest.dependency-groups.gpu = [{{ name = 'cupy', specifier = '>=1' }}]\nmanifest.members = ['trainer']\n{members}"
    );
    let mut runs = Transcript::new(&[
        ("uv.lock", &rooted),
        ("bare.lock", &bare),
        ("pyproject.toml", "tool.uv.default-groups = ['gpu']"),
    ]);
    runs.run("cpu=uv.lock --no-default-groups")
        .run("cpu=uv.lock:group=serve")
        .run("cpu=uv.lock:serve")
        .run("cpu=uv.lock:fast")
        .run("cpu=uv.lock:trainer,fast --no-default-groups")
        .run("cpu=bare.lock");
    assert_snapshot!(runs.text);
}
