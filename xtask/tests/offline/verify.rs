//! `verify` on a family of Python images. They have no glibc, so nothing is launched.

use archfit_xtask::oci::Node;
use serde_json::{Value, json};

use crate::support::foreign::{Foreign, NEW_GPUS, OLD_GPUS, SITE, fatbin, library};
use crate::support::{Run, Workspace};

const FAMILY: [&str; 3] = ["cuda=75,80,90,100,120", "legacy=50,60,70,75,80,90", "cpu=cpu"];

fn cuda() -> Foreign {
    Foreign::python().wheel("kernels", "1.0").kernels("kernels/_C.so", NEW_GPUS)
}

fn legacy() -> Foreign {
    cuda().kernels("kernels/_C.so", OLD_GPUS)
}

/// The sound family, with one image replaced or added.
fn family(name: &str, image: Foreign) -> Workspace {
    let workspace = Workspace::empty();
    let all = [("cuda", cuda()), ("legacy", legacy()), ("cpu", Foreign::python()), (name, image)];
    all.into_iter().for_each(|(name, image)| image.write(&workspace, name));
    workspace
}

fn run(workspace: &Workspace, arguments: &[&str]) -> Run {
    workspace.run_without_engine(&[&["verify"], arguments].concat())
}

fn verify(workspace: &Workspace, flags: &[&str]) -> Run {
    run(workspace, &[&FAMILY[..], &["--json"], flags].concat())
}

#[test]
fn a_sound_family_passes_and_gets_its_table() {
    let workspace = family("cuda", cuda());
    let text = run(&workspace, &FAMILY)
        .succeeds()
        .logs(&["cuda: no kernel was launched: it has no glibc"]);
    insta::assert_snapshot!(text.stdout);

    let report = verify(&workspace, &[]).succeeds().json();
    let image = &report["images"][0];
    assert_eq!(
        (&image["evidence"], &image["launch"]["result"]),
        (&json!("inspected"), &json!("skipped"))
    );
    assert_eq!(report["unserved"][0], "3.7");
    let only = json!([{"manager": "python", "name": "kernels", "images": ["cuda", "legacy"]}]);
    assert_eq!(report["packages"]["only_in_some"], only);
    verify(&workspace, &["--require-gpu"]).fails_with(&["error: cuda: no kernel was launched"]);
}

#[test]
fn a_tag_that_lacks_a_new_gpu_names_the_file_and_a_waiver_excuses_it() {
    let workspace = family("cuda", cuda().kernels("extra/_ops.so", OLD_GPUS));
    let failed = verify(&workspace, &[]).fails_with(&[
        &format!("cuda: {SITE}/extra/_ops.so has no code for 10.0"),
        "claim only 75,80,90;",
        "--waive '_ops.so=REASON'",
        "1 finding",
    ]);
    assert_eq!(failed.json()["findings"][0]["file"], format!("{SITE}/extra/_ops.so"));
    let hopper_only =
        |report: Value| report["unserved"].as_array().unwrap().contains(&json!("12.0"));
    assert!(hopper_only(failed.json()));

    let waived = verify(&workspace, &["--waive", "_ops*=unused = on Blackwell"]);
    assert!(!hopper_only(waived.succeeds().logs(&["waived: unused = on Blackwell"]).json()));
    run(&workspace, &["cuda=120+PTX", "--waive=_ops*=why"])
        .fails_with(&["_C.so has no code for newer GPUs"]);
}

#[test]
fn a_cuda_build_in_the_cpu_image_and_a_cpu_build_in_the_cuda_image_fail() {
    verify(&family("cpu", cuda().wheel("nvidia_cublas_cu12", "12.8")), &[]).fails_with(&[
        &format!("cpu: a CPU image holds GPU code in {SITE}/kernels/_C.so"),
        "the CUDA wheels nvidia-cublas-cu12",
    ]);
    verify(&family("cuda", Foreign::python()), &[])
        .fails_with(&["cuda: it is claimed for GPUs, and no GPU code"]);
}

#[test]
fn packages_that_drift_are_named_unless_they_may_differ() {
    let workspace =
        family("legacy", legacy().wheel("numpy", "1.26.4").wheel("Typing_Extensions", "4.12.2.0"));
    verify(&workspace, &["--may-differ=conda:*"]).fails_with(&[
        "the python package numpy is 2.4.0 in cuda, cpu; 1.26.4 in legacy",
        "1 finding",
    ]);
    let report = verify(&workspace, &["--may-differ", "NumP?"]).succeeds().json();
    assert_eq!(report["packages"]["differing"][0]["excused"], true);
}

#[test]
fn conda_and_dpkg_are_read_and_what_is_not_installed_is_left_out() {
    let with = |version: &str, build: &str| {
        let status = format!(
            "Package: libc6\nStatus: install ok installed\nVersion: 1:{version}\nDescription: x\n Version: 0\n\n\
             Package: gone\nStatus: deinstall ok config-files\nVersion: {version}\n"
        );
        let record = |name: &str, version: &str| {
            json!({"name": name, "version": version, "build": build}).to_string()
        };
        Foreign::python()
            .file("/var/lib/dpkg/status", status)
            .file("/var/lib/dpkg/status.d/tzdata", format!("Package: tzdata\nVersion: {version}\n"))
            .file("/opt/conda/conda-meta/zlib.json", record("zlib", version))
            .file("/opt/conda/conda-meta/libblas.json", record("libblas", "3.9"))
            .wheel_in("/app", "targeted", version)
            .wheel_in(&format!("{SITE}/setuptools/_vendor"), "vendored", version)
            .wheel_in("/root/.cache/uv/archive-v0/abc", "cached", version)
            .wheel_in("/opt/conda/pkgs/old/site-packages", "unlinked", version)
            .file("/opt/conda/pkgs/old/info/index.json", "{}")
    };
    let workspace = Workspace::empty();
    with("1", "mkl").write(&workspace, "a");
    with("2", "blis").file("/lib/apk/db/installed", "P:musl").write(&workspace, "b");
    let failed = run(&workspace, &["a", "b", "--json"]).fails_with(&[
        "warning: the conda package libblas is 3.9 mkl in a; 3.9 blis in b",
        "warning: b: the packages in /lib/apk/db/installed were not read",
    ]);
    let differing = failed.json()["packages"]["differing"].as_array().unwrap().clone();
    let names: Vec<&str> = differing.iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["targeted", "zlib", "libc6", "tzdata"]);
    run(&workspace, &["a", "b", "--may-differ=dpkg:*"]).fails_with(&["2 findings"]);
}

#[test]
fn a_second_environment_with_another_version_is_a_difference() {
    let shadowed = Foreign::python().wheel_in("/home/app/.local/site-packages", "numpy", "1.26.4");
    verify(&family("cpu", shadowed), &[])
        .fails_with(&["1.26.4 (/home/app/.local/site-packages/numpy"]);
}

#[test]
fn the_uid_is_read_from_the_accounts_and_must_agree() {
    let workspace = family("cuda", cuda().account(1001));
    verify(&workspace, &["--may-differ=*"])
        .fails_with(&["the UID is 1001 in cuda (`app` in /etc/passwd); 1000 in legacy"]);
    verify(&workspace, &["--may-differ=uid"]).succeeds();
    verify(&family("cuda", cuda().without("/etc/passwd")), &[])
        .fails_with(&["`app`, which /etc/passwd lacks"]);
}

#[test]
fn without_a_claim_it_reports_a_list_that_passes_as_one() {
    let workspace = family("both", cuda().kernels("extra/_ops.so", OLD_GPUS));
    let report = run(&workspace, &["legacy", "both", "cpu", "--json"]).succeeds().json();
    let covers = [0, 1, 2].map(|index| report["images"][index]["covers"].as_str().unwrap());
    assert_eq!(covers, ["50,60,70,75,80,86,89,90", "75,80,86,89,90", "cpu"]);
    run(&workspace, &[&format!("both={}", covers[1]), "cuda=sm_75 sm_120", "legacy=7.5;8.6"])
        .succeeds();
}

#[test]
fn the_table_names_no_driver_that_is_older_than_the_gpu() {
    let ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry add() {\nret;\n}\n";
    let workspace = family("old", Foreign::python().file("/app/add.ptx", ptx));
    let table = run(&workspace, &["old"]).succeeds().stdout;
    assert!(
        ["T4 | driver 450+ |", "5090 | driver 570+ |", "PTX | driver 575+ |"]
            .iter()
            .all(|row| table.contains(row)),
        "{table}"
    );
}

#[test]
fn a_file_that_was_not_read_makes_the_coverage_unknown_and_fails_a_claim() {
    let workspace = family("cuda", cuda().file("/opt/cut.whl", *b"PK\x03\x04 and no more"));
    run(&workspace, &["cuda"]).succeeds().logs(&["warning: cuda: /opt/cut.whl was not read"]);
    let expected = ["error: cuda: /opt/cut.whl was not read", "--waive 'cut.whl=REASON'"];
    let report = verify(&workspace, &[]).fails_with(&expected).json();
    assert_eq!(report["images"][0]["covers"], Value::Null);
    assert!(report["table"].as_str().unwrap().contains("RTX 5090 | unknown | no |"));
    let waived = verify(&workspace, &["--waive=cut.whl=test data"]).succeeds().json();
    assert!(!waived["table"].as_str().unwrap().contains("unknown"));
}

#[test]
fn a_requirement_that_refuses_a_supported_host_is_named() {
    let nvidias = "NVIDIA_REQUIRE_CUDA=cuda>=12.6 brand=tesla,driver>=470,driver<471";
    for (entries, warns) in [
        (&[nvidias][..], true),
        (&["CUDA_VERSION=12.6.3"], true),
        (&["NVIDIA_REQUIRE_ARCH=arch>=7.0"], true),
        (&["NVIDIA_REQUIRE_CUDA=cuda>=12.6 driver>=525,driver<600"], false),
        (&["NVIDIA_REQUIRE_CUDA=cuda>=12.0", "CUDA_VERSION=12.6.3"], false),
        (&[nvidias, "NVIDIA_DISABLE_REQUIRE=true"], false),
    ] {
        let workspace =
            family("legacy", entries.iter().fold(legacy(), |image, entry| image.env(entry)));
        let log = verify(&workspace, &[]).succeeds().stderr;
        assert_eq!(log.contains("refuse a 5.0 GPU with driver 525"), warns, "{entries:?}\n{log}");
    }
    verify(&family("cuda", cuda().env("NVIDIA_DRIVER_CAPABILITIES=utility")), &[])
        .fails_with(&["`compute`"]);
    for list in ["", "-1"] {
        verify(&family("cuda", cuda().env(&format!("CUDA_VISIBLE_DEVICES={list}"))), &[])
            .fails_with(&["hides every GPU"]);
    }
    verify(&family("cuda", cuda().env("CUDA_VISIBLE_DEVICES=0")), &[]).succeeds();
}

#[test]
fn a_driver_stub_counts_only_where_the_loader_finds_it() {
    let stub = "/usr/local/cuda/lib64/stubs/libcuda.so";
    let with_stub = cuda().file(stub, "a stub");
    verify(&family("cuda", with_stub.clone()), &[]).succeeds();
    let linked = with_stub.clone().node("/usr/lib/libcuda.so.1", Node::Symlink(stub.to_owned()));
    for image in [linked, with_stub.env("LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs")] {
        verify(&family("cuda", image), &[]).fails_with(&[stub, "can shadow the host's"]);
    }
}

#[test]
fn a_gpu_or_a_uid_that_the_last_release_had_may_not_be_lost() {
    let workspace = family("old", legacy().account(999));
    let previous = |first: &'static str| [first, "--previous=legacy", "--previous=cpu"];
    verify(&workspace, &previous("--previous=cuda")).succeeds();
    verify(&workspace, &previous("--previous=old")).fails_with(&[
        "cuda stops working on Maxwell 5.0 (GTX 750 Ti), ",
        "cuda needs driver 580 instead of 525 on Turing 7.5",
        "they need legacy",
        "cuda changes its UID from 999 to 1000",
    ]);
    let allowed = [&previous("--previous=old")[..], &["--allow-breaking"]].concat();
    verify(&workspace, &allowed).succeeds().logs(&["warning: cuda stops working"]);
    verify(&workspace, &["--previous=old"]).fails_with(&["3 images, and 1 --previous"]);
}

#[test]
fn an_argument_that_cannot_be_read_exits_1_with_json() {
    let workspace = family("a=b", cuda());
    run(&workspace, &["a=b", "a=b=75"]).fails_with(&["a=b is named twice"]);
    for (argument, cause) in [
        ("cuda=ampere", "\"ampere\" is not an arch"),
        ("cuda=", "it is empty"),
        ("cuda=57", "no known GPU has the capability 57"),
        ("cuda=75,12.8", "for one that is still to come, write sm_128"),
        ("./gone=cpu", "cannot read the image ./gone"),
    ] {
        assert_eq!(
            run(&workspace, &[argument, "--json"]).fails_with(&[cause]).json()["passed"],
            false
        );
    }
}

#[test]
fn a_packages_test_data_makes_no_gpu_image() {
    let image = Foreign::python()
        .kernels("jit/tests/data/add.fatbin", NEW_GPUS)
        .file(&format!("{SITE}/jit-1.dist-info/RECORD"), "jit/tests/data/add.fatbin,,");
    let workspace = family("jit", image.clone());
    run(&workspace, &["jit=cpu"]).succeeds();
    run(&workspace, &["jit=75"]).fails_with(&["no GPU code was found"]);
    verify(&family("legacy", image.kernels("kernels/_C.so", OLD_GPUS)), &[]).succeeds();
}

#[test]
fn code_in_an_installers_cache_counts_only_if_it_is_linked_into_place() {
    let (package, module) = ("/root/.cache/uv/archive-v0/abc", "kernels/_C.so");
    let cached = Foreign::python()
        .file(&format!("{package}/{module}"), fatbin(NEW_GPUS))
        .node("/root/.cache/uv/wheels-v5/kernels", Node::Symlink(package.to_owned()));
    let workspace = family("cached", cached.clone());
    run(&workspace, &["cached=75"]).fails_with(&["none of its GPU code is installed", package]);
    run(&workspace, &["cached", "--previous=cuda"]).fails_with(&["cached stops working on"]);
    run(&workspace, &["cached=cpu"]).fails_with(&["a CPU image holds GPU code"]);

    let link = Node::Symlink(format!("{package}/{module}"));
    verify(&family("cuda", cached.node(&format!("{SITE}/{module}"), link)), &[]).succeeds();
}

#[test]
fn nvidias_libraries_alone_prove_no_claim() {
    let base = Foreign::python().file("/usr/lib/libcurand.so.10", fatbin(NEW_GPUS));
    let workspace = family("cuda", base.clone());
    let message = "cuda: its only GPU code is in NVIDIA's own files, such as libcurand.so.10";
    verify(&workspace, &[]).fails_with(&[&format!("error: {message}")]);
    run(&workspace, &["cuda"]).succeeds().logs(&[&format!("warning: {message}")]);

    for own in [library(&["libcurand.so.10"], b""), fatbin(NEW_GPUS)] {
        verify(&family("cuda", base.clone().file("/app/libcustom.so", own)), &[]).succeeds();
    }
}

#[test]
fn code_that_links_a_cuda_library_which_the_image_lacks_fails() {
    let links = ["libcublas.so.13", "libcuda.so.1", "libmpi.so.40"];
    let image = cuda().file("/app/provider.so", library(&links, &fatbin(NEW_GPUS)));
    let with = |path: &str| family("cuda", image.clone().file(path, library(&[], b"")));
    for other in ["/usr/lib/libcublas.so.12", "/usr/local/cuda/lib64/stubs/libcublas.so.13"] {
        verify(&with(other), &[]).fails_with(&[
            "/app/provider.so cannot load, because the image has no libcublas.so.13\n",
        ]);
    }
    verify(&with(&format!("{SITE}/nvidia/cu13/lib/libcublas.so.13")), &[]).succeeds();
}

#[test]
fn two_distributions_that_install_one_module_fail_a_claim() {
    let image = cuda()
        .file(&format!("{SITE}/kernels/_core.so"), library(&[], b""))
        .file(&format!("{SITE}/k_gpu-1.dist-info/RECORD"), "kernels/_C.so,,\nkernels/_core.so,,")
        .file(&format!("{SITE}/k-1.dist-info/RECORD"), "kernels/_core.so,,");
    let workspace = family("cuda", image);
    verify(&workspace, &[]).fails_with(&["_core.so belongs to both k-1 and k_gpu-1", "1 finding"]);
    verify(&workspace, &["--waive=_core.so=the GPU build is installed last"]).succeeds();
}

#[test]
fn a_hint_advises_a_claim_that_passes() {
    let image = Foreign::python()
        .kernels("k/libk_cuda126.so", OLD_GPUS)
        .kernels("k/libk_cuda130.so", NEW_GPUS)
        .file(&format!("{SITE}/k-1.dist-info/RECORD"), "k/libk_cuda126.so,,\nk/libk_cuda130.so,,");
    let workspace = family("both", image);
    let failed = run(&workspace, &["both=75,120", "--waive=k/libk_cuda126.so=not loaded"])
        .fails_with(&["libk_cuda126.so has no code for 12.0", "matches no file"]);
    assert!(failed.stderr.contains("claim only 75;"), "{}", failed.stderr);
    run(&workspace, &["both=75"]).succeeds();
    let passed = run(&workspace, &["both=75,120", "--waive=*/k/libk_cuda126.so=not loaded"]);
    assert!(!passed.succeeds().stderr.contains("matches no file"));
}

#[test]
fn gpus_that_only_ptx_reaches_are_not_listed_as_compiled_for() {
    // Both modules have machine code for 75, and one has PTX for it.
    let modules = [fatbin(OLD_GPUS), fatbin("cuda13.5-suffixes")].concat();
    let workspace = family("ptx", Foreign::python().file("/app/kernels.so", modules));
    let report = run(&workspace, &["ptx", "--json"]).succeeds().json();
    assert_eq!(report["images"][0]["covers"], "50,60,70,75+PTX");
}

#[test]
fn an_explicit_platform_is_read_or_the_command_fails() {
    let workspace = family("arm", cuda().for_arm());
    let wrong = "cannot read the image cuda: it is for linux/amd64, and --platform is linux/arm64";
    run(&workspace, &["cuda=75", "--platform=linux/arm64"]).fails_with(&[wrong]);
    run(&workspace, &["arm=75", "--previous=cuda", "--platform=linux/arm64"]).fails_with(&[wrong]);
    workspace
        .run_without_engine(&["inspect", "cuda", "--platform=linux/arm64"])
        .fails_with(&[wrong]);
    insta::assert_snapshot!(
        run(&workspace, &["arm=90,110", "--platform=linux/arm64"]).succeeds().stdout
    );
}

#[test]
fn code_whose_targets_are_not_read_satisfies_no_claim() {
    let workspace = family("lto", Foreign::python().kernels("kernels/_C.so", "cuda13.0-lto"));
    run(&workspace, &["lto=75"]).fails_with(&["_C.so holds only LTO-IR or Tile IR"]);
}
