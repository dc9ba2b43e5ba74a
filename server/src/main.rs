//! The `leasegate` program.

/// The system's allocator takes a third of a busy sidecar's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    leasegate::cli::main()
}
