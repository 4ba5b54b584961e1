//! Input that lacks what a pipeline watches by mistake removes nothing.

use informlet_tests::prelude::*;

use crate::common::*;

const HOSTS: &str = "run hosts --dir out --from input";
const CONFIGURED: &str = "run -c informlet.yaml --from input";

#[test]
fn input_of_another_kind_is_refused_only_where_it_would_remove_something() {
    for block in ["", " --set block=true"] {
        let dir = Workdir::new();
        let run = |objects: Vec<Value>| {
            dir.write("input", json_lines(objects));
            dir.run(&format!("{HOSTS}{block}"))
        };
        for _ in 0..2 {
            run(vec![config_map("a", "")]).exits(0);
        }
        run(vec![node("a", "10.0.0.1")]).exits(0);
        let no_pods = list([]).with("kind", "PodList");
        for other in [config_map("a", ""), no_pods] {
            run(vec![other]).exits(2).complains(&[
                "no object that pipeline \"hosts\" watches",
                "remove lines from",
                "add `{apiVersion: v1, kind: NodeList, items: []}`",
            ]);
            assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
        }
        let no_nodes = list([]).with("kind", "NodeList");
        for none in [vec![config_map("a", ""), no_nodes], vec![list([])]] {
            run(vec![node("a", "10.0.0.1")]).exits(0);
            run(none).exits(0);
            assert_eq!(hosts(&dir), NONE);
        }
    }
}

#[test]
fn input_of_another_namespace_removes_no_file() {
    let dir = Workdir::new();
    let run = "run files --dir out --from input";
    dir.write("input", config_map("a", "1").to_string());
    dir.run(run).exits(0);
    dir.write("input", config_map("shop/a", "1").to_string());
    dir.run(run).exits(2).complains(&[
        "configmaps in namespace default",
        "would remove",
        "out/value",
    ]);
    assert_eq!(dir.read("out/value").unwrap(), "1");
}

#[test]
fn input_with_nothing_watched_gives_no_delete_from_a_state() {
    let dir = Workdir::new();
    let selected = FEED.replace("ConfigMap", "ConfigMap, namespaceSelector: team");
    let config = format!("{selected}    state: {{dir: ./state}}\n");
    dir.write("informlet.yaml", config);
    let shop = object("Namespace", "shop").with("metadata.labels.team", "a");
    let run = |objects: &[&Value]| {
        dir.write("input", json_lines(objects.iter().copied().cloned()));
        dir.run(CONFIGURED)
    };
    let (a, b) = (config_map("shop/a", ""), config_map("shop/b", ""));
    run(&[&shop, &a]).exits(0);
    // Without its Namespace, no selector matches the ConfigMap.
    for other in [&node("a", "10.0.0.1"), &a] {
        let refused = run(&[other])
            .exits(2)
            .complains(&["report ConfigMap shop/a as deleted"]);
        assert_eq!(refused.stdout, "");
    }
    let mut changes = summaries(&run(&[&shop, &b]).exits(0).records(), &["type", "name"]);
    changes.sort();
    assert_eq!(changes, ["added b", "deleted a"]);
}

#[test]
fn a_misspelt_kind_or_group_is_refused_even_beside_good_objects() {
    let dir = Workdir::new();
    let (a, b) = (node("a", "10.0.0.1"), node("b", "10.0.0.2"));
    dir.write("input", json_lines([a.clone(), b.clone()]));
    dir.run(HOSTS).exits(0);
    for (key, typo) in [("kind", "Nod"), ("apiVersion", "core/v1")] {
        for (good, line) in [(vec![], 1), (vec![a.clone()], 2)] {
            let bad = b.clone().with(key, typo);
            dir.write("input", json_lines(good.into_iter().chain([bad])));
            dir.run(HOSTS).exits(2).complains(&[
                typo,
                &format!("input:{line}"),
                "did you mean `apiVersion: v1` and `kind: Node`",
            ]);
            assert_eq!(hosts(&dir).len(), 2);
        }
    }
    let of_longhorn = b.with("apiVersion", "longhorn.io/v1beta2");
    let others = [
        a.with("kind", "node"),
        of_longhorn,
        pod("p", "web", "10.1.0.1", true),
    ];
    dir.write("input", json_lines(others));
    dir.run(HOSTS).exits(0);
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
}
