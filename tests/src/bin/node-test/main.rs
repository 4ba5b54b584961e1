//! The image and the chart with its default values, under a real kubelet. Run it with `scripts/test-node`.
//!
//! The pipelines post ConfigMaps to a catalog, and say nothing of `state` or `runOn`. After each step the
//! catalog must equal the cluster, and only a kill may repeat a request. Last, a team runs an operator there.

mod release;
mod stranger;

use std::time::Instant;

use informlet_tests::prelude::*;
use informlet_tests::shop::{SHELVES, Shop};

use release::{NAMESPACE, Release};
use stranger::{Stranger, TEAM};

const WATCHED: &str = "shop";

fn main() {
    let address =
        std::env::var("NODE_ADDRESS").expect("run scripts/test-node, which makes the node");
    let catalog = Catalog::start_at(address.parse().unwrap());
    let stranger = Stranger::new(address.parse().unwrap());
    let release = Release::new();
    release.kubectl(&format!("create namespace {WATCHED}"));
    let shop = Shop::open(release.client(), WATCHED, &catalog);
    let start = Instant::now();
    let delivered = |step: &str| {
        let repeats = shop.wait_delivered();
        let seconds = start.elapsed().as_secs();
        println!("{seconds:>4} s  {step}: every change came, and {repeats} requests were repeats");
        repeats
    };

    let configuration = stranger.admitted_by(configuration(&catalog));
    let notes = release.install(&configuration, stranger.files());
    release.wait_running(1, SHELVES);
    assert_eq!(delivered("an install"), 0);
    let status = release.follow(&notes, "informlet status");
    status.prints(&["shelf-0", "running"]);

    shop.change_during(|| {
        release.restart();
        release.wait_running(1, SHELVES);
    });
    assert_eq!(delivered("a rolling restart"), 0);

    release.scale(0);
    release.wait_running(0, 0);
    shop.change(24);
    release.scale(1);
    release.wait_running(1, SHELVES);
    assert_eq!(delivered("a scale to zero and back"), 0);

    shop.change_during(|| {
        release.kill();
        release.wait_running(1, SHELVES);
    });
    delivered("a killed Pod");

    for replicas in [3, 2] {
        shop.change_during(|| {
            release.scale(replicas);
            release.wait_running(replicas, SHELVES);
        });
        assert_eq!(delivered(&format!("a scale to {replicas} replicas")), 0);
    }

    shop.change_during(|| stranger.run_operator(&release));
    assert_eq!(delivered("a team's operator"), 0);
    let pipelines = || release.follow(&notes, "get pipelines");
    pipelines().prints(&[TEAM, "foo", "True"]);

    release.uninstall();
    release.wait_running(0, 0);
    assert_eq!(delivered("an uninstall"), 0);
    pipelines().prints(&[TEAM, "foo"]);
    let left = || release.kubectl("get lease,secret -o name");
    left().prints(&["lease", "secret"]);
    release.follow(&notes, "delete lease");
    assert_eq!(left().stdout, "", "in the namespace {NAMESPACE}");
}

/// A pipeline for each shelf.
fn configuration(catalog: &Catalog) -> Value {
    let pipeline = |shelf| {
        let selector = format!("shelf={shelf}");
        let pipeline = json!({
            "plugin": "changes",
            "watch": [{"kind": "ConfigMap", "namespaces": [WATCHED], "labelSelector": selector}],
            "config": {"webhook": "catalog"},
            "allow": {"http": {"catalog": {"url": catalog.url()}}},
        });
        (format!("shelf-{shelf}"), pipeline)
    };
    json!({"pipelines": Value::from_iter((0..SHELVES).map(pipeline))})
}
