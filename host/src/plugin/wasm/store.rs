//! What the Store of an instance holds for the host.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::budget::{Budget, out_of_memory};
use super::log::PluginLog;
use crate::base::meter::{Charge, Part};
use crate::base::{limits, text};
use crate::effect::metrics::Metrics;
use crate::effect::{Call, Effects};
use crate::engine::pipeline::View;

/// What the imports can reach while `handle` runs.
pub struct ActiveCall {
    pub effects: Arc<Effects>,
    pub view: View,
    pub call: Call,
}

/// The host's side of one instance, which its imports work on.
pub struct StoreData {
    pub wasi: WasiCtx,
    pub table: ResourceTable,
    pub memory: MemoryLimit,
    /// When the running call is out of time.
    pub deadline: Arc<Mutex<Instant>>,
    pub log: Arc<PluginLog>,
    /// The codes of the refusals that were logged in this call.
    pub warned: Vec<&'static str>,
    /// Set during `handle`.
    pub call: Option<ActiveCall>,
    /// Set once `init` has returned.
    pub metrics: Option<Arc<Metrics>>,
}

impl WasiView for StoreData {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

/// One sum over all memories and tables; wasmtime's own limits are for each.
pub struct MemoryLimit {
    pub used: usize,
    pub limit: usize,
    charge: Charge,
}

impl MemoryLimit {
    pub fn new(budget: &Budget) -> Self {
        Self {
            used: 0,
            limit: budget.memory,
            charge: Charge::new(budget.meter.as_ref(), Part::Instances, 0),
        }
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        wasmtime::ensure!(
            self.used <= self.limit,
            "over the memory limit of {} (limits.memory)",
            text::size(self.limit)
        );
        self.charge.set(|| self.used + limits::CHARGE_PER_INSTANCE);
        if self.charge.is_overrun() {
            return Err(out_of_memory());
        }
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
        match self.charge.meter() {
            Some(_) => limits::TENANT_MEMORIES,
            None => 100,
        }
    }
}
