//! `check` on the lock files of pip, uv and Poetry, written in the shapes that those tools give them.

use crate::support::{Run, Workspace, ways_to_save};

/// `cuda` and `cpu` each get one entry of `locks`.
fn project(cuda: &str, cpu: &str) -> Workspace {
    let workspace = Workspace::gate_only("");
    let config = "docker/images.yaml";
    workspace.edit(config, "  cuda:\n", &format!("  cuda:\n    locks: [{cuda}]\n"));
    workspace.edit(config, "  cpu:\n", &format!("  cpu:\n    locks: [{cpu}]\n"));
    workspace
}

fn requirements(cuda: &str, cpu: &str) -> Workspace {
    let workspace = project("cuda.txt", "cpu.txt");
    workspace.write("cuda.txt", cuda);
    workspace.write("cpu.txt", cpu);
    workspace
}

fn check(workspace: &Workspace) -> Run {
    workspace.run(&["check", "--json"])
}

#[track_caller]
fn messages(workspace: &Workspace) -> Vec<String> {
    let findings = check(workspace).json()["findings"].as_array().unwrap().clone();
    findings.iter().map(|finding| finding["message"].as_str().unwrap().to_owned()).collect()
}

fn may_differ(workspace: &Workspace, pattern: &str) {
    workspace.edit("docker/images.yaml", "may-differ: [", &format!("may-differ: [\"{pattern}\", "));
}

#[test]
fn drift_names_the_package_both_versions_and_both_lines() {
    let workspace = requirements("six==1.17.0\nNumPy==2.4.0\n", "numpy==1.26.4\nsix==1.17\n");
    check(&workspace).fails_with(&[
        "error: cpu: numpy is 1.26.4 (cpu.txt:1) here, and 2.4.0 (cuda.txt:2) in cuda",
        "1 finding",
    ]);
    may_differ(&workspace, "NumPy");
    assert_eq!(messages(&workspace), [""; 0]);
}

#[test]
fn hashes_markers_comments_options_and_crlf_are_ordinary() {
    let compiled = "\u{feff}# made by a tool\r\n--index-url https://example.org/simple\r\n-e .\r\n\
        ./libs/own\r\nTyping_Extensions[a]==4.12.2 ; python_version >= \"3.8\" \\\r\n    \
        --hash=sha256:aa \\\r\n    --hash=sha256:bb\r\n    # via torch\r\n\
        colorama==0.4.6 ; sys_platform == 'win32'\r\n";
    let plain = "colorama==0.4.0\ntyping.extensions == 4.12.2  # note\n";
    assert_eq!(messages(&requirements(compiled, plain)), [""; 0]);
    assert_eq!(
        messages(&requirements(compiled, &plain.replace("4.12", "4.13"))),
        ["typing-extensions is 4.13.2 (cpu.txt:2) here, and 4.12.2 (cuda.txt:5) in cuda"]
    );
}

#[test]
fn each_line_without_a_pin_is_reported_as_that() {
    let open = "numpy>=2\nscipy\npandas==2.*\ngit+https://me:secret@example.org/a/tool.git@main\n";
    let expected = ["1: numpy", "2: scipy", "3: pandas", "4: tool"]
        .map(|start| format!("cuda.txt:{start} is not pinned, so it cannot be compared"));
    let workspace = requirements(open, "numpy==2.4.0\n");
    assert_eq!(messages(&workspace), expected);
    check(&workspace).fails_with(&["4 findings"]);
}

#[test]
fn included_files_constraints_commits_and_wheels_pin_too() {
    let commit =
        |digit: &str| format!("tool @ git+https://example.org/tool@{}\n", digit.repeat(40));
    let cuda = format!("-r more/base.txt\n--constraint=more/limits.txt\nscipy\n{}", commit("a"));
    let wheel = "https://example.org/scipy-1.14.0-cp312-cp312-linux_x86_64.whl#sha256=aa\n";
    let workspace = requirements(&cuda, &format!("numpy==1.26.4\n{wheel}{}", commit("b")));
    workspace.write("more/base.txt", "-r ../cuda.txt\nnumpy==2.4.0\n");
    workspace.write("more/limits.txt", "scipy==1.15.0\nunused==1\n");
    check(&workspace).fails_with(&[
        "2.4.0 (more/base.txt:2)",
        "scipy is 1.14.0 (cpu.txt:2) here, and 1.15.0 (more/limits.txt:1)",
        "tool is bbbb",
        "3 findings",
    ]);
}

#[test]
fn forks_by_python_version_are_compared_fork_by_fork() {
    let forks = "numpy==2.2.6 ; python_version < '3.11'\nnumpy==2.4.0 ; python_version >= '3.11'\n";
    assert_eq!(messages(&requirements(forks, forks)), [""; 0]);
    check(&requirements(forks, &forks.replace("2.2.6", "2.1.0"))).fails_with(&["2.1.0", "2.2.6"]);
    check(&requirements(forks, "numpy==2.4.0")).succeeds().logs(&["some versions of Python only"]);
    let apart = ["numpy==2.4.0; python_version=='3.12'", "numpy==1.26.4; python_version=='3.9'"];
    check(&requirements(apart[0], apart[1])).fails_with(&["numpy is 1.26.4"]);
}

#[test]
fn a_local_label_is_a_difference_that_can_be_excused_alone() {
    let workspace = requirements("torch==2.8.0+cu128", "torch==2.8.0+cpu");
    check(&workspace).fails_with(&["add \"torch+*\" to `may-differ`"]);
    may_differ(&workspace, "torch+*");
    check(&workspace).succeeds();
    workspace.write("cpu.txt", "torch==2.7.0+cpu");
    check(&workspace).fails_with(&["torch is 2.7.0+cpu"]);
}

#[test]
fn a_cpu_lock_holds_no_cuda_wheel() {
    let cuda = "nvidia_cublas_cu12==1 nvidia-cublas==1 nvidia-nvtx==1 torch==2.8.0+cu128 \
                cupy-cuda12x==1 onnxruntime-gpu==1 jax-cuda12-plugin==1 triton==3 tensorrt==10";
    let other = "nvidia-ml-py==1 barracuda==1 cufflinks==1 cudatext==1 tritonclient==2 \
                 torchvision==0.23.0+cpu nvidia-nccl-cu12==1;sys_platform=='win32'";
    let lines = |list: &str| list.replace(' ', "\n");
    let workspace = requirements(&lines(cuda), &lines(cuda));
    check(&workspace).fails_with(&[
        "cpu: a CPU variant locks the CUDA wheel nvidia-cublas-cu12 1 (cpu.txt:1)",
        "9 findings",
    ]);
    assert_eq!(messages(&requirements(&lines(cuda), &lines(other))), [""; 0]);
    let extras = lines("jax[cuda12]==1 tensorflow[and_cuda]==2 rembg[cli,gpu]==2 jax[cpu]==1");
    check(&requirements(&extras, &extras))
        .fails_with(&["asks for CUDA with jax[cuda12] 1 (cpu.txt:1)", "3 findings"]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let workspace = requirements("six==1", "six==2");
    let expected = workspace.run(&["check"]).fails_with(&["six"]).stderr;
    for bytes in ways_to_save("six==2\n") {
        workspace.write("cpu.txt", bytes);
        assert_eq!(workspace.run(&["check"]).stderr, expected);
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let workspace = requirements("six==1", "");
    for (bytes, cause) in [
        (&b"six==1 # caf\xe9"[..], "cpu.txt is not UTF-8 text"),
        (b"<<<<<<< HEAD\nsix==1\n", "cpu.txt:1: this is a merge conflict's marker"),
        (b"six==1\nnumpy=2.4\n", "cpu.txt:2: this line is not a requirement"),
        (b"[project]\nname = 'app'\n", "it is not a lock file"),
        (b"-r gone.txt\n", "cpu.txt:1: cannot read gone.txt"),
    ] {
        workspace.write("cpu.txt", bytes);
        check(&workspace).fails_with(&[cause, "1 finding"]);
    }
    workspace.write("cpu.txt", "# nothing\n");
    check(&workspace).succeeds().logs(&["cpu.txt locks no package"]);
}

const UV: &str = r#"version = 1
conflicts = [[{ package = "app", extra = "cpu" }, { package = "app", extra = "cu128" }]]

[[package]]
name = "app"
version = "0.1.0"
source = { virtual = "." }
dependencies = [{ name = "vision", extra = ["fast"] }]
optional-dependencies.cpu = [{ name = "torch", version = "2.8.0+cpu", source = { registry = "c" } }]
optional-dependencies.cu128 = [{ name = "torch", version = "2.8.0+cu128", source = { registry = "g" } }]
dev-dependencies.dev = [{ name = "nvidia-cublas-cu12" }]

[[package]]
name = "vision"
version = "1.0"
source = { registry = "p" }
optional-dependencies.fast = [
    { name = "numpy", version = "1.26.4", marker = "extra == 'extra-3-app-cpu'" },
    { name = "numpy", version = "2.4.0", marker = "extra != 'extra-3-app-cpu'" },
]

[[package]]
name = "numpy"
version = "1.26.4"

[[package]]
name = "numpy"
version = "2.4.0"

[[package]]
name = "torch"
version = "2.8.0+cpu"
source = { registry = "c" }

[[package]]
name = "torch"
version = "2.8.0+cu128"
source = { registry = "g" }
dependencies = [{ name = "nvidia-cublas-cu12", marker = "sys_platform == 'linux'" }]

[[package]]
name = "nvidia-cublas-cu12"
version = "12.8.4.1"
"#;

#[test]
fn one_uv_lock_gives_each_variant_its_own_fork() {
    let with_cpu = |keys: &str| {
        let workspace =
            project("{ file: uv.lock, extras: [cu128] }", &format!("{{ file: uv.lock, {keys} }}"));
        workspace.write("uv.lock", UV.replace('\n', "\r\n"));
        may_differ(&workspace, "torch+*");
        workspace
    };
    assert_eq!(
        messages(&with_cpu("extras: [cpu]")),
        ["numpy is 1.26.4 (uv.lock) here, and 2.4.0 (uv.lock) in cuda"]
    );
    for (keys, cause) in [
        ("extras: [cu128]", "CUDA wheel nvidia-cublas-cu12 12.8.4.1 (uv.lock)"),
        ("groups: [dev]", "CUDA wheel nvidia-cublas-cu12"),
        ("extras: [cpu, cu128]", "cpu and cu128 conflict"),
        ("extras: [gpu]", "`extras` can name: cpu, cu128"),
        ("extra: [cpu]", "unknown"),
    ] {
        check(&with_cpu(keys)).fails_with(&[cause]);
    }
}

#[test]
fn uvs_default_groups_count_unless_the_entry_turns_them_off() {
    let findings = |defaults: &str, keys: &str| {
        let entry = format!("{{ file: uv.lock, {keys} }}");
        let workspace = project(&entry, &entry);
        let groups = "dev-dependencies.none = []\ndev-dependencies.dev = [{ name = 'nvidia-cublas-cu12' }]\ndev-dependencies.on-gpu =";
        workspace.write("uv.lock", UV.replace("dev-dependencies.dev =", groups));
        workspace.write("pyproject.toml", format!("tool.uv.default-groups = {defaults}"));
        messages(&workspace).len()
    };
    assert_eq!(findings("['dev', 'On_GPU']", ""), 1);
    assert_eq!(findings("'all'", ""), 1);
    assert_eq!(findings("['dev']", ""), 0);
    assert_eq!(findings("'all'", "groups: [none]"), 1);
    assert_eq!(findings("'all'", "groups: []"), 0);
    assert_eq!(findings("'all'", "groups: [none], default-groups: false"), 0);
}

#[test]
fn a_cuda_variant_takes_a_cpu_build_only_where_its_entry_allows_it() {
    let findings = |keys: &str| {
        let workspace =
            project(&format!("{{ file: uv.lock, {keys} }}"), "{ file: uv.lock, extras: [cpu] }");
        workspace.write("uv.lock", UV);
        messages(&workspace)
    };
    assert_eq!(
        findings("extras: [cpu]"),
        ["a CUDA variant locks the CPU build of torch 2.8.0+cpu (uv.lock)"]
    );
    assert_eq!(findings("extras: [cpu], allow-builds: [torch]"), [""; 0]);
}

#[test]
fn a_pattern_is_not_called_idle_while_a_lock_is_unread() {
    let workspace =
        project("{ file: uv.lock, extras: [cu128] }", "{ file: uv.lock, extras: [cup] }");
    workspace.write("uv.lock", UV);
    may_differ(&workspace, "torch+*");
    assert_eq!(messages(&workspace), ["cannot use uv.lock: it has no extra `cup`"]);
}

#[test]
fn poetry_locks_of_either_age_follow_their_extras_and_groups() {
    let lock = |cublas: &str, tool: &str| {
        format!(
            "[[package]]\nname = 'NumPy'\nversion = '2.4.0'\n\n\
             [[package]]\nname = 'nvidia-cublas-cu12'\nversion = '12.8'\noptional = true\n{cublas}\n\n\
             [[package]]\nname = 'cupy'\nversion = '13'\n{tool}\n\n\
             [extras]\ngpu = ['nvidia-cublas-cu12']\n\n[metadata]\ncontent-hash = 'aa'\n"
        )
    };
    let new = lock("groups = ['main']\nmarkers = {main = 'extra == \"gpu\"'}", "groups = ['dev']");
    for text in [new, lock("", "category = 'dev'")] {
        for (keys, expected) in [
            ("", "numpy is 2.4.0 (poetry.lock) here"),
            (", extras: [gpu]", "CUDA wheel nvidia-cublas-cu12"),
            (", groups: [dev]", "CUDA wheel cupy"),
        ] {
            let workspace = project("cuda.txt", &format!("{{ file: poetry.lock{keys} }}"));
            workspace.write("cuda.txt", if keys.is_empty() { "numpy==2.3" } else { "numpy==2.4" });
            workspace.write("poetry.lock", &text);
            check(&workspace).fails_with(&[expected, "1 finding"]);
        }
    }
}

#[test]
fn a_pylock_file_follows_its_extras_and_default_groups() {
    let text = "lock-version = '1.0'\nextras = ['gpu']\ndefault-groups = ['default']\n\n\
        [[packages]]\nname = 'numpy'\nversion = '1.26.4'\nmarker = '\"default\" in dependency_groups'\n\n\
        [[packages]]\nname = 'app'\ndirectory = { path = '.' }\n\n\
        [[packages]]\nname = 'cupy'\nversion = '13'\nmarker = \"'gpu' in extras and os_name == 'posix'\"\n";
    for (keys, count) in [("", "1 finding"), (", extras: [gpu]", "2 findings")] {
        let workspace = project("cuda.txt", &format!("{{ file: pylock.cpu.toml{keys} }}"));
        workspace.write("cuda.txt", "numpy==2.4.0");
        workspace.write("pylock.cpu.toml", text);
        check(&workspace).fails_with(&["numpy is 1.26.4 (pylock.cpu.toml)", count]);
    }
}
