//! Two writers that each set one field of the same ConfigMaps, on a real API server.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};
use informlet_tests::audit::Audit;
use informlet_tests::objects::{With, object};
use informlet_tests::{Cluster, plugins};
use serde_json::{Value, json};

use super::{Bench, tenant_as_admin};
use crate::report::Goal::{Exactly, Under};
use crate::report::Report;

const OBJECTS: usize = 20;
/// The writes are counted in the first and the last of so many equal parts of the time.
const PARTS: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
enum Opponent {
    Pipeline,
    Controller,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    for (opponent, title) in [
        (Opponent::Pipeline, "two pipelines"),
        (Opponent::Controller, "a pipeline and a foreign controller"),
    ] {
        let title = format!("{title} fight over {OBJECTS} objects");
        let names = [
            "the host's writes at first (a second)",
            "the host's writes at the end (a second)",
            "objects named in `status`",
        ];
        let names = names.map(|name| format!("{title}: {name}"));
        let [first, last, named] = bench.measure_long(names, || fight(bench, opponent))?;
        let seconds = bench.sizes.fight.as_secs();
        let measure = format!("{title}: the host's writes within {seconds} s");
        report.target(measure, last.ours(), Under(10.0), " a second");
        report.target(&named.name, named.ours(), Exactly(OBJECTS as f64), "");
        report.figures([first, last, named]);
    }
    Ok(())
}

/// A pipeline that sets `data.value` of each ConfigMap to its own name.
fn side(name: &str, plugin: &Path) -> Value {
    let watch = json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": "prize"});
    let config = json!({"watches": [watch], "stateless": true, "reconciles": true, "claim": name});
    let allow = json!({"patch": [{"kind": "ConfigMap", "fields": ["data"]}]});
    json!({"plugin": plugin, "config": config, "allow": allow})
}

/// Puts its own value back wherever it finds another, as fast as the server answers.
fn control(cluster: &Cluster, is_over: &AtomicBool) {
    while !is_over.load(Ordering::Relaxed) {
        let list = cluster.get("ConfigMap", "default/").unwrap_or_default();
        let items = list["items"].as_array().into_iter().flatten();
        for item in items.filter(|it| it["data"]["value"] == "left") {
            let key = format!(
                "default/{}",
                item["metadata"]["name"].as_str().unwrap_or_default()
            );
            cluster.patch("ConfigMap", &key, &json!({"data": {"value": "right"}}));
        }
    }
}

fn fight(bench: &Bench, opponent: Opponent) -> Result<[f64; 3]> {
    let audit = Audit::default();
    let cluster = Cluster::start_with(audit.flags());
    let kubeconfig = tenant_as_admin(&cluster);
    let dir = tempfile::tempdir()?;
    let plugin = dir.path().join("actor.wasm");
    fs::write(&plugin, plugins::fixture("actor"))?;
    let mut pipelines = json!({"left": side("left", &plugin)});
    if opponent == Opponent::Pipeline {
        pipelines["right"] = side("right", &plugin);
    }
    let run = bench
        .programs
        .start_host(&json!({"pipelines": pipelines}), &kubeconfig)?;
    run.wait("it is not ready", Duration::from_millis(50), || {
        (run.status().ok()?["ready"] == true).then_some(())
    })?;

    let prize = |index| object("ConfigMap", &format!("prize-{index}"));
    cluster.apply_all((0..OBJECTS).map(|index| prize(index).with("metadata.labels.prize", "yes")));
    let part = bench.sizes.fight / PARTS;
    let is_over = AtomicBool::new(false);
    // The log only grows, so it is cut where it ended after each part, and is read when the fight is over.
    let ends = thread::scope(|scope| {
        if opponent == Opponent::Controller {
            scope.spawn(|| control(&cluster, &is_over));
        }
        let ends = Vec::from_iter((0..PARTS).map(|_| {
            thread::sleep(part);
            audit.text().lines().count()
        }));
        is_over.store(true, Ordering::Relaxed);
        ends
    });

    let status = run.status()?;
    let slowed = status["pipelines"].as_array().into_iter().flatten();
    let slowed = slowed.flat_map(|it| it["slowedKeys"].as_array().into_iter().flatten());
    let named = BTreeSet::from_iter(slowed.map(|it| it["key"].to_string()));
    let requests = audit.requests();
    let rate = |from: usize, to: usize| {
        let in_part = requests.iter().take(to).skip(from);
        let writes = in_part.filter(|it| it.user == "tenant" && it.is_write());
        writes.count() as f64 / part.as_secs_f64()
    };
    let (first, last) = (rate(0, ends[0]), rate(ends[1], ends[2]));
    ensure!(
        first * part.as_secs_f64() > 2.0 * OBJECTS as f64,
        "wrong output: there was no fight"
    );
    Ok([first, last, named.len() as f64])
}
