//! The administrator's questions to a host that has the Pipelines of several teams.

use informlet_tests::prelude::*;
use informlet_tests::tenants::{Install, Team};

use super::lifecycle::FEED;

/// A team with the ConfigMap `ca` and the Pipeline `feed`, and another whose `wide` watches that too. Its `news`
/// does not, and its three others are refused.
fn teams(install: &Install) -> (Team, Team) {
    let (ours, theirs) = (install.reading_team(), install.reading_team());
    ours.create(config_map("ca", "1"));
    ours.apply("feed", FEED);
    theirs.allow_in(&ours.namespace, "list watch", "configmaps");
    let watch = json!([{"kind": "ConfigMap", "namespaces": [ours.namespace]}]);
    theirs.apply("wide", json!({"plugin": "changes", "watch": watch}));
    theirs.apply("news", FEED);
    for name in ["typo-1", "typo-2", "typo-3"] {
        theirs.apply(name, "{plugin: chnges}");
        theirs.wait_not_ready(name, &["Refused"]);
    }
    ours.wait_ready("feed");
    theirs.wait_ready("wide");
    theirs.wait_ready("news");
    (ours, theirs)
}

fn ask(install: &Install, host: &Host, question: &str) -> Finished {
    let addr = host.addr();
    install.dir.run(&format!("{question} --addr {addr}"))
}

#[test]
fn a_question_about_an_object_leaves_out_the_pipelines_that_have_nothing_to_say_of_it() {
    let install = Install::new();
    let host = install.start("", "");
    let (ours, theirs) = teams(&install);
    let ask = |question: &str| ask(&install, &host, question);
    let (key, feed, wide) = (ours.key("ca"), ours.key("feed"), theirs.key("wide"));

    for command in ["explain", "history", "resend"] {
        let answer = ask(&format!("{command} {key}")).exits(0);
        let said = answer.prints(&[&feed, &wide]).output();
        assert!(!said.contains("/news") && !said.contains("typo"), "{said}");
    }
    ask(&format!("explain {}", ours.key("none"))).prints(&[&feed, &wide, "absent"]);
    ask(&format!("explain {key} --pipeline {}", theirs.key("news"))).prints(&["absent"]);
    // With no namespace to go by, one that is refused may be the one that is missed.
    let said = ask("explain ca").prints(&[&feed, &wide, "typo-1"]).stdout;
    assert!(!said.contains("/news"), "{said}");
    for command in ["explain", "history"] {
        ask(&format!("{command} nowhere/ca")).prints(&["no pipeline", "nowhere/ca"]);
    }

    let status = ask("status").exits(0).stdout;
    let rows = status.lines().filter(|it| it.starts_with("ConfigMap"));
    let mut whose = Vec::from_iter(rows.map(|it| it.split_whitespace().nth(1).unwrap()));
    whose.sort_unstable_by_key(|it| it.split('/').nth(1));
    assert_eq!(whose, [&feed, &theirs.key("news"), &wide]);

    let suggestion = format!("did you mean {}?", theirs.key("news"));
    ask("history --pipeline news")
        .exits(1)
        .complains(&[&suggestion]);
}

#[test]
fn a_standby_sums_up_the_pipelines_of_other_namespaces_and_does_not_speak_for_them() {
    let install = Install::new();
    install.configure("", "");
    let start = |name| install.command().env("POD_NAME", name).start();
    let _first = start("first");
    let (ours, _theirs) = teams(&install);
    let second = start("second");
    second.wait_until("it to know each holder", || {
        let status = second.status();
        let all = status["pipelines"].as_array().unwrap().iter();
        all.filter(|it| it["holder"] == "first").count() == 6
    });
    let ask = |question: &str| ask(&install, &second, question);

    let own = format!("pipeline {}: it runs on first", ours.key("feed"));
    for command in ["explain", "history", "resend"] {
        let answer = ask(&format!("{command} {}", ours.key("ca"))).exits(1);
        let said = answer
            .complains(&[&own, "cannot tell", "and 2 more"])
            .stderr;
        assert_eq!(said.matches("ask there").count(), 2, "{said}");
    }
    let summary = "and 3 more: it runs on first";
    ask("explain nowhere/ca")
        .exits(0)
        .complains(&["cannot tell", summary]);
    ask("resend nowhere/ca")
        .exits(1)
        .complains(&["no pipeline that runs here", summary]);
    ask("explain ca").exits(1).complains(&["standby", summary]);
    ask("redrive").exits(1).complains(&["standby", summary]);
}
