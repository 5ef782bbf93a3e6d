//! A program on the CUDA runtime API, in an image that something else built and on this machine.

use std::env;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use archfit_xtask::oci::{Layout, Node, archive};

use crate::support::foreign::Foreign;
use crate::support::{Run, Workspace, docker};
use crate::verify::with_glibc;

fn runtime(major: u32) -> PathBuf {
    let toolkits = env::var_os("ARCHFIT_TEST_TOOLKITS").expect("run this through `cargo xtask ci`");
    let libraries =
        env::split_paths(&toolkits).map(|it| it.join(format!("lib/libcudart.so.{major}")));
    libraries.into_iter().find(|library| library.exists()).unwrap()
}

/// Compiles `name` in the workspace, and returns an image that has it as /app/saxpy.
fn saxpy(workspace: &Workspace, name: &str, major: u32, options: &str) -> Foreign {
    let (runtime, program) = (runtime(major), workspace.path(name));
    let mut nvcc = Command::new(runtime.parent().unwrap().with_file_name("bin/nvcc"));
    nvcc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/images/saxpy.cu"))
        .args(options.split(' '));
    nvcc.args(["-Xcompiler=-static-libstdc++,-static-libgcc", "-Xlinker=--as-needed", "-ccbin"]);
    Run::of(nvcc.arg(env::var_os("ARCHFIT_TEST_CXX").unwrap()).arg("-o").arg(&program)).succeeds();
    let library = Node::program(runtime.canonicalize().unwrap());
    with_glibc()
        .without("_C.so")
        .node("/app/saxpy", Node::program(program))
        .node(&format!("/opt/lib/libcudart.so.{major}"), library)
}

/// One line for the result, and one for each GPU.
fn verified(workspace: &Workspace, arguments: &str) -> String {
    let run = workspace.run(&Vec::from_iter(
        ["verify", "--json", "--entrypoint=/app/saxpy"].into_iter().chain(arguments.split(' ')),
    ));
    let image = &run.json()["images"][0];
    let mut text = format!(
        "{arguments}: exit {}, {}, {}\n",
        run.code, image["run"]["result"], image["program"]
    );
    for row in image["run"]["gpus"].as_array().unwrap_or_else(|| panic!("{run:?}")) {
        writeln!(text, "    {} {}: {} {}", row["on"], row["driver"], row["result"], row["reason"])
            .unwrap();
    }
    text.replace('"', "")
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn verify_runs_the_command_on_each_set_of_code() {
    let workspace = Workspace::empty();
    let twelve = saxpy(&workspace, "twelve.bin", 12, "-arch=sm_86 -cudart=shared");
    twelve.clone().write(&workspace, "twelve");
    twelve.without("libcudart").write(&workspace, "no-runtime");
    saxpy(&workspace, "thirteen.bin", 13, "-arch=sm_86 -cudart=shared")
        .write(&workspace, "thirteen");
    saxpy(&workspace, "static.bin", 12, "-arch=sm_86").write(&workspace, "static");
    saxpy(&workspace, "sass.bin", 12, "-gencode=arch=compute_86,code=sm_86 -cudart=shared")
        .write(&workspace, "sass");
    let cases = [
        "twelve=86+PTX",
        "thirteen",
        "twelve=75,86",
        "twelve=75 -e UNCHECKED=1",
        "twelve=86 -e FALL_BACK=1 -e CUDA_VISIBLE_DEVICES=",
        "no-runtime=86",
        "static=86+PTX",
        "sass=86 -e UNCHECKED=1",
        "sass=86",
        "sass=86 -e WAIT=1 --smoke-timeout=10",
    ];
    insta::assert_snapshot!(String::from_iter(cases.map(|case| verified(&workspace, case))));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn simulate_runs_any_image_or_a_command_of_this_machine() {
    let workspace = Workspace::empty();
    saxpy(&workspace, "twelve", 12, "-arch=sm_86 -cudart=shared").write(&workspace, "layout");
    saxpy(&workspace, "thirteen", 13, "-arch=sm_86 -cudart=shared");
    let (tag, tar) = (format!("{}:cuda", workspace.repository), workspace.path("image.tar"));
    let layout = Layout::at(&workspace.path("layout")).image().unwrap();
    archive::write(&layout, std::slice::from_ref(&tag), std::fs::File::create(&tar).unwrap())
        .unwrap();
    docker(&["load", "--input", tar.to_str().unwrap()]).succeeds();
    // An engine on another machine has none of this one's files.
    workspace.write(
        "remote",
        "#!/bin/sh\ncase \"$*\" in *--mount*|*--volume=*) exit 125;; esac\nexec docker \"$@\"\n",
    );
    Run::of(Command::new("chmod").arg("+x").arg(workspace.path("remote"))).succeeds();

    let libraries =
        env::join_paths([12, 13].map(|major| runtime(major).with_file_name(""))).unwrap();
    let mut text = String::new();
    for line in [
        "--gpu 8.6 -- ./twelve",
        "--gpu 9.0 -- ./thirteen",
        "--gpu T4 -- ./twelve",
        "--gpu T4 -- env UNCHECKED=1 ./twelve",
        "--gpu 9.0 --driver 550 -- ./twelve",
        "--gpu 8.6 --driver 550 -- ./thirteen",
        "--gpu 12.0 --driver 550 -- ./twelve",
        "layout --engine=./remote --gpu 9.0 --entrypoint /app/saxpy",
        "TAG --engine=./remote --gpu T4 -e UNCHECKED=1 --entrypoint /app/saxpy",
    ] {
        let mut tool = workspace.tool();
        tool.arg("simulate")
            .args(line.replace("TAG", &tag).split(' '))
            .env("LD_LIBRARY_PATH", &libraries);
        let run = Run::of(tool.env("ARCHFIT_ENGINE", "no-such-engine"));
        let last =
            run.stderr.lines().rfind(|it| it.starts_with("error") || it.contains("Simulated "));
        writeln!(
            text,
            "{line}: exit {}\n    {}\n    {}",
            run.code,
            run.stdout.trim(),
            last.unwrap_or_default().trim()
        )
        .unwrap();
    }
    docker(&["rmi", &tag]).succeeds();
    insta::assert_snapshot!(text);
}
