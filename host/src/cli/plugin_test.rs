//! `plugin test`: a plugin's output against the saved one, and then under shaken histories.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use tracing::subscriber::NoSubscriber;

use super::pipelines::{ScopeArgs, SettingArgs};
use super::print;
use crate::base::task::blocking;
use crate::base::{text, units, yaml};
use crate::config::OnePipeline;
use crate::engine::RunMode;
use crate::model::DEFAULT_NAMESPACE;
use crate::offline::input::Input;
use crate::offline::simulator::{Counterexample, Shaken, Simulator, Times, diff, origin_of};
use crate::plan::Planner;
use crate::plugin::Loader;
use crate::supervisor::RunFailure;

#[derive(clap::Args)]
pub struct TestArgs {
    /// The plugin: a bundled name, a path or oci://REF
    plugin: String,
    /// The saved objects or recording to run it on, as for `run --from`
    #[arg(long, value_name = "PATH")]
    from: PathBuf,
    /// The file with the expected output [default: PATH with the extension .expected]
    #[arg(long, value_name = "FILE")]
    expected: Option<PathBuf>,
    /// The file with made-up answers to the plugin's requests [default: PATH with the extension .stubs.yaml,
    /// if there is one]
    #[arg(long, value_name = "FILE")]
    stubs: Option<PathBuf>,
    /// Save this run's output as the expected output
    #[arg(long)]
    update: bool,
    /// The random seed of the first shaken history
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,
    /// How many shaken histories to try. Each has the same end, with relists, restarts and another order of
    /// events
    #[arg(long, value_name = "N", default_value = "100")]
    histories: u64,
    /// How far the fake clock moves after the last event, so that timers fire
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = units::duration)]
    advance: Duration,
    /// The time at which the fake clock starts
    #[arg(long, value_name = "TIME", default_value = "2026-01-01T00:00:00Z")]
    now: jiff::Timestamp,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    settings: SettingArgs,
}

impl TestArgs {
    fn beside_input(&self, extension: &str) -> PathBuf {
        // Taking the components drops the `/` that may end the name of a folder.
        self.from.components().as_path().with_extension(extension)
    }
}

pub async fn run(args: TestArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    blocking(move || test(&args, loader)).await
}

fn test(args: &TestArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let mut input = Input::read(std::slice::from_ref(&args.from))?;
    let namespace = args
        .scope
        .namespace_or(input.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE));
    let planner = Planner::new(loader, RunMode::SIMULATION, namespace);
    let pipeline = OnePipeline {
        state: None,
        plugin: args.plugin.clone(),
        scope: args.scope.to_scope(),
        settings: args.settings.set.clone(),
    };
    let times = Times {
        start: args.now.into(),
        final_wait: args.advance,
    };
    let beside_input = Some(args.beside_input("stubs.yaml")).filter(|path| path.exists());
    let stubs = args.stubs.clone().or(beside_input);
    let simulator = Simulator::new(&pipeline, &mut input, stubs.as_deref(), &planner, times)?;

    let played = simulator.play_as_given(&input)?;
    if let Some(why) = &played.failure {
        bail!(RunFailure(format!("the plugin failed on the input: {why}")));
    }
    let mut output = played.printed.clone();
    let left = played.outputs.to_string();
    if !left.is_empty() {
        output += &format!("at the end:\n{}", text::block(&left));
    }
    compare_with_saved(args, &output)?;

    if args.histories == 0 {
        return Ok(());
    }
    let seeds = (0..args.histories).map(|index| args.seed.wrapping_add(index));
    // The log has said what there is to say; each history would say it again.
    let shaken = tracing::subscriber::with_default(NoSubscriber::default(), || {
        simulator.shake(&input, &played, seeds)
    });
    match shaken? {
        Shaken::AllAgree => print(format!(
            "ok: {} shaken histories leave the same as a fresh run\n",
            args.histories
        )),
        Shaken::NothingToCompare => print(
            "the plugin leaves no files, address sets, objects or gauges, so the shaken histories had nothing to compare\n",
        ),
        Shaken::Differs(counterexample) => report(counterexample),
        Shaken::DrawsAgain(difference) => {
            print(difference)?;
            let message = "the plugin replaces a random value when it is given the same objects again\n\
                           help: make the object that holds it with `create`; if it is meant to change, pass --histories 0";
            bail!(RunFailure(message.to_owned()))
        }
    }
}

fn report(
    Counterexample {
        seed,
        history,
        difference,
    }: Counterexample,
) -> anyhow::Result<()> {
    let origin = origin_of(seed);
    print(format!(
        "the smallest history that fails (from {origin}):\n\n{history}\n{difference}"
    ))?;
    let message = "what the plugin leaves depends on the history, and not only on the final state; \
                   if that is meant, pass --histories 0";
    bail!(RunFailure(message.to_owned()))
}

fn compare_with_saved(args: &TestArgs, output: &str) -> anyhow::Result<()> {
    let path = match &args.expected {
        Some(path) => path.clone(),
        None => args.beside_input("expected"),
    };
    let name = path.display().to_string();
    if args.update {
        std::fs::write(&path, output).with_context(|| format!("cannot write {name}"))?;
        return print(format!("saved the output as {name}\n"));
    }
    if !path.exists() && args.expected.is_none() {
        return print(format!(
            "{output}there is no {name} to compare that output with; --update saves it\n"
        ));
    }
    let saved = std::fs::read(&path).with_context(|| format!("cannot read {name}"))?;
    let saved = yaml::decode(saved).map_err(|error| anyhow!("{name}: {}", error.message))?;
    let saved = saved.replace("\r\n", "\n");
    if saved.trim_end() != output.trim_end() {
        print(diff(&saved, output, &name, "the output now"))?;
        bail!(RunFailure(format!(
            "the output differs from {name}\nhelp: if the new one is right, save it with --update"
        )));
    }
    print(format!("ok: the output equals {name}\n"))
}
