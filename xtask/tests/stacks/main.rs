//! Programs on the popular GPU crates, in the images that `init`'s config gave. images.sh builds
//! those, and docs/large-check.md says how to run this.

#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use support::{Run, docker, tool_in};

fn folder() -> PathBuf {
    std::env::var_os("ARCHFIT_TEST_LARGE").expect("set it to the folder of images.sh").into()
}

fn models() -> String {
    format!("--volume={}:/models:ro", folder().join("models").display())
}

fn on_cpu(name: &str, arguments: &[&str]) -> String {
    let (program, tag) = (format!("stack-{name}"), format!("stack-{name}:latest"));
    let start = ["run", "--rm", "--pull=never", &models(), &tag, "exec", "--", &program];
    docker(&[&start, arguments].concat()).succeeds().stdout
}

fn simulated(name: &str, variant: &str, gpu: &str, arguments: &[&str]) -> Run {
    let mut tool = tool_in(&folder().join(name));
    tool.args(["simulate", variant, "--gpu", gpu, &models(), "--", "exec", "--"]);
    let run = Run::of(tool.arg(format!("stack-{name}")).args(arguments));
    println!("{name} on {gpu}: {}", run.stderr.lines().last().unwrap_or_default().trim());
    run.succeeds()
}

/// What it printed, with every launch computed.
fn executed(name: &str, variant: &str, gpu: &str, arguments: &[&str]) -> String {
    simulated(name, variant, gpu, arguments).logs(&["Simulated executed"]).stdout
}

fn numbers(text: &str) -> Vec<f32> {
    serde_json::from_str(text).unwrap()
}

#[test]
fn whisper_transcribes() {
    let job = ["/models/whisper.bin", "/models/speech.wav"];
    assert_eq!(on_cpu("whisper", &job), "The weather is nice today.\n");
    assert_eq!(executed("whisper", "cuda", "8.0", &job), "The weather is nice today.\n");
}

#[test]
fn llama_continues_a_text() {
    let job =
        ["/models/smol.gguf", "3", "Berlin is the capital of Germany. The capital of France is"];
    assert_eq!(on_cpu("llama", &job), " Paris. The\n");
    assert_eq!(executed("llama", "cuda", "8.0", &job), " Paris. The\n");
}

#[test]
fn ort_embeds_a_sentence() {
    let job =
        Vec::from_iter("/models/minilm.onnx /models/vocab.txt the cat sits on the mat".split(' '));
    let (cpu, gpu) =
        (numbers(&on_cpu("ort", &job)), numbers(&executed("ort", "with-ptx", "12.0", &job)));
    simulated("ort", "cuda", "8.6", &job).logs(&["Simulated checked"]);
    assert_eq!((cpu.len(), gpu.len()), (384, 384));
    let difference = cpu.iter().zip(&gpu).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    println!("largest difference: {difference:.1e}");
    assert!(difference < 1e-4 && cpu.iter().any(|value| value.abs() > 0.1));
}

#[test]
fn burn_multiplies_matrices() {
    let value = |index: usize| (index * 7 % 11) as f32 - 5.0;
    let cell = |at: usize| (0..64).map(|k| value(at / 48 * 64 + k) * value(k * 48 + at % 48)).sum();
    let product: Vec<f32> = (0..32 * 48).map(cell).collect();
    assert_eq!(numbers(&on_cpu("burn", &[])), product);
    assert_eq!(numbers(&executed("burn", "cuda", "8.6", &[])), product);
    assert_eq!(numbers(&executed("burn", "cuda-legacy", "7.0", &[])), product);
}

#[test]
fn tch_trains_a_network() {
    let output = on_cpu("tch", &[]);
    let loss = numbers(output.strip_prefix("Cpu\n").unwrap());
    assert!(loss[1] < loss[0] / 100.0, "{loss:?}");
    // libtorch's kernels are machine code, so its results there mean nothing.
    let run = simulated("tch", "cuda", "8.6", &[]).logs(&["Simulated checked"]);
    assert!(run.stdout.starts_with("Cuda(0)\n"), "{}", run.stdout);
}
