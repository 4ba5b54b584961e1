//! What a change costs while many xDS clients follow one large Service.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, ensure};
use informlet_tests::objects::{address, slice};
use informlet_tests::{ScriptedServer, free_port};
use serde_json::{Value, json};

use super::{Bench, count};
use crate::loads::Load;
use crate::report::{Goal::AtMost, Report};
use crate::run::Run;
use crate::xds_clients::{RESOURCE_TYPES, XdsClients};

const SLICE_ADDRESSES: usize = 100;
const CHANGES: usize = 300;
const STEP: Duration = Duration::from_millis(5);

fn large_slice(number: usize, first_address: usize) -> Value {
    let addresses = Vec::from_iter((first_address..).take(SLICE_ADDRESSES).map(address));
    let addresses = Vec::from_iter(addresses.iter().map(String::as_str));
    slice(&format!("large-{number}"), "large", &addresses)
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let slices = 50_usize.div_ceil(bench.sizes.shrink);
    let (clients, addresses) = (
        count(bench.sizes.xds_clients),
        count(slices * SLICE_ADDRESSES),
    );
    let title = format!("xDS, {clients} clients on {addresses} addresses");
    let names = [
        "xDS, no client: CPU of a change (ms)".to_owned(),
        format!("{title}: CPU of a change to another Service (ms)"),
        format!("{title}: CPU of a change to theirs (ms)"),
    ];
    let figures = bench.measure_long(names, || measure(bench, slices))?;
    report.target(
        format!("{title}: CPU of a change to another Service"),
        figures[1].ours() / figures[0].ours(),
        AtMost(2.0),
        " × with no client",
    );
    report.figures(figures);
    Ok(())
}

fn measure(bench: &Bench, slices: usize) -> Result<[f64; 3]> {
    let large = (0..slices).map(|number| large_slice(number, number * SLICE_ADDRESSES));
    let server = ScriptedServer::start(large.chain([slice("other", "other", &["192.0.2.1"])]));
    let listen = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
    let pipelines = json!({"all": Load::Endpoints.pipeline()});
    let configuration = json!({"pipelines": pipelines, "xds": {"listen": listen}});
    let run = bench
        .programs
        .start_host(&configuration, &server.kubeconfig())?;
    run.wait_for_pipeline()?;
    // Each of the two sets has a `reset` too.
    run.take_records(slices * SLICE_ADDRESSES + 1 + 2)?;
    let changes = CHANGES.div_ceil(bench.sizes.shrink);
    let alone = change_the_other(&run, &server, changes)?;

    let count = bench.sizes.xds_clients;
    let clients = XdsClients::start(listen, "large.default:http", count)?;
    let wait_for_responses = |each: usize| {
        let have_come = || (clients.responses() >= each * count).then_some(());
        run.wait("wrong output: a client got no update", STEP, have_come)
    };
    wait_for_responses(RESOURCE_TYPES.len())?;
    let beside_clients = change_the_other(&run, &server, changes)?;
    ensure!(
        clients.responses() == RESOURCE_TYPES.len() * count,
        "wrong output: a client heard of another Service"
    );

    let before = run.settle()?;
    server.apply(large_slice(0, slices * SLICE_ADDRESSES));
    wait_for_responses(RESOURCE_TYPES.len() + 1)?;
    Ok([alone, beside_clients, (run.settle()? - before) * 1e3])
}

/// Returns the CPU milliseconds of each change.
fn change_the_other(run: &Run, server: &ScriptedServer, changes: usize) -> Result<f64> {
    let before = run.settle()?;
    for _ in 0..changes {
        for address in ["192.0.2.2", "192.0.2.1"] {
            server.apply(slice("other", "other", &[address]));
            // An `add` and a `delete`.
            run.take_records(2)?;
        }
    }
    Ok((run.settle()? - before) * 1e3 / (2 * changes) as f64)
}
