//! The `leasegate` program.

fn main() -> std::process::ExitCode {
    leasegate::cli::main()
}
