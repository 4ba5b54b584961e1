//! Which rows share their tables, and where those stand in docs/performance.md.

use std::fs;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use informlet_tests::repository;

use crate::rows::{Part, Row};

const PAGE: &str = "docs/performance.md";
const END: &str = "<!-- End of the results -->\n";

/// Rows that are run and reported together.
pub struct Section {
    pub part: Part,
    pub rows: Vec<Row>,
    /// The arguments that run all the rows of its tables, like `--part jobs`.
    arguments: String,
    /// Whether it has all those rows.
    is_whole: bool,
}

impl Section {
    /// The sections that the chosen rows make.
    pub fn all_of(is_chosen: impl Fn(Row) -> bool) -> Vec<Self> {
        let mut sections = Vec::new();
        for &part in Part::value_variants() {
            let mut add = |all: &[Row], arguments| {
                let rows = Vec::from_iter(all.iter().copied().filter(|row| is_chosen(*row)));
                let is_whole = rows == all;
                sections.push(Self {
                    part,
                    rows,
                    arguments,
                    is_whole,
                });
            };
            let mut rows = Row::value_variants().to_vec();
            rows.retain(|row| row.part() == part);
            if part.has_tables_for_each_row() {
                for row in rows {
                    add(&[row], format!("--only {}", name_of(&row)));
                }
            } else {
                add(&rows, format!("--part {}", name_of(&part)));
            }
        }
        sections.retain(|section| !section.rows.is_empty());
        sections
    }

    /// Fails if its results could not be written, which is better known before they are measured.
    pub fn check_writable(&self) -> Result<()> {
        ensure!(
            self.is_whole,
            "the row {} shares its tables with others; to write them, use {}",
            name_of(&self.rows[0]),
            self.arguments
        );
        self.place_in(&fs::read_to_string(repository(PAGE))?)?;
        Ok(())
    }

    pub fn write(&self, results: &str) -> Result<()> {
        let mut page = fs::read_to_string(repository(PAGE))?;
        page.replace_range(self.place_in(&page)?, &format!("\n{results}\n"));
        Ok(fs::write(repository(PAGE), page)?)
    }

    /// What lies between its two marks.
    fn place_in(&self, page: &str) -> Result<Range<usize>> {
        let mark = format!(
            "<!-- Written by scripts/bench --write-docs {} -->\n",
            self.arguments
        );
        let place = page.find(&mark).and_then(|at| {
            let start = at + mark.len();
            Some(start..start + page[start..].find(END)?)
        });
        place.with_context(|| format!("{PAGE} needs these lines for the results:\n{mark}{END}"))
    }
}

/// The name of a row or a part on the command line.
pub fn name_of(value: &impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no value is skipped");
    value.get_name().to_owned()
}
