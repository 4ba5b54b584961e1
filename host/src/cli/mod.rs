//! The command line.

mod ask;
mod cluster;
mod demo;
mod history;
mod inspect;
mod logging;
mod manifests;
mod pipelines;
mod plugin_test;
mod print;
mod project;
mod push;
mod rbac;
mod readable;
mod record;
mod release;
mod resend;
mod roles;
mod run;
mod state;
mod validate;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use print::print;

use crate::base::{descriptors, memory};
use crate::plugin::Loader;
use crate::supervisor::RunFailure;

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
    /// The format of the log, which goes to stderr
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "General"
    )]
    log_format: logging::Format,
    /// The lowest level that is logged [default: info; warn for `demo` and `plugin test`]
    #[arg(long, global = true, value_name = "LEVEL", help_heading = "General")]
    log_level: Option<logging::Level>,
    /// The folder for compiled and pulled plugins [default: ~/.cache/informlet/compiled]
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
    /// Run pipelines against a cluster, or against saved files
    Run(run::RunArgs),
    /// Check a configuration and its plugins, without a cluster
    Validate(validate::ValidateArgs),
    /// Print the smallest RBAC roles that a configuration needs
    Rbac(rbac::RbacArgs),
    /// Print all that a team applies to run a plugin as a Pipeline in its namespace
    Manifests(manifests::ManifestsArgs),
    /// Save a cluster's objects and their changes, for `run --from` to replay
    Record(record::RecordArgs),
    /// Show a running host's pipelines and watches
    Status(ask::StatusArgs),
    /// Ask a running host what became of an object
    Explain(ask::ExplainArgs),
    /// Show a running host's last outcomes: what it sent, with the answers, or why it sent nothing
    History(history::HistoryArgs),
    /// Have a running host retry the events that it set aside as dead letters
    Redrive(ask::RedriveArgs),
    /// Have a running host deliver objects again, as `added`, to a receiver that has lost them
    Resend(resend::ResendArgs),
    /// Remove a pipeline's finalizers from every object, before you uninstall it
    Release(release::ReleaseArgs),
    /// Show or delete what a pipeline remembers between restarts
    #[command(subcommand)]
    State(state::StateCommand),
    /// List, inspect, create, build, test and push plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Print the JSON Schema of the configuration file
    Schema,
    /// Print a completion script for a shell
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
    /// Compile the plugin on stdin. A host runs this for each plugin of a tenant
    #[command(hide = true)]
    Compile {
        /// The bytes of memory that it may take
        memory: u64,
    },
}

#[derive(Subcommand)]
enum PluginCommand {
    /// List the bundled plugins
    List,
    /// Show a plugin's settings, what it watches, its custom kinds, and the grants that it needs
    Inspect(inspect::InspectArgs),
    /// Create a project with a working plugin, in Rust, Go or Python
    New(project::NewArgs),
    /// Build the project in this folder into NAME.wasm
    Build,
    /// Run a plugin on saved input, and check its output, also after restarts and reordered events
    Test(plugin_test::TestArgs),
    /// Replace the copy of the SDK in this folder's project with that of this informlet
    Update,
    /// Push a plugin to an OCI registry, and print its digest
    Push(push::PushArgs),
}

async fn dispatch(command: Command, cache_dir: Option<PathBuf>) -> anyhow::Result<()> {
    let loader = || Loader::new(cache_dir, tokio::runtime::Handle::current());
    match command {
        Command::Demo => demo::run(loader()?).await,
        Command::Run(args) => run::run(args, loader()?).await,
        Command::Validate(args) => validate::run(args, loader()?).await,
        Command::Rbac(args) => rbac::run(args, loader()?).await,
        Command::Manifests(args) => manifests::run(args, loader()?).await,
        Command::Record(args) => record::run(args, loader()?).await,
        Command::Status(args) => ask::status(args).await,
        Command::Explain(args) => ask::explain(args).await,
        Command::History(args) => history::run(args).await,
        Command::Redrive(args) => ask::redrive(args).await,
        Command::Resend(args) => resend::run(args).await,
        Command::Release(args) => release::run(args, loader()?).await,
        Command::State(command) => state::run(command).await,
        Command::Plugin(PluginCommand::List) => inspect::list(loader()?).await,
        Command::Plugin(PluginCommand::Inspect(args)) => inspect::inspect(args, loader()?).await,
        Command::Plugin(PluginCommand::New(args)) => project::new(&args),
        Command::Plugin(PluginCommand::Build) => project::build(),
        Command::Plugin(PluginCommand::Test(args)) => plugin_test::run(args, loader()?).await,
        Command::Plugin(PluginCommand::Update) => project::update(),
        Command::Plugin(PluginCommand::Push(args)) => push::run(args, loader()?).await,
        Command::Compile { memory } => crate::plugin::compile_stdin(memory),
        Command::Schema => print(format!("{:#}\n", crate::config::schema())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "informlet", &mut script);
            print(String::from_utf8_lossy(&script))
        }
    }
}

fn run_command(command: Command, cache_dir: Option<PathBuf>) -> anyhow::Result<()> {
    // One thread serves every watch; each pipeline has a thread of its own.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .on_thread_park(crate::cluster::let_lists_gather)
        .build()?;
    let result = runtime.block_on(dispatch(command, cache_dir));
    // A plugin may still be in a call, and must not find the timers gone under it.
    std::mem::forget(runtime);
    result
}

pub fn main() -> ExitCode {
    memory::tune();
    descriptors::raise_limit();
    let cli = Cli::parse();
    let default_level = match cli.command {
        // These tell their own story on stdout, which a log would break up.
        Command::Demo | Command::Plugin(PluginCommand::Test(_)) => logging::Level::Warn,
        _ => logging::Level::Info,
    };
    logging::init(cli.log_format, cli.log_level.unwrap_or(default_level));

    let error = run_command(cli.command, cli.cache_dir).err();
    logging::finish(cli.log_format, error.as_ref());
    match error {
        None => ExitCode::SUCCESS,
        Some(error) if error.is::<RunFailure>() => ExitCode::from(1),
        Some(_) => ExitCode::from(2),
    }
}
