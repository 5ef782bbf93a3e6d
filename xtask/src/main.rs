use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    // Cargo passes the subcommand's own name first.
    let mut arguments = env::args_os().skip(1).peekable();
    arguments.next_if(|first| first == "archfit");
    archfit_xtask::run(arguments)
}
