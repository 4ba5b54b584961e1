//! One sandbox: a Store with its limits on memory and time.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmtime::component::{
    ComponentNamedList, Lift, Lower, ResourceTable, ResourceTableError, TypedFunc,
};
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::Plugin;
use super::imports::types::Failure;
use super::log::{PluginLog, Stream};
use crate::effect::{Call, Series};
use crate::pipeline::Trap;
use crate::{limits, text};

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub memory: usize,
    pub time: Duration,
}

impl From<crate::config::Limits> for Budget {
    fn from(set: crate::config::Limits) -> Self {
        Self {
            memory: set.memory.map_or(limits::DEFAULT_MEMORY, |size| size.0),
            time: set.timeout.map_or(limits::DEFAULT_CALL_TIME, |span| span.0),
        }
    }
}

pub struct State {
    wasi: WasiCtx,
    table: ResourceTable,
    memory: MemoryLimit,
    /// When the running call is out of time.
    pub deadline: Arc<Mutex<Instant>>,
    pub log: Arc<PluginLog>,
    /// The codes of the refusals that were logged in this call.
    pub warned: Vec<&'static str>,
    /// Set during `handle`.
    pub call: Option<Call>,
    /// Set once `init` has returned.
    pub series: Option<Arc<Series>>,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

/// One sum over all memories and tables; wasmtime's own limits are for each.
struct MemoryLimit {
    used: usize,
    limit: usize,
}

impl MemoryLimit {
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        wasmtime::ensure!(
            self.used <= self.limit,
            "over the memory limit of {} (limits.memory)",
            text::size(self.limit)
        );
        Ok(true)
    }
}

impl wasmtime::ResourceLimiter for MemoryLimit {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(
            desired
                .saturating_sub(current)
                .saturating_mul(size_of::<usize>()),
        )
    }

    fn instances(&self) -> usize {
        1_000
    }

    fn memories(&self) -> usize {
        100
    }
}

fn out_of_time(time: Duration) -> wasmtime::Error {
    wasmtime::format_err!(
        "timed out: over the time limit of {time:?} for one call (limits.timeout)"
    )
}

/// Runs `future` on this thread until the deadline. Epochs end a loop; this ends a wait in WASI.
fn finish<T>(
    plugin: &Plugin,
    timer: &Timer,
    future: impl Future<Output = wasmtime::Result<T>>,
) -> Result<T, Trap> {
    *timer.deadline.lock() = Instant::now() + timer.time;
    let _ticking = plugin.engine.ticker.during_call();
    let result = plugin.engine.runtime.block_on(async {
        let mut future = std::pin::pin!(future);
        // Most calls never wait, and need no timer.
        if let Poll::Ready(result) =
            poll_fn(|context| Poll::Ready(future.as_mut().poll(context))).await
        {
            return result;
        }
        while let Some(left) = { timer.deadline.lock().checked_duration_since(Instant::now()) } {
            if let Ok(result) = tokio::time::timeout(left.min(timer.time), future.as_mut()).await {
                return result;
            }
        }
        Err(out_of_time(timer.time))
    });
    let last_words = timer.log.end_call();
    result.map_err(|error| {
        let cause = match error.downcast_ref() {
            Some(ResourceTableError::Full) => format!(
                "over the limit of {} handles for one instance",
                limits::HANDLES_PER_INSTANCE
            ),
            _ => error.root_cause().to_string(),
        };
        Trap(text::message(&if last_words.is_empty() {
            cause
        } else {
            format!("{last_words} ({cause})")
        }))
    })
}

struct Timer {
    time: Duration,
    deadline: Arc<Mutex<Instant>>,
    log: Arc<PluginLog>,
}

/// After a trap it must be dropped: a trap poisons the whole Store.
pub struct Instance {
    plugin: Arc<Plugin>,
    store: Store<State>,
    exports: wasmtime::component::Instance,
    timer: Timer,
}

impl Instance {
    pub fn new(plugin: &Arc<Plugin>, budget: Budget, log: &Arc<PluginLog>) -> Result<Self, Trap> {
        // No folder and no variable is added, which leaves clocks and random.
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(limits::MIB as u64);
        wasi.stdout(Stream(log.clone(), 0))
            .stderr(Stream(log.clone(), 1));
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits::HANDLES_PER_INSTANCE);
        let timer = Timer {
            time: budget.time,
            deadline: Arc::new(Mutex::new(Instant::now())),
            log: log.clone(),
        };
        let state = State {
            wasi: wasi.build(),
            table,
            memory: MemoryLimit {
                used: 0,
                limit: budget.memory,
            },
            deadline: timer.deadline.clone(),
            log: log.clone(),
            warned: Vec::new(),
            call: None,
            series: None,
        };
        let mut store = Store::new(&plugin.engine.wasmtime, state);
        store.limiter(|state| &mut state.memory);
        store.set_max_component_handles(limits::HANDLES_PER_INSTANCE);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |store| {
            if Instant::now() < *store.data().deadline.lock() {
                Ok(UpdateDeadline::Continue(1))
            } else {
                Err(out_of_time(budget.time))
            }
        });
        let exports = finish(plugin, &timer, plugin.linked.instantiate_async(&mut store))?;
        Ok(Self {
            plugin: plugin.clone(),
            store,
            exports,
            timer,
        })
    }

    pub fn state(&mut self) -> &mut State {
        self.store.data_mut()
    }

    pub fn export<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
        &mut self,
        name: &str,
    ) -> Result<TypedFunc<P, R>, Trap> {
        let mismatch = |error: wasmtime::Error| {
            Trap(format!(
                "its export `{name}` is not that of informlet:plugin@1.0.0: {}",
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
        self.state().warned.clear();
        self.store.set_epoch_deadline(1);
        finish(
            &self.plugin,
            &self.timer,
            function.call_async(&mut self.store, arguments),
        )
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
