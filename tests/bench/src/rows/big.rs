//! Three plugins on much data, with the default limits.

use anyhow::Result;
use informlet_tests::{ScriptedServer, free_port};
use serde_json::json;

use super::{Bench, count};
use crate::loads::{ADDRESSES, Load, PORTS};
use crate::report::Goal::{AtMost, Exactly};
use crate::report::Report;

const DASHBOARD_BYTES: usize = 800_000;

/// What one sync took.
pub struct Cost {
    pub cpu: f64,
    pub seconds: f64,
    pub anonymous: f64,
    pub resident: f64,
    pub traps: f64,
}

impl Cost {
    /// `server` holds `count` of the objects of `load`.
    pub fn of(bench: &Bench, load: Load, server: &ScriptedServer, count: usize) -> Result<Self> {
        let mut configuration = json!({"pipelines": {"load": load.pipeline()}});
        if matches!(load, Load::Endpoints) {
            configuration["xds"] = json!({"listen": format!("127.0.0.1:{}", free_port())});
        }
        let run = bench
            .programs
            .start_host(&configuration, &server.kubeconfig())?;
        let anonymous = run.sample_anonymous_memory();
        run.wait_for_pipeline()?;
        let seconds = run.age().as_secs_f64();
        load.check_output(&run, count)?;
        Ok(Self {
            cpu: run.settle()?,
            seconds,
            anonymous: anonymous.megabytes(),
            resident: run.peak_memory(),
            traps: run.metric("traps_total")?,
        })
    }
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let services = format!("Services × {PORTS} ports × {ADDRESSES} addresses");
    for (load, plugin, objects, unit) in [
        (
            Load::Files(DASHBOARD_BYTES),
            "files",
            200,
            "ConfigMaps of 800 KB",
        ),
        (Load::Template, "template", 10_000, "whole Pods"),
        (Load::Endpoints, "endpoints", 5_000, &services),
    ] {
        let objects = objects / bench.sizes.shrink;
        // A first start compiles the plugin.
        Cost::of(bench, load, &ScriptedServer::start([]), 0)?;
        let server = ScriptedServer::start(load.objects(objects));

        let title = format!("`{plugin}`, {} {unit}", count(objects));
        let names = [
            "time to sync (s)",
            "peak anonymous memory (MB)",
            "peak resident memory (MB)",
        ];
        let names = names.map(|name| format!("{title}: {name}"));
        let mut traps = 0.0;
        let [time, anonymous, resident] = bench.measure_long(names, || {
            let cost = Cost::of(bench, load, &server, objects)?;
            traps += cost.traps;
            Ok([cost.seconds, cost.anonymous, cost.resident])
        })?;
        report.target(format!("{title}: syncs; traps"), traps, Exactly(0.0), "");
        if let Load::Files(bytes) = load {
            let ratio = resident.ours() * 1e6 / (bytes * objects) as f64;
            let measure = format!("{title}: peak resident memory");
            report.target(measure, ratio, AtMost(1.5), " × the content");
        }
        report.figures([time, anonymous, resident]);
    }
    Ok(())
}
