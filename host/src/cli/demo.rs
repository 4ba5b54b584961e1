//! `demo`: an embedded recording through the real cache, queue and plugins.

use std::sync::Arc;

use anyhow::anyhow;
use parking_lot::Mutex;
use serde_json::Value;

use super::{pipelines, print};
use crate::effect::Console;
use crate::plan::{Draft, Services};
use crate::run::replay::Replay;
use crate::run::{RunFailure, blocking};
use crate::source::input::Input;
use crate::yaml;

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

  informlet run hosts                         follow its Nodes
  informlet run changes --kind deploy -A      a feed of any kind
  informlet plugin new my-plugin              write your own
";

/// A record, less the whole objects that would fill the screen.
fn brief(line: &str) -> String {
    let Ok(Value::Object(mut record)) = serde_json::from_str(line) else {
        return line.to_owned();
    };
    let pipeline = record.remove("pipeline").unwrap_or_default();
    let shown = [
        "target", "op", "address", "type", "name", "cause", "changed",
    ]
    .into_iter()
    .filter_map(|key| {
        let value = record.get(key)?;
        Some(format!(
            "{key}={}",
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        ))
    });
    format!(
        "{}: {}",
        pipeline.as_str().unwrap_or_default(),
        shown.collect::<Vec<_>>().join(" ")
    )
}

fn play(mut services: Services) -> anyhow::Result<()> {
    print(OPENING)?;
    let output = Arc::<Mutex<Vec<u8>>>::default();
    services.console = Console::Memory(output.clone());
    let mut input = Input::default();
    input
        .add(RECORDING.to_vec())
        .map_err(|error| anyhow!(error.message))?;
    let mut plans = Vec::new();
    for entry in yaml::parse(PIPELINES)
        .map_err(|error| anyhow!(error.message))?
        .iter()
        .flat_map(yaml::Node::entries)
    {
        plans.push(
            Draft::new(pipelines::spec(&entry.key, entry.value.clone())?, &services)?
                .plan_offline(|_| None)?,
        );
    }

    let mut replay = Replay::new(&plans, &services, &input.initial)?;
    let scene = |replay: &mut Replay, number: usize, note: &str| {
        print(format!("\n{number}. {note}\n"))?;
        replay.settle(None, || true);
        let printed = String::from_utf8_lossy(&std::mem::take(&mut *output.lock())).into_owned();
        let lines = printed
            .lines()
            .filter(|line| !line.starts_with("--- ") && !line.starts_with("@@"));
        let lines: String = lines
            .map(|line| {
                format!(
                    "     {}\n",
                    line.strip_prefix("+++ ")
                        .map_or_else(|| brief(line), |file| format!("file {file}:"))
                )
            })
            .collect();
        print(if lines.is_empty() {
            "     (no output)\n".to_owned()
        } else {
            lines
        })
    };
    scene(
        &mut replay,
        1,
        "The host lists what is there. Files are held until that is done, so none is ever partial.",
    )?;
    for (index, event) in input.events.iter().enumerate() {
        replay.event(&event.object, event.deleted, event.cause);
        scene(
            &mut replay,
            index + 2,
            event.note.as_deref().unwrap_or_default(),
        )?;
    }
    anyhow::ensure!(
        replay.failed().is_empty(),
        RunFailure("a pipeline of the demo failed".to_owned())
    );
    print(CLOSING)
}

pub async fn run(services: Services) -> anyhow::Result<()> {
    blocking(move || play(services)).await
}
