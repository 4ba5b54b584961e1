//! Deletes each object at the time that `at` gives.
//!
//! It keeps nothing. Each event works out the time anew, and either deletes the object or sets its timer. The
//! host refuses the delete if the object has changed since it was judged, and then has it judged again.

mod record;

use informlet_plugin_shared_expressions::{Compiler, Expression, Input, Scope, Vars};
use informlet_sdk::prelude::*;
use serde_json::value::RawValue;

use record::{Record, Type};

/// How often `at` may put its time off when that is reached, as it may to wait for the end of a weekend.
const MOST_DELAYS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// A jq expression that reads the object, and gives the time at which to delete it, in seconds since
    /// 1970. No output, or `null`, means never.
    /// Example: `".status.completionTime // empty | timestamp + 86400"`
    at: String,
    /// Values of your own, which `at` reads as `$vars`.
    /// Example: `{keep: 7d}`
    vars: Option<Vars>,
}

struct Expire {
    at: Expression,
}

impl Reconciler for Expire {
    type Config = Config;
    type Object = Box<RawValue>;
    const NEEDS: &[Grant<'_>] = &[Grant::Delete];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut compiler = Compiler::new(watches.pipeline(), config.vars.as_ref())?;
        let at = compiler.expression("at", &config.at, Input::Object)?;
        compiler.finish()?;

        let resolved = watches.pipeline().resolved_watches().to_vec();
        for watch in resolved.iter().filter(|watch| !watch.lookup) {
            let kind = json!({ "apiVersion": watch.api_version, "kind": watch.kind });
            watches.allow(json!({ "delete": [kind] }));
        }
        Ok(Self { at })
    }

    fn reconcile(&self, cx: &mut Context, json: Box<RawValue>) -> Result<()> {
        let object: Metadata = serde_json::from_str(json.get())?;
        if object.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let scope = Scope::new(cx, json.get(), Input::Object)?;
        let (at, now) = (self.at.time(&scope)?, cx.now());
        if let Some(at) = at.filter(|at| *at <= now) {
            return delete(cx, &object, at);
        }
        if let Some(at) = at {
            self.check_comes(&scope, at)?;
        }
        let waits = [at.map(|at| at.since(now)), scope.stale_after()];
        if let Some(wait) = waits.into_iter().flatten().min() {
            cx.requeue_after(wait);
        }
        if cx.is_dry_run() {
            announce(cx, &object, at)?;
        }
        Ok(())
    }
}

impl Expire {
    /// Refuses a time such as `now + 300`, which has moved on whenever it is reached.
    fn check_comes(&self, scope: &Scope, mut at: Time) -> Result<()> {
        if scope.stale_after().is_none() {
            return Ok(());
        }
        for _ in 0..MOST_DELAYS {
            match self.at.time(&scope.with_now(at)) {
                Ok(Some(later)) if later > at => at = later,
                _ => return Ok(()),
            }
        }
        Err(self.at.failure(
            "its time moves on with `now`, and would never come; count from a timestamp of the object",
        ))
    }
}

fn delete(cx: &mut Context, object: &Metadata, at: Time) -> Result<()> {
    if !cx.try_delete_watched(cx.watch(), cx.key())? {
        return Ok(());
    }
    if cx.is_dry_run() {
        // The object stays, and may get a later time again.
        cx.set_memo("")?;
        return cx.emit(Record::new(Type::Due, object, Some(at)));
    }
    cx.emit(Record::new(Type::Deleted, object, Some(at)))
}

/// Says when the object would go, unless that has been said already.
fn announce(cx: &mut Context, object: &Metadata, at: Option<Time>) -> Result<()> {
    let text = at.map(|at| at.to_string());
    if cx.memo() == text {
        return Ok(());
    }
    cx.set_memo(text.unwrap_or_default())?;
    let r#type = match at {
        Some(_) => Type::Scheduled,
        None => Type::Unscheduled,
    };
    cx.emit(Record::new(r#type, object, at))
}

export_handler!(Expire);

#[cfg(test)]
mod tests;
