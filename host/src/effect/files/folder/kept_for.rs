//! A folder is kept for one source of objects. To any other, all its files would look stale.

use super::list;
use crate::base::diagnostic::Diagnostic;
use crate::cluster::Cluster;
use crate::config::Spec;
use crate::grant::files::how_to_adopt;
use crate::state::{ClusterMarks, Source, configured_marks};

/// What the list holds of a run against `cluster`, or else of one from files.
pub fn source_of(cluster: Option<&Cluster>) -> Source {
    cluster.map_or(Source::Files, |cluster| {
        Source::Cluster(ClusterMarks {
            namespace: None,
            ..configured_marks(cluster)
        })
    })
}

/// Fails if the pipeline's folder may not be filled from `source`.
pub fn check_kept_for(spec: &Spec, source: &Source) -> Result<(), Diagnostic> {
    let (pipeline, allow) = (&spec.name, &spec.config.allow);
    let Some(folder) = &allow.dir else {
        return Ok(());
    };
    let origin = spec.origin.get("allow").get("dir");
    let owned = list::read(folder, pipeline).map_err(|why| origin.error(why))?;
    let has_files = !owned.files.is_empty() || !owned.blocks.is_empty();
    let adopt = how_to_adopt(&spec.grantee());
    let try_out = "to try the input, give --dry-run or another folder";
    let (why, help) = match (&owned.source, source) {
        // No grant lifts this, since `--from` is so often added to a command line that runs live.
        (Some(kept @ Source::Cluster(_)), Source::Files) => (
            format!("it is kept for {kept}, and --from would replace and remove its files"),
            format!(
                "{try_out}; to keep this one for --from, stop its host, delete {}, and give --adopt-files once",
                folder.join(list::file_name(pipeline)).display()
            ),
        ),
        _ if allow.adopt_files => return Ok(()),
        (Some(kept @ Source::Cluster(marks)), Source::Cluster(now)) => {
            let Some(difference) = marks.difference(now) else {
                return Ok(());
            };
            (
                format!("it is kept for {kept}, and this is another cluster: {difference}"),
                format!("check the kubeconfig and its context; if they are right, for one run {adopt}"),
            )
        }
        (None, Source::Files) if has_files => (
            "its list of owned files has version 1, which does not say whether it is kept for a cluster"
                .to_owned(),
            format!("{try_out}; if only --from fills this one, for one run {adopt}"),
        ),
        _ => return Ok(()),
    };
    let message = format!(
        "pipeline {pipeline:?} may not write to {}: {why}",
        folder.display()
    );
    Err(origin.error(message).help(help))
}
