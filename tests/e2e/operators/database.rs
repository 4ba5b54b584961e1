//! The Python example `database`, with a provider on loopback.

use std::collections::BTreeSet;

use informlet_tests::prelude::*;

use super::{Stage, pasted};
use crate::outputs::endpoint::{Endpoint, body};
use crate::production::tenancy::text;
use crate::site::all_output;

pub fn database(name: &str) -> Value {
    object("Database", name).with("spec.accountSecret", "billing")
}

/// The Secret that each Database names.
pub fn account(value: &str) -> Value {
    object("Secret", "billing").with("data.account", base64(value))
}

/// It refuses the account `overdue`, and quotes the request as a careless server would.
fn provider() -> Endpoint {
    Endpoint::start(|request, _, connection| {
        if String::from_utf8_lossy(&request.body).contains("overdue") {
            connection.respond(402, &[], &request.body)
        } else {
            connection.respond(200, &[], br#"{"address": "db.example.com:5432"}"#)
        }
    })
}

fn config(stage: &Stage, provider: &Endpoint) -> String {
    pasted::install(stage, "python", "database");
    pasted::pipeline(stage, "database", &["Database", "Secret"]).replace("URL", &provider.url())
}

fn reason(stage: &Stage, name: &str) -> Value {
    stage.at("Database", name, "/status/conditions/0/reason")
}

/// Asserts that each registration of a Database had the password that is in its Secret, and gives that.
#[track_caller]
fn only_password(stage: &Stage, provider: &Endpoint, name: &str) -> String {
    let mut requests = provider.requests();
    requests.retain(|it| it.method == "PUT" && it.path == format!("/{}", stage.key(name)));
    let mut sent = Vec::from_iter(requests.iter().map(|it| body(it)["password"].take()));
    sent.dedup();
    assert_eq!(sent.len(), 1, "the passwords of {name}: {sent:?}");
    let password = text(&sent[0]);
    let stored = stage.at("Secret", &format!("{name}-login"), "/data/password");
    assert_eq!(stored, base64(password));
    password.to_owned()
}

#[test]
fn a_database_follows_the_secret_that_it_names_is_deregistered_and_never_shows_its_password() {
    let (stage, provider) = (Stage::new(), provider());
    let host = stage.run(&config(&stage, &provider));
    let roles = stage.home.run("rbac -c informlet.yaml").exits(0);
    roles.prints(&["databases/finalizers"]);
    stage.apply(database("orders"));
    host.wait_eq(|| reason(&stage, "orders"), "NoAccount");

    stage.apply(account("first"));
    let address = || stage.at("Database", "orders", "/status/address");
    host.wait_eq(address, "db.example.com:5432");
    stage.apply(account("overdue"));
    host.wait_log(&["retrying", "402"]);
    let mut shown = all_output(&host);
    stage.apply(account("second"));
    host.wait_until("the new account", || {
        let last = provider.requests().pop().unwrap();
        body(&last)["account"] == "second"
    });
    let password = only_password(&stage, &provider, "orders");
    shown += &all_output(&host);
    host.stop();

    let preview = stage.home.run("run -c informlet.yaml --dry-run --once");
    shown += &preview.exits(0).prints(&["PUT"]).output();
    shown += &stage.get("Database", "orders").unwrap().to_string();
    assert!(
        !shown.contains(&password) && !shown.contains(&base64(&password)),
        "{shown}"
    );

    // The finalizer holds it until a host has told the provider.
    stage.delete("Database", "orders");
    let host = stage.home.informlet("run -c informlet.yaml").start();
    host.wait_eq(|| stage.get("Database", "orders"), None);
    let last = provider.requests().pop().unwrap();
    let path = format!("/{}", stage.key("orders"));
    assert_eq!((&*last.method, last.path), ("DELETE", path));
}

#[test]
fn two_hosts_that_both_make_a_password_agree_on_one() {
    let (stage, provider) = (Stage::new(), provider());
    let config = config(&stage, &provider) + "    runOn: all\n";
    let first = stage.run(&config);
    let elsewhere = stage.dir_of("informlet");
    elsewhere.copy(&stage.home.path("database.wasm"), "database.wasm");
    let second = elsewhere.start(&config);
    second.wait_ready();
    stage.apply(account("first"));

    let has_lost = |host: &Host| !host.logs_with(&["retrying", "-login", "exists"]).is_empty();
    let mut names = Vec::new();
    first.wait_until("a host to lose the race for a Secret", || {
        let name = format!("db-{}", names.len());
        stage.apply(database(&name));
        names.push(name);
        names.len() >= 5 && (has_lost(&first) || has_lost(&second))
    });
    for name in &names {
        let path = format!("/{}", stage.key(name));
        first.wait_until("both hosts to register it", || {
            let requests = provider.requests();
            requests.iter().filter(|it| it.path == path).count() >= 2
        });
        first.wait_eq(|| reason(&stage, name), "Registered");
    }
    let password_of = |name: &String| only_password(&stage, &provider, name);
    let passwords = BTreeSet::from_iter(names.iter().map(password_of));
    assert_eq!(passwords.len(), names.len());
}
