//! Templates that join Ingresses, Services and EndpointSlices, at two sizes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use informlet_tests::ScriptedServer;
use informlet_tests::objects::{With, address, ingress, service, slice};
use serde_json::{Value, json};

use super::{Bench, count};
use crate::report::{Goal::AtMost, Report};
use crate::run::Run;

const NGINX: &str = include_str!("../../../../examples/nginx/nginx.conf.j2");
const PER_SERVICE: &str = "{% for slice in lookup('EndpointSlice', namespace=object.metadata.namespace, \
    labels={'kubernetes.io/service-name': object.metadata.name}) %}\
    server {{ slice.endpoints[0].addresses[0] }}:8080;{% endfor %}";
const CHANGES: usize = 10;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (many, few) = (bench.sizes.services, bench.sizes.services / 10);
    let nginx = json!({"file": "s0", "template": NGINX, "vars": {"class": "nginx", "listen": 80}});
    let per_service =
        json!({"each": "Service", "file": "{{ object.metadata.name }}", "template": PER_SERVICE});
    // A first start compiles the plugin.
    follow_changes(bench, &nginx, 1)?;
    let measure = |job: &str, config: &Value, services: usize| {
        let names = [
            "a change to its file (s)",
            "CPU per change (ms)",
            "CPU of the sync (s)",
        ];
        let names = names.map(|name| format!("{job}, {} Services: {name}", count(services)));
        bench.measure_long(names, || follow_changes(bench, config, services))
    };
    let of_few = measure("nginx", &nginx, few)?;
    let of_many = measure("nginx", &nginx, many)?;
    let (many_shown, few_shown) = (count(many), count(few));
    report.target(
        format!("nginx, {many_shown} Services: a change to its file"),
        of_many[0].ours(),
        AtMost(1.0),
        " s",
    );
    let growth = of_many[1].ours() / of_few[1].ours();
    report.target(
        format!("nginx, {many_shown} Services against {few_shown}: CPU per change"),
        growth,
        AtMost(11.0),
        " ×",
    );
    report.figures(of_few.into_iter().chain(of_many));
    report.figures(measure("`each`", &per_service, many)?);
    Ok(())
}

fn slice_of(index: usize, addresses: &[&str]) -> Value {
    slice(&format!("s{index}-1"), &format!("s{index}"), addresses)
}

/// Waits until the file `s0` has `address`.
fn wait_for_address(run: &Run, address: &str) -> Result<()> {
    let line = format!("server {address}:8080;");
    run.wait(
        "wrong output: its file lacks an address",
        Duration::from_millis(2),
        || run.output("s0")?.contains(&line).then_some(()),
    )
}

fn follow_changes(bench: &Bench, config: &Value, services: usize) -> Result<[f64; 3]> {
    let server = ScriptedServer::start((0..services).flat_map(|index| {
        let name = format!("s{index}");
        let addresses = [0, 1, 2].map(|number| address(3 * index + number));
        [
            ingress(&name).with("spec.ingressClassName", "nginx"),
            service(&name),
            slice_of(index, &addresses.each_ref().map(String::as_str)),
        ]
    }));
    let watch = ["Ingress", "Service", "EndpointSlice"].map(|kind| json!({"kind": kind}));
    let pipeline =
        json!({"plugin": "template", "watch": watch, "config": config, "allow": {"dir": "out"}});
    let run = bench
        .programs
        .start_pipeline(&pipeline, &server.kubeconfig())?;
    run.wait_for_pipeline()?;
    let synced = run.settle()?;
    let last = if config.get("each").is_some() {
        services - 1
    } else {
        0
    };
    let text = run.output(&format!("s{last}")).unwrap_or_default();
    ensure!(
        text.contains(&address(3 * (services - 1))),
        "wrong output: the last Service is missing"
    );

    let start = Instant::now();
    for change in 0..CHANGES {
        let moved = format!("192.0.2.{change}");
        server.apply(slice_of(0, &[&moved]));
        wait_for_address(&run, &moved)?;
    }
    let time = start.elapsed().as_secs_f64() / CHANGES as f64;
    Ok([
        time,
        (run.settle()? - synced) * 1000.0 / CHANGES as f64,
        synced,
    ])
}
