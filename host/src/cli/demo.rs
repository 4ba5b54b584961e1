//! `demo`: an embedded recording through the real cache, queue and plugins.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use parking_lot::Mutex;

use super::print;
use super::readable::readable;
use crate::base::clock::Clock;
use crate::base::console::Console;
use crate::base::task::blocking;
use crate::base::yaml;
use crate::config::PipelineEntry;
use crate::effect::Backends;
use crate::engine::RunMode;
use crate::model::DEFAULT_NAMESPACE;
use crate::offline::input::Input;
use crate::offline::replay::Replay;
use crate::plan::{Definition, Plan, Planner};
use crate::plugin::Loader;
use crate::supervisor::RunFailure;

const MODE: RunMode = RunMode::FILES_DRY_RUN;
const PIPELINES: &str = include_str!("../../demo/pipelines.yaml");
const RECORDING: &[u8] = include_bytes!("../../demo/cluster.jsonl");

const OPENING: &str = "\
A recording of a small cluster, played through three pipelines of sandboxed Wasm plugins:

  hosts      keeps a hosts file of the Nodes (shown here as diffs)
  endpoints  reports the ready addresses of the service web.shop
  rollouts   a feed of image changes in Deployments, behind a jq filter

The first run compiles the plugins, which takes a moment.
";

const CLOSING: &str = "
Next, with your own cluster:

  informlet run hosts                              follow its Nodes
  informlet run changes --kind deploy -A -o text   a feed of any kind
  informlet plugin new my-plugin                   write your own
";

const FIRST_SCENE: &str =
    "The host lists what is there. Files are held until that is done, so none is ever partial.";

/// A line of the pipelines' output as the demo shows it, or `None` if it is left out.
fn shorten(line: &str) -> Option<String> {
    if line.starts_with("--- ") || line.starts_with("@@") {
        return None;
    }
    if let Some(file) = line.strip_prefix("+++ ") {
        return Some(format!("file {file}:"));
    }
    Some(line.to_owned())
}

fn plans(loader: Arc<Loader>) -> anyhow::Result<Vec<Plan>> {
    let planner = Planner::new(loader, MODE, DEFAULT_NAMESPACE.to_owned());
    let documents = yaml::parse(PIPELINES).map_err(|error| anyhow!(error.message))?;
    let mut plans = Vec::new();
    for pipeline in documents.iter().flat_map(yaml::Node::entries) {
        let entry = PipelineEntry::from_keys(&pipeline.key, pipeline.value.clone(), MODE);
        plans.push(planner.plan_offline(Definition::of(&entry)?, |_| None)?);
    }
    Ok(plans)
}

/// Lets the pipelines handle what has happened, and shows what they printed into `output`.
fn show_scene(
    number: usize,
    note: &str,
    replay: &mut Replay,
    output: &Mutex<Vec<u8>>,
) -> anyhow::Result<()> {
    print(format!("\n{number}. {note}\n"))?;
    replay.settle(|| true);
    let printed = std::mem::take(&mut *output.lock());
    let mut lines: Vec<_> = String::from_utf8_lossy(&printed)
        .lines()
        .filter_map(shorten)
        .collect();
    if lines.is_empty() {
        lines.push("(no output)".to_owned());
    }
    for line in lines {
        print(format!("     {line}\n"))?;
    }
    Ok(())
}

fn play(loader: Arc<Loader>) -> anyhow::Result<()> {
    print(OPENING)?;
    let mut input = Input::default();
    input
        .add(RECORDING.to_vec())
        .map_err(|error| anyhow!(error.message))?;
    let output = Arc::<Mutex<Vec<u8>>>::default();
    let backends = Backends {
        reword: Some(readable),
        ..Backends::new(MODE, Console::Memory(output.clone()), None)
    };
    let mut replay = Replay::new(&plans(loader)?, &backends, Clock::Real, input.initial())?;

    show_scene(1, FIRST_SCENE, &mut replay, &output)?;
    for (number, event) in (2..).zip(input.events()) {
        replay.informers.apply(&event);
        let note = event.note.as_deref().unwrap_or_default();
        show_scene(number, note, &mut replay, &output)?;
    }
    if !replay.finish().is_empty() {
        bail!(RunFailure("a pipeline of the demo failed".to_owned()));
    }
    print(CLOSING)
}

pub async fn run(loader: Arc<Loader>) -> anyhow::Result<()> {
    blocking(move || play(loader)).await
}
