//! Printing: answers on stdout as text or JSON, everything else on stderr.

use std::io::{self, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::exit::{Exit, Failure};

/// The `--json` flag, and the way to stdout.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// Print JSON, one object a line
    #[arg(long, global = true, display_order = 900, env = "LEASEGATE_JSON")]
    pub json: bool,
}

impl Output {
    /// Prints one answer in the chosen form. Users' text in `text` must have been through [`escape`] or `{:?}`.
    ///
    /// Returns false if the reader has gone, as `head` does: a command with more to print stops
    /// there, and one with an answer still exits with it.
    pub fn print(self, text: &str, json: &Value) -> Result<bool, Failure> {
        if self.json {
            line(&json_line(json))
        } else {
            line(text)
        }
    }

    /// Reports a failure on stderr and, with `--json`, on stdout too.
    pub fn fail(self, failure: &Failure) -> Exit {
        note(&failure.message);
        if self.json {
            let error = json!({"error": failure.kind, "message": failure.message});
            // The cause is on stderr already.
            let _ = line(&json_line(&error));
        }
        failure.exit
    }
}

/// Writes a line to stdout. Returns false if the reader has gone.
pub fn line(text: &str) -> Result<bool, Failure> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::new(
            Exit::UNAVAILABLE,
            "unknown",
            format!("cannot write the answer: {error}"),
        )),
    }
}

/// Tells the user something on stderr, escaped. Unlike `eprintln!`, it survives a closed stream.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(format!("leasegate: {}\n", escape(text)).as_bytes());
}

/// Whether a character could drive a terminal, start a line or reorder the text around it.
fn disturbs(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes users' text safe to show. Pipes get the same, since they often end at a terminal.
pub fn escape(text: &str) -> String {
    replace_disturbing(text, |c| c.escape_default().to_string())
}

/// JSON itself escapes only the controls below the space.
fn json_line(value: &Value) -> String {
    replace_disturbing(&value.to_string(), |c| format!("\\u{:04x}", u32::from(c)))
}

fn replace_disturbing(text: &str, with: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if disturbs(c) {
            safe.push_str(&with(c))
        } else {
            safe.push(c)
        }
    }
    safe
}

/// A duration to the millisecond, in the form that the flags accept.
pub fn span(duration: Duration) -> String {
    humantime::format_duration(Duration::from_millis(millis(duration))).to_string()
}

/// A duration for a JSON field whose name ends in `_ms`.
pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// A moment in RFC 3339. `None` also for one that the format cannot hold.
pub fn timestamp(time: Option<SystemTime>) -> Option<String> {
    let year_10000 = UNIX_EPOCH + Duration::from_secs(253_402_300_800);
    let time = time.filter(|time| (UNIX_EPOCH..year_10000).contains(time))?;
    Some(humantime::format_rfc3339_millis(time).to_string())
}

/// Lines up rows of users' text under a header.
pub fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> String {
    let rows: Vec<[String; N]> = std::iter::once(header.map(str::to_owned))
        .chain(
            rows.iter()
                .map(|row| row.each_ref().map(|cell| escape(cell))),
        )
        .collect();
    // One very long name must not push every other row off the screen.
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.filter(|width| *width <= 60).max().unwrap_or(0)
    });
    let lines = rows.iter().map(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\n\u{9b}\u{202e}é表";

    #[test]
    fn text_keeps_letters_and_loses_its_power_over_terminals() {
        assert_eq!(escape(HOSTILE), r"a\u{1b}[2J\n\u{9b}\u{202e}é表");
    }

    #[test]
    fn json_is_safe_to_show_and_still_exact() {
        let line = json_line(&json!(HOSTILE));
        assert!(!line.contains(disturbs), "{line:?}");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), HOSTILE);
    }

    #[test]
    fn columns_line_up_except_after_a_very_long_cell() {
        let long = "x".repeat(100);
        let rows = [["abc".into(), "1".into()], [long.clone(), "2".into()]];
        assert_eq!(
            table(["A", "B"], &rows),
            format!("A    B\nabc  1\n{long}  2")
        );
    }
}
