//! The figures of all rounds, the verdicts on the targets, and both as Markdown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Range;

use crate::contender::Contender;

/// One value a round.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut sorted = Vec::from_iter(values);
        sorted.sort_by(f64::total_cmp);
        Self(sorted)
    }
}

impl Samples {
    pub fn median(&self) -> f64 {
        (self.0[(self.0.len() - 1) / 2] + self.0[self.0.len() / 2]) / 2.0
    }

    pub fn least(&self) -> f64 {
        self.0[0]
    }

    pub fn most(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}

pub struct Figure {
    /// With its unit.
    pub name: String,
    pub samples: BTreeMap<Contender, Samples>,
}

impl Figure {
    pub fn of(&self, contender: Contender) -> f64 {
        self.samples[&contender].median()
    }

    pub fn ours(&self) -> f64 {
        self.of(Contender::Informlet)
    }

    /// informlet's median, as a multiple of another's.
    pub fn against(&self, other: Contender) -> f64 {
        self.ours() / self.of(other)
    }
}

pub enum Goal {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
    Exactly(f64),
}

#[derive(Default)]
pub struct Report {
    figures: Vec<Figure>,
    /// The indexes of the `figures` that the chart shows.
    charted: Range<usize>,
    /// The measure, its goal, its value and their unit.
    targets: Vec<(String, Goal, f64, &'static str)>,
}

impl Report {
    pub fn target(
        &mut self,
        measure: impl Into<String>,
        value: f64,
        goal: Goal,
        unit: &'static str,
    ) {
        self.targets.push((measure.into(), goal, value, unit));
    }

    pub fn figures(&mut self, figures: impl IntoIterator<Item = Figure>) {
        self.figures.extend(figures);
    }

    pub fn charted_figures(&mut self, figures: impl IntoIterator<Item = Figure>) {
        let start = self.figures.len();
        self.figures(figures);
        self.charted = start..self.figures.len();
    }

    pub fn charted(&self) -> &[Figure] {
        &self.figures[self.charted.clone()]
    }

    /// The most rounds that any figure was measured in.
    pub fn rounds(&self) -> usize {
        let measured = self.figures.iter().flat_map(|it| it.samples.values());
        measured.map(|samples| samples.0.len()).max().unwrap_or(0)
    }

    /// The targets are `judged` only at the size that they were set for.
    pub fn markdown(&self, judged: bool) -> String {
        let mut text = String::new();
        if !self.targets.is_empty() {
            text += "| measure | target | informlet | result |\n|---|---|---|---|\n";
        }
        for (measure, goal, value, unit) in &self.targets {
            let (words, bound, met) = match goal {
                Goal::AtMost(bound) => ("at most ", bound, value <= bound),
                Goal::AtLeast(bound) => ("at least ", bound, value >= bound),
                Goal::Under(bound) => ("under ", bound, value < bound),
                Goal::Exactly(bound) => ("", bound, value == bound),
            };
            let result = match (judged, met) {
                (false, _) => "not judged",
                (true, true) => "met",
                (true, false) => "**missed**",
            };
            let value = number(*value);
            let _ = writeln!(
                text,
                "| {measure} | {words}{bound}{unit} | {value}{unit} | {result} |"
            );
        }
        let measured = self.figures.iter().flat_map(|it| it.samples.keys());
        let contenders = BTreeSet::from_iter(measured.copied());
        let names = Vec::from_iter(contenders.iter().copied().map(Contender::name)).join(" | ");
        let rule = "---|".repeat(contenders.len());
        let _ = writeln!(text, "\n| figure | {names} |\n|---|{rule}");
        for figure in &self.figures {
            let cell = |contender| match figure.samples.get(contender) {
                None => String::new(),
                Some(samples) => {
                    let [median, least, most] =
                        [samples.median(), samples.least(), samples.most()].map(number);
                    if least == most {
                        median
                    } else {
                        format!("{median} ({least}–{most})")
                    }
                }
            };
            let cells = Vec::from_iter(contenders.iter().map(cell)).join(" | ");
            let _ = writeln!(text, "| {} | {cells} |", figure.name);
        }
        text.trim_start().to_owned()
    }
}

/// At least three significant digits, and commas between thousands.
pub fn number(value: f64) -> String {
    if value.abs() < 100.0 && value.fract() != 0.0 {
        let decimals = (2.0 - value.abs().log10().floor()).min(4.0) as usize;
        return format!("{value:.decimals$}");
    }
    let mut text = format!("{value:.0}");
    let mut end = text.len();
    while value.is_finite() && end > 3 + usize::from(value < 0.0) {
        end -= 3;
        text.insert(end, ',');
    }
    text
}
