//! A Pipeline is held to its limits, and disturbs no other.

use informlet_tests::prelude::*;
use informlet_tests::process::anonymous_memory;
use informlet_tests::tenants::{Install, Team};

use crate::registries::Registry;

const FEED: &str = "{plugin: changes, watch: [{kind: ConfigMap}], config: {print: summary}}";
const MIB: usize = 1 << 20;

/// A ConfigMap of half a MiB.
fn large(name: &str, value: &str) -> Value {
    config_map(name, value).with("data.filler", "x".repeat(MIB / 2))
}

fn fill(team: &Team, mebibytes: usize) {
    for number in 0..2 * mebibytes {
        team.create(large(&format!("large-{number}"), ""));
    }
}

/// A team whose Pipeline `feed` runs.
fn neighbour(install: &Install) -> Team {
    let team = install.reading_team();
    team.apply("feed", FEED);
    team.wait_ready("feed");
    team
}

/// Creates a ConfigMap, and waits for its record from the Pipeline `feed`.
#[track_caller]
fn assert_flows(host: &Host, team: &Team, name: &str) {
    team.create(config_map(name, ""));
    host.wait_record(&team.key("feed"), json!({"name": name}));
}

#[track_caller]
fn wait_warning(team: &Team, pipeline: &str, words: &[&str]) {
    wait_until(&format!("a warning with {words:?}"), || {
        mentions(&team.status(pipeline)["warnings"].to_string(), words)
    });
}

/// A host that lets tenants name the plugins of a registry.
struct Shop {
    install: Install,
    registry: Registry,
    host: Host,
}

impl Shop {
    fn open(tenants: &str) -> Self {
        let (install, registry) = (Install::new(), Registry::open());
        let entry = format!(
            "registries: [{{prefix: '{}', tenants: true}}]",
            registry.addr
        );
        let host = install.start(tenants, &entry);
        Self {
            install,
            registry,
            host,
        }
    }

    /// Gives what a Pipeline names it by.
    fn push(&self, name: &str, plugin: Vec<u8>) -> String {
        let (dir, reference) = (
            &self.install.admin,
            self.registry.name(&format!("{name}:1")),
        );
        dir.write("plugin.wasm", plugin);
        dir.run(&format!("plugin push plugin.wasm {reference}"))
            .exits(0);
        format!("oci://{reference}")
    }

    /// A team whose Pipeline `probe` runs, with these further keys.
    fn probing(&self, keys: Value) -> Team {
        let (team, plugin) = (self.install.reading_team(), plugins::fixture("probe"));
        team.apply("probe", keys.with("plugin", self.push("probe", plugin)));
        team.wait_ready("probe");
        team
    }
}

#[test]
fn a_list_over_the_memory_limit_is_cut_off_and_an_edit_that_fits_runs() {
    let install = Install::new();
    let host = install.start("limits: {memory: 8Mi}", "");
    let (team, other) = (install.reading_team(), neighbour(&install));
    fill(&team, 20);
    team.apply("feed", FEED);
    let words = ["memory limit of 8 MiB", "configmaps", "name fewer `fields`"];
    let condition = team.wait_not_ready("feed", &words);
    let (_, rest) = condition["message"]
        .as_str()
        .unwrap()
        .split_once("the cache of ")
        .unwrap();
    let cached: usize = rest.split(' ').next().unwrap().parse().unwrap();
    assert!(cached <= 17, "{condition}");
    host.wait_eq(|| host.status()["watches"].as_array().unwrap().len(), 1);
    assert_flows(&host, &other, "meanwhile");
    assert!(host.records(&team.key("feed")).is_empty());

    let narrow = json!([{"kind": "ConfigMap", "fields": ["data.value"]}]);
    team.edit("feed", json!({"watch": narrow}));
    team.wait_ready("feed");
    host.wait_eq(|| host.records(&team.key("feed")).len(), 40);
}

#[test]
fn a_limit_applies_live_and_a_stop_for_it_costs_no_event_and_invents_none() {
    let install = Install::new();
    let host = install.start("", "");
    let team = install.reading_team();
    fill(&team, 24);
    team.apply("feed", FEED);
    team.wait_ready("feed");
    let resident = || anonymous_memory(host.process().id()).unwrap() as usize;
    let before = resident();
    install.configure("limits: {memory: 6Mi}", "");
    team.wait_not_ready("feed", &["memory limit of 6 MiB"]);
    host.wait_until("its memory to be freed", || resident() < before - 16 * MIB);
    team.cluster.delete("ConfigMap", &team.key("large-3"));

    install.configure("", "");
    team.wait_ready("feed");
    assert_flows(&host, &team, "end");
    let records = host.records(&team.key("feed"));
    let expected = ["deleted large-3", "added end"];
    assert_eq!(summaries(&records[48..], &["type", "name"]), expected);
}

#[test]
fn the_changes_that_wait_count_towards_a_pipelines_own_lower_limit() {
    let shop = Shop::open("");
    let keys = json!({"delivery": "every", "state": "none", "retries": 1000, "limits": {"memory": "16Mi"}});
    let team = shop.probing(keys);
    for number in 0..32 {
        team.create(large("stuck", "fail 1000000").with("data.number", number.to_string()));
    }
    team.wait_not_ready(
        "probe",
        &[
            "memory limit of 16 MiB",
            "wait in its queue",
            "lower `backlog`",
            "raise its own `limits.memory`",
        ],
    );
}

#[test]
fn the_instances_count_together_with_the_cache() {
    let shop = Shop::open("limits: {memory: 32Mi}");
    let team = shop.probing(json!({}));
    team.create(config_map("greedy", "hog"));
    let condition = team.wait_not_ready(
        "probe",
        &[
            "memory limit of 32 MiB",
            "instances",
            "compiled code",
            "keep less",
        ],
    );
    assert!(!condition.to_string().contains("concurrency"));
}

#[test]
fn past_the_total_the_largest_is_stopped_though_another_has_grown() {
    let install = Install::new();
    let host = install.start("limits: {totalMemory: 40Mi}", "");
    let (largest, growing) = (neighbour(&install), neighbour(&install));
    fill(&largest, 20);
    assert_flows(&host, &largest, "filled");
    fill(&growing, 16);
    largest.wait_not_ready(
        "feed",
        &["limit of 40 MiB", "it is the largest", "totalMemory"],
    );
    assert_flows(&host, &growing, "end");
    growing.wait_ready("feed");
    assert!(
        host.get("/metrics")
            .body
            .contains("informlet_tenants_crowded_out 1\n")
    );
}

#[test]
fn a_state_over_its_limit_holds_delivery_until_the_limit_is_raised() {
    let install = Install::new();
    let host = install.start("limits: {state: 16Ki}", "");
    let team = install.reading_team();
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(100_000));
    team.create(config_map("noise", &noise));
    team.apply("feed", FEED);
    let condition =
        team.wait_not_ready("feed", &["state is over the limit", "tenants.limits.state"]);
    assert!(!condition.to_string().contains(&install.namespace));
    assert!(host.records(&team.key("feed")).is_empty());
    install.configure("", "");
    host.wait_record(&team.key("feed"), json!({"name": "noise"}));
}

#[test]
fn a_pipeline_cannot_multiply_its_watches_by_a_list_or_by_a_selector() {
    let install = Install::new();
    let _host = install.start("limits: {memory: 6Mi}", "");
    let team = install.team();
    let names = Vec::from_iter((0..101).map(|number| format!("{}-{number}", team.namespace)));
    let watch = json!({"kind": "ConfigMap", "namespaces": names});
    team.apply("list", json!({"plugin": "changes", "watch": [watch]}));
    team.wait_not_ready("list", &["101 watches", "limit of 100"]);

    let labelled =
        |name: &String| object("Namespace", name).with("metadata.labels.of", &*team.namespace);
    team.cluster.apply_all(names[..60].iter().map(labelled));
    team.allow_in("*", "list watch", "namespaces");
    let watch = json!({"kind": "ConfigMap", "namespaceSelector": format!("of={}", team.namespace)});
    team.apply("split", json!({"plugin": "changes", "watch": [watch]}));
    team.wait_not_ready("split", &["for connections", "watch fewer namespaces"]);
}

#[test]
fn a_plugin_that_many_use_is_pulled_and_compiled_once() {
    let shop = Shop::open("");
    let unique = format!("{:09}", fastrand::u32(..1_000_000_000));
    let plugin = plugins::patched(plugins::fixture("edition"), "edition-0", &unique);
    let plugin = shop.push("shared", plugin);
    let teams = [(); 4].map(|()| shop.install.team());
    let pipelines = || {
        teams
            .iter()
            .flat_map(|team| ["a", "b"].map(|name| (team, name)))
    };
    teams
        .iter()
        .for_each(|team| team.allow("list watch", "pods"));
    for (team, name) in pipelines() {
        team.apply(name, json!({"plugin": plugin}));
    }
    for (team, name) in pipelines() {
        team.wait_ready(name);
    }
    assert_eq!(shop.host.logs("pulled").len(), 1);
    assert_eq!(shop.host.logs("compiling a tenant's plugin").len(), 1);
}

#[test]
fn a_huge_plugin_is_refused_by_its_manifest_and_the_old_version_runs_on() {
    let shop = Shop::open("");
    let team = neighbour(&shop.install);
    // A custom section of 32 MiB, whose name is empty.
    let mut huge = plugins::fixture("probe");
    huge.extend([0, 0x80, 0x80, 0x80, 0x10]);
    huge.resize(huge.len() + 32 * MIB, 0);
    team.edit("feed", json!({"plugin": shop.push("huge", huge)}));
    team.wait_not_ready("feed", &["too large", "32 MiB"]);
    assert!(shop.host.logs("pulled").is_empty());
    assert_flows(&shop.host, &team, "end");
}

#[test]
fn a_plugin_with_too_much_code_is_refused_and_costs_no_other_pipeline_anything() {
    let shop = Shop::open("limits: {memory: 4Mi, totalMemory: 8Mi}");
    let (team, other) = (neighbour(&shop.install), neighbour(&shop.install));
    // Its bytes are new, so that it is compiled.
    let mut large = plugins::bundled("changes");
    large.extend([0, 9, 0]);
    large.extend(fastrand::u64(..).to_le_bytes());
    team.edit("feed", json!({"plugin": shop.push("large", large)}));
    team.wait_not_ready("feed", &["more compiled code", "limit of 4 MiB"]);
    assert_flows(&shop.host, &team, "end");
    assert_flows(&shop.host, &other, "end");
}

#[test]
fn code_that_passes_the_total_stops_only_its_own_pipeline() {
    let shop = Shop::open("limits: {totalMemory: 6Mi}");
    let (team, other) = (shop.install.reading_team(), neighbour(&shop.install));
    team.apply(
        "large",
        json!({"plugin": shop.push("large", plugins::bundled("filter"))}),
    );
    team.wait_not_ready("large", &["it is the largest", "for compiled code"]);
    assert_flows(&shop.host, &other, "meanwhile");
    team.delete("large");
    team.apply("feed", FEED);
    team.wait_ready("feed");
    assert_eq!(
        shop.host
            .logs("the pipeline is stopped for its memory")
            .len(),
        1
    );
}

#[test]
fn a_compile_that_needs_more_memory_than_it_may_have_ends_only_its_own_process() {
    let dir = Workdir::new();
    let compile = |memory: usize| {
        let command = dir.informlet(&format!("compile {memory}"));
        let mut command = command.stdin(plugins::fixture("probe")).0;
        command.env("RAYON_NUM_THREADS", "1").output().unwrap()
    };
    assert!(!compile(MIB).status.success());
    let output = compile(256 * MIB);
    assert!(output.status.success() && output.stdout.starts_with(b"\x7fELF"));
}

#[test]
fn plugins_that_spin_in_init_hold_up_no_other_namespace() {
    let shop = Shop::open("");
    let plugin = shop.push("probe", plugins::fixture("probe"));
    let spinners = [(); 3].map(|()| shop.install.team());
    let names = Vec::from_iter((0..20).map(|number| format!("spin-{number}")));
    let pipelines = || {
        spinners
            .iter()
            .flat_map(|team| names.iter().map(move |name| (team, name)))
    };
    for (team, name) in pipelines() {
        team.apply(
            name,
            json!({"plugin": plugin, "config": {"spinInInit": true}}),
        );
    }
    let refused = || {
        shop.host
            .logs_with(&["failed in `init`", "time limit"])
            .len()
    };
    shop.host.wait_until("a refusal", || refused() > 0);
    assert_flows(&shop.host, &neighbour(&shop.install), "meanwhile");
    assert!(refused() < pipelines().count());
}

#[test]
fn eight_calls_that_spin_meet_their_deadline_and_hold_up_no_neighbour() {
    let shop = Shop::open("");
    let watches = json!([{"apiVersion": "v1", "kind": "ConfigMap", "fields": ["data"]}]);
    let answer = json!({"watches": watches, "stateless": true});
    let team = shop.probing(json!({"concurrency": 8, "config": {"answer": answer}}));
    let other = neighbour(&shop.install);
    for number in 0..8 {
        team.create(config_map(&format!("spin-{number}"), "spin"));
    }
    assert_flows(&shop.host, &other, "meanwhile");
    wait_warning(&team, "probe", &["is being retried", "time limit"]);
}

#[test]
fn a_flood_of_log_lines_or_of_series_is_cut_and_the_status_says_so() {
    let shop = Shop::open("");
    let team = shop.probing(json!({}));
    team.create(config_map("series", "flood-series"));
    wait_warning(&team, "probe", &["over the limit of 1000 metric series"]);
    team.create(config_map("log", "flood-logs"));
    wait_warning(&team, "probe", &["log are dropped", "100 a second"]);
    assert!(shop.host.logs("probe floods").len() < 50_000);
}

#[test]
fn records_over_the_rate_come_late_and_whole_and_the_status_says_so() {
    let install = Install::new();
    install.configure("", "");
    let host = install.command().args(["--drain", "0s"]).start();
    let (team, other) = (install.reading_team(), neighbour(&install));
    fill(&team, 5);
    team.apply("feed", FEED.replace("summary", "full"));
    wait_warning(&team, "feed", &["records are slowed", "256 KiB a second"]);
    let sizes = || {
        let size = |it: Value| it["object"]["data"]["filler"].as_str().unwrap().len();
        Vec::from_iter(host.records(&team.key("feed")).into_iter().map(size))
    };
    host.wait_eq(sizes, [MIB / 2; 10]);

    fill(&team, 30);
    assert_flows(&host, &other, "meanwhile");
    assert!(sizes().len() < 60);
    // What is left of them is no failure of the host.
    host.stop();
}

#[test]
fn a_call_that_piles_up_records_meets_the_memory_limit() {
    let shop = Shop::open("limits: {memory: 16Mi}");
    let team = shop.probing(json!({}));
    team.create(config_map("flood", "flood-records"));
    team.wait_not_ready("probe", &["memory limit of 16 MiB", "output of its calls"]);
}
