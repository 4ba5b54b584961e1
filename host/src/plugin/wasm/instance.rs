//! One sandbox: a Store with its limits on memory and time.

use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use wasmtime::component::{
    ComponentNamedList, Lift, Lower, ResourceTable, ResourceTableError, TypedFunc,
};
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{HostWallClock, WasiCtx};

use super::imports::types::Failure;
use super::log::{PluginLog, Stream};
use super::store::{MemoryLimit, StoreData};
use super::{Budget, Plugin};
use crate::base::clock::Clock;
use crate::base::{limits, text};
use crate::engine::pipeline::Trap;

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        let since_epoch = self.wall_time().duration_since(UNIX_EPOCH);
        since_epoch.unwrap_or_default()
    }
}

/// Runs the calls of one instance, each within its time.
struct Runner {
    plugin: Arc<Plugin>,
    budget: Budget,
    /// Shared with the Store, whose imports move it while they wait for a request.
    deadline: Arc<Mutex<Instant>>,
    log: Arc<PluginLog>,
}

impl Runner {
    /// Blocks this thread until `call` ends or its time is up.
    fn run<T>(&self, call: impl Future<Output = wasmtime::Result<T>>) -> Result<T, Trap> {
        *self.deadline.lock() = Instant::now() + self.budget.time;
        let loader = &self.plugin.loader;
        let _ticking = loader.ticker.during_call();
        let result = loader.runtime.block_on(self.until_deadline(call));
        let last_words = self.log.end_call(result.is_err());
        result.map_err(|error| trap(&error, &last_words))
    }

    /// Ends a call that waits in WASI past the deadline. One that loops is ended by the epoch.
    async fn until_deadline<T>(
        &self,
        call: impl Future<Output = wasmtime::Result<T>>,
    ) -> wasmtime::Result<T> {
        let mut call = std::pin::pin!(call);
        // Most calls never wait, and need no timer.
        if let Some(result) = call.as_mut().now_or_never() {
            return result;
        }
        while let Some(left) = self.time_left() {
            // The deadline moves back when a request ends, so no wait is longer than a whole call.
            let wait = left.min(self.budget.time);
            if let Ok(result) = tokio::time::timeout(wait, call.as_mut()).await {
                return result;
            }
        }
        Err(self.budget.out_of_time())
    }

    fn time_left(&self) -> Option<Duration> {
        self.deadline.lock().checked_duration_since(Instant::now())
    }
}

/// Names `ulimit -v`, if that is set and the system has refused memory.
fn address_space_limit(error: &wasmtime::Error) -> Option<String> {
    let limit = getrlimit(Resource::As).current?;
    (error.root_cause().downcast_ref() == Some(&Errno::NOMEM)).then(|| {
        format!(
            "over the limit of {} KiB of address space (`ulimit -v`, or systemd's LimitAS). \
             Each instance of a plugin reserves over 4 GiB, which takes no memory, \
             so lift that limit, and bound plugins with `limits.memory`",
            limit / 1024
        )
    })
}

/// `last_words` is what the plugin said on stderr, which before a trap is its panic message.
fn trap(error: &wasmtime::Error, last_words: &str) -> Trap {
    let cause = match error.downcast_ref() {
        Some(ResourceTableError::Full) => format!(
            "over the limit of {} handles for one instance",
            limits::HANDLES_PER_INSTANCE
        ),
        _ => address_space_limit(error).unwrap_or_else(|| error.root_cause().to_string()),
    };
    if last_words.is_empty() {
        Trap(text::message(&cause))
    } else {
        Trap(text::message(&format!("{last_words} ({cause})")))
    }
}

/// After a trap it must be dropped: a trap poisons the whole Store.
pub struct Instance {
    store: Store<StoreData>,
    exports: wasmtime::component::Instance,
    runner: Runner,
}

impl Instance {
    /// With a `seed`, its random numbers are no secret.
    pub fn new(
        plugin: &Arc<Plugin>,
        budget: &Budget,
        log: &Arc<PluginLog>,
        clock: &Clock,
        seed: Option<u64>,
    ) -> Result<Self, Trap> {
        // No folder and no variable is added, which leaves clocks and random.
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .wall_clock(clock.clone())
            .max_random_size(limits::MIB as u64);
        // Libraries take it for granted that a program has a name. Go's klog panics without one.
        wasi.arg("plugin");
        if let Some(seed) = seed {
            // A generator that is named gives the same numbers in every release of `rand`.
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            wasi.insecure_random(Xoshiro256PlusPlus::from_rng(&mut random))
                .insecure_random_seed(seed.into())
                .secure_random(random);
        }
        wasi.stdout(Stream::stdout(log.clone()))
            .stderr(Stream::stderr(log.clone()));
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits::HANDLES_PER_INSTANCE);
        let runner = Runner {
            plugin: plugin.clone(),
            budget: budget.clone(),
            deadline: Arc::new(Mutex::new(Instant::now())),
            log: log.clone(),
        };
        let data = StoreData {
            wasi: wasi.build(),
            table,
            memory: MemoryLimit::new(budget),
            deadline: runner.deadline.clone(),
            log: log.clone(),
            warned: Vec::new(),
            call: None,
            metrics: None,
        };
        let mut store = Store::new(&plugin.loader.wasmtime, data);
        store.limiter(|data| &mut data.memory);
        store.set_max_component_handles(limits::HANDLES_PER_INSTANCE);
        store.set_epoch_deadline(1);
        let budget = budget.clone();
        store.epoch_deadline_callback(move |store| {
            let deadline = *store.data().deadline.lock();
            budget.on_tick(deadline)?;
            Ok(UpdateDeadline::Continue(1))
        });
        let exports = runner.run(plugin.linked.instantiate_async(&mut store))?;
        Ok(Self {
            store,
            exports,
            runner,
        })
    }

    /// How much of its memory it has used, from 0 to 1. It is more if it has asked for too much.
    pub fn share_of_memory(&self) -> f64 {
        let MemoryLimit { used, limit, .. } = self.store.data().memory;
        used as f64 / limit as f64
    }

    pub fn memory(&self) -> usize {
        self.store.data().memory.used
    }

    pub fn data(&mut self) -> &mut StoreData {
        self.store.data_mut()
    }

    pub fn export<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
        &mut self,
        name: &str,
    ) -> Result<TypedFunc<P, R>, Trap> {
        let mismatch = |error: wasmtime::Error| {
            Trap(format!(
                "its export `{name}` is not that of informlet:plugin@1.2.0: {}",
                error.root_cause()
            ))
        };
        self.exports
            .get_typed_func(&mut self.store, name)
            .map_err(mismatch)
    }

    pub fn call<P, R>(&mut self, function: &TypedFunc<P, R>, arguments: P) -> Result<R, Trap>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        self.data().warned.clear();
        self.store.set_epoch_deadline(1);
        self.runner
            .run(function.call_async(&mut self.store, arguments))
    }

    pub fn describe(&mut self) -> Result<String, Trap> {
        let describe = self.export::<(), (String,)>("describe")?;
        self.call(&describe, ()).map(|(json,)| json)
    }

    /// The inner error is the plugin's own refusal.
    pub fn init(&mut self, config: &str, context: &str) -> Result<Result<String, String>, Trap> {
        let init = self.export::<(&str, &str), (Result<String, Failure>,)>("init")?;
        let (answer,) = self.call(&init, (config, context))?;
        Ok(answer.map_err(|failure| text::message(&failure.message)))
    }
}
