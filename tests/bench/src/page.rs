//! The page of results. Each row has a place for its tables there, below the text of its method.

use std::fs;
use std::ops::Range;

use anyhow::{Context, Result};
use informlet_tests::repository;

const PAGE: &str = "docs/performance-results.md";
const END: &str = "<!-- End of the results -->\n";

/// Fails if the results of `row` could not be written, which is better known before they are measured.
pub fn check_writable(row: &str) -> Result<()> {
    place_of(row, &fs::read_to_string(repository(PAGE))?)?;
    Ok(())
}

pub fn write(row: &str, results: &str) -> Result<()> {
    let mut page = fs::read_to_string(repository(PAGE))?;
    page.replace_range(place_of(row, &page)?, &format!("\n{results}\n"));
    Ok(fs::write(repository(PAGE), page)?)
}

/// What lies between the row's two marks.
fn place_of(row: &str, page: &str) -> Result<Range<usize>> {
    let mark = format!("<!-- Written by scripts/bench --write-docs --only {row} -->\n");
    let place = page.find(&mark).and_then(|at| {
        let start = at + mark.len();
        Some(start..start + page[start..].find(END)?)
    });
    place.with_context(|| format!("{PAGE} needs these lines for the results:\n{mark}{END}"))
}
