//! `--from` stays out of a folder that is kept for a cluster. To its input, the files would look stale.

use super::list;
use super::owned::Source;
use crate::base::diagnostic::Diagnostic;
use crate::config::Spec;
use crate::grant::files::how_to_adopt;

/// Fails if the pipeline's folder may not be filled by `--from`.
pub fn check_not_kept_for_cluster(spec: &Spec) -> Result<(), Diagnostic> {
    let (pipeline, allow) = (&spec.name, &spec.config.allow);
    let Some(folder) = &allow.dir else {
        return Ok(());
    };
    let origin = spec.origin.get("allow").get("dir");
    let read = |pipeline: &str| list::read(folder, pipeline).map_err(|why| origin.error(why));
    let refuse = |why: &str, otherwise: String| {
        let folder = folder.display();
        let message = format!("pipeline {pipeline:?} may not write to {folder}: {why}");
        let help = format!("to try the input, give --dry-run or another folder; {otherwise}");
        Err(origin.error(message).help(help))
    };

    // No grant lifts this, since `--from` is so often added to a command line that runs live.
    for keeper in list::pipelines_in(folder).map_err(|why| origin.error(why))? {
        if read(&keeper)?.source == Some(Source::Cluster) {
            let list = folder.join(list::file_name(&keeper));
            return refuse(
                "it is kept for a cluster, and --from would replace and remove its files",
                format!(
                    "to keep this one for --from, stop its host, delete {}, and give --adopt-files once",
                    list.display()
                ),
            );
        }
    }

    let owned = read(pipeline)?;
    let has_files = !owned.files.is_empty() || !owned.blocks.is_empty();
    if owned.source.is_none() && has_files && !allow.adopt_files {
        let adopt = how_to_adopt(&spec.grantee());
        return refuse(
            "its list of owned files has version 1, which does not say whether it is kept for a cluster",
            format!("if only --from fills this one, for one run {adopt}"),
        );
    }
    Ok(())
}
