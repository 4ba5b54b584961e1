//! Restarts a workload when the data that it uses in a ConfigMap or Secret changes.
//!
//! The workload is the key. It reads what it uses, so the host delivers it again when any of that changes,
//! and its memo holds what was there before.

mod baseline;
mod mark;
mod memo;
mod uses;
mod workload;

use informlet_sdk::ResolvedWatch;
use informlet_sdk::prelude::*;

use baseline::Reading;
use mark::{Mark, Marks};
use memo::Memo;
use uses::{Kind, Uses};
use workload::{OPT_IN, TemplateChange, Workload};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The namespaces to watch. `"."` is the current one, and `"*"` is all of them.
    #[schemars(length(min = 1))]
    namespaces: Vec<String>,
    /// The kinds whose changes restart a workload. For Secrets, the grant `secrets: redacted` is enough.
    /// Default: ConfigMaps, and Secrets too if the pipeline has `allow.secrets`.
    #[schemars(length(min = 1))]
    kinds: Option<Vec<Kind>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespaces: vec![".".to_owned()],
            kinds: None,
        }
    }
}

struct Rollout {
    kinds: Vec<Kind>,
}

impl Handler for Rollout {
    type Config = Config;
    type Object = Workload;
    const NEEDS: &[Grant<'_>] = &[Grant::Patch];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let resolved = watches.pipeline().resolved_watches().iter();
        resolved
            .filter(|watch| !watch.lookup)
            .try_for_each(check_fields)?;

        let mut by_default = vec![Kind::ConfigMap];
        if watches.pipeline().allows(Grant::Secrets) {
            by_default.push(Kind::Secret);
        }
        let kinds = config.kinds.unwrap_or(by_default);
        for kind in Kind::ALL.into_iter().filter(|kind| kinds.contains(kind)) {
            let watch = watches.add("v1", kind.name()).lookup();
            watch.namespaces(&config.namespaces);
            watch.fields(["data", "binaryData"]);
            if kind == Kind::Secret {
                watch.stable_digests();
            }
        }
        let opt_in = format!("metadata.annotations.\"{OPT_IN}\"");
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            watches
                .add("apps/v1", kind)
                .namespaces(&config.namespaces)
                .fields([&opt_in, "spec.template"]);
        }
        watches.default_fields([&opt_in, "spec"]);
        watches.stateless().tracks_reads();
        Ok(Self { kinds })
    }

    fn added(&mut self, cx: &mut Context, workload: Workload) -> Result<()> {
        self.handle(cx, &workload, &workload)
    }

    fn updated(&mut self, cx: &mut Context, old: Workload, new: Workload) -> Result<()> {
        self.handle(cx, &old, &new)
    }
}

/// The `fields` of a kind that the operator adds take the place of the plugin's.
fn check_fields(watch: &ResolvedWatch) -> Result<()> {
    let shows = |path: &[&str]| {
        let covers = |field: &Vec<String>| path.get(..field.len()).is_some_and(|it| it == field);
        watch.fields.iter().any(covers)
    };
    if shows(&["metadata", "annotations", OPT_IN]) && shows(&["spec", "template"]) {
        return Ok(());
    }
    Err(Error::reject(format!(
        "the `fields` of {} hide its Pod template or its annotation {OPT_IN}; leave `fields` out",
        watch.kind
    )))
}

impl Rollout {
    fn handle(&self, cx: &mut Context, old: &Workload, new: &Workload) -> Result<()> {
        if !new.wants_restarts() {
            return cx.set_memo("");
        }
        if new.templates.is_empty() && !cx.is_replay() {
            return Err(Error::reject(format!(
                "it has the annotation {OPT_IN}, but no Pod template in its `spec`"
            )));
        }
        let (now, is_live) = (cx.now(), cx.cause() == Cause::Live);
        let mut memo = Memo::parse(cx.memo());

        // The baseline is of what the old template used.
        let mut change = None;
        let (old_uses, uses) = (old.uses(), new.uses());
        if old_uses != uses && memo.baseline.is_of(&old_uses) {
            change = memo.baseline.follow(&self.read(cx, old, &old_uses)?);
        }
        let reading = self.read(cx, new, &uses)?;
        change = memo.baseline.follow(&reading).or(change);
        if change.is_some() && cx.is_replay() {
            // Only an event can tell whether the template has changed as well.
            cx.requeue_after(Duration::ZERO);
            return Ok(());
        }

        match new.change_from(old) {
            TemplateChange::None => {}
            // If that was not just now, the Pods may have been replaced, and this would replace them again.
            TemplateChange::LostMarks(marks) if is_live => put_back(cx, new, &marks)?,
            TemplateChange::LostMarks(_) => {}
            TemplateChange::Other => memo.note_rollout(is_live.then_some(now)),
        }
        if let Some(mark) = change {
            memo.note_change(mark, now);
        }
        restart_when_due(cx, new, &mut memo)?;
        cx.set_memo(memo.to_text())
    }

    fn read(&self, cx: &Context, workload: &Workload, uses: &Uses) -> Result<Reading> {
        Reading::take(uses, cx.id(), |source| {
            if !self.kinds.contains(&source.kind) {
                return Ok(None);
            }
            let key = format!("{}/{}", workload.namespace, source.name);
            match cx.get(source.kind.name(), &key) {
                // The watch leaves this namespace out. That of the other kind may still have it.
                Err(error) if error.code() == Some("invalid") => {
                    log::warn(format!("{} {}: {error}", workload.kind, cx.key()));
                    Ok(None)
                }
                answer => answer,
            }
        })
    }
}

fn restart_when_due(cx: &mut Context, workload: &Workload, memo: &mut Memo) -> Result<()> {
    let Some(owed) = &memo.owed else {
        return Ok(());
    };
    // The mark is there already if the host crashed between the patch and the save.
    if !workload.has(&owed.mark) {
        let wait = match cx.has_timers() {
            true => owed.wait_from(cx.now()),
            false => Duration::ZERO,
        };
        if !wait.is_zero() || cx.is_replay() {
            cx.requeue_after(wait);
            return Ok(());
        }
        restart(cx, workload, &owed.mark)?;
    }
    memo.owed = None;
    Ok(())
}

fn restart(cx: &mut Context, workload: &Workload, mark: &Mark) -> Result<()> {
    let patch = workload.patch_for(&Marks::from([(mark.annotation(), mark.clone())]));
    match cx.patch(cx.watch(), cx.key(), patch) {
        Ok(()) => cx.emit(json!({ "kind": workload.kind, "restarted": cx.key(), "for": mark })),
        Err(error) if error.code() == Some("gone") => Ok(()),
        Err(error) => Err(error),
    }
}

/// Makes the template what it was, before its controller has gone back to an older one. A failure is not
/// retried: by then that has happened, and the new Pods have the present data.
fn put_back(cx: &mut Context, workload: &Workload, marks: &Marks) -> Result<()> {
    let (kind, key) = (&workload.kind, cx.key());
    match cx.patch(cx.watch(), key, workload.patch_for(marks)) {
        Ok(()) => cx.emit(json!({ "kind": kind, "restored": key })),
        Err(error) => {
            log::warn(format!(
                "cannot put the annotations of {kind} {key} back: {error}"
            ));
            Ok(())
        }
    }
}

export_handler!(Rollout);

#[cfg(test)]
mod tests;
