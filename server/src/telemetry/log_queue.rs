//! Takes log lines to stderr on a thread of their own, so that a stalled reader stalls no renewal.
//!
//! `tracing-appender` would bound the lines but not their bytes.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::metrics::METRICS;

const MAX_LINES: usize = 4096;
const MAX_BYTES: usize = 4 << 20;
/// A stalled reader may delay the exit by this much.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// Each write is one line. A line that does not fit is dropped, and counted.
#[derive(Clone)]
pub struct LogQueue {
    lines: SyncSender<Box<[u8]>>,
    unwritten: Arc<Unwritten>,
}

#[derive(Default)]
struct Unwritten {
    bytes: Mutex<usize>,
    shrank: Condvar,
}

impl Unwritten {
    fn bytes(&self) -> std::sync::MutexGuard<'_, usize> {
        self.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_out(&self, lines: Receiver<Box<[u8]>>) {
        for line in lines {
            // With stderr closed, there is nobody to tell.
            let _ = io::stderr().write_all(&line);
            *self.bytes() -= line.len();
            self.shrank.notify_all();
        }
    }
}

impl LogQueue {
    pub fn start() -> io::Result<Self> {
        let (lines, queued) = sync_channel(MAX_LINES);
        let unwritten = Arc::<Unwritten>::default();
        let shared = unwritten.clone();
        let thread = std::thread::Builder::new().name("log".into());
        thread.spawn(move || shared.write_out(queued))?;
        Ok(Self { lines, unwritten })
    }

    /// Waits, for a limited time, until every line has been written.
    pub fn drain(&self) {
        let (bytes, shrank) = (self.unwritten.bytes(), &self.unwritten.shrank);
        drop(shrank.wait_timeout_while(bytes, FLUSH_LIMIT, |bytes| *bytes > 0));
    }
}

impl Write for LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut bytes = self.unwritten.bytes();
        if *bytes < MAX_BYTES && self.lines.try_send(line.into()).is_ok() {
            *bytes += line.len();
        } else {
            METRICS.dropped_log_lines.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
