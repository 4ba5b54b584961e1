//! A Pipeline acts as its namespace's account, and as nothing else.

mod account;
mod names;
mod reading;
mod revoking;
mod writing;

use std::cell::Cell;
use std::collections::BTreeSet;

use informlet_tests::prelude::*;
use informlet_tests::tenants::{Install, Team};

use crate::common::NONE;
use crate::operators::{order, watch};
use crate::registries::Registry;

/// A host whose tenants may run the plugin `actor`.
struct Stage {
    host: Host,
    install: Install,
    plugin: String,
    orders: Cell<u32>,
    _registry: Registry,
}

impl Stage {
    fn new() -> Self {
        Self::on(Install::new(), "", "")
    }

    /// `rest` has more lines for the host's file, and `flags` is for its command.
    fn on(install: Install, rest: &str, flags: &str) -> Self {
        let registry = Registry::open();
        install.dir.write("actor.wasm", plugins::fixture("actor"));
        let push = format!("plugin push actor.wasm {}", registry.name("actor:1"));
        let pinned = install.dir.run(&push).exits(0).stdout;
        let registries = format!(
            "registries: [{{prefix: '{}', tenants: true}}]",
            registry.addr
        );
        install.configure("", &format!("{registries}\n{rest}"));
        Self {
            host: start(&install, flags),
            install,
            plugin: format!("oci://{}", pinned.trim()),
            orders: Cell::new(0),
            _registry: registry,
        }
    }

    /// A team that may read its ConfigMaps, one of which has the actor's orders.
    fn team(&self) -> Team {
        let team = self.install.team();
        team.allow("list watch", "configmaps");
        team
    }

    /// The spec of an actor. It always has a grant `patch`, since it refuses to start without one.
    fn actor(&self, watches: Value, mut allow: Value) -> Value {
        if allow["patch"].is_null() {
            allow["patch"] = json!([{"kind": "ConfigMap", "fields": ["data"]}]);
        }
        json!({"plugin": self.plugin, "config": {"watches": watches}, "allow": allow})
    }

    /// What the team's Pipeline `actor` answers.
    #[track_caller]
    fn obey(&self, team: &Team, what: Value) -> Value {
        let number = self.orders.get() + 1;
        self.orders.set(number);
        team.create(order(number, &what));
        let answer = json!({"order": number.to_string()});
        self.host.wait_record(&team.key("actor"), answer)["result"].take()
    }

    /// The type and the name of each of the actor's reports on this kind.
    fn reports(&self, team: &Team, kind: &str) -> Vec<String> {
        let mut records = self.host.records(&team.key("actor"));
        records.retain(|record| record["kind"] == kind);
        summaries(&records, &["type", "name"])
    }
}

fn start(install: &Install, flags: &str) -> Host {
    let host = install.command().args(flags.split_whitespace()).start();
    host.wait_ready();
    host
}

/// A Pipeline that prints the changes to this kind in one namespace, or with `*` in all.
fn changes(kind: &str, namespace: &str) -> Value {
    json!({"plugin": "changes", "watch": [{"kind": kind, "namespaces": [namespace]}]})
}

/// How a team is told to add a rule for a resource of the core group.
fn rule(resource: &str, verbs: &str, namespace: &str) -> String {
    format!(
        r#"add the rule {{apiGroups: [""], resources: [{resource}], verbs: [{verbs}]}} to a Role in the namespace {namespace},"#
    )
}

fn has_printed(host: &Host, pipeline: &str, text: &str) -> bool {
    json!(host.records(pipeline)).to_string().contains(text)
}

/// Waits until a Pipeline's status has `text` in its condition or a warning.
#[track_caller]
fn wait_told(team: &Team, name: &str, text: &str) {
    let escaped = text.replace('"', "\\\"");
    wait_until(&format!("the status to say {text}"), || {
        team.status(name).to_string().contains(&escaped)
    });
}

#[track_caller]
fn assert_refused(answer: &Value, text: &str) {
    let message = answer["message"].as_str().unwrap_or_default();
    assert!(message.contains(text), "{answer} lacks {text}");
    assert!(!message.contains("informlet rbac"), "{answer}");
}
