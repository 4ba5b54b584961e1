//! The command line.

mod ask;
mod demo;
mod inspect;
mod logging;
mod pipelines;
mod plugin_test;
mod project;
mod rbac;
mod record;
mod run;
mod shake;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::effect::Console;
use crate::plan::Services;
use crate::run::RunFailure;
use crate::text;
use crate::wasm::Engine;

/// Watches Kubernetes and hands each add, update and delete to sandboxed WebAssembly plugins.
#[derive(Parser)]
#[command(
    name = "informlet",
    version,
    after_help = "New here? Try `informlet demo`; it needs no cluster."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How the log on stderr is written
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "General"
    )]
    log_format: logging::Format,
    /// The least that is logged [default: info; warn for `demo` and `plugin test`]
    #[arg(long, global = true, value_name = "LEVEL", help_heading = "General")]
    log_level: Option<logging::Level>,
    /// Where compiled plugins are kept [default: ~/.cache/informlet/compiled]
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        env = "INFORMLET_CACHE_DIR",
        help_heading = "General"
    )]
    cache_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Play a recording of a small cluster through the bundled plugins
    Demo,
    /// Run pipelines against a cluster, or over files
    Run(run::RunArgs),
    /// Check a configuration and its plugins, with no cluster
    Validate(run::ValidateArgs),
    /// Print the least RBAC that a configuration needs
    Rbac(rbac::RbacArgs),
    /// Save a watch stream that `run --from` replays
    Record(record::RecordArgs),
    /// Show a running host's pipelines and watches
    Status(ask::StatusArgs),
    /// Ask a running host what became of an object
    Explain(ask::ExplainArgs),
    /// Have a running host try its dead letters again
    Redrive(ask::RedriveArgs),
    /// List, inspect, create, build and test plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Print the JSON Schema of the configuration file
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum PluginCommand {
    /// List the bundled plugins
    List,
    /// Show what a plugin is, its settings, and what it would watch and needs granted
    Inspect(inspect::InspectArgs),
    /// Make a Rust project with a working plugin
    New(project::NewArgs),
    /// Build the project in this folder into NAME.wasm
    Build,
    /// Compare a plugin's output with the expected one, then shake its history
    Test(plugin_test::TestArgs),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Text,
    Json,
}

/// Unlike `println!`, it does not panic when stdout is closed.
fn print(text: impl Into<String>) -> anyhow::Result<()> {
    Ok(Console::Stdout
        .write(&mut text.into().into_bytes())
        .map_err(RunFailure)?)
}

/// Rows in columns. Cells are escaped, since they may hold anyone's text.
fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| text::line(cell)).collect())
        .collect();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(width)
        .collect();
    let line = |row: &Vec<_>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}

async fn dispatch(command: Command, cache_dir: Option<PathBuf>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Handle::current();
    let services = || {
        anyhow::Ok(Services::new(
            Engine::new(cache_dir, runtime.clone())?,
            runtime,
        ))
    };
    match command {
        Command::Demo => demo::run(services()?).await,
        Command::Run(args) => run::run(args, services()?).await,
        Command::Validate(args) => run::validate(args, services()?).await,
        Command::Rbac(args) => rbac::run(args, services()?).await,
        Command::Record(args) => record::run(args, services()?).await,
        Command::Status(args) => ask::status(args).await,
        Command::Explain(args) => ask::explain(args).await,
        Command::Redrive(args) => ask::redrive(args).await,
        Command::Plugin(PluginCommand::List) => inspect::list(services()?).await,
        Command::Plugin(PluginCommand::Inspect(args)) => inspect::inspect(args, services()?).await,
        Command::Plugin(PluginCommand::New(args)) => project::new(&args),
        Command::Plugin(PluginCommand::Build) => project::build(),
        Command::Plugin(PluginCommand::Test(args)) => plugin_test::run(args, services()?).await,
        Command::Schema => print(format!("{:#}\n", crate::config::schema())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "informlet", &mut script);
            print(String::from_utf8_lossy(&script))
        }
    }
}

pub fn main() -> ExitCode {
    crate::memory::tune();
    let cli = Cli::parse();
    let narrates = matches!(
        cli.command,
        Command::Demo | Command::Plugin(PluginCommand::Test(_))
    );
    logging::init(
        cli.log_format,
        cli.log_level.unwrap_or(if narrates {
            logging::Level::Warn
        } else {
            logging::Level::Info
        }),
    );

    // One thread serves every watch; each pipeline has a thread of its own.
    let result = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| {
            let result = runtime.block_on(dispatch(cli.command, cli.cache_dir));
            // A plugin may still be in a call, and must not find the timers gone under it.
            std::mem::forget(runtime);
            result
        });
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    match cli.log_format {
        logging::Format::Json => tracing::error!("{error:#}"),
        logging::Format::Text => drop(writeln!(
            std::io::stderr(),
            "error: {}",
            text::block(&format!("{error:#}"))
        )),
    }
    ExitCode::from(if error.is::<RunFailure>() { 1 } else { 2 })
}
