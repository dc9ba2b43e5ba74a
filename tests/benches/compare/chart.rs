//! Draws a report's comparisons with the peers as SVG.

use std::fmt::Write;

use crate::report::{Figure, Report, number};

/// The workloads whose first metric is drawn, with their titles.
const PANELS: [(&str, &str); 8] = [
    (
        "cycles",
        "Acquire and release, each client its own resource",
    ),
    ("latency", "The same with one client (shorter is better)"),
    ("handoffs", "All clients on one resource"),
    ("shared", "All clients share one resource"),
    ("check", "Linearizable reads"),
    ("alters", "Metadata alters"),
    ("embedded", "Acquire and release on the embedded store"),
    ("three-members", "Acquire and release on three etcd members"),
];

const WIDTH: usize = 760;
const ROW: usize = 22;
const BARS_FROM: f64 = 260.0;
const BARS_WIDTH: f64 = 420.0;

fn text(content: &str) -> String {
    content.replace('&', "&amp;").replace('<', "&lt;")
}

pub fn draw(report: &Report) -> String {
    let (mut body, mut y) = (String::new(), 0);
    for (workload, title) in PANELS {
        let Some(figures) = report
            .metrics()
            .find(|figures| figures[0].workload == workload)
        else {
            continue;
        };
        y += ROW + 10;
        let metric = text(&figures[0].metric);
        let _ = writeln!(
            body,
            r#"<text x="16" y="{y}"><tspan font-weight="bold">{title}:</tspan> {metric}</text>"#
        );
        let longest = figures
            .iter()
            .map(|figure| figure.max)
            .fold(f64::MIN_POSITIVE, f64::max);
        for figure in figures {
            y += ROW;
            body += &bar(figure, y, BARS_WIDTH / longest);
        }
    }
    let (caption, height) = (y + ROW + 10, y + 2 * ROW + 4);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Leasegate and its peers</title>
<rect width="{WIDTH}" height="{height}" fill="#fff"/>
{body}<text x="16" y="{caption}" fill="#59636e">Bars are medians; lines run from the lowest repeat to the highest. Each panel has its own scale.</text>
</svg>
"##
    )
}

fn bar(figure: &Figure, y: usize, scale: f64) -> String {
    let colour = if figure.subject.starts_with("Leasegate") {
        "#2f81f7"
    } else {
        "#afb8c1"
    };
    let (subject, value) = (text(&figure.subject), number(figure.median));
    let (low, high) = (
        BARS_FROM + figure.min * scale,
        BARS_FROM + figure.max * scale,
    );
    let (name_x, value_x, width) = (BARS_FROM - 8.0, high + 6.0, figure.median * scale);
    let (top, middle) = (y - 13, y - 5);
    format!(
        r##"<text x="{name_x}" y="{y}" text-anchor="end">{subject}</text>
<rect x="{BARS_FROM}" y="{top}" width="{width:.1}" height="16" fill="{colour}"/>
<path d="M{low:.1} {middle}H{high:.1}" stroke="#1f2328"/>
<text x="{value_x:.1}" y="{y}">{value}</text>
"##
    )
}
