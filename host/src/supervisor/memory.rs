//! Stopping a Pipeline object that is over a limit on memory, telling it why, and trying it again.
//!
//! Its [`Meter`] has already ended its watches and its calls. No object is taken for deleted on the way,
//! since the caches only cease to change.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use super::slot::PipelineSlot;
use super::{Access, Startup};
use crate::base::backoff::Backoff;
use crate::base::container;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::limits::MIB;
use crate::base::meter::{Limit, Meter, Meters, Overrun, Part};
use crate::cluster::Informers;
use crate::config::Tenants;
use crate::model::Feed;
use crate::plan::Planner;

/// Each try may list as much as the limit again.
const RETRIES: Backoff = Backoff {
    first: Duration::from_secs(60),
    longest: Duration::from_secs(3600),
};

const FEWER_OBJECTS: &str = "name fewer `fields`, or narrow the watch with a selector";

/// The name of each part but the objects, and what makes it smaller.
const PARTS: [(Part, &str, &str); 6] = [
    (
        Part::Instances,
        "the instances of its plugins",
        "have the plugin keep less",
    ),
    (Part::Code, "compiled code", "use fewer or smaller plugins"),
    (
        Part::Notes,
        "memos, errors and tracked reads",
        "mend the objects that fail, or watch fewer",
    ),
    (
        Part::Output,
        "the output of its calls",
        "have the plugin put out less in one call",
    ),
    (Part::Series, "metric series", "make fewer series"),
    (
        Part::Connections,
        "connections",
        "watch fewer namespaces, or have fewer grants",
    ),
];

/// A Pipeline that has been stopped, and has not been removed since.
#[derive(Default)]
struct Stopped {
    times: u32,
    /// With the refusal that it has until then, unless an edit comes first.
    retry: Option<(Instant, Diagnostics)>,
}

pub struct MemoryGuard {
    meters: Arc<Meters>,
    stopped: BTreeMap<String, Stopped>,
}

/// What one part took, and what to do about it.
struct Share {
    bytes: usize,
    name: String,
    advice: &'static str,
}

fn mebibytes(bytes: usize) -> String {
    let text = format!("{:.1}", bytes as f64 / MIB as f64);
    format!("{} MiB", text.trim_end_matches(".0"))
}

/// The caches of each kind, and the states that only the queue holds.
fn shares_of_objects(meter: &Arc<Meter>, bytes: usize, informers: &Informers) -> Vec<Share> {
    let mut kinds: BTreeMap<String, (usize, usize)> = BTreeMap::new();
    for informer in informers.all() {
        let (Feed { resource, .. }, cache) = (&informer.feed, &informer.progress.lock().cache);
        if cache.is_charged_to(meter) {
            let (objects, bytes) = kinds.entry(resource.qualified()).or_default();
            *objects += cache.len();
            *bytes += cache.memory();
        }
    }
    let mut shares = Vec::from_iter(kinds.into_iter().map(|(kind, (objects, bytes))| Share {
        bytes,
        name: format!("the cache of {objects} {kind}"),
        advice: FEWER_OBJECTS,
    }));
    shares.push(Share {
        bytes: bytes.saturating_sub(shares.iter().map(|it| it.bytes).sum()),
        name: "the changes that wait in its queue".to_owned(),
        advice: "mend what holds up delivery, lower `backlog`, or name fewer `fields`",
    });
    shares
}

fn explain(
    meter: &Arc<Meter>,
    overrun: &Overrun,
    informers: &Informers,
    is_concurrent: bool,
) -> Diagnostic {
    let mut shares = shares_of_objects(meter, overrun.bytes(Part::Objects), informers);
    shares.extend(PARTS.map(|(part, name, advice)| Share {
        bytes: overrun.bytes(part),
        name: name.to_owned(),
        advice: match part {
            Part::Instances if is_concurrent => "have the plugin keep less, or lower `concurrency`",
            _ => advice,
        },
    }));
    shares.sort_by_key(|share| Reverse(share.bytes));
    let advice = shares[0].advice;
    let noticeable = shares.iter().take(5).filter(|it| it.bytes >= MIB / 10);
    let list = noticeable.map(|it| format!("{} for {}", mebibytes(it.bytes), it.name));
    let list = Vec::from_iter(list).join(", ");
    let over = |limit| format!("it is over its memory limit of {}", mebibytes(limit));
    let (why, or_else) = match overrun.limit {
        Limit::Own(limit) => (over(limit), "Or raise its own `limits.memory`"),
        Limit::OfEach(limit) => (
            over(limit),
            "An administrator can raise tenants.limits.memory",
        ),
        Limit::Total(limit) => (
            format!(
                "all Pipelines on its replica are over their memory limit of {}, and it is the largest",
                mebibytes(limit)
            ),
            "An administrator can raise tenants.limits.totalMemory",
        ),
    };
    Diagnostic::new(format!("it is stopped, since {why}: it had taken {list}")).help(format!(
        "{advice}. {or_else}. It is tried again after an edit, and at least once an hour"
    ))
}

impl MemoryGuard {
    pub fn new(planner: &Planner) -> Self {
        Self {
            meters: planner.tenants.meters.clone(),
            stopped: BTreeMap::new(),
        }
    }

    /// The limits hold at once, also for a version that runs on behind a refused edit.
    pub fn configure(&self, tenants: Option<&Tenants>) {
        if let Some(Tenants { limits, .. }) = tenants {
            let total = limits.total_memory.map(|size| size.0);
            let total = total.unwrap_or_else(|| container::memory() / 2);
            self.meters.set_limits(limits.memory.0, total);
        }
    }

    /// Waits until [`MemoryGuard::enforce`] has something to do.
    pub async fn changed(&self) {
        let retries = self.stopped.values().filter_map(|it| it.retry.as_ref());
        let next_retry = retries.map(|(at, _)| *at).min();
        let retry = tokio::time::sleep_until(next_retry.unwrap_or_else(Instant::now).into());
        tokio::select! {
            () = self.meters.changed() => {}
            () = retry, if next_retry.is_some() => {}
        }
    }

    /// Stops the Pipelines that are overrun, and plans anew those whose time has come. The caches of the
    /// first must be closed in the same turn, since they follow the server no more.
    pub fn enforce(
        &mut self,
        slots: &mut BTreeMap<String, PipelineSlot>,
        startup: &mut Startup,
        planner: &Planner,
        informers: &Informers,
        access: &Access,
    ) {
        for meter in self.meters.take_overrun() {
            let name = &meter.pipeline;
            let (Some(slot), Some(overrun)) = (slots.get_mut(name), meter.overrun()) else {
                continue;
            };
            // Its next version may fit, once it has the memory to itself.
            let oldest = slot
                .running()
                .map(|it| &*it.plan)
                .or(slot.approach.listing());
            let is_concurrent = oldest.is_some_and(|it| it.calls.concurrency > 1);
            let is_replaced = slot.refusal.is_none()
                && oldest.is_some_and(|it| Some(&it.definition) != slot.wanted.as_ref());
            let (wanted, earlier) = (slot.wanted.take(), slot.refusal.take());
            slot.halt(None, access);
            slot.wanted = wanted;
            startup.cancel(name);
            if let Some(next) = slot.wanted.clone().filter(|_| is_replaced) {
                startup.begin(next, planner);
                continue;
            }
            let mut refusal = Diagnostics::from(explain(&meter, overrun, informers, is_concurrent));
            warn!(
                pipeline = name,
                error = refusal.line(),
                "the pipeline is stopped for its memory"
            );
            // Its newest version cannot even be read, and the team must still hear why.
            if slot.wanted.is_none() {
                refusal.extend(earlier.unwrap_or_default());
            }
            let stopped = self.stopped.entry(name.clone()).or_default();
            stopped.times += 1;
            slot.crowded_out = matches!(overrun.limit, Limit::Total(_)).then(|| refusal.clone());
            let delay = RETRIES.delay(stopped.times, &mut fastrand::Rng::new());
            stopped.retry = Some((Instant::now() + delay, refusal.clone()));
            slot.refusal = Some(refusal);
        }

        self.stopped.retain(|name, stopped| {
            let Some(slot) = slots.get_mut(name) else {
                return false;
            };
            if let Some((_, refusal)) = stopped.retry.take_if(|(at, _)| *at <= Instant::now())
                && let Some(wanted) = slot.wanted.clone()
                && slot.refusal.take_if(|it| *it == refusal).is_some()
            {
                startup.begin(wanted, planner);
            }
            true
        });
    }
}
