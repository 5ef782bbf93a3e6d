//! Whole programs, which are run on both sides: cases/driver.c, and each variant's cases/runtime.cu.
//!
//! On the machine the second uses NVIDIA's libcudart, and on the simulator the stand-in.

use std::os::unix::process::CommandExt;
use std::path::Path;

use super::observe::{SECONDS_PER_CHECK, alarm};
use super::outcome::Outcome;
use super::{Result, Side, Totals};

/// The case of runtime.cu that shows whether the GPU and its driver take the program at all.
const FIRST_LAUNCH: &str = "launches";

pub fn compare(name: &str, program: &Path, simulator: &Side, totals: &mut Totals) -> Result<()> {
    let Outcome::Printed(cases) = run(simulator, program, &[])? else {
        return Err(format!("{} does not start", program.display()).into());
    };
    for case in cases.lines() {
        let (machine, simulated) =
            (run(&Side::Machine, program, &[case])?, run(simulator, program, &[case])?);
        let has_launched = matches!(&machine, Outcome::Printed(text) if text.starts_with("0 "));
        let is_refused = case == FIRST_LAUNCH && !has_launched;
        totals.add(
            &format!("the case `{case}` of {name}"),
            machine.difference(&simulated, 0),
            is_refused,
        );
        if is_refused {
            break;
        }
    }
    Ok(())
}

fn run(side: &Side, program: &Path, arguments: &[&str]) -> Result<Outcome> {
    let mut command = side.command(program);
    // SAFETY: `alarm` may be called between a fork and an exec, and it outlasts the exec.
    unsafe {
        command.pre_exec(|| {
            alarm(SECONDS_PER_CHECK);
            Ok(())
        })
    };
    let output = command.args(arguments).output();
    let output = output.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
    if !output.status.success() {
        return Ok(Outcome::Died(output.status.to_string()));
    }
    Ok(Outcome::Printed(String::from_utf8_lossy(&output.stdout).trim().to_owned()))
}
