//! The writes that the host makes for a watch's `finalizer`.

use std::sync::Arc;

use serde_json::Value;
use tokio::runtime::Handle;

use super::write::{Target, Write, Writer, as_cached};
use super::{Backends, Call, Gate, Refusal};
use crate::base::limits;
use crate::cluster::Cluster;
use crate::cluster::finalizers::{self, Edit, Holder};
use crate::engine::pipeline::{Finalizers, GrantName, Held, Outcome, Reply};
use crate::engine::queue::{Duty, Event, FailureKind};
use crate::grant::Grants;
use crate::model::{Lifecycle, Object, Selectors};

pub struct ClusterFinalizers {
    label: String,
    replica_group: String,
    writer: Arc<Writer>,
    /// `None` if the objects come from files.
    cluster: Option<Cluster>,
    /// Whether its writes are only printed or simulated.
    is_rehearsal: bool,
    gate: Arc<Gate>,
    runtime: Handle,
}

impl ClusterFinalizers {
    /// Call it inside the async runtime.
    pub(super) fn new(
        grants: &Grants,
        replica_group: &str,
        writer: Arc<Writer>,
        backends: &Backends,
        gate: &Arc<Gate>,
    ) -> Self {
        let has_server = !backends.mode.reads_files();
        Self {
            label: grants.grantee.label(),
            replica_group: replica_group.to_owned(),
            writer,
            cluster: backends.cluster_for(grants).filter(|_| has_server),
            is_rehearsal: !has_server || !backends.mode.sends_requests(),
            gate: gate.clone(),
            runtime: Handle::current(),
        }
    }

    fn holder(&self, selectors: &Selectors) -> Holder {
        Holder::new(&self.label, &self.replica_group, selectors)
    }

    fn edit(&self, call: &mut Call, event: &Event) -> Result<(), Refusal> {
        let view = self.writer.view();
        let watch = &view.watches()[event.key.watch];
        let target = Target::of_key(&watch.resource, &event.key.name)?;
        let newest = view.newest(&event.key);
        let newest = newest.filter(|it| it.is_same_object(&event.object));
        // Its feeds differ only in their namespaces. An optional watch may have none left.
        let selectors = watch.feeds.first().map(|feed| feed.selectors.clone());
        let name = watch.finalizer.clone().expect("its watch has a finalizer");
        let is_wanted = event.duty == Duty::AddFinalizer;
        // Only a real server can be ahead of the watch by a write of ours.
        let is_held = |it: &Arc<Object>| Lifecycle::of(it).has_finalizer(&name);
        if self.is_rehearsal && is_wanted && newest.as_ref().is_some_and(is_held) {
            return Ok(());
        }
        let write = Write::Finalizer(Edit {
            name,
            is_wanted,
            manager: self.holder(&selectors.unwrap_or_default()).manager(),
            uid: Lifecycle::of(&event.object).uid,
            last_seen: newest.map(|it| Lifecycle::of(&it).finalizers.unwrap_or_default()),
        });
        let performed = self.writer.perform(call, &target, write, 0);
        self.runtime.block_on(performed)
    }
}

impl Finalizers for ClusterFinalizers {
    fn write(&self, event: &Event, paused: Vec<GrantName>) -> Reply {
        let mut call = Call::new(std::slice::from_ref(event), paused, limits::DEFAULT_MEMORY);
        // Even a refusal is retried, or the object would be held until someone noticed.
        let outcome = match self.edit(&mut call, event) {
            Ok(()) => Outcome::Done,
            Err(refusal) => Outcome::Failed(FailureKind::RETRY, refusal.message),
        };
        self.writer.view().note_call(&call.events, call.notes);
        Reply {
            events: vec![outcome],
            flush: Outcome::Done,
            staged: call.staged,
            answers: call.answers,
        }
    }

    fn find_held(&self, watch: usize) -> Result<Vec<Held>, String> {
        let view = self.writer.view();
        let feeds = view.feeds(watch);
        let watch = &view.watches()[watch];
        let (Some(cluster), Some(name)) = (&self.cluster, &watch.finalizer) else {
            return Ok(Vec::new());
        };
        let mut held = Vec::new();
        for feed in &feeds {
            let ours = self.holder(&feed.selectors);
            let keep = |live: Value| {
                let holder = Holder::of(&live, name).filter(|it| it.pipeline == self.label)?;
                let is_selected = feed.matches(&live);
                Some(Held {
                    object: as_cached(&live.to_string(), watch)?,
                    is_selected,
                    is_of_other_hosts: holder.keeps_from(&ours, is_selected),
                })
            };
            let list = async { Ok(finalizers::list_held(cluster, feed, name, keep).await) };
            let listed = self.runtime.block_on(self.gate.run(list));
            let objects = match listed.map_err(|refusal| refusal.message)? {
                Ok(objects) => objects,
                Err(error) if feed.optional && error.code() == Some(403) => continue,
                Err(error) => {
                    let resource = feed.resource.qualified();
                    let rule = cluster.rule_for(&error.to_string(), &[]);
                    return Err(format!(
                        "cannot list the {resource} that have the finalizer {name}: {error}{rule}"
                    ));
                }
            };
            held.extend(objects);
        }
        Ok(held)
    }
}
