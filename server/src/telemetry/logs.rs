//! The log: one line for each event, with the id of its trace.

use std::fmt;

use opentelemetry::trace::TraceContextExt;
use tracing::{Event, Level, Metadata};
use tracing_subscriber::filter::{FilterExt, LevelFilter, filter_fn};
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent};
use tracing_subscriber::{EnvFilter, Layer, Registry};

use super::log_queue::LogQueue;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Reads a list of `LEVEL`, `TARGET` or `TARGET=LEVEL`. To the filter itself, a level that it does
/// not know is a target, and a list of such alone turns the whole log off.
pub fn parse_filter(text: &str) -> Result<String, String> {
    let level = |word: &str| {
        let word = word.trim().to_lowercase();
        let level = match &*word {
            "warning" | "warnings" => "warn",
            "err" | "errors" | "fatal" | "critical" => "error",
            "information" | "notice" => "info",
            "verbose" => "debug",
            "none" => "off",
            other => other,
        };
        let known = !level.is_empty() && level.parse::<LevelFilter>().is_ok();
        known.then(|| level.to_owned())
    };
    let (mut directives, mut is_meant) = (Vec::new(), false);
    for directive in text
        .trim()
        .trim_matches(['"', '\''])
        .split(',')
        .map(str::trim)
    {
        let spelt = match directive.rsplit_once('=') {
            Some((target, word)) => level(word).map(|level| format!("{}={level}", target.trim())),
            None => level(directive),
        };
        is_meant |=
            spelt.is_some() || directive.starts_with("leasegate") || directive.contains('[');
        directives.push(spelt.unwrap_or_else(|| directive.into()));
    }
    if !is_meant {
        return Err("write a level: off, error, warn, info, debug or trace".into());
    }
    Ok(directives.join(","))
}

pub fn layer(
    filter: &str,
    format: Format,
    queue: LogQueue,
) -> Result<impl Layer<Registry> + Send + Sync + use<>, String> {
    let wanted = EnvFilter::try_new(filter).map_err(|error| format!("--log: {error}"))?;
    // Spans are left to the exporter, so that without one they cost nothing. Libraries' debug
    // output is left out because it can hold headers, and so tokens.
    let allowed = |site: &Metadata<'_>| {
        !site.is_span() && (super::is_ours(site) || *site.level() <= Level::INFO)
    };
    Ok(tracing_subscriber::fmt::layer()
        .with_writer(move || queue.clone())
        .with_ansi(false)
        .event_format(format)
        .with_filter(filter_fn(allowed).and(wanted)))
}

impl FormatEvent<Registry, DefaultFields> for Format {
    fn format_event(
        &self,
        context: &FmtContext<'_, Registry, DefaultFields>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let trace = opentelemetry::Context::map_current(|current| {
            let span = current.span();
            let ids = span.span_context();
            ids.is_valid().then(|| ids.trace_id())
        });
        let (plain, mut line) = (tracing_subscriber::fmt::format(), String::new());
        match self {
            Self::Text => {
                plain.format_event(context, Writer::new(&mut line), event)?;
                out.write_str(&one_line(line.trim_end()))?;
                if let Some(trace) = trace {
                    write!(out, " trace_id={trace}")?;
                }
                writeln!(out)
            }
            Self::Json => {
                let json = plain
                    .json()
                    .flatten_event(true)
                    .with_current_span(false)
                    .with_span_list(false);
                json.format_event(context, Writer::new(&mut line), event)?;
                match (trace, line.trim_end().strip_suffix('}')) {
                    (Some(trace), Some(open)) => writeln!(out, r#"{open},"trace_id":"{trace}"}}"#),
                    _ => out.write_str(&line),
                }
            }
        }
    }
}

/// A name with a line break in it must not pass for a line of the log.
fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for each in text.chars() {
        match each.is_control() {
            true => line.extend(each.escape_default()),
            false => line.push(each),
        }
    }
    line
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_level_is_known_by_its_usual_names_and_a_typo_is_refused() {
        for (text, read) in [
            ("WARNING\r", "warn"),
            (
                "info, leasegate::store = Verbose",
                "info,leasegate::store=debug",
            ),
            ("leasegate::audit", "leasegate::audit"),
        ] {
            assert_eq!(super::parse_filter(text).as_deref(), Ok(read));
        }
        for text in ["wran", "", "leasgate"] {
            assert!(super::parse_filter(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_name_cannot_start_a_line() {
        assert_eq!(super::one_line("a\nWARN é\x1b[2J"), "a\\nWARN é\\u{1b}[2J");
    }
}
