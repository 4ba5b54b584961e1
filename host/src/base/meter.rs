//! Counting what each Pipeline object uses.
//!
//! Whatever grows with a Pipeline charges its [`Meter`], from any thread. A meter that passes its limit is
//! *overrun* for good. Its watches and its calls then end at once, and the supervisor stops the rest. A
//! Pipeline that is tried again gets a new meter.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use super::throttle::Throttle;
use super::{limits, memory};

/// How much CPU time a Pipeline may save up, and then use on several cores at once.
const CPU_BURST: Duration = Duration::from_secs(1);
/// For how long a Pipeline may save up its rate of records.
const RECORDS_BURST: Duration = Duration::from_secs(16);

/// What a Pipeline takes memory for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// Every state of a watched object, be it in a cache or only waiting in the queue.
    Objects,
    Instances,
    /// That of plugins from registries. Many may share it, so it is charged by a [`CodeCharge`].
    Code,
    /// Memos, errors, tracked reads, indexes and the history.
    Notes,
    /// What calls have staged.
    Output,
    Series,
    Connections,
}

const PARTS: usize = 7;

/// Which limit was passed, in bytes.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// The Pipeline's own `limits.memory`.
    Own(usize),
    /// The host's for each Pipeline.
    OfEach(usize),
    /// That of all Pipelines together, of which this one was the largest.
    Total(usize),
}

#[derive(Debug)]
pub struct Overrun {
    pub limit: Limit,
    used: [usize; PARTS],
}

impl Overrun {
    /// What `part` took at that moment.
    pub fn bytes(&self, part: Part) -> usize {
        self.used[part as usize]
    }
}

/// All versions of one Pipeline share it, as they share their caches.
pub struct Meter {
    pub pipeline: String,
    /// Of the time for which its plugins compute.
    pub cpu: Throttle,
    /// Of what it prints.
    pub records: Throttle,
    all: Arc<Meters>,
    /// Its own `limits.memory`. The host's limit holds too.
    own_limit: AtomicUsize,
    used: [AtomicUsize; PARTS],
    overrun: SetOnce<Overrun>,
}

impl std::fmt::Debug for Meter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the meter of {}", self.pipeline)
    }
}

impl Meter {
    pub fn limit(&self) -> usize {
        self.own_limit.load(Relaxed).min(self.all.limit_of_each())
    }

    pub fn used(&self) -> usize {
        self.used.iter().map(|it| it.load(Relaxed)).sum()
    }

    fn used_alone(&self) -> usize {
        let code = self.used[Part::Code as usize].load(Relaxed);
        self.used().saturating_sub(code)
    }

    pub fn overrun(&self) -> Option<&Overrun> {
        self.overrun.get()
    }

    pub fn is_overrun(&self) -> bool {
        self.overrun.initialized()
    }

    /// How it has been held back in the last minutes.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.cpu.has_held_back() {
            warnings.push(
                "its calls are slowed, since together they are over the limit of one core"
                    .to_owned(),
            );
        }
        if self.records.has_held_back() {
            let limit = limits::TENANT_RECORD_BYTES_PER_SECOND / 1024;
            warnings.push(format!(
                "its records are slowed, since they are over the limit of {limit} KiB a second"
            ));
        }
        warnings
    }

    /// A [`Charge`] does this and [`Meter::subtract`] by itself.
    pub fn add(self: &Arc<Self>, part: Part, bytes: usize) {
        self.used[part as usize].fetch_add(bytes, Relaxed);
        self.check();
        if part != Part::Code {
            self.all.add(bytes);
        }
    }

    pub fn subtract(&self, part: Part, bytes: usize) {
        self.used[part as usize].fetch_sub(bytes, Relaxed);
        if part != Part::Code {
            self.all.used.fetch_sub(bytes, Relaxed);
        }
    }

    fn check(self: &Arc<Self>) {
        let limit = self.limit();
        if self.used() > limit {
            self.cut_off(match limit < self.all.limit_of_each() {
                true => Limit::Own(limit),
                false => Limit::OfEach(limit),
            });
        }
    }

    fn cut_off(self: &Arc<Self>, limit: Limit) {
        let used = std::array::from_fn(|part| self.used[part].load(Relaxed));
        if self.overrun.set(Overrun { limit, used }).is_ok() {
            self.all.overrun.lock().push(self.clone());
            self.all.changed.notify_one();
        }
    }
}

impl Drop for Meter {
    /// Its last charge has gone, so all that it counted is free.
    fn drop(&mut self) {
        if self.is_overrun() {
            memory::release();
        }
    }
}

/// Bytes that count until this is dropped. With no meter it counts nothing.
pub struct Charge {
    meter: Option<Arc<Meter>>,
    part: Part,
    bytes: usize,
}

impl Default for Charge {
    fn default() -> Self {
        Self::new(None, Part::Notes, 0)
    }
}

impl Charge {
    pub fn new(meter: Option<&Arc<Meter>>, part: Part, bytes: usize) -> Self {
        let mut charge = Self {
            meter: meter.cloned(),
            part,
            bytes: 0,
        };
        charge.set(|| bytes);
        charge
    }

    pub fn meter(&self) -> Option<&Arc<Meter>> {
        self.meter.as_ref()
    }

    /// `bytes` is asked only if there is a meter.
    pub fn set(&mut self, bytes: impl FnOnce() -> usize) {
        let Some(meter) = &self.meter else {
            return;
        };
        let before = std::mem::replace(&mut self.bytes, bytes());
        if self.bytes > before {
            meter.add(self.part, self.bytes - before);
        } else {
            meter.subtract(self.part, before - self.bytes);
        }
    }

    pub fn is_overrun(&self) -> bool {
        self.meter.as_ref().is_some_and(|it| it.is_overrun())
    }

    pub async fn until_overrun(&self) {
        match &self.meter {
            Some(meter) => {
                meter.overrun.wait().await;
            }
            None => std::future::pending().await,
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(|| 0);
    }
}

/// The code of one plugin, which counts for one Pipeline until this is dropped.
pub struct CodeCharge {
    meter: Arc<Meter>,
    digest: String,
    _own: Charge,
}

impl CodeCharge {
    pub fn new(meter: &Arc<Meter>, digest: String, bytes: usize) -> Self {
        let _own = Charge::new(Some(meter), Part::Code, bytes);
        let mut all_code = meter.all.code.lock();
        let users = Vec::new();
        let code = all_code
            .entry(digest.clone())
            .or_insert(Code { bytes, users });
        if code.users.is_empty() {
            meter.all.used.fetch_add(bytes, Relaxed);
        }
        code.users.push(meter.clone());
        drop(all_code);
        meter.all.add(0);
        let meter = meter.clone();
        Self {
            meter,
            digest,
            _own,
        }
    }
}

impl Drop for CodeCharge {
    fn drop(&mut self) {
        let mut all_code = self.meter.all.code.lock();
        let code = all_code.get_mut(&self.digest).expect("it has this user");
        let place = code
            .users
            .iter()
            .position(|it| Arc::ptr_eq(it, &self.meter));
        code.users.swap_remove(place.expect("it is among them"));
        if code.users.is_empty() {
            self.meter.all.used.fetch_sub(code.bytes, Relaxed);
            all_code.remove(&self.digest);
        }
    }
}

/// It counts towards the total once, for as long as it has a user.
struct Code {
    bytes: usize,
    users: Vec<Arc<Meter>>,
}

/// The meters of all Pipelines on this host.
pub struct Meters {
    limit_of_each: AtomicUsize,
    limit_of_all: AtomicUsize,
    /// It includes what is overrun, and not freed yet.
    used: AtomicUsize,
    /// Also those that are overrun, for as long as anything charges them. Each name's newest is last.
    by_pipeline: Mutex<BTreeMap<String, Vec<Weak<Meter>>>>,
    /// By digest. It is locked after `by_pipeline`.
    code: Mutex<BTreeMap<String, Code>>,
    /// Those that the supervisor has yet to stop.
    overrun: Mutex<Vec<Arc<Meter>>>,
    changed: Notify,
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            limit_of_each: AtomicUsize::new(usize::MAX),
            limit_of_all: AtomicUsize::new(usize::MAX),
            used: AtomicUsize::new(0),
            by_pipeline: Mutex::default(),
            code: Mutex::default(),
            overrun: Mutex::default(),
            changed: Notify::new(),
        }
    }
}

impl Meters {
    /// The meter for a new version of `pipeline`. `own_limit` holds from now on, also for the version that runs.
    pub fn meter_for(self: &Arc<Self>, pipeline: &str, own_limit: usize) -> Arc<Meter> {
        let mut by_pipeline = self.by_pipeline.lock();
        by_pipeline.retain(|_, meters| {
            meters.retain(|it| it.strong_count() > 0);
            !meters.is_empty()
        });
        let meters = by_pipeline.entry(pipeline.to_owned()).or_default();
        let newest = meters.last().and_then(Weak::upgrade);
        let meter = newest.filter(|it| !it.is_overrun()).unwrap_or_else(|| {
            let meter = Arc::new(Meter {
                pipeline: pipeline.to_owned(),
                cpu: Throttle::new(CPU_BURST),
                records: Throttle::new(RECORDS_BURST),
                all: self.clone(),
                own_limit: AtomicUsize::new(own_limit),
                used: Default::default(),
                overrun: SetOnce::new(),
            });
            meters.push(Arc::downgrade(&meter));
            meter
        });
        meter.own_limit.store(own_limit, Relaxed);
        meter.check();
        meter
    }

    /// They hold at once.
    pub fn set_limits(&self, of_each: usize, of_all: usize) {
        self.limit_of_each.store(of_each, Relaxed);
        self.limit_of_all.store(of_all, Relaxed);
        let meters = alive(&self.by_pipeline.lock());
        meters.iter().for_each(Meter::check);
        self.add(0);
    }

    /// The host's limit for one Pipeline.
    pub fn limit_of_each(&self) -> usize {
        self.limit_of_each.load(Relaxed)
    }

    /// What will be free once those of `meters` that are overrun have stopped.
    fn going(&self, meters: &[Arc<Meter>]) -> usize {
        let overrun = meters.iter().filter(|it| it.is_overrun());
        let all_code = self.code.lock();
        let unwanted = all_code
            .values()
            .filter(|code| code.users.iter().all(|it| it.is_overrun()));
        let of_code = unwanted.map(|code| code.bytes);
        overrun.map(|it| it.used_alone()).chain(of_code).sum()
    }

    /// The meters that have been overrun since the last call.
    pub fn take_overrun(&self) -> Vec<Arc<Meter>> {
        std::mem::take(&mut self.overrun.lock())
    }

    /// Waits until there may be one to take.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    fn add(&self, bytes: usize) {
        let limit = self.limit_of_all.load(Relaxed);
        if self.used.fetch_add(bytes, Relaxed) + bytes > limit {
            self.cut_off_largest(limit);
        }
    }

    /// Goes on until the rest will fit, once all that are overrun have been freed.
    fn cut_off_largest(&self, limit: usize) {
        // It stays locked, or two threads might each cut off one where one is enough.
        let by_pipeline = self.by_pipeline.lock();
        let meters = alive(&by_pipeline);
        loop {
            let going = self.going(&meters);
            let others = meters.iter().filter(|it| !it.is_overrun());
            match others.max_by_key(|it| it.used()) {
                Some(largest) if self.used.load(Relaxed).saturating_sub(going) > limit => {
                    largest.cut_off(Limit::Total(limit));
                }
                _ => return,
            }
        }
    }
}

fn alive(by_pipeline: &BTreeMap<String, Vec<Weak<Meter>>>) -> Vec<Arc<Meter>> {
    let meters = by_pipeline.values().flatten();
    meters.filter_map(Weak::upgrade).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn charged(meters: &Arc<Meters>, pipeline: &str, bytes: usize) -> Charge {
        let meter = meters.meter_for(pipeline, usize::MAX);
        Charge::new(Some(&meter), Part::Instances, bytes)
    }

    #[test]
    fn code_counts_once_and_costs_no_neighbour_once_its_users_are_cut_off() {
        let meters = Arc::new(Meters::default());
        meters.set_limits(200, 100);
        let small = charged(&meters, "small", 10);
        let code = |name, digest: &str, bytes| {
            CodeCharge::new(
                &meters.meter_for(name, usize::MAX),
                digest.to_owned(),
                bytes,
            )
        };
        let shared = [code("a", "shared", 60), code("b", "shared", 60)];
        assert!(meters.take_overrun().is_empty());
        let large = code("large", "large", 150);
        let overrun = meters.take_overrun();
        assert_eq!(
            Vec::from_iter(overrun.iter().map(|it| &it.pipeline)),
            ["large"]
        );
        drop((small, shared, large));
        assert_eq!(meters.used.load(Relaxed), 0);
    }

    #[test]
    fn past_the_total_only_as_many_are_cut_off_as_make_room_and_nothing_stays_counted() {
        let meters = Arc::new(Meters::default());
        meters.set_limits(60, 100);
        let charges = [("a", 50), ("b", 40), ("c", 20), ("d", 20)];
        let charges = charges.map(|(name, bytes)| charged(&meters, name, bytes));
        assert_eq!(
            charges.each_ref().map(Charge::is_overrun),
            [true, false, false, false]
        );
        assert!(!charged(&meters, "a", 10).is_overrun());
        meters.set_limits(30, 100);
        let overrun = meters.take_overrun();
        assert_eq!(
            Vec::from_iter(overrun.iter().map(|it| &it.pipeline)),
            ["a", "b"]
        );
        drop(charges);
        assert_eq!(meters.used.load(Relaxed), 0);
    }
}
