use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};

use super::{announce, decide, log, print};
use crate::decision::ON_THE_CPU;
use crate::stereo::{self, Batch, Event, GpuError, GpuMatcher, Plan, Request, Settings};
use crate::{Backend, Decision, Options, State};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    request: Request,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten, next_help_heading = "Backend")]
    options: Options,
}

pub(super) fn run(Args { request, settings, options }: &Args) -> Result<u8> {
    let plan = Plan::new(request, *settings)?;
    let mut decision = decide(options);
    // The GPU is tried before the decision is logged, so that the one line is true.
    let start = |decision: &Decision, gpu: Option<&GpuMatcher>| match announce(decision, options) {
        Some(code) => Ok(code),
        None => work(&Batch { settings: *settings, gpu, require_gpu: options.require_gpu }, &plan),
    };
    if decision.backend == Backend::Cuda {
        let on_gpu = |gpu: &GpuMatcher| start(&decision, Some(gpu));
        match stereo::with_gpu(&decision, &options.pack, *settings, on_gpu) {
            Ok(result) => return result,
            Err(error) if decision.forced => {
                bail!(
                    "the backend is forced to cuda, but {error}; leave out --force and ARCHFIT_FORCE"
                )
            }
            Err(error) => fall_back(&mut decision, &error),
        }
    }
    start(&decision, None)
}

fn fall_back(decision: &mut Decision, error: &GpuError) {
    let (state, fix) = match error {
        GpuError::Pack(_) => (State::BadKernels, "pull the image again, or rebuild the pack"),
        _ if error.is_out_of_memory() => (State::Busy, "free some of the GPU's memory"),
        GpuError::Driver(_) => (State::DriverError, "report this with `archfit doctor --json`"),
    };
    let gpu = decision.device.take().map_or_else(|| "the GPU".to_owned(), |gpu| gpu.name);
    decision.reason =
        format!("the stereo kernels failed their trial on {gpu} ({error}){ON_THE_CPU}");
    decision.fix = Some(fix.to_owned());
    decision.state = state;
    decision.backend = Backend::Cpu;
    decision.warn = true;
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
                if let Err(error) = print(line) {
                    printed = Err(error);
                }
            }
            Event::Failed(error) => {
                failed += 1;
                log(format_args!("error: {error:#}"));
            }
        });
    });
    bar.finish_and_clear();
    result.and(printed)?;
    if failed > 0 && total > 1 {
        bail!("{failed} of {total} pairs failed; {} written", total - failed);
    }
    Ok((failed > 0).into())
}
