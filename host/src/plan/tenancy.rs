//! What all tenants' Pipelines share while they are planned.

use std::sync::Arc;
use std::time::Duration;

use crate::base::lanes::Lanes;
use crate::base::meter::{CodeCharge, Meter, Meters};
use crate::base::task::blocking;
use crate::config::{RegistryPlugin, Spec};
use crate::model::Tenant;
use crate::plugin::registry::RegistryError;
use crate::plugin::{Loader, Pull, PulledContent, TenantLoader, too_much_code};

/// How many namespaces have their plugins asked at once, besides those whose plugins are slow to answer.
const ASKED_AT_ONCE: usize = 2;
const SLOW_ANSWER: Duration = Duration::from_millis(500);

pub struct TenantPlanning {
    pub meters: Arc<Meters>,
    loader: TenantLoader,
    asking: Lanes,
}

impl TenantPlanning {
    pub(super) fn new(loader: Arc<Loader>) -> Self {
        Self {
            meters: Arc::default(),
            loader: TenantLoader::new(loader),
            asking: Lanes::new(ASKED_AT_ONCE, SLOW_ANSWER),
        }
    }

    /// `None` unless `spec` is that of a Pipeline object.
    pub(super) fn meter_for(&self, spec: &Spec) -> Option<Arc<Meter>> {
        let of_host = spec.tenancy.as_ref()?.limits.memory;
        // Where it only repeats the host's limit, it must follow that when that is raised.
        let own = spec.config.limits.memory.filter(|it| *it != of_host);
        Some(
            self.meters
                .meter_for(&spec.name, own.map_or(usize::MAX, |it| it.0)),
        )
    }

    pub(super) async fn pull(
        &self,
        wanted: &RegistryPlugin,
        tenant: &Tenant,
        spec: &Spec,
    ) -> Result<Pull, RegistryError> {
        let most_code = self.meters.limit_of_each();
        let (pulled, plugin) = self
            .loader
            .load(wanted, &tenant.namespace, most_code)
            .await?;
        let meter = self.meter_for(spec).expect("it is a tenant's");
        // This much is known to be too much, so the version that runs need not be stopped for it.
        if plugin.code_bytes() > meter.limit() {
            let why = too_much_code(meter.limit());
            return Err(RegistryError::Refused(format!("it {why}")));
        }
        let charge = CodeCharge::new(&meter, plugin.digest.to_string(), plugin.code_bytes());
        if meter.is_overrun() {
            let why = "the Pipeline is over its memory limit".to_owned();
            return Err(RegistryError::Refused(why));
        }
        let content = PulledContent::Loaded {
            digest: plugin.digest.clone(),
            charge: Arc::new(charge),
            _in_use: plugin,
        };
        Ok(Pull { pulled, content })
    }

    /// Runs `work`, which asks plugins, on another thread. That of a `tenant` waits for its turn.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        tenant: Option<&Tenant>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let Some(tenant) = tenant else {
            return blocking(work).await;
        };
        let turn = self.asking.turn(&tenant.namespace).await;
        // An edit cannot stop the work, so the turn lasts until that ends.
        blocking(move || {
            let _turn = turn;
            work()
        })
        .await
    }
}
