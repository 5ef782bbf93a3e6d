//! One run of a user's command, and what it shows. What the simulator could not do is never a pass,
//! and never the program's fault.

use std::time::Duration;

use archfit::binary::gpu_libraries::is_nvidias;
use archfit::text::file_name;

use super::simulator::Report;
use crate::engine::Output;
use crate::image::program::Reach;

/// The simulator's answer to what it cannot do.
const NOT_SUPPORTED: u32 = 801;
const NEEDS_A_GPU: &str =
    "give it a command that does without that, or run it on a real GPU with --require-gpu";

pub struct Attempt {
    /// `None` if it was stopped at the deadline.
    pub output: Option<Output>,
    pub report: Report,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Judgement {
    /// With how far the program's GPU code got.
    Passed(Reach),
    /// It exited 0 without using the GPU that it was given.
    Idle,
    Inconclusive(Cause),
    Failed(Cause),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The same words on every GPU where the same thing happened.
    pub reason: String,
    pub hint: &'static str,
}

pub(super) fn cause(reason: impl Into<String>, hint: &'static str) -> Cause {
    Cause { reason: reason.into(), hint }
}

impl Attempt {
    /// On the CPU or a real GPU, where the exit code is all that there is to go by.
    pub fn judge_exit(&self) -> Judgement {
        match &self.output {
            Some(Output { code: Some(0), .. }) => Judgement::Passed(Reach::None),
            Some(_) => Judgement::Failed(cause("it failed", "its last lines may say why")),
            None => Judgement::Failed(cause(
                format!("it had not finished after {:?}", self.timeout),
                "give it a command that ends, or raise --smoke-timeout",
            )),
        }
    }

    /// On a simulated GPU.
    pub fn judge(&self) -> Judgement {
        if let Some(fault) = self.fault() {
            return Judgement::Failed(fault);
        }
        let report = &self.report;
        let exit = self.judge_exit();
        // No skipped kernel can take a library away.
        let lacks_library = |it: &Output| last_words(it).contains("cannot open shared object file");
        if !matches!(exit, Judgement::Passed(_)) && self.output.as_ref().is_some_and(lacks_library)
        {
            return exit;
        }
        if let Some(limit) = self.limit() {
            return Judgement::Inconclusive(limit);
        }
        match exit {
            Judgement::Passed(_) if !report.has_redirect => Judgement::Failed(no_redirect()),
            Judgement::Passed(_) if !report.has_used_gpu() => Judgement::Idle,
            Judgement::Passed(_) if report.skipped.is_empty() => Judgement::Passed(Reach::Executed),
            Judgement::Passed(_) => Judgement::Passed(Reach::Checked),
            _ if !report.skipped.is_empty() => Judgement::Inconclusive(self.after_skips()),
            _ if self.output.is_none() && report.has_used_gpu() => Judgement::Inconclusive(cause(
                format!(
                    "it was still at work after {:?}, since simulated kernels are slow",
                    self.timeout
                ),
                "give it a smaller job, or raise --smoke-timeout",
            )),
            failure => failure,
        }
    }

    /// What a real GPU would not have taken either, whatever the command exits with.
    pub fn fault(&self) -> Option<Cause> {
        if let Some(error) = self.report.refusal {
            let (meaning, hint) = match error {
                35 => (
                    " (the driver is too old for its CUDA runtime)",
                    "use an older toolkit, or promise a newer driver",
                ),
                209 => (
                    " (no kernel image is available)",
                    "build it for that GPU, or claim fewer GPUs",
                ),
                222 => (
                    " (its PTX is newer than the driver)",
                    "build machine code for that GPU, or promise a newer driver",
                ),
                _ => ("", "build it for that GPU, or claim fewer GPUs"),
            };
            return Some(cause(
                format!("the driver refused its code with error {error}{meaning}"),
                hint,
            ));
        }
        let mut launches = self.report.failed.iter();
        let launch =
            launches.find(|launch| launch.error != NOT_SUPPORTED && !launch.follows_skip)?;
        Some(cause(
            format!(
                "its kernel {} failed with error {}: {}",
                launch.kernel, launch.error, launch.reason
            ),
            "fix the kernel or its launch, and have the program check CUDA's errors",
        ))
    }

    /// What the simulator could not do for it.
    fn limit(&self) -> Option<Cause> {
        let Report { private_caller, failed, unserved, .. } = &self.report;
        if let Some(path) = private_caller {
            let name = file_name(path);
            return Some(if is_nvidias(name) {
                cause(format!("it calls {name}, which cannot be simulated"), NEEDS_A_GPU)
            } else {
                cause(
                    format!("{name} has a static CUDA runtime, which cannot be simulated"),
                    "link it with `-cudart shared`, or run it on a real GPU with --require-gpu",
                )
            });
        }
        if let Some(launch) = failed.iter().find(|launch| launch.error == NOT_SUPPORTED) {
            let reason =
                format!("its kernel {} cannot be simulated: {}", launch.kernel, launch.reason);
            return Some(cause(reason, NEEDS_A_GPU));
        }
        if !unserved.is_empty() {
            let calls = Vec::from_iter(unserved.iter().map(String::as_str)).join(", ");
            return Some(cause(
                format!("it calls {calls}, which cannot be simulated"),
                NEEDS_A_GPU,
            ));
        }
        (!failed.is_empty()).then(|| self.after_skips())
    }

    fn after_skips(&self) -> Cause {
        let what = match self.output {
            Some(_) => "it failed".to_owned(),
            None => format!("it had not finished after {:?}", self.timeout),
        };
        cause(
            format!(
                "{what}, perhaps only because its kernels are machine code, which is checked and then skipped"
            ),
            "give it a command that does not depend on its kernels' results, build it with PTX, or run it on a real GPU with --require-gpu",
        )
    }
}

pub fn no_redirect() -> Cause {
    cause(
        "the simulator's stand-ins could not be loaded",
        "the program must be linked against glibc, and keep LD_AUDIT in its environment",
    )
}

/// The exit code and the last lines.
pub(super) fn last_words(output: &Output) -> String {
    let lines: Vec<&str> = output.stdout.lines().chain(output.stderr.lines()).collect();
    let code = output.code.map_or("killed".to_owned(), |code| format!("exit {code}"));
    format!("{code}: {}", lines[lines.len().saturating_sub(10)..].join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word of `events` is one line of the report.
    fn judged(code: Option<i32>, stderr: &str, events: &str) -> String {
        let line = |word| match word {
            "ran" => r#"{"event":"executed","kernel":"k"}"#,
            "probe" => r#"{"event":"executed","kernel":"archfit_probe"}"#,
            "gemm" => r#"{"event":"computed","call":"cublasSgemm_v2"}"#,
            "skipped" => r#"{"event":"not-run","kernel":"k"}"#,
            "fault" => r#"{"event":"failed","kernel":"k","error":700,"reason":"overrun"}"#,
            "texture" => r#"{"event":"failed","kernel":"k","error":801,"reason":"tex"}"#,
            "refused" => r#"{"event":"refused","gpu":"7.5","error":209}"#,
            "static" => r#"{"event":"runtime-api","file":"/app/server"}"#,
            "fft" => r#"{"event":"runtime-api","file":"/lib/libcufft.so.11"}"#,
            "conv" => r#"{"event":"unserved","call":"cudnnConvolutionForward"}"#,
            _ => r#"{"event":"redirect"}"#,
        };
        let report =
            Report::read(String::from_iter(events.split_whitespace().map(line)).as_bytes())
                .unwrap();
        let output = code.map(|code| Output {
            code: Some(code),
            stdout: String::new(),
            stderr: stderr.to_owned(),
        });
        match (Attempt { output, report, timeout: Duration::from_secs(9) }).judge() {
            Judgement::Inconclusive(cause) => format!("inconclusive: {}", cause.reason),
            Judgement::Failed(cause) => format!("failed: {}", cause.reason),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn only_a_run_that_used_the_gpu_and_met_no_limit_passes() {
        let missing = "libnvrtc.so.12: cannot open shared object file";
        let cases = [
            (Some(0), "", "in ran"),
            (Some(0), "", "in gemm"),
            (Some(0), "", "in ran skipped"),
            (Some(0), "", "in probe"),
            (Some(0), "", "ran"),
            (Some(0), "", "in gemm refused"),
            (Some(0), "", "in ran fault"),
            (Some(0), "", "in skipped fault"),
            (Some(0), "", "in ran texture"),
            (Some(0), "", "in ran conv"),
            (Some(0), "", "in static"),
            (Some(1), "", "in skipped fft"),
            (Some(1), "", "in ran"),
            (Some(1), "", "in skipped"),
            (Some(1), "", "in skipped refused"),
            (Some(1), missing, "in skipped"),
            (None, "", "in"),
            (None, "", "in ran"),
            (None, "", "in skipped"),
        ];
        let row = |(code, stderr, events)| {
            format!("{code:?} {events} => {}\n", judged(code, stderr, events))
        };
        insta::assert_snapshot!(String::from_iter(cases.map(row)));
    }
}
