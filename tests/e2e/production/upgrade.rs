//! An upgrade from the binary of release 1.1, while changes flow. `scripts/check-release` builds that one.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use informlet_tests::catalog::Answer;
use informlet_tests::prelude::*;
use informlet_tests::shop::{PACE, STOCK, Shop};
use informlet_tests::workdir::binary;

use super::tenancy::Tenancy;

/// How a pipeline was set up for 1.1.
#[derive(Clone, Copy)]
struct Setup {
    /// Its `state` or its `runOn`.
    key: &'static str,
    /// The release that the chart names to its hosts. Without one they run outside a Pod.
    release: Option<&'static str>,
}

const IN_FOLDER: Setup = Setup {
    key: "state: {dir: ./state}",
    release: None,
};
const IN_CLUSTER: Setup = Setup {
    key: "state: cluster",
    release: Some("web"),
};

/// More changes than are made in the 19 s after which a standby of 1.1 takes a Lease that is not renewed.
const LONGER_THAN_A_LEASE: usize = (25_000 / PACE.as_millis()) as usize;

fn released_binary() -> PathBuf {
    let path = std::env::var_os("INFORMLET_1_1");
    path.expect("INFORMLET_1_1 is not set: run scripts/check-release")
        .into()
}

/// One configuration, which hosts of both versions run from one folder and as one ServiceAccount.
struct Installation {
    tenancy: Tenancy,
    dir: Workdir,
    release: Option<&'static str>,
    catalog: Catalog,
    /// The name of the host that sent each request.
    senders: Arc<Mutex<Vec<String>>>,
}

impl Installation {
    /// It has the roles of 1.1.
    fn new(setup: Setup) -> Self {
        let Setup { key, release } = setup;
        let tenancy = Tenancy::new();
        let dir = tenancy.dir_of("informlet");
        let config = format!(
            "pipelines:
  feed:
    plugin: changes
    watch: [{{kind: ConfigMap, namespaces: ['.'], fields: [data]}}]
    config: {{webhook: hook}}
    allow: {{http: {{hook: {{url: {{fromEnv: HOOK}}}}}}}}
    {key}
"
        );
        dir.write("informlet.yaml", config);
        let installation = Self {
            tenancy,
            dir,
            release,
            catalog: Catalog::start(),
            senders: Arc::default(),
        };
        installation.answer(Answer::Accept);
        installation.apply_roles_of(released_binary());
        installation
    }

    fn shop(&self) -> Shop<'_> {
        let client = self.tenancy.cluster.client();
        Shop::open(client, &self.tenancy.namespace, &self.catalog)
    }

    fn answer(&self, answer: Answer) {
        let senders = self.senders.clone();
        self.catalog.set_rule(move |request, _| {
            let sender = request.path.trim_matches('/').to_owned();
            senders.lock().unwrap().push(sender);
            answer
        });
    }

    fn apply_roles_of(&self, program: PathBuf) {
        let account = self.tenancy.key("informlet");
        let args = [
            "rbac",
            "-c",
            "informlet.yaml",
            "--service-account",
            &account,
        ];
        let rbac = self.dir.program(program).args(args);
        let roles = rbac.env("HOOK", self.catalog.url()).finish().exits(0);
        self.tenancy.install(&roles.stdout);
    }

    fn start(&self, program: PathBuf, name: &str) -> Host {
        let mut run = self.dir.program(program);
        if let Some(release) = self.release {
            run = run.env("INFORMLET_RELEASE", release);
        }
        let run = run.args(["run", "-c", "informlet.yaml", "--drain", "2s"]);
        run.env("HOOK", format!("{}/{name}", self.catalog.url()))
            .start()
    }

    /// Starts a host of 1.1, and waits until it has delivered the shop's first objects.
    fn start_old(&self, shop: &Shop) -> Host {
        let old = self.start(released_binary(), "old");
        assert_eq!(shop.wait_delivered(), 0);
        old
    }

    /// Starts a host of today, and waits until it has found that another has the pipeline.
    fn start_beside(&self, name: &str) -> Host {
        let host = self.start(binary(), name);
        host.wait_until("it to stand by", || {
            let feed = host.pipeline("feed");
            feed["state"] == "standby" || mentions(&feed.to_string(), &["lock"])
        });
        host
    }

    /// The hosts that have sent requests, in order. Two that acted at once would take many turns.
    fn turns(&self) -> Vec<String> {
        let mut senders = self.senders.lock().unwrap().clone();
        senders.dedup();
        senders
    }
}

/// Overlaps the two hosts as a rolling update does, and then has `end` end the old one. Gives the
/// number of repeated requests.
fn roll(setup: Setup, end: fn(&Host)) -> usize {
    let installation = Installation::new(setup);
    let shop = installation.shop();
    let old = installation.start_old(&shop);
    installation.apply_roles_of(binary());
    let _new = shop.change_during(|| {
        let new = installation.start_beside("new");
        shop.wait_for_changes(LONGER_THAN_A_LEASE);
        assert_eq!(installation.turns(), ["old"]);
        end(&old);
        new.wait_synced("feed");
        new
    });
    let repeats = shop.wait_delivered();
    assert_eq!(installation.turns(), ["old", "new"]);
    repeats
}

#[test]
fn a_state_in_a_folder_is_handed_on_with_nothing_lost_or_repeated() {
    assert_eq!(roll(IN_FOLDER, Host::stop), 0);
}

#[test]
fn a_state_in_the_cluster_is_handed_on_with_nothing_lost_or_repeated() {
    assert_eq!(roll(IN_CLUSTER, Host::stop), 0);
}

#[test]
fn a_state_in_a_folder_loses_nothing_if_the_old_host_is_killed() {
    roll(IN_FOLDER, Host::kill);
}

#[test]
fn a_state_in_the_cluster_loses_nothing_if_the_old_host_is_killed() {
    roll(IN_CLUSTER, Host::kill);
}

#[test]
fn what_the_old_host_could_not_deliver_comes_from_its_state() {
    for setup in [IN_FOLDER, IN_CLUSTER] {
        let installation = Installation::new(setup);
        let (tenancy, catalog) = (&installation.tenancy, &installation.catalog);
        let shop = installation.shop();
        let old = installation.start_old(&shop);
        installation.answer(Answer::Refuse(503));
        // The new host never sees this object.
        tenancy.apply(config_map("brief", "1"));
        old.wait_until("a request", || !catalog.posts().is_empty());
        tenancy.delete("ConfigMap", "brief");
        old.wait_eq(|| old.status()["watches"][0]["objects"].take(), STOCK);
        old.stop();

        installation.answer(Answer::Accept);
        installation.apply_roles_of(binary());
        let new = installation.start(binary(), "new");
        let accepted = || Vec::from_iter(catalog.accepted().into_iter().map(|post| post.record));
        new.wait_eq(
            || summaries(&accepted(), &["type", "name"]),
            ["added brief", "deleted brief"],
        );
        assert_eq!(catalog.accepted()[0].id, catalog.posts()[0].id);
    }
}

#[test]
fn an_old_standby_never_acts_beside_a_new_leader_and_does_not_spoil_its_state() {
    let installation = Installation::new(IN_CLUSTER);
    let shop = installation.shop();
    let old = installation.start_old(&shop);
    installation.apply_roles_of(binary());
    let _last = shop.change_during(|| {
        let new = installation.start_beside("new");
        old.stop();
        new.wait_synced("feed");
        let standby = installation.start(released_binary(), "standby");
        standby.wait_eq(|| standby.pipeline("feed")["state"].take(), "standby");
        shop.wait_for_changes(LONGER_THAN_A_LEASE);
        assert_eq!(standby.logs("leading"), Vec::<Value>::new());

        // It gets the Lease now, and with it a state that it cannot read.
        new.stop();
        standby.wait_log(&["state", "newer"]);
        let last = installation.start_beside("last");
        standby.stop();
        last.wait_synced("feed");
        last
    });
    assert_eq!(shop.wait_delivered(), 0);
    assert_eq!(installation.turns(), ["old", "new", "last"]);
}

#[test]
fn a_pipeline_that_had_a_lease_and_no_state_never_runs_twice() {
    let installation = Installation::new(Setup {
        key: "runOn: leader",
        release: None,
    });
    let shop = installation.shop();
    let old = installation.start_old(&shop);
    installation.apply_roles_of(binary());
    let new = shop.change_during(|| {
        let new = installation.start_beside("new");
        shop.wait_for_changes(LONGER_THAN_A_LEASE);
        new
    });
    assert_eq!(shop.wait_delivered(), 0);
    old.stop();
    new.wait_eq(|| installation.turns(), ["old", "new"]);
}

#[test]
fn under_the_old_roles_a_new_host_says_what_to_apply_and_takes_nothing() {
    let installation = Installation::new(IN_CLUSTER);
    let shop = installation.shop();
    let old = installation.start_old(&shop);
    let _new = shop.change_during(|| {
        let new = installation.start(binary(), "new");
        new.wait_log(&["leases", "informlet rbac"]);
        shop.wait_for_changes(LONGER_THAN_A_LEASE);
        assert!(mentions(&new.status().to_string(), &["informlet rbac"]));
        // So a rolling update goes no further, and the old host stays.
        assert_eq!(new.get("/readyz").status, 503);
        assert_eq!(old.pipeline("feed")["state"], "running");

        installation.apply_roles_of(binary());
        new.wait_ready();
        assert_eq!(installation.turns(), ["old"]);
        old.stop();
        new.wait_synced("feed");
        new
    });
    assert_eq!(shop.wait_delivered(), 0);
    assert_eq!(installation.turns(), ["old", "new"]);
}
