//! A reconciler's reads: what a list by owner costs among many objects, and whom one change wakes.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use informlet_tests::objects::{With, base64, object, secret};
use informlet_tests::{ScriptedServer, plugins};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Bench, count};
use crate::config_maps::{key, name, with_value};
use crate::contender::Contender::Informlet;
use crate::report::Goal::{AtMost, Exactly};
use crate::report::Report;
use crate::run::{Line, Run};

const OWN_JOBS: usize = 3;
const CHANGED_SECRETS: usize = 10;

/// Starts the fixture `actor` as a reconciler of ConfigMaps that looks up one more kind, and waits until
/// it has reconciled so many. The folder holds the plugin.
fn start(
    bench: &Bench,
    server: &ScriptedServer,
    looked_up: Value,
    objects: usize,
) -> Result<(Run, TempDir)> {
    let folder = tempfile::tempdir()?;
    let plugin = folder.path().join("actor.wasm");
    fs::write(&plugin, plugins::fixture("actor"))?;
    let watches =
        json!([{"apiVersion": "v1", "kind": "ConfigMap"}, looked_up.with("lookup", true)]);
    // With `every`, no two edits are merged into one reconcile.
    let config = json!({"watches": watches, "reconciles": true, "stateless": true, "every": true});
    let allow = json!({"patch": [{"kind": "ConfigMap", "fields": ["data"]}], "secrets": "values"});
    let pipeline = json!({"plugin": plugin, "config": config, "allow": allow});
    let run = bench
        .programs
        .start_pipeline(&pipeline, &server.kubeconfig())?;
    run.wait_for_pipeline()?;
    run.take_records(objects)?;
    Ok((run, folder))
}

pub fn index(bench: &Bench, report: &mut Report) -> Result<()> {
    let (many, few) = (bench.sizes.jobs, bench.sizes.jobs / 100);
    let title = |others| {
        format!(
            "a reconcile that lists its own {OWN_JOBS} Jobs, among {} others",
            count(others)
        )
    };
    let measure = |others| {
        let name = format!("{}: CPU (µs)", title(others));
        bench.measure(&[Informlet], [name], |_| list_own_jobs(bench, others))
    };
    let ([of_few], [of_many]) = (measure(few)?, measure(many)?);
    let growth = of_many.ours() / of_few.ours();
    let against = format!("{} against {}: CPU", title(many), count(few));
    report.target(against, growth, AtMost(1.5), " ×");
    report.figures([of_few, of_many]);
    Ok(())
}

/// The Job of this number, which the ConfigMap of the number `owner` controls.
fn job(number: usize, owner: usize) -> Value {
    let uid = with_value(owner, "")["metadata"]["uid"].take();
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name(owner), "uid": uid, "controller": true});
    object("Job", &name(number)).with("metadata.ownerReferences", json!([reference]))
}

fn list_own_jobs(bench: &Bench, others: usize) -> Result<[f64; 1]> {
    let owner = |edit: usize| {
        let order = json!({"listOwned": "Job"}).to_string();
        with_value(0, &edit.to_string()).with("data.order", order)
    };
    let jobs = (0..OWN_JOBS + others).map(|number| job(number, number / OWN_JOBS));
    let server = ScriptedServer::start(jobs.chain([owner(0)]));
    let looked_up = json!({"apiVersion": "batch/v1", "kind": "Job", "owner": "ConfigMap"});
    let (run, _folder) = start(bench, &server, looked_up, 1)?;

    let (edits, before) = (bench.sizes.reconciles, run.settle()?);
    server.apply_all((1..=edits).map(owner));
    let records = run.take_records(edits)?;
    let cpu = run.settle()? - before;
    let own = Value::from_iter((0..OWN_JOBS).map(key));
    for line in records {
        ensure!(line.json()?["result"] == own, "wrong output: {}", line.text);
    }
    Ok([cpu * 1e6 / edits as f64])
}

pub fn wakes(bench: &Bench, report: &mut Report) -> Result<()> {
    let title = format!(
        "one Secret changes, among {} objects that each read their own",
        count(bench.sizes.readers)
    );
    let names = ["reconciles", "CPU (µs)", "anonymous memory (MB)"];
    let names = names.map(|name| format!("{title}: {name}"));
    let figures = bench.measure(&[Informlet], names, |_| change_secrets(bench))?;
    report.target(
        format!("{title}: reconciles"),
        figures[0].ours(),
        Exactly(1.0),
        "",
    );
    report.figures(figures);
    Ok(())
}

fn change_secrets(bench: &Bench) -> Result<[f64; 3]> {
    let readers = bench.sizes.readers;
    let server = ScriptedServer::start((0..readers).flat_map(|index| {
        let order = json!({"look": ["Secret", name(index), "/data/value"]}).to_string();
        [
            with_value(index, "").with("data.order", order),
            secret(&key(index), "old"),
        ]
    }));
    let looked_up = json!({"apiVersion": "v1", "kind": "Secret"});
    let (run, _folder) = start(bench, &server, looked_up, readers)?;

    let before = run.settle()?;
    let mut reconciles = 0;
    for index in (0..CHANGED_SECRETS).map(|change| change * readers / CHANGED_SECRETS) {
        server.apply(secret(&key(index), "new"));
        let has_record = || (run.record_count() > 0).then_some(());
        run.wait("it woke no reader", Duration::from_millis(2), has_record)?;
        run.settle()?;
        let records = run.take_printed();
        let has_read_it = |line: &Line| {
            line.json()
                .is_ok_and(|it| it["name"] == name(index) && it["result"] == base64("new"))
        };
        ensure!(
            records.iter().any(has_read_it),
            "wrong output: {}",
            records[0].text
        );
        reconciles += records.len();
    }
    let (cpu, changes) = (run.settle()? - before, CHANGED_SECRETS as f64);
    Ok([
        reconciles as f64 / changes,
        cpu * 1e6 / changes,
        run.anonymous_memory()?,
    ])
}
