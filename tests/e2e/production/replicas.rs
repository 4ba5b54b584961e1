//! `runOn: leader`, with three processes and the real API server.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use informlet_tests::prelude::*;
use informlet_tests::process::SIGTERM;
use informlet_tests::server::Listener;

use super::tenancy::{Tenancy, of_kind, text};
use crate::site::NAMESPACE;

const CONFIG: &str = "\
pipelines:
  feed:
    plugin: changes
    watch: [{kind: ConfigMap, namespaces: ['.']}]
    runOn: leader
";

/// Starts a host whose Leases last 6 s, and not 15.
#[track_caller]
pub fn start_replica(dir: &Workdir, config: &str) -> Host {
    dir.write("informlet.yaml", config);
    let replica = dir.informlet("run -c informlet.yaml --lease-seconds 6");
    replica.start()
}

/// Creates, updates and deletes ConfigMaps, each of which lives for a fraction of a second.
struct Churn {
    /// As [`delivered`] gives them.
    changes: Arc<Mutex<Vec<String>>>,
    done: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Churn {
    fn start(tenancy: &Tenancy) -> Self {
        let changes = Arc::new(Mutex::new(Vec::new()));
        let done = Arc::new(AtomicBool::new(false));
        let (cluster, prefix) = (tenancy.cluster.clone(), tenancy.key(""));
        let (log, stop) = (Arc::downgrade(&changes), done.clone());
        let thread = thread::spawn(move || {
            for step in 0.. {
                let Some(log) = log.upgrade().filter(|_| !stop.load(Ordering::SeqCst)) else {
                    break;
                };
                let name = format!("churn-{}", step / 3);
                let (key, value) = (format!("{prefix}{name}"), ["1", "2", "gone"][step % 3]);
                match value {
                    "gone" => cluster.delete("ConfigMap", &key),
                    _ => drop(cluster.apply(&config_map(&key, value))),
                }
                log.lock().unwrap().push(format!("{name} {value}"));
                // The pace of the load; nothing is waited for.
                thread::sleep(Duration::from_millis(100));
            }
        });
        Self {
            changes,
            done,
            thread,
        }
    }

    fn count(&self) -> usize {
        self.changes.lock().unwrap().len()
    }

    fn wait_for_more(&self) {
        let enough = self.count() + 10;
        wait_until("more changes", || self.count() >= enough);
    }

    /// Stops, and waits until each change is in the records of some host.
    fn assert_nothing_lost(self, hosts: &[&Host]) {
        self.done.store(true, Ordering::SeqCst);
        self.thread.join().unwrap();
        let changes = self.changes.lock().unwrap();
        let lost = || {
            let seen = BTreeSet::from_iter(hosts.iter().flat_map(|host| delivered(host)));
            Vec::from_iter(changes.iter().filter(|change| !seen.contains(*change)))
        };
        hosts.last().unwrap().wait_eq(lost, Vec::<&String>::new());
    }
}

/// Each record as `NAME VALUE`, or `NAME gone`.
fn delivered(host: &Host) -> Vec<String> {
    let line = |record: &Value| match text(&record["type"]) {
        "deleted" => format!("{} gone", text(&record["name"])),
        _ => format!(
            "{} {}",
            text(&record["name"]),
            text(&record["object"]["data"]["value"])
        ),
    };
    host.records("feed").iter().map(line).collect()
}

fn leads(host: &Host) -> bool {
    !host.logs("leading").is_empty() && host.pipeline("feed")["state"] == "running"
}

fn lease(tenancy: &Tenancy, name: &str) -> Value {
    let lease = tenancy.cluster.get("Lease", &tenancy.key(name));
    lease.unwrap_or_default()["spec"].take()
}

#[track_caller]
fn wait_renewals(tenancy: &Tenancy, name: &str, count: usize) {
    let mut seen = BTreeSet::new();
    wait_until("renewals", || {
        seen.insert(lease(tenancy, name)["renewTime"].to_string());
        seen.len() > count
    });
}

/// Asserts that `old` had stood down when `new` took over, and has been silent since.
#[track_caller]
fn assert_stood_down_first(old: &Host, new: &Host, churn: &Churn) {
    let last = |host: &Host, message| host.logs(message).pop().unwrap()["timestamp"].take();
    let records = old.all_records().len();
    assert!(text(&last(old, "standing by")) < text(&last(new, "leading")));
    churn.wait_for_more();
    assert_eq!(old.all_records().len(), records);
    assert_eq!(old.pipeline("feed")["state"], "standby");
}

struct Replica {
    host: Host,
    /// Its only way to the API server.
    link: Proxy,
    _dir: Workdir,
}

struct Fleet<'a> {
    tenancy: &'a Tenancy,
    token: String,
    replicas: Vec<Replica>,
}

impl Fleet<'_> {
    fn add(&mut self) {
        let cluster = &self.tenancy.cluster;
        let link = Proxy::to(cluster.addr());
        let kubeconfig = cluster.kubeconfig_for(link.addr(), &self.token);
        let dir = Workdir::connected(kubeconfig.with(NAMESPACE, &*self.tenancy.namespace));
        self.replicas.push(Replica {
            host: start_replica(&dir, CONFIG),
            link,
            _dir: dir,
        });
    }

    /// Waits until all are ready and one leads, and gives its index.
    #[track_caller]
    fn leader(&self) -> usize {
        self.replicas.iter().for_each(|one| one.host.wait_ready());
        wait_for("a leader", || {
            let all = self.replicas.iter().enumerate();
            let leaders = Vec::from_iter(all.filter(|(_, one)| leads(&one.host)));
            assert!(leaders.len() < 2, "two replicas lead");
            leaders.first().map(|(index, _)| *index)
        })
    }

    #[track_caller]
    fn take_leader(&mut self) -> Replica {
        self.replicas.remove(self.leader())
    }
}

#[test]
fn no_change_is_lost_when_the_leader_is_killed_cut_off_or_stopped() {
    let tenancy = Tenancy::new();
    tenancy.grant("informlet", CONFIG);
    let settled = config_map(&tenancy.key("settled"), "1");
    tenancy.cluster.apply(&settled);
    let mut fleet = Fleet {
        tenancy: &tenancy,
        token: tenancy.token("informlet"),
        replicas: Vec::new(),
    };
    (0..3).for_each(|_| fleet.add());
    let killed = fleet.take_leader();
    let churn = Churn::start(&tenancy);

    // A standby keeps its cache, calls no handler, and lets go of what the leader has finished.
    for Replica { host, .. } in &fleet.replicas {
        host.wait_until("a standby to drop finished changes", || {
            let made = churn.count();
            host.pipeline("feed")["queued"].as_u64().unwrap() + 20 < made as u64
        });
        let status = host.pipeline("feed");
        assert_eq!(summaries(&[status], &["state", "calls"]), ["standby 0"]);
        assert_eq!(host.get("/readyz").status, 200);
        assert!(host.status()["watches"][0]["objects"].as_u64() >= Some(1));
        assert!(host.all_records().is_empty());
    }

    killed.host.kill();
    fleet.leader();
    fleet.add();

    let cut_off = fleet.take_leader();
    cut_off.link.refuse();
    let successor = &fleet.replicas[fleet.leader()].host;
    assert_stood_down_first(&cut_off.host, successor, &churn);
    assert_eq!(cut_off.host.get("/healthz").status, 200);
    cut_off.link.restore();
    cut_off.host.wait_eq(
        || cut_off.host.status()["watches"][0]["state"].take(),
        "watching",
    );
    fleet.replicas.push(cut_off);

    let stopped = fleet.take_leader();
    let holder = lease(&tenancy, "informlet-feed")["holderIdentity"].take();
    stopped.host.stop();
    let released = lease(&tenancy, "informlet-feed");
    assert_ne!(released["holderIdentity"], holder, "it keeps the Lease");
    fleet.leader();
    churn.wait_for_more();

    let all = [&killed, &stopped].into_iter().chain(&fleet.replicas);
    let hosts = Vec::from_iter(all.map(|replica| &replica.host));
    churn.assert_nothing_lost(&hosts);
    assert_eq!(lease(&tenancy, "informlet-feed")["leaseTransitions"], 3);
    // What was finished long before a takeover is not repeated.
    let records = hosts.iter().flat_map(|host| delivered(host));
    assert_eq!(records.filter(|line| line == "settled 1").count(), 1);
}

#[test]
fn a_leader_that_still_sees_changes_but_cannot_renew_stops_before_another_starts() {
    let tenancy = Tenancy::new();
    let mut role = of_kind(&tenancy.grant("first", CONFIG), "Role").clone();
    tenancy.grant("second", CONFIG);
    let dirs = ["first", "second"].map(|account| tenancy.dir_of(account));
    let first = start_replica(&dirs[0], CONFIG);
    first.wait_synced("feed");
    let second = start_replica(&dirs[1], CONFIG);
    second.wait_ready();
    let churn = Churn::start(&tenancy);
    churn.wait_for_more();

    let rules = role["rules"].as_array_mut().unwrap();
    rules.retain(|rule| rule["resources"][0] != "leases");
    let key = tenancy.key(text(&role["metadata"]["name"]));
    let patch = json!({"rules": role["rules"]});
    tenancy.cluster.patch("Role", &key, &patch);

    second.wait_until("the takeover", || leads(&second));
    assert_stood_down_first(&first, &second, &churn);
    assert_eq!(first.status()["watches"][0]["state"], "watching");
    churn.assert_nothing_lost(&[&first, &second]);
}

#[test]
fn each_pipeline_has_a_lease_of_its_own() {
    let tenancy = Tenancy::new();
    let key = tenancy.key("web");
    tenancy.cluster.apply(&config_map(&key, "1"));
    let watch = "plugin: changes, watch: [{kind: ConfigMap, namespaces: ['.']}]";
    let config = format!("lease: {{prefix: shop}}\n{CONFIG}");
    let first = tenancy.dir.start(&config);
    first.wait_synced("feed");

    let dir = Workdir::connected(
        tenancy
            .dir
            .read("home/.kube/config")
            .unwrap()
            .parse()
            .unwrap(),
    );
    let second = dir.start(&format!(
        "{config}  audit: {{{watch}, runOn: leader}}\n  everywhere: {{{watch}}}\n"
    ));
    for pipeline in ["audit", "everywhere"] {
        second.wait_record(pipeline, json!({"name": "web"}));
    }
    second.wait_ready();
    assert_eq!(second.pipeline("feed")["state"], "standby");
    let [feed, audit] = ["shop-feed", "shop-audit"].map(|name| lease(&tenancy, name));
    assert_ne!(
        text(&feed["holderIdentity"]),
        text(&audit["holderIdentity"])
    );
    assert_eq!(feed["leaseDurationSeconds"], 15);
    assert!(lease(&tenancy, "shop-everywhere").is_null());
}

#[test]
fn pipelines_whose_names_are_no_lease_names_do_not_share_one() {
    let tenancy = Tenancy::new();
    let names = ["pod-feed", "pod_feed", "Pod-feed", "pod..feed"];
    let keys = "{plugin: changes, watch: [{kind: ConfigMap, namespaces: ['.']}], runOn: leader}";
    let pipelines = names.map(|name| format!("  {name}: {keys}\n")).concat();
    let host = tenancy.dir.start(&format!("pipelines:\n{pipelines}"));
    names.iter().for_each(|name| host.wait_synced(name));
}

#[test]
fn a_replica_that_cannot_get_at_its_lease_says_why_and_is_not_ready() {
    let tenancy = Tenancy::new();
    tenancy.grant("informlet", &CONFIG.replace("leader", "all"));
    let dir = tenancy.dir_of("informlet");
    let host = dir.start(CONFIG);
    host.wait_until("the reason", || {
        mentions(
            &host.pipeline("feed")["detail"].to_string(),
            &["informlet-feed", "403"],
        )
    });
    assert_eq!(host.get("/readyz").status, 503);
}

#[test]
fn a_request_outlasts_a_term_and_a_busy_leader_hands_its_lease_on() {
    let tenancy = Tenancy::new();
    let (arrived, arrivals) = mpsc::channel();
    let (answer, answers) = mpsc::channel::<()>();
    let answers = Mutex::new(answers);
    let webhook = Listener::http(move |_, connection| {
        let _ = arrived.send(());
        let _ = answers.lock().unwrap().recv();
        connection.respond(200, &[], b"")
    });
    for name in ["a", "b"] {
        tenancy.cluster.apply(&config_map(&tenancy.key(name), "1"));
    }
    let hook = format!(
        "    config: {{webhook: hook}}\n    allow: {{http: {{hook: {{url: '{}'}}}}}}",
        webhook.url()
    );
    let host = start_replica(&tenancy.dir, &format!("{CONFIG}{hook}"));
    let wait_request = || host.wait_until("a request", || arrivals.try_recv().is_ok());

    // They are at least a tenth of a term apart.
    wait_request();
    wait_renewals(&tenancy, "informlet-feed", 11);
    answer.send(()).unwrap();
    host.wait_record("feed", json!({"name": "a"}));
    assert_eq!(host.logs("retrying"), [] as [Value; 0]);

    wait_request();
    host.process().signal(SIGTERM);
    host.wait_log(&["stopping"]);
    wait_renewals(&tenancy, "informlet-feed", 2);
    answer.send(()).unwrap();
    assert_eq!(host.wait_exit(), Some(0));
    assert_eq!(lease(&tenancy, "informlet-feed")["holderIdentity"], "");
}

#[test]
fn the_pipelines_of_a_replica_that_stops_spread_over_the_others() {
    const PIPELINES: usize = 24;
    let tenancy = Tenancy::new();
    let keys = "{plugin: hosts, allow: {dir: out/NAME}, runOn: leader}";
    let pipeline = |index| format!("  NAME: {keys}\n").replace("NAME", &format!("p{index}"));
    let config = format!(
        "pipelines:\n{}",
        String::from_iter((0..PIPELINES).map(pipeline))
    );
    let first = tenancy.dir.start(&config);
    first.wait_eq(|| first.logs("leading").len(), PIPELINES);
    let start = || tenancy.dir.informlet("run -c informlet.yaml").start();
    let others = [start(), start()];
    others.iter().for_each(Host::wait_ready);
    // Until then the one that started sooner may be the only one to have seen a renewal.
    wait_renewals(&tenancy, "informlet-p0", 4);
    first.stop();
    let led = || others.each_ref().map(|host| host.logs("leading").len());
    wait_until("every takeover", || {
        led().iter().sum::<usize>() >= PIPELINES
    });
    assert!(!led().contains(&0), "{:?}", led());
}

#[test]
fn a_pipeline_that_has_lost_a_grant_hands_its_lease_on() {
    let tenancy = Tenancy::new();
    let config = "pipelines:\n  feed: {plugin: hosts, runOn: leader, allow: {dir: ./out}}\n";
    let host = tenancy.start(config);
    host.wait_synced("feed");
    let holder = || lease(&tenancy, "informlet-feed")["holderIdentity"].take();
    assert_ne!(holder(), "");
    tenancy
        .dir
        .write("informlet.yaml", config.replace("dir: ./out", ""));
    host.wait_eq(holder, "");
}
