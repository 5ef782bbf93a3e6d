//! Images on a base: one from a registry on loopback, and one from a Dockerfile.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::support::{Run, Workspace, docker, test_tool};

struct Registry {
    process: Child,
    address: String,
}

impl Registry {
    fn start() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut crane = Command::new(test_tool("bin/crane"));
        let process = crane
            .args(["registry", "serve", "--address", &address])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let registry = Self { process, address };
        assert!((0..300).any(|_| {
            TcpStream::connect(&registry.address)
                .inspect_err(|_| sleep(Duration::from_millis(50)))
                .is_ok()
        }));
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A tiny distribution in `rootfs/`: this machine's shell and glibc, with a merged /usr.
fn write_distribution(workspace: &Workspace, dockerfile_tail: &str) {
    let linked = Run::of(Command::new("ldd").arg("/bin/sh")).stdout;
    let linked: Vec<&Path> =
        linked.split_whitespace().filter(|word| word.starts_with('/')).map(Path::new).collect();
    let folder = linked.iter().find(|path| path.ends_with("libc.so.6")).unwrap().parent().unwrap();
    let glibc =
        ["libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"].map(|name| folder.join(name));
    let copy = |from: &Path, to: &str| {
        fs::create_dir_all(workspace.path(to)).unwrap();
        fs::copy(from, workspace.path(to).join(from.file_name().unwrap())).unwrap();
    };
    for library in glibc.iter().map(|path| &**path).chain(linked) {
        copy(
            library,
            if library.ends_with("ld-linux-x86-64.so.2") {
                "rootfs/usr/lib64"
            } else {
                "rootfs/usr/lib/x86_64-linux-gnu"
            },
        );
    }
    copy(Path::new("/bin/sh"), "rootfs/usr/bin");
    for name in ["bin", "lib", "lib64"] {
        std::os::unix::fs::symlink(
            format!("usr/{name}"),
            workspace.path(&format!("rootfs/{name}")),
        )
        .unwrap();
    }
    workspace.write("rootfs/etc/passwd", "root:x:0:0::/:/bin/sh\nweb:x:1001:1001::/tmp:/bin/sh\n");
    workspace.write(
        "Dockerfile",
        format!("FROM scratch\nCOPY rootfs /\nENV PATH=/bin GREETING=hello\nWORKDIR /app\n{dockerfile_tail}"),
    );
}

const PROGRAM: &str =
    "image:\n  command: [sh, /lib/app.sh]\n  files: [{ from: app.sh, to: /lib/app.sh }]";

fn publish_and_run(workspace: &Workspace, registry: &Registry) {
    let repository = format!("--repository={}/{}", registry.address, workspace.repository);
    workspace.write("app.sh", "echo \"$GREETING from $ARCHFIT_BACKEND in $PWD\"; : > \"$HOME/x\"");
    workspace.run(&["images", &repository]).succeeds();
    workspace.run(&["publish", "--allow-dirty", &repository]).succeeds();
    let tag = format!("{}/{}:1.0.0-cuda", registry.address, workspace.repository);
    Run::of(Command::new(test_tool("bin/crane")).args(["validate", "--remote", &tag])).succeeds();
    assert_eq!(
        docker(&["run", "--rm", "--pull=always", &tag]).succeeds().stdout,
        "hello from cpu in /app\n"
    );
    let report =
        workspace.run(&["inspect", &format!("docker://{tag}"), "--json"]).succeeds().json();
    assert_eq!(report["files"][0]["path"], "/usr/share/archfit/probe.fatbin");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_base_from_a_registry_is_pinned_and_goes_through_to_publishing() {
    let (registry, workspace) = (Registry::start(), Workspace::gate_only(PROGRAM));
    let base = format!("{}/{}-base:1", registry.address, workspace.repository);
    let push = |tail: &str| {
        let _ = fs::remove_dir_all(workspace.path("rootfs"));
        write_distribution(&workspace, tail);
        docker(&["build", "--tag", &base, workspace.path("").to_str().unwrap()]).succeeds();
        docker(&["push", &base]).succeeds();
    };
    push("");
    workspace.write("app.sh", "");
    workspace.edit("docker/images.yaml", "variants:", &format!("base: {base}\nvariants:"));
    workspace.run(&["check"]).fails_with(&["it is for the base no image"]);
    workspace.run(&["lock"]).succeeds();
    push("ENV GREETING=moved");
    publish_and_run(&workspace, &registry);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_dockerfile_base_is_audited_for_what_it_brings_and_goes_through_to_publishing() {
    let workspace = Workspace::gate_only(&format!("base: {{ dockerfile: Dockerfile }}\n{PROGRAM}"));
    workspace.write("app.sh", "");
    workspace.write(".dockerignore", "target");
    write_distribution(&workspace, "ENV NVIDIA_REQUIRE_CUDA=cuda>=13.0\nUSER web");
    workspace.run(&["images", "cuda"]).fails_with(&[
        "NVIDIA_REQUIRE_CUDA: null",
        "the base runs as web (UID 1001)",
        "2 findings",
    ]);
    workspace.edit(
        "docker/images.yaml",
        "image:\n",
        "image:\n  user: 1001\n  env: { NVIDIA_REQUIRE_CUDA: null }\n",
    );
    publish_and_run(&workspace, &Registry::start());
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_program_on_top_of_a_base_must_find_its_libraries_and_one_of_the_bases_own_need_not() {
    // Every distribution links `ls` to a library beyond glibc, such as libselinux.
    let workspace = Workspace::gate_only(
        "base: { dockerfile: Dockerfile }\nimage: { files: [{ from: rootfs/usr/bin/ls, to: /opt/ls }] }",
    );
    write_distribution(&workspace, "");
    fs::copy("/bin/ls", workspace.path("rootfs/usr/bin/ls")).unwrap();
    let run = workspace.run(&["images", "cpu"]).fails_with(&["cpu: /opt/ls needs lib"]);
    assert!(!run.stderr.contains("/usr/bin/ls needs"), "{}", run.stderr);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_dockerfile_base_takes_a_stage_and_arguments() {
    let workspace = Workspace::gate_only(
        "base: { dockerfile: Dockerfile, target: runtime, args: { TORCH: cu126, WORKERS: 4 } }",
    );
    workspace.write(".dockerignore", "target");
    write_distribution(
        &workspace,
        "ARG TORCH=cpu\nARG WORKERS\nENV USES=$TORCH/$WORKERS\nFROM runtime\nENV USES=last",
    );
    workspace.edit("Dockerfile", "FROM scratch", "FROM scratch AS runtime");
    workspace.run(&["images", "cpu", "--no-smoke"]).succeeds();
    assert_eq!(crate::image(&workspace, "cpu").config.config.variables()["USES"], "cu126/4");
    workspace.edit("docker/images.yaml", "TORCH:", "TORC:");
    workspace.run(&["images", "cpu"]).fails_with(&["Dockerfile has no build argument TORC"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_base_keeps_its_forward_compatibility() {
    let workspace = Workspace::gate_only("base: { dockerfile: Dockerfile }");
    workspace.write(".dockerignore", "target");
    write_distribution(&workspace, "");
    // As nvidia/cuda has it, with the real library.
    fs::create_dir_all(workspace.path("rootfs/usr/local/cuda-13.2/compat")).unwrap();
    std::os::unix::fs::symlink("cuda-13.2", workspace.path("rootfs/usr/local/cuda")).unwrap();
    let real = test_tool("cuda-compat/libcuda.so.1").canonicalize().unwrap();
    let copy = workspace.path("rootfs/usr/local/cuda/compat").join(real.file_name().unwrap());
    fs::copy(&real, copy).unwrap();
    let run = workspace.run(&["images", "cuda-legacy", "--json"]).succeeds();
    assert_eq!(run.json()["findings"], serde_json::json!([]));
    let image = crate::image(&workspace, "cuda-legacy");
    assert_eq!(
        image.config.config.variables()["LD_LIBRARY_PATH"],
        "/usr/local/nvidia/lib64:/usr/local/nvidia/lib:/usr/lib/wsl/lib"
    );
    assert_eq!(archfit_xtask::conventions::labelled_catalog(&image).unwrap().other_code, []);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn bases_that_install_different_versions_fail() {
    let workspace = Workspace::gate_only("base: { dockerfile: Dockerfile }");
    workspace.write(".dockerignore", "target");
    write_distribution(
        &workspace,
        "ARG ARCHFIT_VARIANT\nCOPY $ARCHFIT_VARIANT /site/a.dist-info/METADATA",
    );
    workspace.write("cuda", "Name: numpy\nVersion: 2.4.0\n");
    workspace.write("cpu", "Name: numpy\nVersion: 1.26.4\n");
    let images = || workspace.run(&["images", "cuda", "cpu", "--no-smoke"]);
    images().fails_with(&["error: the python package numpy is 2.4.0 in cuda; 1.26.4 in cpu"]);
    workspace.edit("docker/images.yaml", "may-differ: [", "may-differ: [numpy, ");
    assert!(!images().succeeds().stderr.contains("numpy"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn without_a_smoke_command_the_images_own_must_load() {
    let workspace =
        Workspace::gate_only("base: { dockerfile: Dockerfile }\nimage: { command: [/usr/bin/ls] }");
    workspace.write(".dockerignore", "target");
    write_distribution(&workspace, "");
    fs::copy("/bin/ls", workspace.path("rootfs/usr/bin/ls")).unwrap();
    workspace
        .run(&["images", "cpu"])
        .fails_with(&["/usr/bin/ls cannot start, because the image has no lib"]);
    workspace.edit("docker/images.yaml", "/usr/bin/ls", "/bin/sh");
    workspace.run(&["images", "cpu"]).succeeds();
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_base_must_bring_what_a_crate_needs_at_run_time_and_the_config_leaves_out() {
    let workspace =
        Workspace::gate_only("base: { dockerfile: Dockerfile }\ncargo: { package: app }");
    workspace.write(".dockerignore", "target");
    write_distribution(&workspace, "");
    workspace.write_app("cubecl-cuda = { path = 'crates/cubecl-cuda', optional = true }");
    workspace.edit(
        "docker/images.yaml",
        "  cuda:\n",
        "  cuda:\n    cargo: { features: [cubecl-cuda] }\n",
    );
    workspace.write_crate("cubecl-cuda", "1.0.0", "");
    workspace.lock_crates();
    let images = || workspace.run(&["images", "cuda", "--no-smoke"]);
    workspace.write("rootfs/usr/lib/libnvrtc.so.13", "");
    images()
        .fails_with(&["CUDA's headers, and the base lacks that", "to: /usr/local/cuda/include"]);
    workspace.write("rootfs/usr/local/cuda/include/cuda_runtime.h", "");
    assert!(!images().logs(&["Auditing cuda"]).stderr.contains("cubecl-cuda compiles"));
}
