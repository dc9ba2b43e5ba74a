//! Keeps long computations from holding up renewals, which may share their only thread.

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

static AT_ONCE: Semaphore = Semaphore::const_new(2);

/// Runs `work` while another thread takes over this one's tasks.
pub(super) async fn aside<T>(work: impl FnOnce() -> T) -> T {
    // The simulation has one thread, and must keep to it.
    if Handle::current().runtime_flavor() != RuntimeFlavor::MultiThread {
        return work();
    }
    let _permit = AT_ONCE.acquire().await;
    tokio::task::block_in_place(work)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_meanwhile_on_a_single_worker() {
        let computing = tokio::spawn(aside(|| {
            let (ran, heard) = std::sync::mpsc::channel();
            tokio::spawn(async move { ran.send(()) });
            heard.recv_timeout(Duration::from_secs(30))
        }));
        assert_eq!(computing.await.unwrap(), Ok(()));
    }
}
