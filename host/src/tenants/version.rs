//! From a Pipeline's spec, its Secrets and the host's rules to what the supervisor should do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::observed::Reason;
use super::stored::Stored;
use super::{Install, secrets};
use crate::base::task::blocking;
use crate::config::{PipelineEntry, SecretKey, read_spec, secrets_named};
use crate::engine::RunMode;
use crate::model::Tenant;
use crate::plan::Definition;
use crate::supervisor::{Rules, Wish};

/// One generation of a Pipeline.
pub struct Version {
    pub generation: i64,
    /// Why it is not meant to run.
    pub pause: Option<(Reason, &'static str)>,
    /// Or why it cannot be read.
    spec: Arc<Result<Value, String>>,
    keys: BTreeSet<SecretKey>,
    values: secrets::Values,
    read_at: Option<Instant>,
    /// The rules under which the supervisor was told of it. `None` if it has news for the supervisor.
    told_under: Option<Arc<Rules>>,
}

impl Version {
    /// Any change to the object has its Secrets read anew, so a team need not wait for a rotation.
    pub fn new(stored: &Stored, spec: &str, last: Option<Self>) -> Self {
        let values = match last {
            Some(last) if last.generation == stored.generation => {
                return Self {
                    read_at: None,
                    ..last
                };
            }
            Some(last) => last.values,
            None => secrets::Values::new(),
        };
        let spec = read_spec(spec);
        let pause = if stored.is_terminating {
            Some((Reason::Deleting, "it is being deleted"))
        } else if spec.as_ref().is_ok_and(|it| it["suspend"] == true) {
            Some((Reason::Suspended, "it is suspended"))
        } else {
            None
        };
        let to_run = spec.as_ref().ok().filter(|_| pause.is_none());
        Self {
            generation: stored.generation,
            pause,
            keys: to_run.map(secrets_named).unwrap_or_default(),
            spec: Arc::new(spec),
            values,
            read_at: None,
            told_under: None,
        }
    }

    /// Reads them if that is due, and returns when it next is. A Pipeline that `is_failing` may be waiting for
    /// a new credential.
    pub async fn read_secrets(
        &mut self,
        install: &Install,
        tenant: &Tenant,
        is_failing: bool,
    ) -> Option<Instant> {
        let interval = match is_failing {
            true => install.times.term / 2,
            false => install.times.patience,
        };
        if self.read_at.is_none_or(|at| at.elapsed() >= interval) {
            let values = secrets::read(&install.cluster, tenant, &self.keys, &self.values).await;
            if values != self.values {
                (self.values, self.told_under) = (values, None);
            }
            self.read_at = Some(Instant::now());
        }
        let read_at = self.read_at.filter(|_| !self.keys.is_empty());
        read_at.map(|at| at + interval)
    }

    /// `None` if the supervisor knows all that it can be told yet.
    pub async fn new_wish(&mut self, install: &Install, tenant: &Tenant) -> Option<Wish> {
        let rules = install.link.rules.borrow().clone()?;
        let is_told = (self.told_under.as_ref()).is_some_and(|it| Arc::ptr_eq(it, &rules));
        if is_told || self.keys.iter().any(|it| !self.values.contains_key(it)) {
            return None;
        }
        let generation = self.generation;
        let wish = match self.pause {
            Some((_, why)) => Wish::Stop { generation, why },
            None => {
                let _turn = install.checking.acquire().await;
                let (spec, values) = (self.spec.clone(), self.values.clone());
                let (tenant, rules) = (tenant.clone(), rules.clone());
                blocking(move || {
                    let Rules {
                        tenants,
                        registries,
                    } = &*rules;
                    let entry = match &*spec {
                        Ok(it) => PipelineEntry::of_object(
                            &tenant,
                            it,
                            &values,
                            tenants,
                            registries,
                            RunMode::LIVE,
                        ),
                        Err(why) => PipelineEntry::of_unreadable_object(why),
                    };
                    Wish::Run {
                        generation,
                        definition: Box::new(Definition::of(&entry)),
                        entry: Box::new(entry),
                    }
                })
                .await
            }
        };
        self.told_under = Some(rules);
        Some(wish)
    }
}
