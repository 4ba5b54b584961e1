//! `--from`, on a long list of Pods.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use informlet_tests::objects::With;
use serde_json::{Value, json};

use super::{Bench, count};
use crate::objects::{Kind, World};
use crate::report::{Goal::AtMost, Report};

const NAMESPACES: usize = 200;

fn namespace(index: usize) -> String {
    format!("team-{}", index % NAMESPACES)
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let world = World::new(Kind::Pod, 30_000 / bench.sizes.shrink);
    let folder = tempfile::tempdir()?;
    let [json, yaml] = ["pods.json", "pods.yaml"].map(|name| folder.path().join(name));
    write_lists(&world, &json, &yaml)?;

    let title = format!("`--from`, {} whole Pods", count(world.count()));
    let measure = |form: &str, file: &Path, watch: Value| {
        let pipeline = json!({"plugin": "changes", "watch": [watch]});
        let names = ["time (s)", "peak anonymous memory (MB)"];
        bench.measure_long(names.map(|name| format!("{title}, {form}: {name}")), || {
            let run = bench.programs.start_from(&pipeline, file)?;
            let anonymous = run.sample_anonymous_memory();
            let time = run.wait_for_end()?;
            run.take_records(world.count())?;
            Ok([time.as_secs_f64(), anonymous.megabytes()])
        })
    };
    let everywhere = json!({"kind": "Pod"});
    let namespaces = Value::from_iter((0..NAMESPACES).map(namespace));
    let listed = everywhere.clone().with("namespaces", namespaces);
    let of_json = measure("JSON", &json, everywhere.clone())?;
    let of_yaml = measure("YAML", &yaml, everywhere)?;
    let [listed_time, _] = measure(
        &format!("JSON, {NAMESPACES} listed namespaces"),
        &json,
        listed,
    )?;

    for (form, file, [_, memory]) in [("JSON", &json, &of_json), ("YAML", &yaml, &of_yaml)] {
        let megabytes = fs::metadata(file)?.len() as f64 / 1e6;
        let measure = format!("{title} in {megabytes:.0} MB of {form}: peak anonymous memory");
        report.target(
            measure,
            memory.ours() / megabytes,
            AtMost(2.0),
            " × the file",
        );
    }
    report.target(
        format!("{title}, {NAMESPACES} listed namespaces: time"),
        listed_time.ours() / of_json[0].ours(),
        AtMost(1.5),
        " × all namespaces",
    );
    report.figures(of_json.into_iter().chain(of_yaml).chain([listed_time]));
    Ok(())
}

/// Each is a `List` as kubectl orders it. The JSON has no white space, which is the harder case.
fn write_lists(world: &World, json: &Path, yaml: &Path) -> Result<()> {
    let mut json = BufWriter::new(File::create(json)?);
    let mut yaml = BufWriter::new(File::create(yaml)?);
    write!(json, r#"{{"apiVersion":"v1","items":["#)?;
    writeln!(yaml, "apiVersion: v1\nitems:")?;
    for index in 0..world.count() {
        let pod = world
            .object(index)
            .with("metadata.namespace", namespace(index));
        write!(json, "{}{pod}", if index == 0 { "" } else { "," })?;
        write!(yaml, "{}", serde_saphyr::to_string(&vec![pod])?)?;
    }
    writeln!(json, r#"],"kind":"List"}}"#)?;
    writeln!(yaml, "kind: List")?;
    json.flush()?;
    Ok(yaml.flush()?)
}
