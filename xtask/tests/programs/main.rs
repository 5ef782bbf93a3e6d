//! Unmodified llama.cpp, onnxruntime and PyTorch, in containers, on simulated GPUs. images.sh builds
//! their images, and docs/large-check.md says how to run this.

#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};
use support::{Run, Workspace};

const PROMPT: &str = "Berlin is the capital of Germany. The capital of France is";
const LLAMA: &str = "llama-completion -m /model.gguf -n 3 --temp 0 -no-cnv --no-warmup -c 256 -t 1 \
                     --no-display-prompt -fit off -ngl 3 -p PROMPT";

/// `line` is a command and an image's tag, then the rest of the arguments.
fn run(line: &str) -> Run {
    let mut words = Vec::from_iter(line.split(' ').map(|word| word.replace("PROMPT", PROMPT)));
    words[1].insert_str(0, "archfit-large:");
    let run = Run::of(Workspace::empty().tool().args(words));
    let findings = run.stderr.lines().filter(|it| {
        ["error: ", "warning: ", "   Simulated"].iter().any(|start| it.starts_with(start))
    });
    println!("{line}: exit {}\n{}", run.code, Vec::from_iter(findings).join("\n"));
    run
}

/// The capability, the result and the program of each run.
fn rows(run: &Run) -> Value {
    let report = run.json();
    let rows = report["images"][0]["run"]["gpus"].as_array().unwrap().iter();
    rows.map(|row| json!([row["capability"], row["result"], row["program"]])).collect()
}

#[test]
fn llama_cpp() {
    let on_cpu = run(&format!("simulate llama -- {LLAMA}")).succeeds().stdout;
    assert_eq!(on_cpu.trim(), "Paris. The");
    for gpu in ["8.0", "9.0"] {
        let run = run(&format!("simulate llama --gpu {gpu} -- {LLAMA}"));
        assert_eq!(run.succeeds().logs(&["Simulated executed"]).stdout, on_cpu);
    }
    for (host, words) in [("7.5", "no kernel image"), ("8.0 --driver 550", "unsupported toolchain")]
    {
        assert_ne!(run(&format!("simulate llama --gpu {host} -- {LLAMA}")).logs(&[words]).code, 0);
    }
    let verified = run(&format!("verify llama=80 --json -- {LLAMA}")).succeeds();
    assert_eq!(
        rows(&verified),
        json!([
            ["8.0", "passed", "executed"],
            ["8.6", "passed", "checked"],
            ["8.9", "passed", "checked"]
        ])
    );
}

#[test]
fn onnxruntime() {
    let job = "-- python /jobs/embed.py";
    let verified = run(&format!("verify onnxruntime=120 --json {job}")).succeeds();
    assert_eq!(rows(&verified), json!([["12.0", "passed", "executed"]]));
    print!("{}", run(&format!("simulate onnxruntime --gpu 12.0 {job}")).succeeds().stdout);
    run(&format!("simulate onnxruntime --gpu 5.2 {job}")).fails_with(&["error 209"]);
    run(&format!("verify onnxruntime=120 -e LD_LIBRARY_PATH= {job}"))
        .fails_with(&["it exited 0 without launching a kernel"]);
}

#[test]
fn pytorch_on_cuda_12() {
    let job = |flags: &str, jobs: &str| {
        run(&format!("simulate torch-2.8 {flags} -- python /jobs/pytorch.py {jobs}"))
    };
    job("--gpu 6.1", "add").fails_with(&["no kernel image"]);
    job("--gpu 8.6", "add train gpt2 compile_at_run_time").succeeds().logs(&["Simulated checked"]);
    job("--gpu 8.6", "convolve").logs(&["inconclusive: it calls cudnn"]);
    job("--gpu 8.6 --smoke-timeout 30", "wait_for_a_result")
        .fails_with(&["inconclusive: it had not finished"]);
    let cupy = "simulate torch-2.8 --gpu 8.6 -- python -c __import__('cupy').ones(8)";
    run(cupy).logs(&["inconclusive", "has a static CUDA runtime"]);

    // An empty folder hides NVRTC's.
    let empty = tempfile::tempdir().unwrap();
    let without_nvrtc = &format!(
        "--gpu 8.6 -v {}:/opt/site-packages/nvidia/cuda_nvrtc/lib",
        empty.path().display()
    );
    job(without_nvrtc, "archs").succeeds();
    job(without_nvrtc, "compile_at_run_time").fails_with(&["libnvrtc.so.12"]);
}

#[test]
fn pytorch_on_cuda_13() {
    let job = |flags: &str, job: &str| {
        run(&format!("simulate torch-2.16 {flags} -- python /jobs/pytorch.py {job}"))
    };
    job("--gpu 7.0", "add").fails_with(&["no kernel image"]);
    job("--gpu 8.6 --driver 570", "add").fails_with(&["driver on your system is too old"]);
    let verified = run("verify torch-2.16=86 --json -- python /jobs/pytorch.py add").succeeds();
    assert_eq!(rows(&verified)[0], json!(["8.6", "passed", "checked"]));
}

#[test]
fn the_arch_list_is_the_one_that_pytorch_reports() {
    let flags = run("simulate torch-2.8 -- python /jobs/pytorch.py archs").succeeds().stdout;
    // PyTorch's own words are the claim, and `verify` prints both lists in one spelling.
    let claim = flags.trim().replace(' ', ",");
    let report = run(&format!("verify torch-2.8={claim} --json --waive *cupy*=another_package"))
        .succeeds()
        .json();
    assert_eq!(report["images"][0]["covers"], report["images"][0]["claim"]);
}
