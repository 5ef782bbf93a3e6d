//! The bundle's program. It runs the same checks on this machine's driver and on a simulated copy
//! of the machine, each in child processes, and prints where they differ.
#![allow(unsafe_code)]

mod checks;
mod observe;
mod outcome;
mod programs;

use std::env;
use std::error::Error;
use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::host::{branch_with, variable};
use checks::Check;
use observe::Driver;
use outcome::Outcome;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Tells a child what to do: `describe`, or the index of the first check to run.
const TASK: &str = "ARCHFIT_COMPARE_TASK";
const DIFFERENT: c_int = 1;
const NOT_COMPARED: c_int = 2;

/// One of the two drivers.
enum Side {
    Machine,
    /// With the variables that describe the machine.
    Simulator(Vec<(&'static str, std::ffi::OsString)>),
}

#[derive(Default)]
struct Totals {
    same: usize,
    different: usize,
    /// Code that both refuse, such as a pack for other GPUs.
    refused: usize,
}

/// The linker makes this the program's `main`.
#[unsafe(no_mangle)]
extern "C" fn archfit_sim_compare(argument_count: c_int) -> c_int {
    let outcome = match variable(TASK) {
        Some(task) => child(&task).map(|()| 0),
        None if argument_count > 1 => {
            Err("it takes no arguments; CUDA_VISIBLE_DEVICES chooses the GPU".into())
        }
        None => compare(),
    };
    outcome.unwrap_or_else(|error| {
        let prefix = if variable(TASK).is_some() { "" } else { "nothing was compared: " };
        eprintln!("{prefix}{error}");
        NOT_COMPARED
    })
}

fn bundle() -> Result<PathBuf> {
    Ok(env::current_exe()?.parent().ok_or("the program has no folder")?.to_owned())
}

fn child(task: &str) -> Result<()> {
    let driver = Driver::open()?;
    if task == "describe" {
        let (is_simulated, version, gpu) =
            driver.describe().map_err(|code| format!("error {}", code.number()))?;
        println!("{is_simulated}\n{version}\n{gpu}");
    } else {
        driver.observe(checks::all(&bundle()?)?.get(task.parse()?..).unwrap_or_default());
    }
    Ok(())
}

fn compare() -> Result<c_int> {
    let bundle = bundle()?;
    let checks =
        checks::all(&bundle).map_err(|error| format!("the bundle is not whole: {error}"))?;
    let simulator = copy_of_machine(&bundle)?;
    let mut totals = Totals::default();
    for variant in checks::variants(&bundle)? {
        let [machine, simulated] = [&Side::Machine, &simulator].map(|side| side.smoke(&variant));
        let ((code, said), (simulated_code, _)) = (machine?, simulated?);
        let variant_name = variant.file_name().unwrap_or_default().display();
        let name = format!("{variant_name}'s `archfit smoke`");
        println!("{name}: {said}");
        let outcomes = [code, simulated_code].map(Outcome::Exit);
        totals.add(&name, outcomes[0].difference(&outcomes[1], 0), code != Some(0));
        let name = format!("{variant_name}'s runtime API");
        programs::compare(&name, &variant.join("runtime"), &simulator, &mut totals)?;
    }
    programs::compare("the driver API", &bundle.join("driver"), &simulator, &mut totals)?;
    let (on_machine, on_simulator) = (Side::Machine.observe(&checks)?, simulator.observe(&checks)?);
    for (check, (machine, simulated)) in checks.iter().zip(on_machine.iter().zip(&on_simulator)) {
        let is_refused = !check.should_fail && matches!(machine, Outcome::Error(_));
        totals.add(&check.name, machine.difference(simulated, check.tolerance), is_refused);
    }
    let Totals { same, different, refused } = totals;
    println!(
        "{same} checks agree, {different} differ, and {refused} did not run because both drivers refuse them"
    );
    Ok(if different > 0 {
        DIFFERENT
    } else if same == 0 {
        NOT_COMPARED
    } else {
        0
    })
}

/// Says what this machine has, and returns a simulator of the same.
fn copy_of_machine(bundle: &Path) -> Result<Side> {
    let output = Side::Machine.command(&env::current_exe()?).env(TASK, "describe").output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let [is_simulated, version, gpu] = Vec::from_iter(text.lines())[..] else {
        let cause = String::from_utf8_lossy(&output.stderr);
        return Err(format!("this machine has no GPU that can be used ({})", cause.trim()).into());
    };
    let version: u32 = version.parse()?;
    let [name, capability, ..] = Vec::from_iter(gpu.split(':'))[..] else { return Err(gpu.into()) };
    println!(
        "{name}, capability {capability}, with a driver for CUDA {}.{}",
        version / 1000,
        version % 1000 / 10
    );
    if is_simulated == "true" {
        println!(
            "This machine's driver is itself simulated, so nothing below was launched on a real GPU."
        );
    }
    let kept = checks::variants(bundle)?.into_iter().map(|variant| variant.join("ptx"));
    Ok(Side::Simulator(vec![
        ("LD_LIBRARY_PATH", bundle.join("simulator").into()),
        ("LD_AUDIT", bundle.join("simulator/stand-ins/redirect.so").into()),
        ("ARCHFIT_SIM_DRIVER", format!("{}.00", branch_with(version)).into()),
        ("ARCHFIT_SIM_GPUS", gpu.into()),
        ("ARCHFIT_SIM_PTX", env::join_paths(kept)?),
    ]))
}

impl Side {
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.stdin(Stdio::null());
        match self {
            Self::Simulator(variables) => command.env_clear().envs(variables.iter().cloned()),
            // The gate would take any GPU, and the checks take the first.
            Self::Machine => {
                let visible = env::var("CUDA_VISIBLE_DEVICES").unwrap_or("0".to_owned());
                command.env("CUDA_VISIBLE_DEVICES", visible.split(',').next().unwrap_or_default())
            }
        };
        command
    }

    /// The gate's exit code, and the first line that it printed.
    fn smoke(&self, variant: &Path) -> Result<(Option<i32>, String)> {
        let gate = variant.join("archfit");
        let output =
            self.command(&gate).arg("smoke").env("ARCHFIT_PACK", variant.join("pack")).output();
        let output = output.map_err(|error| format!("cannot run {}: {error}", gate.display()))?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok((output.status.code(), text.lines().next().unwrap_or_default().to_owned()))
    }

    /// A child stops after a fault, so the next one takes over from there.
    fn observe(&self, checks: &[Check]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        while outcomes.len() < checks.len() {
            let first = outcomes.len();
            let output =
                self.command(&env::current_exe()?).env(TASK, first.to_string()).output()?;
            outcomes
                .extend(String::from_utf8_lossy(&output.stdout).lines().filter_map(Outcome::parse));
            if !output.status.success() || outcomes.len() == first {
                outcomes.push(Outcome::Died(output.status.to_string()));
            }
        }
        Ok(outcomes)
    }
}

impl Totals {
    fn add(&mut self, name: &str, difference: Option<String>, is_refused: bool) {
        match difference {
            Some(difference) => {
                println!("differs: {name}: {difference}");
                self.different += 1;
            }
            None if is_refused => self.refused += 1,
            None => self.same += 1,
        }
    }
}
