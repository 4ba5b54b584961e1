//! Whether the cost of saving follows the changes, and not the size of the state.

use anyhow::{Result, ensure};
use informlet_tests::ScriptedServer;
use informlet_tests::objects::With;
use serde_json::json;

use super::{Bench, count};
use crate::config_maps::{check_records, feed, with_random_value};
use crate::report::{Goal::AtMost, Report};
use crate::run::Run;

const VALUE_LENGTH: usize = 64;
/// Changes made at once. They are too few to fill the log twice, or to overflow the backlog.
const BURST: usize = 500;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = [bench.sizes.pods, 10 * bench.sizes.pods];
    let [few, many] = sizes.map(count);
    let names = [
        format!("`state` of {few} objects: bytes saved per change"),
        format!("`state` of {many} objects: bytes saved per change"),
        format!("`state` of {few} objects: changes per compaction"),
        format!("`state` of {many} objects: changes per compaction"),
    ];
    let figures = bench.measure_long(names, || {
        let few = Cycle::measure(bench, sizes[0])?;
        let many = Cycle::measure(bench, sizes[1])?;
        Ok([
            few.bytes / few.changes,
            many.bytes / many.changes,
            few.changes,
            many.changes,
        ])
    })?;

    report.target(
        format!("`state` of {many} objects against {few}: bytes saved per change"),
        figures[1].ours() / figures[0].ours(),
        AtMost(2.0),
        " ×",
    );
    report.figures(figures);
    Ok(())
}

/// What lies between one compaction and the next, on average, and includes one of them.
struct Cycle {
    changes: f64,
    bytes: f64,
}

impl Cycle {
    fn measure(bench: &Bench, objects: usize) -> Result<Self> {
        let listed =
            Vec::from_iter((0..objects).map(|index| with_random_value(index, VALUE_LENGTH)));
        let server = ScriptedServer::start(listed.iter().cloned());
        let folder = tempfile::tempdir()?;
        let pipeline = feed().with("state", json!({"dir": folder.path()}));
        let run = bench
            .programs
            .start_pipeline(&pipeline, &server.kubeconfig())?;
        check_records(&run.take_records(objects)?, "added", &listed)?;
        drop(listed);

        // The cycle that the sync began is not like the others.
        change_until_compacted(&run, &server, objects)?;
        let before = run.metric("state_written_bytes_total")?;
        let mut changes = 0;
        for _ in 0..bench.sizes.compactions {
            changes += change_until_compacted(&run, &server, objects)?;
        }
        let bytes = run.metric("state_written_bytes_total")? - before;
        let cycles = bench.sizes.compactions as f64;
        Ok(Self {
            changes: changes as f64 / cycles,
            bytes: bytes / cycles,
        })
    }
}

/// Changes random objects until the state shrinks, which only a compaction makes it do. Returns how
/// many changes that took.
fn change_until_compacted(run: &Run, server: &ScriptedServer, objects: usize) -> Result<usize> {
    let mut size = run.metric("state_bytes")?;
    let mut changes = 0;
    loop {
        let change = |_| with_random_value(fastrand::usize(..objects), VALUE_LENGTH);
        let burst = Vec::from_iter((0..BURST).map(change));
        server.apply_all(burst.iter().cloned());
        check_records(&run.take_records(BURST)?, "updated", &burst)?;
        changes += BURST;

        let earlier_size = size;
        size = run.metric("state_bytes")?;
        if size < earlier_size {
            return Ok(changes);
        }
        ensure!(
            changes < 10 * objects + 100 * BURST,
            "{changes} changes led to no compaction"
        );
    }
}
