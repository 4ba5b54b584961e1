//! What objects that trap the plugin cost the healthy ones, and the host.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use informlet_tests::{ScriptedServer, plugins};
use serde_json::{Value, json};

use super::{Bench, count};
use crate::config_maps::{key, with_value};
use crate::report::{Goal::AtMost, Report};
use crate::run::Run;

/// Between the record of one healthy edit and the next edit.
const PAUSE: Duration = Duration::from_millis(200);
/// How long the host gets to try every object that traps.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let plugin = folder.path().join("probe.wasm");
    fs::write(&plugin, plugins::fixture("probe"))?;
    let pipeline = json!({"plugin": plugin});
    report_first_list(bench, &pipeline, report)?;

    let title = format!(
        "a healthy edit beside {} objects that trap, among {}",
        bench.sizes.trapping,
        count(bench.sizes.pods)
    );
    let names = [
        "right behind them (s)",
        "slowest until each has trapped (s)",
        "slowest while they are retried (s)",
        "in the middle of them (s)",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    let [behind, first_tries, retries, middle] =
        bench.measure_long(names, || delays(bench, &pipeline))?;

    let slowest = first_tries.ours().max(retries.ours());
    report.target(
        format!("{title}: slowest delivery"),
        slowest,
        AtMost(2.0),
        " s",
    );
    report.figures([behind, first_tries, retries, middle]);
    Ok(())
}

fn report_first_list(bench: &Bench, pipeline: &Value, report: &mut Report) -> Result<()> {
    let objects = bench.sizes.listed_with_traps;
    let title = format!("a first list of {}, of which 1% trap", count(objects));
    let names = ["CPU until it is published (s)", "their retries (cores)"];
    let names = names.map(|name| format!("{title}: {name}"));
    let [sync, retries] = bench.measure_long(names.clone(), || first_list(bench, pipeline))?;
    report.target(names[0].clone(), sync.ours(), AtMost(10.0), " s");
    report.target(names[1].clone(), retries.ours(), AtMost(0.1), "");
    report.figures([sync, retries]);
    Ok(())
}

fn first_list(bench: &Bench, pipeline: &Value) -> Result<[f64; 2]> {
    let objects = bench.sizes.listed_with_traps;
    let order = |index| if index % 100 == 50 { "panic" } else { "listed" };
    let server = ScriptedServer::start((0..objects).map(|index| with_value(index, order(index))));
    let run = bench
        .programs
        .start_pipeline(pipeline, &server.kubeconfig())?;
    let has_synced = || (run.metric("pipeline_synced").ok()? == 1.0).then_some(());
    run.wait("it never synced", PAUSE, has_synced)?;
    let (sync, traps) = (run.cpu()?, run.metric("traps_total")?);
    run.take_records(objects - objects / 100)?;

    let (start, before) = (Instant::now(), run.cpu()?);
    thread::sleep(Duration::from_secs(bench.sizes.outage_seconds as u64));
    let is_retried = || (run.metric("traps_total").ok()? > traps).then_some(());
    run.wait("no object was tried again", PAUSE, is_retried)?;
    let cores = (run.cpu()? - before) / start.elapsed().as_secs_f64();
    Ok([sync, cores])
}

fn delays(bench: &Bench, pipeline: &Value) -> Result<[f64; 4]> {
    let (objects, trapping) = (bench.sizes.pods, bench.sizes.trapping);
    let server = ScriptedServer::start((0..objects).map(|index| with_value(index, "listed")));
    let run = bench
        .programs
        .start_pipeline(pipeline, &server.kubeconfig())?;
    run.take_records(objects)?;
    run.wait_for_pipeline()?;
    let mut edits = Edits {
        run: &run,
        server: &server,
        unedited: trapping..objects,
        sent: BTreeMap::new(),
        delays: BTreeMap::new(),
    };

    // The first objects are those that trap.
    let mut burst = Vec::from_iter((0..trapping).map(|index| with_value(index, "panic")));
    let (middle, behind) = (edits.begin()?, edits.begin()?);
    burst.insert(trapping / 2, with_value(middle, "edited"));
    burst.push(with_value(behind, "edited"));
    server.apply_all(burst);
    let start = Instant::now();
    let behind = edits.wait(behind)?;

    let failing = || -> Result<f64> { Ok(run.metric("retrying")? + run.metric("dead_letters")?) };
    let mut first_tries = behind;
    while failing()? < trapping as f64 {
        ensure!(
            start.elapsed() < PATIENCE,
            "only {} objects have trapped",
            failing()?
        );
        first_tries = first_tries.max(edits.time_one()?);
    }
    let middle = edits.wait(middle)?;
    let mut retries = 0.0_f64;
    for _ in 0..bench.sizes.healthy_edits {
        retries = retries.max(edits.time_one()?);
    }
    ensure!(
        failing()? <= trapping as f64,
        "wrong output: a healthy object was blamed"
    );
    ensure!(
        run.metric("traps_total")? >= trapping as f64,
        "the objects failed, but not by traps"
    );
    Ok([behind, first_tries, retries, middle])
}

/// Healthy edits, each of an object of its own.
struct Edits<'a> {
    run: &'a Run,
    server: &'a ScriptedServer,
    unedited: Range<usize>,
    /// When each edit that has no record yet was made, by key.
    sent: BTreeMap<String, Instant>,
    /// The seconds from each of the other edits to its record, by key.
    delays: BTreeMap<String, f64>,
}

impl Edits<'_> {
    /// Chooses the object that the caller is about to edit, and starts its clock.
    fn begin(&mut self) -> Result<usize> {
        let index = self
            .unedited
            .next()
            .context("every healthy object has been edited")?;
        self.sent.insert(key(index), Instant::now());
        Ok(index)
    }

    /// Waits for the record of this object's edit, and returns its delay in seconds.
    fn wait(&mut self, index: usize) -> Result<f64> {
        loop {
            if let Some(delay) = self.delays.get(&key(index)) {
                return Ok(*delay);
            }
            let lines = self.run.wait(
                "a healthy edit has no record",
                Duration::from_millis(5),
                || Some(self.run.take_printed()).filter(|lines| !lines.is_empty()),
            )?;
            for line in lines {
                let record = line.json()?;
                let key = record["key"].as_str().unwrap_or_default();
                let sent = self
                    .sent
                    .remove(key)
                    .filter(|_| record["value"] == "edited");
                let sent = sent.with_context(|| format!("wrong output: {}", line.text))?;
                self.delays
                    .insert(key.to_owned(), (line.at - sent).as_secs_f64());
            }
        }
    }

    fn time_one(&mut self) -> Result<f64> {
        thread::sleep(PAUSE);
        let index = self.begin()?;
        self.server.apply(with_value(index, "edited"));
        self.wait(index)
    }
}
