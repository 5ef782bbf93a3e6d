fn main() -> std::process::ExitCode {
    archfit::cli::main()
}
