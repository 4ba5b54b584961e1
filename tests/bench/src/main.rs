//! The benchmark: informlet and its contenders, each a process of its own, on the same bytes.
//! scripts/bench builds and runs it; docs/performance.md has the method.

mod chart;
mod config_maps;
mod contender;
mod loads;
mod machine;
mod objects;
mod pace;
mod report;
mod rows;
mod run;
mod section;
mod server;
mod sizes;
mod xds_clients;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use informlet_tests::repository;

use contender::Programs;
use report::Report;
use rows::{Bench, LIVE_ROUNDS_FACTOR, MOST_LONG_ROUNDS, Part, Row, SYNC_ROUNDS_FACTOR};
use section::{Section, name_of};
use sizes::Sizes;

/// Measures informlet against other controllers. It fails if any gives the wrong output; a missed
/// target is printed, and is no failure.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Args {
    /// A few hundred objects and dev builds: checks the benchmark, and judges no target
    #[arg(long)]
    tiny: bool,
    /// Run only this row; may be repeated
    #[arg(long, value_name = "ROW")]
    only: Vec<Row>,
    /// Run only the rows of this part
    #[arg(long, conflicts_with = "only")]
    part: Option<Part>,
    /// How often to run each contender [default: 3, or 1 with --tiny]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Rewrite the tables of the rows that are run, and the chart, in docs/performance.md
    #[arg(long, conflicts_with = "tiny")]
    write_docs: bool,
    /// The host to measure [default: the one beside this program]
    #[arg(long, env = "INFORMLET_BIN", value_name = "FILE")]
    informlet: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let sections = Section::all_of(|row| {
        args.part.is_none_or(|part| row.part() == part)
            && (args.only.is_empty() || args.only.contains(&row))
    });
    if args.write_docs {
        sections.iter().try_for_each(Section::check_writable)?;
    }
    let beside = std::env::current_exe()?.with_file_name("");
    let informlet = args.informlet.unwrap_or_else(|| beside.join("informlet"));
    let scratch = tempfile::tempdir()?;
    let compile_cache = std::env::var_os("INFORMLET_CACHE_DIR").map(PathBuf::from);
    let sizes = if args.tiny { Sizes::TINY } else { Sizes::FULL };
    let bench = Bench {
        programs: Programs {
            informlet: fs::canonicalize(&informlet)
                .with_context(|| informlet.display().to_string())?,
            contenders: beside,
            kopf_pods: sizes.pods,
            compile_cache: std::path::absolute(
                compile_cache.unwrap_or(scratch.path().join("cache")),
            )?,
        },
        sizes,
        rounds: args.rounds.unwrap_or(if args.tiny { 1 } else { 3 }).into(),
    };

    bench
        .warm_compile_cache()
        .context("informlet's first start")?;
    for section in sections {
        let ticks = machine::Ticks::now()?;
        let mut report = Report::default();
        for row in &section.rows {
            let name = name_of(row);
            eprintln!("==> {name}");
            row.run(&bench, &mut report)
                .context(format!("the row {name}"))?;
        }

        let text = format!(
            "{}\nMedians, with the least and the most in brackets. {}\n\
             Machine: {}. Other programs took {:.0}% of its CPU during the run.\n",
            report.markdown(!args.tiny),
            describe_rounds(&section, bench.rounds),
            machine::describe()?,
            ticks.foreign_load()?,
        );
        println!("{text}");
        let chart = chart::svg(&report.charted());
        if args.write_docs {
            if section.part == Part::Contenders {
                fs::write(repository("docs/performance.svg"), chart)?;
            }
            section.write(&text)?;
        }
    }
    Ok(())
}

fn describe_rounds(section: &Section, rounds: usize) -> String {
    match section.part {
        Part::Contenders => format!(
            "Rounds: {} of the sync ({rounds} of kopf), {} of the live updates, and {rounds} of the others. \
             Every contender gave the expected output in each.",
            rounds * SYNC_ROUNDS_FACTOR,
            rounds * LIVE_ROUNDS_FACTOR
        ),
        Part::Operators => {
            format!("Rounds: {rounds}. Every contender gave the expected output in each.")
        }
        _ if section.rows == [Row::Restart] => {
            format!("Rounds: {rounds}. The output was as expected in each.")
        }
        _ => format!(
            "Rounds: {}. The output was as expected in each.",
            rounds.min(MOST_LONG_ROUNDS)
        ),
    }
}
