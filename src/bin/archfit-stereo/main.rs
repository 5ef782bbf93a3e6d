//! Dense stereo matching: the workload that the images carry, which `archfit stereo` starts.
//!
//! It is written as any program that adopts archfit would be: it decides once, and hands the
//! decision down. Both backends give the same disparities.

mod batch;
mod cpu;
mod encoded;
#[cfg_attr(not(feature = "cuda"), path = "no_gpu.rs")]
mod gpu;
mod gpu_error;
mod input;
mod output;
mod pair;
mod plan;
mod settings;
mod trial;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use archfit::text::printable;
use archfit::{Backend, Decision, Options, State};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

use batch::{Batch, Event};
use gpu::Kernels;
use gpu_error::GpuError;
use plan::{Plan, Request};
use settings::Settings;

/// Compute a disparity map from a rectified pair, on the decided backend
#[derive(Parser)]
#[command(name = "archfit-stereo", bin_name = "archfit stereo", version)]
struct Args {
    #[command(flatten)]
    request: Option<Request>,

    /// Match a small made-up pair on the decided backend, check the result, and write nothing
    #[arg(long, conflicts_with = "Request", required_unless_present = "Request")]
    self_test: bool,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten, next_help_heading = "Backend")]
    options: Options,
}

fn main() -> ExitCode {
    archfit::signals::exit_when_stopped();
    ExitCode::from(run(&Args::parse()).unwrap_or_else(|error| {
        log(format_args!("error: {error:#}"));
        1
    }))
}

fn run(Args { request, settings, options, .. }: &Args) -> Result<u8> {
    let plan = request.as_ref().map(|request| Plan::new(request, *settings)).transpose()?;
    let mut decision = archfit::decide_with(options);
    // The GPU is tried before the decision is logged, so that the one line is true.
    let mut kernels = None;
    if decision.backend == Backend::Cuda {
        match load_and_try(&decision, options, *settings) {
            Ok(loaded) => kernels = Some(loaded),
            Err(error) if decision.forced => bail!(
                "the backend is forced to cuda, but {error}; leave out --force and ARCHFIT_FORCE"
            ),
            Err(error) if plan.is_none() => bail!("the self-test failed: {error}"),
            Err(error) => fall_back(&mut decision, &error),
        }
    }
    if let Some(refusal) = decision.refusal() {
        refusal.report();
        return Ok(refusal.exit_code());
    }
    log(decision.log_line());
    let Some(plan) = plan else { return trial::check_cpu(*settings).map(|()| 0) };
    let gpu = kernels.as_ref();
    work(&Batch { settings: *settings, gpu, require_gpu: decision.gpu_required }, &plan)
}

fn load_and_try(
    decision: &Decision,
    options: &Options,
    settings: Settings,
) -> Result<Kernels, GpuError> {
    let kernels = Kernels::load(decision, &options.pack, settings)?;
    trial::run(&kernels, settings)?;
    Ok(kernels)
}

fn fall_back(decision: &mut Decision, error: &GpuError) {
    let state = match error {
        GpuError::Pack(_) => State::BadKernels,
        _ if error.is_out_of_memory() => State::Busy,
        _ => State::DriverError,
    };
    let gpu = decision.device.as_ref().map_or("the GPU", |gpu| &gpu.name);
    let cause = format!("the stereo kernels failed their trial on {gpu} ({error})");
    decision.fall_back(state, &cause, error.fix());
}

fn work(batch: &Batch, plan: &Plan) -> Result<u8> {
    let total = plan.job_count();
    let bar = if total > 1 { ProgressBar::new(total as u64) } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} pairs, {eta} left")?);
    let (mut failed, mut printed) = (0, Ok(()));
    let result = batch.run(plan, &mut |event| {
        bar.inc((!matches!(event, Event::Redoing { .. })).into());
        bar.suspend(|| match event {
            Event::Redoing { left } => log(format_args!(
                "archfit: warning: the GPU is out of memory for {}, so that pair is redone on the CPU",
                left.display()
            )),
            Event::Written { output, backend, percent_with_depth: percent } => {
                let line = format!("{}: {percent:.1}% has depth ({backend})", output.display());
                match writeln!(io::stdout(), "{}", printable(&line)) {
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => printed = Err(error),
                    _ => {}
                }
            }
            Event::Failed(error) => {
                failed += 1;
                log(format_args!("error: {error:#}"));
            }
        });
    });
    bar.finish_and_clear();
    result?;
    printed?;
    if failed > 0 && total > 1 {
        bail!("{failed} of {total} pairs failed; {} written", total - failed);
    }
    Ok((failed > 0).into())
}

fn log(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}
