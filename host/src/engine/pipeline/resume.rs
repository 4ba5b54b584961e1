//! Going on from a saved state, at a start or a takeover, and holding the pipeline while its state
//! cannot be read or written.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tracing::{info, warn};

use super::saver::{Phase, Saver};
use super::{Listed, Next, Pipeline, Saved, Shared};
use crate::engine::cache::ChangeKind;
use crate::engine::queue::{Key, Origin};
use crate::model::Object;

impl Saver {
    /// When to try the store again after a failure. A run that ends gives up instead.
    fn next_try(&self, shared: &Shared) -> Next {
        let is_out_of_tries = shared
            .settings
            .mode
            .tries()
            .is_some_and(|tries| self.failures >= tries);
        Next::at(self.rests_until.filter(|_| !is_out_of_tries))
    }

    /// Saves if a step is waiting for that. An error says when to call again, and means that nothing
    /// may be delivered until then.
    pub(super) fn save_if_needed(&mut self, shared: &Shared, now: Instant) -> Result<(), Next> {
        let is_needed = match self.phase {
            Phase::OwesSave => true,
            Phase::Saving => shared.queue.lock().awaits_save(),
            Phase::ToResume | Phase::ToOverwrite | Phase::OnlyRead => false,
        };
        if is_needed && !self.is_resting(now) {
            self.save(shared);
        }
        match self.phase {
            Phase::Saving | Phase::OnlyRead => Ok(()),
            Phase::OwesSave | Phase::ToResume | Phase::ToOverwrite => Err(self.next_try(shared)),
        }
    }
}

impl Pipeline {
    /// On a standby: checks once that the store can be read, so that a rollout does not replace a
    /// leader that works by one that cannot. Returns when to check again, after a failure.
    pub(super) fn probe_state(&self, now: Instant) -> Option<Instant> {
        let mut saver = self.shared.saver.lock();
        let saver = saver.as_mut().filter(|saver| !saver.is_probed)?;
        if saver.is_resting(now) {
            return saver.rests_until;
        }
        match saver.store.probe() {
            Ok(()) => {
                saver.is_probed = true;
                saver.succeed(&self.shared);
                None
            }
            Err(error) => {
                saver.fail(&self.shared, error.to_string());
                saver.rests_until
            }
        }
    }

    /// Opens the store, if that is due.
    pub(super) fn open_state_if_due(&mut self, now: Instant) {
        let shared = self.shared.clone();
        if let Some(saver) = &mut *shared.saver.lock()
            && matches!(saver.phase, Phase::ToResume | Phase::ToOverwrite)
            && !saver.is_resting(now)
        {
            self.open_state(saver);
        }
    }

    pub(super) fn open_state(&mut self, saver: &mut Saver) {
        let shared = self.shared.clone();
        let saved = match self.state_to_resume(saver) {
            Ok(saved) => saved,
            Err(error) => {
                saver.store.close();
                saver.fail(&shared, error);
                return;
            }
        };
        let saves = !saver.store.only_reads();
        match saved {
            Some(saved) => self.resume(saved, saves),
            None if saves => shared.queue.lock().begin_saving(),
            None => {}
        }
        if saves {
            saver.phase = Phase::OwesSave;
        } else {
            saver.phase = Phase::OnlyRead;
            saver.succeed(&shared);
        }
    }

    /// Opens the store, and returns its state if that is to replace the queue.
    fn state_to_resume(&self, saver: &mut Saver) -> Result<Option<Saved>, String> {
        let saved = saver.store.open().map_err(|error| error.to_string())?;
        let saved = saved.filter(|_| saver.phase == Phase::ToResume);
        // The host that saved it may have seen changes that our watches have not brought yet. Its
        // newest objects would then look deleted.
        if let (Some(_), Some(watches)) = (&saved, &self.watches) {
            watches.catch_up()?;
        }
        Ok(saved)
    }

    /// Replaces the queue by a saved one, and lists the objects of now to it.
    fn resume(&mut self, saved: Saved, saves: bool) {
        self.drop_instance();
        self.forget_outages();
        self.has_begun_term = false;
        self.filters.receive(self.shared.inbox.take().changes);
        let listed = self.objects_now();
        let pipeline = &self.shared.name;
        info!(
            pipeline,
            objects = saved.snapshot.keys.len(),
            "resuming from the saved state"
        );

        let mut queue = self.shared.empty_queue();
        if saves {
            queue.resume_saving();
        }
        let origin = Origin::Saved(saved.digest_key);
        for dropped in queue.restore(saved.snapshot, &origin, &listed, self.now()) {
            warn!(
                pipeline,
                watch = dropped.name,
                objects = dropped.objects,
                "the state has a watch that the pipeline no longer has; its objects get no `deleted`"
            );
        }
        *self.shared.verdicts.lock() = Default::default();
        *self.shared.queue.lock() = queue;
        self.filters.list(listed);
    }

    /// Every object of each watch, whether or not it passes the filters.
    fn objects_now(&self) -> Listed {
        let mut watches = vec![BTreeMap::new(); self.shared.watches.len()];
        let mut set = |watch: usize, object: &Arc<Object>| {
            watches[watch].insert(object.key().clone(), object.clone());
        };
        for Key { watch, name } in &self.filters.unreadable {
            set(*watch, &Arc::new(Object::unreadable(name.clone())));
        }
        for (watch, object) in self.shared.queue.lock().view() {
            set(watch, object);
        }
        for (watch, object) in self.shared.verdicts.lock().judged() {
            set(watch, object);
        }
        for (watch, object) in self.shared.queue.lock().tracked_objects() {
            set(watch, object);
        }
        for change in &self.filters.pending {
            let (objects, key) = (&mut watches[change.watch], change.object.key());
            if change.kind == ChangeKind::Deleted {
                objects.remove(key);
            } else {
                objects.insert(key.clone(), change.object.clone());
            }
        }
        let objects = |watch: BTreeMap<_, _>| watch.into_values().collect();
        watches.into_iter().map(objects).collect()
    }
}
