//! Projection and the reading of lists and watches, checked against serde_json on random objects.

use std::sync::Arc;

use fastrand::Rng;
use informlet::cluster::wire::WatchEvent;
use informlet::cluster::wire::json::{Events, Framer, Grammar, Page};
use informlet::model::Object;
use informlet::model::projection::{Fault, Fields, Projected, Projector, SkipReason};
use serde_json::{Value, json};

use crate::reference;

/// Few enough that random paths often match, and some need quoting or are special to projection.
const KEYS: [&str; 9] = [
    "a",
    "b",
    "spec",
    "metadata",
    "managedFields",
    "kind",
    "x.y/z",
    "q\"\\",
    "é",
];

/// A string full of what could mislead a scanner that follows only quotes and brackets.
fn text(random: &mut Rng) -> String {
    let pieces = [
        "\\",
        "\"",
        "{",
        "}",
        "[",
        "]",
        ",",
        "\n",
        "é",
        "\\\\",
        "plain text that fills a lane",
    ];
    (0..random.usize(..12))
        .map(|_| pieces[random.usize(..pieces.len())])
        .collect()
}

fn members(random: &mut Rng, depth: u32) -> Value {
    (0..random.usize(..6))
        .map(|_| (KEYS[random.usize(..KEYS.len())], value(random, depth)))
        .collect()
}

fn value(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 4 } else { 9 }) {
        0 => [json!(null), json!(true), json!(-1.5e30), json!(7)][random.usize(..4)].clone(),
        1..4 => text(random).into(),
        4 | 5 => (0..random.usize(..4))
            .map(|_| value(random, depth - 1))
            .collect(),
        _ => members(random, depth - 1),
    }
}

fn object(random: &mut Rng) -> Value {
    let mut object = members(random, 3);
    object["metadata"] = members(random, 2);
    object["metadata"]["name"] = format!("n{}", text(random)).into();
    for key in ["namespace", "uid", "resourceVersion"] {
        if random.bool() {
            object["metadata"][key] = text(random).into();
        }
    }
    object
}

/// Writes `value` in one of three ways: indented, with needless escapes, or compact.
fn spell(value: &Value, random: &mut Rng) -> String {
    match random.u8(..3) {
        0 => format!("{value:#}"),
        1 => value
            .to_string()
            .replace("\"spec\"", "\"sp\\u0065c\"")
            .replace('é', "\\u00e9"),
        _ => value.to_string(),
    }
}

/// `None` stands for the whole object.
fn paths(random: &mut Rng) -> Option<Vec<Vec<String>>> {
    let path = |random: &mut Rng| {
        (0..random.usize(1..4))
            .map(|_| KEYS[random.usize(..KEYS.len())].to_owned())
            .collect()
    };
    (random.u8(..5) > 0).then(|| (0..random.usize(..8)).map(|_| path(random)).collect())
}

fn fields(paths: Option<&[Vec<String>]>) -> Arc<Fields> {
    let quote = |path: &Vec<String>| {
        path.iter()
            .map(|key| json!(key).to_string())
            .collect::<Vec<_>>()
            .join(".")
    };
    let quoted: Option<Vec<String>> = paths.map(|paths| paths.iter().map(quote).collect());
    Arc::new(Fields::from_option(quoted.as_deref()).unwrap())
}

fn projector(paths: Option<&[Vec<String>]>) -> Projector {
    Projector::new("v1", "Thing", fields(paths))
}

fn parsed(projected: &Projected) -> Value {
    serde_json::from_slice(&projected.json).unwrap()
}

/// Feeds `text` to `grammar` in chunks of random lengths.
fn feed(text: &str, longest_chunk: usize, random: &mut Rng, grammar: &mut impl Grammar) {
    let mut framer = Framer::default();
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        let (chunk, after) = rest.split_at(random.usize(1..=longest_chunk.min(rest.len())));
        rest = after;
        framer.feed(chunk, grammar).unwrap();
    }
    assert!(framer.is_between_values());
}

#[test]
fn projection_equals_a_selection_on_serde_jsons_tree() {
    for seed in 0..5_000 {
        let random = &mut Rng::with_seed(seed);
        let object = object(random);
        let own = paths(random);
        let others = paths(random);
        let text = spell(&object, random);
        let expected = reference::project(&object, own.as_deref());
        let mut direct = projector(own.as_deref());
        assert_eq!(
            parsed(direct.project(text.as_bytes()).unwrap()),
            expected,
            "seed {seed}"
        );
        let cut = random.usize(..text.len());
        assert_eq!(
            direct.project(&text.as_bytes()[..cut]).err(),
            Some(Fault::Incomplete),
            "seed {seed}"
        );

        // A shared cache holds the union, and each plugin is shown its own part of that.
        let own = fields(own.as_deref());
        let mut shared = Projector::new(
            "v1",
            "Thing",
            Arc::new(own.union(&fields(others.as_deref()))),
        );
        let cached = Object::new("key".into(), shared.project(text.as_bytes()).unwrap()).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&cached.shown(&own)).unwrap(),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn lists_and_watches_read_the_same_however_they_are_chunked() {
    for seed in 0..1_000 {
        let random = &mut Rng::with_seed(seed);
        let objects: Vec<_> = (0..random.usize(..5)).map(|_| object(random)).collect();
        let paths = paths(random);
        let expected: Vec<_> = objects
            .iter()
            .map(|object| reference::project(object, paths.as_deref()))
            .collect();
        let projector = &mut projector(paths.as_deref());
        let longest_chunk = [1, 70, 4096][random.usize(..3)];

        let list = spell(
            &json!({"kind": "ThingList", "n": 12, "items": objects, "metadata": {"continue": "next"}}),
            random,
        );
        let mut listed = Vec::new();
        let mut page = Page::new(projector, |item| listed.push(parsed(item)));
        feed(&list, longest_chunk, random, &mut page);
        assert_eq!(page.finish().unwrap().r#continue.unwrap(), "next");
        assert_eq!(listed, expected, "seed {seed}");

        // serde_json sorts keys, so `object` comes before `type`.
        let stream: String = objects
            .iter()
            .map(|object| spell(&json!({"type": "ADDED", "object": object}), random) + "\n")
            .collect();
        let mut watched = Vec::new();
        let on_event = |event: WatchEvent<'_>| {
            if let WatchEvent::Put(item) = event {
                watched.push(parsed(item));
            }
        };
        let mut events = Events {
            projector,
            on_event,
        };
        feed(&stream, longest_chunk, random, &mut events);
        assert_eq!(watched, expected, "seed {seed}");
    }
}

#[test]
fn an_object_may_have_256_levels_whether_or_not_they_are_wanted() {
    for paths in [
        None,
        Some(vec![]),
        Some(vec![vec!["a".to_owned(), "b".to_owned()]]),
    ] {
        for (levels, skip_reason) in [
            (256, None),
            (257, Some(SkipReason::TooDeep)),
            (100_000, Some(SkipReason::TooDeep)),
        ] {
            let text = format!(
                r#"{{"a":{}{},"metadata":{{"name":"n"}}}}"#,
                "[".repeat(levels - 1),
                "]".repeat(levels - 1)
            );
            let mut projector = projector(paths.as_deref());
            let projected = projector.project(text.as_bytes()).unwrap();
            assert_eq!(
                (projected.skip_reason, projected.key.as_str()),
                (skip_reason, "n")
            );
        }
    }
}

#[test]
fn what_is_not_a_whole_list_does_not_pass_for_an_empty_one() {
    for text in [
        r#"{"kind":"Status","metadata":{}}"#,
        r#"{"metadata":{},"items":["#,
        "{}",
        "",
    ] {
        let mut projector = projector(None);
        let mut page = Page::new(&mut projector, |_| {});
        Framer::default().feed(text.as_bytes(), &mut page).unwrap();
        assert!(page.finish().is_none(), "{text}");
    }
}
