//! What each command says of a pipeline that another replica holds.

use informlet_tests::prelude::*;

use super::replicas::RUN;
use crate::common::dead_letters;
use crate::posting::posting_to;
use crate::site::Site;

const HOLDER: &str = "pod-one";
const RESET: &str = "state reset feed -c informlet.yaml";

#[test]
fn each_command_names_the_pod_that_holds_the_pipeline_and_claims_nothing_else() {
    let (site, catalog) = (Site::new(), Catalog::start());
    catalog.set_status(400);
    site.apply(config_map("web", "1"));
    let config = posting_to(&catalog) + "    state: cluster\n";
    site.dir.write("informlet.yaml", config);
    let start = |pod| site.dir.informlet(RUN).env("POD_NAME", pod).start();
    let holder = start(HOLDER);
    holder.wait_ready();
    holder.wait_eq(|| dead_letters(&holder, "feed").len(), 1);
    let standby = start("pod-two");
    standby.wait_ready();
    let ask = |command: &str| {
        site.dir
            .run(&format!("{command} --addr {}", standby.addr()))
    };

    let status = ask("status").exits(0).stdout;
    let row = Vec::from_iter(status.lines().nth(1).unwrap().split_whitespace()).join(" ");
    assert!(mentions(&row, &["standby - - - - - ", HOLDER]), "{status}");
    ask("status --pipeline feed").exits(1).complains(&[HOLDER]);
    for command in [
        "redrive",
        "explain web",
        "history",
        "resend web",
        "resend --all",
    ] {
        let refusal = ask(command).exits(1).complains(&["feed", HOLDER]);
        assert_eq!(refusal.stdout, "", "{command}");
        ask(&format!("{command} --pipeline feed -o json"))
            .exits(1)
            .prints(&[HOLDER]);
    }
    assert_eq!(catalog.posts().len(), 1);
    let own = format!("status --pipeline feed --addr {}", holder.addr());
    site.dir.run(&own).exits(0).prints(&["DEAD-LETTER"]);

    let show = "state show feed -c informlet.yaml";
    site.dir.run(show).exits(0).prints(&["held by", HOLDER]);
    holder.wait_until("its heartbeat to say that it runs the pipeline", || {
        let leases = site.get("Lease", "").unwrap();
        // An offer is eight characters for the pipeline, and the count of its objects if it runs.
        leases["items"].as_array().unwrap().iter().any(|lease| {
            let offer = lease["metadata"]["annotations"]["informlet.dev/pipelines"].as_str();
            offer.and_then(|it| it.get(8..)) == Some("1 ")
        })
    });
    site.dir
        .run(RESET)
        .exits(1)
        .complains(&[HOLDER, "resend --all"]);

    // A Lease that names a dead host holds up no reset.
    standby.stop();
    holder.kill();
    site.dir.run(RESET).exits(0).prints(&["deleted the state"]);
}

#[test]
fn release_names_the_pod_that_would_put_the_finalizer_back() {
    let site = Site::new();
    site.dir.write(
        "informlet.yaml",
        "pipelines:
  feed:
    plugin: changes
    watch: [{kind: ConfigMap, namespaces: ['.'], finalizer: test.example/held}]
    allow: {finalize: [{kind: ConfigMap}]}
    runOn: leader
",
    );
    let holder = site.dir.informlet(RUN).env("POD_NAME", HOLDER).start();
    holder.wait_synced("feed");
    let release = || site.dir.run("release feed -c informlet.yaml").exits(0);
    release().complains(&[HOLDER, "puts the finalizer back"]);
    holder.stop();
    assert!(!release().stderr.contains(HOLDER));
}
