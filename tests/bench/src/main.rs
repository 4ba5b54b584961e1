//! The benchmark: informlet and its contenders, each a process of its own, on the same bytes.
//! scripts/bench builds and runs it; docs/performance.md has the method.

mod chart;
mod config_maps;
mod contender;
mod loads;
mod machine;
mod objects;
mod pace;
mod page;
mod report;
mod rows;
mod run;
mod server;
mod sizes;
mod xds_clients;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use informlet_tests::repository;

use contender::Programs;
use report::Report;
use rows::{Bench, Part, Row};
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
    /// Rewrite the tables of the rows that are run in docs/performance-results.md, and the chart of `sync`
    #[arg(long, conflicts_with = "tiny")]
    write_docs: bool,
    /// The host to measure [default: the one beside this program]
    #[arg(long, env = "INFORMLET_BIN", value_name = "FILE")]
    informlet: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mut rows = Row::value_variants().to_vec();
    rows.retain(|row| {
        args.part.is_none_or(|part| row.part() == part)
            && (args.only.is_empty() || args.only.contains(row))
    });
    for row in &rows {
        page::check_writable(&row.name())?;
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
    for row in rows {
        let name = row.name();
        eprintln!("==> {name}");
        let ticks = machine::Ticks::now()?;
        let mut report = Report::default();
        row.run(&bench, &mut report)
            .context(format!("the row {name}"))?;

        let text = format!(
            "{}\nMedians, with the least and the most in brackets. Rounds: {}. The output was as expected in each.\n\
             Machine: {}. Other programs took {:.0}% of its CPU during the run.\n",
            report.markdown(!args.tiny),
            report.rounds(),
            machine::describe()?,
            ticks.foreign_load()?,
        );
        println!("{text}");
        let chart = (row == Row::Sync).then(|| chart::svg(report.charted()));
        if args.write_docs {
            page::write(&name, &text)?;
            if let Some(chart) = chart {
                fs::write(repository("docs/performance.svg"), chart)?;
            }
        }
    }
    Ok(())
}
