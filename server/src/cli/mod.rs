//! The command line.

mod access;
mod admin;
mod arguments;
pub mod bench;
mod catalog;
mod catalog_args;
mod exit;
mod iceberg_args;
mod lease;
mod list;
mod meta;
mod output;
mod paimon_args;
mod pin;
mod request;
mod run;
mod serve;
mod signals;
mod store;
pub mod target;
mod turn_args;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::runtime::Builder;

use exit::{Failure, Outcome};
use output::Output;

const AFTER_HELP: &str = "\
Examples:
  leasegate serve
  leasegate acquire tables/orders --ttl 1m
  leasegate run nightly-compaction --wait 10m -- ./compact.sh

Exit status: 0 yes, 1 no (busy, not held), 2 usage, 3 unavailable or outcome unknown.";

/// Leases with fencing tokens: writers take turns, and stale ones are refused
#[derive(Parser)]
#[command(name = "leasegate", version, after_help = AFTER_HELP, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    out: Output,
}

// One value is made in the life of the process.
#[allow(clippy::large_enum_variant)]
#[derive(clap::Subcommand)]
enum Command {
    Serve(serve::Serve),
    Acquire(lease::Acquire),
    Renew(lease::Renew),
    Check(lease::Check),
    Release(lease::Release),
    Revoke(lease::Revoke),
    List(list::List),
    Watch(watch::Watch),
    Run(run::Run),
    Meta(meta::Meta),
    Pin(pin::Pin),
    Catalog(catalog::Catalog),
    Bench(bench::Bench),
    Admin(admin::Admin),
    #[command(hide = true, subcommand)]
    RunHelper(run::Helper),
}

impl Command {
    async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Serve(command) => command.run().await.map(|()| exit::Exit::YES),
            Self::Acquire(command) => command.run(out).await,
            Self::Renew(command) => command.run(out).await,
            Self::Check(command) => command.run(out).await,
            Self::Release(command) => command.run(out).await,
            Self::Revoke(command) => command.run(out).await,
            Self::List(command) => command.run(out).await,
            Self::Watch(command) => command.run(out).await,
            Self::Run(command) => command.run().await,
            Self::Pin(command) => command.run(out).await,
            Self::Catalog(command) => command.run(out).await,
            Self::Meta(command) => command.run(out).await,
            Self::Bench(command) => command.run(out).await,
            Self::Admin(command) => command.run(out).await,
            Self::RunHelper(command) => command.run(),
        }
    }

    fn runtime(&self) -> Builder {
        match self {
            Self::Serve(_) | Self::Bench(_) => busy_runtime(),
            _ => Builder::new_current_thread(),
        }
    }
}

/// Works on half of the cores, unless `TOKIO_WORKER_THREADS` says otherwise. The rest are the
/// neighbours', and work that stays on fewer threads travels in fuller batches.
pub fn busy_runtime() -> Builder {
    let mut builder = Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        builder.worker_threads(cores.div_ceil(2));
    }
    builder
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let read = Cli::from_arg_matches(&arguments::read(Cli::command()));
    let Cli { command, out } = read.unwrap_or_else(|error| error.exit());
    let outcome = match command.runtime().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(command.run(out));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_timeout(std::time::Duration::from_secs(1));
            outcome
        }
        Err(error) => Err(Failure::unavailable(format!("cannot start: {error}"))),
    };
    let exit = outcome.unwrap_or_else(|failure| out.fail(&failure));
    if exit == exit::Exit::INTERRUPTED {
        signals::end_as_interrupted();
    }
    exit.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags_without_variable(command: &clap::Command) -> Vec<String> {
        let named = |arg: &clap::Arg| {
            arg.get_env()
                .is_some_and(|name| name.to_string_lossy().starts_with("LEASEGATE_"))
        };
        let flags = command
            .get_arguments()
            .filter(|arg| !arg.is_positional() && !named(arg));
        let own = flags.map(|arg| format!("{} {}", command.get_name(), arg.get_id()));
        own.chain(command.get_subcommands().flat_map(flags_without_variable))
            .collect()
    }

    #[test]
    fn every_flag_has_a_variable() {
        Cli::command().debug_assert();
        assert_eq!(flags_without_variable(&Cli::command()), [""; 0]);
    }
}
