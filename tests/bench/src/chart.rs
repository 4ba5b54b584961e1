//! The headline figures as an SVG: a panel of bars for each, on a linear scale from zero.

use std::fmt::Write;

use crate::contender::Contender;
use crate::report::{Figure, number};

const PANEL_WIDTH: usize = 430;
const PANEL_HEIGHT: usize = 208;
const BARS_LEFT: f64 = 112.0;
const LONGEST_BAR: f64 = 250.0;

/// In each figure, less must be better.
pub fn svg(figures: &[Figure]) -> String {
    let (width, height) = (
        2 * PANEL_WIDTH,
        figures.len().div_ceil(2) * PANEL_HEIGHT + 40,
    );
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2933">
<title>informlet against other controllers</title>
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="16" y="{}" font-size="11" fill="#616e7c">client-go drops unused fields, unless it is plain. native is a kube-rs reflector, and tuned a kube-rs watcher with no cache.</text>
<text x="16" y="{}" font-size="11" fill="#616e7c">A bar is the median of the rounds; its line runs from the least to the most.</text>
"##,
        height - 26,
        height - 10
    );
    for (index, figure) in figures.iter().enumerate() {
        let (x, y) = (index % 2 * PANEL_WIDTH, index / 2 * PANEL_HEIGHT);
        let _ = writeln!(
            svg,
            r##"<g transform="translate({x} {y})">
<text x="16" y="26" font-weight="bold">{}</text>
<text x="16" y="43" font-size="11" fill="#616e7c">less is better</text>
{}</g>"##,
            figure.name,
            bars(figure)
        );
    }
    svg + "</svg>\n"
}

fn bars(figure: &Figure) -> String {
    let most = figure.samples.values().map(|samples| samples.most());
    let scale = LONGEST_BAR / most.fold(f64::MIN_POSITIVE, f64::max);
    let mut bars = String::new();
    for (row, (contender, samples)) in figure.samples.iter().enumerate() {
        let top = 54 + 24 * row;
        let (middle, baseline) = (top + 9, top + 14);
        let colour = if *contender == Contender::Informlet {
            "#2f7de1"
        } else {
            "#b4bec9"
        };
        let length = samples.median() * scale;
        let [from, to] = [samples.least(), samples.most()].map(|value| BARS_LEFT + value * scale);
        let _ = writeln!(
            bars,
            r##"<text x="16" y="{baseline}">{}</text><rect x="{BARS_LEFT}" y="{top}" width="{length:.1}" height="18" fill="{colour}"/><path d="M{from:.1} {middle}H{to:.1}" stroke="#1f2933"/><text x="{:.1}" y="{baseline}">{}</text>"##,
            contender.name(),
            to + 6.0,
            number(samples.median()),
        );
    }
    bars
}
