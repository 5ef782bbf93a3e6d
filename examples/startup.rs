//! A program that decides once at start-up, and passes the decision down.

use archfit::{Backend, Decision, OptionsError};

fn main() -> Result<(), OptionsError> {
    let decision = archfit::decide()?;
    eprintln!("{}", decision.log_line());
    work(&decision);
    Ok(())
}

fn work(decision: &Decision) {
    match (decision.backend, &decision.device) {
        (Backend::Cuda, Some(gpu)) => println!("working on {}", gpu.name),
        (Backend::Cuda, None) => println!("working on the first GPU"),
        (Backend::Cpu, _) => println!("working on the CPU"),
    }
}
