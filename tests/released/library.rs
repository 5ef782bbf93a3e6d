//! A program that follows docs/library.md, with a test for each row of its table.

use archfit::gpu::{self, Fit};
use archfit::gpu_code::GpuCode;
use archfit::inspect::{Inspection, Question, Verdict};
use archfit::pack::Pack;
use archfit::{Backend, Options, OptionsError, State};
use clap::Parser;

use crate::data;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,
}

/// The program's exit code, or the GPU that it would work on.
fn start(flags: &str, own_kernels_fail: bool) -> Result<Option<u32>, u8> {
    let words = format!("app --pack /no/such/pack {flags}");
    let mut decision = archfit::decide_with(&Arguments::parse_from(words.split(' ')).options);
    if own_kernels_fail {
        decision.fall_back(State::BadKernels, "a kernel gave a wrong result", "report it");
    }
    if let Some(refusal) = decision.refusal() {
        refusal.report();
        return Err(refusal.exit_code());
    }
    eprintln!("{}", decision.log_line());
    Ok(match decision.backend {
        Backend::Cuda => Some(decision.device.and_then(|gpu| gpu.ordinal).unwrap_or(0)),
        Backend::Cpu => None,
    })
}

#[test]
fn it_decides_at_start_up_with_the_gates_flags() {
    assert_eq!(start("--timeout 9", false), Ok(None));
    assert_eq!(start("--force cuda", false), Ok(Some(0)));
    assert_eq!(start("--require-gpu", false), Err(5));
}

#[test]
fn it_turns_to_the_cpu_when_its_own_kernels_fail() {
    assert_eq!(start("--force cuda", true), Ok(None));
    assert_eq!(start("--force cuda --require-gpu", true), Err(4));
}

#[test]
fn it_decides_with_the_variables() -> Result<(), OptionsError> {
    assert!(archfit::decide()?.log_line().starts_with("archfit: "));
    let good = archfit::check_variables([("ARCHFIT_MIN_FREE_MIB", "9"), ("HOME", "/")]);
    assert_eq!(good.unwrap().min_free_mib, 9);
    assert_eq!(archfit::check_variables([("ARCHFIT_FORCE", "gpu")]).unwrap_err().len(), 1);
    Ok(())
}

#[test]
fn it_can_be_stopped() {
    archfit::signals::exit_when_stopped();
    assert_eq!(archfit::signals::uninterrupted(|| "written"), "written");
}

#[test]
fn it_loads_a_kernel_and_asks_where_it_runs() -> anyhow::Result<()> {
    let mut options = Options::default();
    options.pack = data().join("packs/cuda");
    let kernel = Pack::open(&options.pack)?.kernel("block_match.fatbin")?;
    assert_eq!(GpuCode::scan(kernel.as_bytes()).archs().fit(gpu::lookup("RTX 3090")?), Fit::Yes);

    let mut inspection = Inspection::default();
    inspection.read(&options.pack)?;
    let question = Question::new(vec![gpu::identify("GTX 1080 Ti")?], None);
    assert_eq!(inspection.report(&question).generations[0].verdict, Verdict::No);
    Ok(())
}

#[test]
fn the_features_keep_their_names() {
    let manifest = include_str!("../../Cargo.toml");
    for feature in ["cuda", "opencv", "sources"] {
        assert!(manifest.contains(&format!("\n{feature} = [")), "{feature}");
    }
}

/// A program linked against an older library cannot parse an answer that holds any other.
#[test]
fn state_has_exactly_the_released_values() {
    use State::*;
    let released = [
        (Ready, "ready"),
        (CpuBuild, "cpu-build"),
        (NoGpu, "no-gpu"),
        (Hidden, "hidden"),
        (Busy, "busy"),
        (Inconclusive, "inconclusive"),
        (ArchMismatch, "arch-mismatch"),
        (DriverTooOld, "driver-too-old"),
        (DriverError, "driver-error"),
        (BadKernels, "bad-kernels"),
    ];
    for (state, name) in released {
        assert_eq!(serde_json::to_value(state).unwrap(), name);
    }
    // Serde's error lists every value that there is.
    let error = serde_json::from_value::<State>("?".into()).unwrap_err().to_string();
    let names = released.map(|(_, name)| format!("`{name}`")).join(", ");
    assert!(error.ends_with(&format!("expected one of {names}")), "{error}");
}
