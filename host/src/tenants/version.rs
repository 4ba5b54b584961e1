//! From a Pipeline's spec, its Secrets and the host's rules to what the supervisor should do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::observed::Reason;
use super::stored::Stored;
use super::{Install, secrets};
use crate::base::task::blocking;
use crate::config::{PipelineEntry, SecretKey, SecretValues, read_spec, secrets_named};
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
    values: SecretValues,
    /// When they were last read, and the pause that is owed for so many or so large ones.
    last_read: Option<(Instant, Duration)>,
    /// A value that it had has been taken away, and the supervisor has yet to hear of that.
    has_lost_a_value: bool,
    /// The rules under which the supervisor was told of it. `None` if it has news for the supervisor.
    told_under: Option<Arc<Rules>>,
}

impl Version {
    /// Any change to the object has its Secrets read anew, so a team need not wait for a rotation.
    pub fn new(stored: &Stored, spec: &str, last: Option<Self>) -> Self {
        let values = match last {
            Some(last) if last.generation == stored.generation => {
                return Self {
                    last_read: None,
                    ..last
                };
            }
            Some(last) => last.values,
            None => SecretValues::new(),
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
            last_read: None,
            has_lost_a_value: false,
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
        let due = |(at, pause): (Instant, Duration)| at + interval.max(pause);
        if self.last_read.is_none_or(|it| due(it) <= Instant::now()) {
            let (values, cost) =
                secrets::read(&install.cluster, tenant, &self.keys, &self.values).await;
            let had = |key| self.values.get(key).is_some_and(Result::is_ok);
            self.has_lost_a_value |= values.iter().any(|(key, it)| it.is_err() && had(key));
            if values != self.values {
                (self.values, self.told_under) = (values, None);
            }
            self.last_read = Some((Instant::now(), install.times.interval / 4 * cost));
        }
        self.last_read.filter(|_| !self.keys.is_empty()).map(due)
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
                let stops_last = self.has_lost_a_value;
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
                        stops_last,
                        definition: Box::new(Definition::of(&entry)),
                        entry: Box::new(entry),
                    }
                })
                .await
            }
        };
        (self.told_under, self.has_lost_a_value) = (Some(rules), false);
        Some(wish)
    }
}
