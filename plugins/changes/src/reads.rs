//! Checks at load that a record can have what an expression reads.

use informlet_plugin_shared_jq::{Facts, InputPath, Reads, Step, Val};
use informlet_plugin_shared_settings::{Coverage, Fields, check_not_redacted, left_out};
use informlet_sdk::{Pipeline, ResolvedWatch};

use crate::record::RECORD_KEYS;

/// The error continues a sentence that names the expression.
pub fn check(
    code: &str,
    vars: Option<Val>,
    takes_batch: bool,
    pipeline: &Pipeline,
) -> Result<(), String> {
    for watch in pipeline.resolved_watches() {
        let kinds: [&[&str]; 3] = [&["kind"], &["object", "kind"], &["old", "kind"]];
        let facts = Facts {
            vars: vars.clone(),
            texts: &kinds.map(|field| (field, watch.kind.as_str())),
        };
        let reads = Reads::of(code, &facts);
        for path in reads.named() {
            let fault = not_of_record(path, takes_batch);
            if let Some(fault) = fault.or_else(|| not_selected(path, watch, pipeline)) {
                return Err(format!("reads `{path}`, {fault}"));
            }
        }
        for path in reads.used.iter().filter_map(in_object) {
            check_not_redacted(pipeline, watch, &path.keys())?;
        }
    }
    Ok(())
}

fn not_of_record(path: &InputPath, takes_batch: bool) -> Option<String> {
    let is_unknown = |key: &String| !RECORD_KEYS.contains(&key.as_str());
    match (&path.0[..], takes_batch) {
        ([Step::Key(key), ..], false) if is_unknown(key) => Some(format!(
            "which no record has; that of the object is `.object{path}`"
        )),
        ([Step::Key(_), ..], true) => Some(format!(
            "but with `batch` its input is an array of records; write `.[]{path}` or `map({path})`"
        )),
        ([_, Step::Key(key), ..], true) if is_unknown(key) => {
            Some("which no record has; the object is under `.object`".to_owned())
        }
        _ => None,
    }
}

/// The rest of a path that leads into `object` or `old`.
fn in_object(path: &InputPath) -> Option<InputPath> {
    let mut steps = path.0.iter().skip_while(|step| step.as_key().is_none());
    matches!(steps.next()?.as_key()?, "object" | "old").then(|| InputPath(steps.cloned().collect()))
}

fn not_selected(path: &InputPath, watch: &ResolvedWatch, pipeline: &Pipeline) -> Option<String> {
    let path = in_object(path)?;
    // A computed key may be any of its map.
    let least = match path.0.last()? {
        Step::Computed => Coverage::All,
        _ => Coverage::Part,
    };
    if Fields::new(watch.fields.clone()).coverage(&path.keys()) >= least {
        return None;
    }
    let mut fault = left_out(&watch.name, &path.field());
    if pipeline.resolved_watches().len() > 1 {
        fault += &format!(", or read it only `if .kind != {:?}`", watch.kind);
    }
    Some(fault)
}
