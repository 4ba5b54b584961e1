//! The sync of each bundled plugin at its usual size, and at ten times that.

use anyhow::Result;
use informlet_tests::ScriptedServer;

use super::big::Cost;
use super::{Bench, acting, count};
use crate::loads::Load;
use crate::report::{Goal::AtMost, Report};

/// Each plugin, its job, and the usual number of objects.
const USUAL: [(&str, Load, usize, &str); 9] = [
    ("hosts", Load::Hosts, 2_000, "Nodes"),
    ("endpoints", Load::Endpoints, 500, "Services"),
    ("pods", Load::Pods, 3_000, "Pods"),
    ("changes", Load::Changes, 5_000, "ConfigMaps"),
    ("filter", Load::Filter, 5_000, "ConfigMaps"),
    ("changes --set at", Load::Due, 5_000, "ConfigMaps"),
    ("metrics", Load::Metrics, 1_000, "whole Pods"),
    ("files", Load::Files(20_000), 500, "ConfigMaps of 20 KB"),
    ("template", Load::Template, 1_000, "whole Pods"),
];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    for (plugin, load, usual, unit) in USUAL {
        let sizes = sizes(bench, usual);
        let servers = sizes.map(|size| ScriptedServer::start(load.objects(size)));
        compare(bench, report, plugin, sizes, unit, |at| {
            let cost = Cost::of(bench, load, &servers[at], sizes[at])?;
            Ok([cost.cpu, cost.anonymous])
        })?;
    }
    acting::run(bench, report)
}

/// None, the usual number, and ten times that.
pub fn sizes(bench: &Bench, usual: usize) -> [usize; 3] {
    [0, usual, 10 * usual].map(|size| size / bench.sizes.shrink)
}

/// `sync` is given an index into `sizes`, and returns its CPU seconds and peak anonymous megabytes.
pub fn compare(
    bench: &Bench,
    report: &mut Report,
    plugin: &str,
    sizes: [usize; 3],
    unit: &str,
    mut sync: impl FnMut(usize) -> Result<[f64; 2]>,
) -> Result<()> {
    // A first start compiles the plugin.
    sync(0)?;
    let [_, few, many] = sizes.map(count);
    let names = [
        format!("`{plugin}`, {few} {unit}: CPU (s)"),
        format!("`{plugin}`, {many} {unit}: CPU (s)"),
        format!("`{plugin}`, {few} {unit}: added memory (MB)"),
        format!("`{plugin}`, {many} {unit}: added memory (MB)"),
    ];
    let figures = bench.measure_long(names, || {
        let [_, idle] = sync(0)?;
        let [few_cpu, few_memory] = sync(1)?;
        let [many_cpu, many_memory] = sync(2)?;
        Ok([few_cpu, many_cpu, few_memory - idle, many_memory - idle])
    })?;
    for (name, pair) in ["CPU", "added memory"].iter().zip(figures.chunks(2)) {
        let measure = format!("`{plugin}`, {many} {unit} against {few}: {name}");
        report.target(measure, pair[1].ours() / pair[0].ours(), AtMost(11.0), " ×");
    }
    // The figures of the usual size follow from these and the ratios.
    report.figures(figures.into_iter().skip(1).step_by(2));
    Ok(())
}
