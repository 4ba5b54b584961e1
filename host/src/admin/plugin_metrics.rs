//! The plugins' series on `/metrics`. There may be a great many, so each goes straight into the text.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use crate::base::text;
use crate::effect::metrics::{Family, MetricKind, NAME_PREFIX};
use crate::supervisor::Snapshot;

/// What comes before the names of a tenant's series. A query of the host's own never meets them.
const TENANT_PREFIX: &str = "informlet_tenant_plugin_";

/// The families that have one name, each with its pipeline. Prometheus wants them under one head.
type Namesakes<'a> = Vec<(&'a str, Arc<Family>)>;

pub fn append(page: &mut String, snapshot: &Snapshot) {
    let mut by_name: BTreeMap<String, Namesakes> = BTreeMap::new();
    for (pipeline, state) in &snapshot.pipelines {
        let Some(running) = &state.running else {
            continue;
        };
        let prefix = running
            .plan
            .spec()
            .tenant()
            .map_or(NAME_PREFIX, |_| TENANT_PREFIX);
        for (name, family) in running.series.shown(Instant::now()) {
            let name = format!("{prefix}{name}");
            by_name.entry(name).or_default().push((pipeline, family));
        }
    }
    for (name, families) in by_name {
        if name.starts_with(TENANT_PREFIX) {
            // Tenants share a head, so none of them has a say in it.
            page.extend(["# HELP ", &name, " From the plugin of a Pipeline object.\n"]);
            page.extend(["# TYPE ", &name, " untyped\n"]);
        } else {
            append_head(page, &name, &families);
        }
        for (pipeline, family) in families {
            append_series(page, &name, pipeline, &family);
        }
    }
}

fn append_head(page: &mut String, name: &str, families: &Namesakes) {
    let mut families = families.iter().map(|(_, family)| family);
    let described = families.clone().find(|it| !it.help.is_empty());
    let help = described.map_or("From a plugin.", |it| it.help.as_str());
    // Two plugins may use one name for a counter and for a gauge. Only a gauge can be both.
    let is_counter = families.all(|it| it.kind == MetricKind::Counter);
    let kind = if is_counter { "counter" } else { "gauge" };
    page.extend(["# HELP ", name, " "]);
    append_escaped(page, help, &['\\', '\n']);
    page.extend(["\n# TYPE ", name, " ", kind, "\n"]);
}

fn append_series(page: &mut String, name: &str, pipeline: &str, family: &Family) {
    for (labels, value) in &family.values {
        // A pipeline's name needs no escaping.
        page.extend([name, "{pipeline=\"", pipeline, "\""]);
        for (label, text) in labels.iter() {
            page.extend([",", label, "=\""]);
            append_escaped(page, text, &['\\', '\n', '"']);
            page.push('"');
        }
        writeln!(page, "}} {value}").expect("a string takes all that is written");
    }
}

/// `special` are the characters that the format escapes in this place.
fn append_escaped(page: &mut String, text: &str, special: &[char]) {
    for c in text::block(text).chars() {
        if special.contains(&c) {
            page.extend(c.escape_default());
        } else {
            page.push(c);
        }
    }
}
