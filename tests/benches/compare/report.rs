//! The figures of a run: their medians, ranges and ratios.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// One metric of one subject, over the repeats.
#[derive(Debug, Serialize, Deserialize)]
pub struct Figure {
    pub workload: String,
    pub metric: String,
    pub subject: String,
    pub samples: Vec<f64>,
    pub median: f64,
    pub min: f64,
    pub max: f64,
    /// The median of this metric's first subject, divided by this one's.
    pub ratio: Option<f64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// For each workload: the machine, the programs and the options.
    pub settings: serde_json::Map<String, serde_json::Value>,
    pub figures: Vec<Figure>,
    /// Workloads that did not finish, and why.
    pub failures: Vec<(String, String)>,
}

/// The value below which this share of the sorted values lies.
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let rank = share * (sorted.len() - 1) as f64;
    let (low, high) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    low + (high - low) * rank.fract()
}

/// A figure to about three digits.
pub fn number(value: f64) -> String {
    match value.abs() {
        _ if value.fract() == 0.0 => format!("{value:.0}"),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

impl Report {
    /// Adds a sample.
    pub fn record(&mut self, workload: &str, metric: &str, subject: &str, value: f64) {
        let same_metric = |figure: &Figure| figure.workload == workload && figure.metric == metric;
        let known = self
            .figures
            .iter()
            .position(|figure| same_metric(figure) && figure.subject == subject);
        let index = known.unwrap_or_else(|| {
            let index = self
                .figures
                .iter()
                .rposition(same_metric)
                .map_or(self.figures.len(), |last| last + 1);
            let figure = Figure {
                workload: workload.into(),
                metric: metric.into(),
                subject: subject.into(),
                samples: Vec::new(),
                median: value,
                min: value,
                max: value,
                ratio: None,
            };
            self.figures.insert(index, figure);
            index
        });
        let figure = &mut self.figures[index];
        figure.samples.push(value);
        let mut sorted = figure.samples.clone();
        sorted.sort_by(f64::total_cmp);
        [figure.min, figure.median, figure.max] =
            [0.0, 0.5, 1.0].map(|share| quantile(&sorted, share));

        let mut group = self.figures.iter_mut().filter(|figure| same_metric(figure));
        let first = group.next().map_or(0.0, |figure| figure.median);
        for figure in group {
            figure.ratio = Some(first / figure.median).filter(|ratio| ratio.is_finite());
        }
    }

    /// The figures, a slice for each metric of each workload.
    pub fn metrics(&self) -> impl Iterator<Item = &[Figure]> {
        self.figures
            .chunk_by(|a, b| (&a.workload, &a.metric) == (&b.workload, &b.metric))
    }

    /// A Markdown table, lined up so that it reads on a terminal too.
    pub fn table(&self) -> String {
        let header = [
            "Workload",
            "Metric",
            "Subject",
            "Median",
            "Range",
            "First / this",
        ];
        let mut rows = vec![header.map(String::from), header.map(|_| "---".to_owned())];
        for figures in self.metrics() {
            for (index, figure) in figures.iter().enumerate() {
                let once = |text: &str| {
                    if index == 0 {
                        text.to_owned()
                    } else {
                        String::new()
                    }
                };
                let range = match figure.samples.len() {
                    1 => "one run".to_owned(),
                    _ => format!("{} to {}", number(figure.min), number(figure.max)),
                };
                let ratio = figure
                    .ratio
                    .map(|ratio| format!("{ratio:.2}x"))
                    .unwrap_or_default();
                rows.push([
                    once(&figure.workload),
                    once(&figure.metric),
                    figure.subject.clone(),
                    number(figure.median),
                    range,
                    ratio,
                ]);
            }
        }
        let mut table = String::new();
        for row in &rows {
            for (column, cell) in row.iter().enumerate() {
                let width = rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
                let _ = write!(table, "| {cell:width$} ");
            }
            table.push_str("|\n");
        }
        table
    }
}
