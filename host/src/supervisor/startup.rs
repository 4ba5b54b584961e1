//! Plans pipelines in the background, for a live host, `--once` and `record`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::info;

use super::pulling::pull_and_plan;
use super::stage::Stage;
use crate::base::diagnostic::Diagnostics;
use crate::base::task::AbortOnDrop;
use crate::cluster::{Cluster, Informers};
use crate::engine::RunMode;
use crate::model::Resource;
use crate::plan::{Definition, Plan, Planner, Setup};
use crate::plugin::Pulls;

/// A version of a pipeline that is on its way.
struct Upcoming {
    stage: Arc<Mutex<Stage>>,
    _planning: Option<AbortOnDrop>,
}

pub struct Startup {
    cluster: Cluster,
    mode: RunMode,
    upcoming: BTreeMap<String, Upcoming>,
    stage_changed: Arc<Notify>,
}

impl Startup {
    pub fn new(cluster: Cluster, mode: RunMode) -> Self {
        Self {
            cluster,
            mode,
            upcoming: BTreeMap::new(),
            stage_changed: Arc::default(),
        }
    }

    /// For a run that reads its configuration once: begins every pipeline of `setup`, which
    /// `planner` must be for.
    pub fn of_setup(setup: Setup, planner: &Planner, cluster: Cluster, mode: RunMode) -> Self {
        let mut startup = Self::new(cluster, mode);
        for (name, definition) in setup.definitions {
            match definition {
                Ok(definition) => startup.begin(definition, planner),
                Err(errors) => {
                    let refused = Upcoming {
                        stage: Arc::new(Mutex::new(Stage::Refused(errors))),
                        _planning: None,
                    };
                    startup.upcoming.insert(name, refused);
                }
            }
        }
        startup
    }

    /// Plans `definition` in the background, in place of any earlier version that is on its way.
    pub fn begin(&mut self, definition: Definition, planner: &Planner) {
        self.begin_with(definition, planner, Vec::new());
    }

    /// Plans a pipeline again if the server has one of its kinds at another version only, and the
    /// pipeline did not ask for its present one. `taken` are the plans that have left here.
    pub fn follow_moved_kinds(
        &mut self,
        mut taken: Vec<Arc<Plan>>,
        informers: &Informers,
        planner: &Planner,
    ) {
        taken.retain(|plan| !self.has(plan.name()));
        for plan in taken {
            let mut served = Vec::new();
            for (watch, cache) in plan.watches.iter().zip(&plan.caches) {
                if let Some(moved) = informers.moved_to(cache)
                    && watch.kind_as_written.may_be_in(&moved.api_version)
                {
                    let (pipeline, kind) = (plan.name(), &moved.kind);
                    info!(
                        pipeline,
                        "the kind {kind} is now watched in {}", moved.api_version
                    );
                    served.push(moved);
                }
            }
            if !served.is_empty() {
                served.extend(plan.watches.iter().map(|watch| watch.resource.clone()));
                self.begin_with(plan.definition.clone(), planner, served);
            }
        }
    }

    /// `served` are resources that the server is known to have.
    fn begin_with(&mut self, definition: Definition, planner: &Planner, served: Vec<Resource>) {
        let name = definition.spec.name.clone();
        let stage = Arc::new(Mutex::new(Stage::LoadingPlugins));
        let set_stage = {
            let (stage, changed) = (stage.clone(), self.stage_changed.clone());
            move |next| {
                *stage.lock() = next;
                changed.notify_one();
            }
        };
        let (planner, cluster, mode) = (planner.clone(), self.cluster.clone(), self.mode);
        let planning = tokio::spawn(async move {
            let on_wait = |reason: &str| set_stage(Stage::WaitingForKind(reason.to_owned()));
            let plan =
                |pulls| planner.plan_online(definition.clone(), pulls, &cluster, &served, on_wait);
            if !definition.plugins_in_registries().is_empty() {
                let last = pull_and_plan(&definition, &planner, mode, &set_stage, plan);
                return set_stage(last.await);
            }
            match plan(Pulls::default()).await {
                Ok(plan) => set_stage(Stage::Planned(Arc::new(plan))),
                Err(errors) => set_stage(Stage::Refused(errors)),
            }
        });
        let _planning = Some(AbortOnDrop(planning));
        self.upcoming.insert(name, Upcoming { stage, _planning });
    }

    pub fn cancel(&mut self, name: &str) {
        self.upcoming.remove(name);
    }

    pub fn has(&self, name: &str) -> bool {
        self.upcoming.contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.upcoming.is_empty()
    }

    /// Waits until a pipeline has moved on.
    pub async fn changed(&self) {
        self.stage_changed.notified().await;
    }

    fn stages(&self) -> Vec<(String, Stage)> {
        let upcoming = self.upcoming.iter();
        upcoming
            .map(|(name, upcoming)| (name.clone(), upcoming.stage.lock().clone()))
            .collect()
    }

    /// Whether every pipeline has been checked as far as it can be for now. Nothing runs before
    /// that, so that an error in the configuration leaves all output as it is.
    pub fn has_checked_all(&self) -> bool {
        !self
            .stages()
            .iter()
            .any(|(_, stage)| matches!(stage, Stage::LoadingPlugins))
    }

    /// Removes the pipelines whose planning failed, and returns their names and errors.
    pub fn take_refused(&mut self) -> Vec<(String, Diagnostics)> {
        let mut refused = Vec::new();
        for (name, stage) in self.stages() {
            if let Stage::Refused(errors) = stage {
                self.upcoming.remove(&name);
                refused.push((name, errors));
            }
        }
        refused
    }

    /// Fails with the errors of every pipeline whose planning failed.
    pub fn check(&mut self) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        for (_, refusal) in self.take_refused() {
            errors.extend(refusal);
        }
        errors.into_result(())
    }

    /// Waits until every pipeline is planned, and takes them all with no watch opened.
    pub async fn take_all_plans(&mut self) -> Result<Vec<Arc<Plan>>, Diagnostics> {
        loop {
            if self.has_checked_all() {
                self.check()?;
            }
            if let Some((_, errors)) = self.take_given_up().pop() {
                return Err(errors);
            }
            let plans = self.plans();
            if plans.len() == self.upcoming.len() {
                self.upcoming.clear();
                return Ok(plans);
            }
            self.changed().await;
        }
    }

    /// The pipelines that are planned, and have not been taken.
    fn plans(&self) -> Vec<Arc<Plan>> {
        let mut plans = Vec::new();
        for (_, stage) in self.stages() {
            if let Stage::Planned(plan) = stage {
                plans.push(plan);
            }
        }
        plans
    }

    /// Removes the pipelines that are planned, and returns their plans.
    pub fn take_planned(&mut self) -> Vec<Arc<Plan>> {
        let plans = self.plans();
        for plan in &plans {
            self.upcoming.remove(plan.name());
        }
        plans
    }

    /// Removes the pipelines whose pull keeps failing, and returns their names and why.
    pub fn take_given_up(&mut self) -> Vec<(String, Diagnostics)> {
        let mut given_up = Vec::new();
        for (name, stage) in self.stages() {
            if let Stage::GivenUp(errors) = stage {
                self.upcoming.remove(&name);
                given_up.push((name, errors));
            }
        }
        given_up
    }

    /// Whether a version of the pipeline is on its way, and needs nothing but time.
    pub fn is_coming(&self, name: &str) -> bool {
        let Some(upcoming) = self.upcoming.get(name) else {
            return false;
        };
        match &*upcoming.stage.lock() {
            Stage::LoadingPlugins | Stage::Pulling | Stage::Planned(_) => true,
            Stage::NotPulled(_)
            | Stage::GivenUp(_)
            | Stage::WaitingForKind(_)
            | Stage::Refused(_) => false,
        }
    }

    /// Why the version that is on its way could not be pulled and planned at its last try.
    pub fn pull_error(&self, name: &str) -> Option<String> {
        match &*self.upcoming.get(name)?.stage.lock() {
            Stage::NotPulled(error) => Some(error.clone()),
            _ => None,
        }
    }

    /// What the pipeline waits for, if a version of it is on its way.
    pub fn waits_for(&self, name: &str) -> Option<String> {
        let reason = match &*self.upcoming.get(name)?.stage.lock() {
            Stage::LoadingPlugins => "loading the plugin".to_owned(),
            Stage::Pulling => "pulling and loading the plugin".to_owned(),
            Stage::NotPulled(reason) | Stage::WaitingForKind(reason) => reason.clone(),
            Stage::GivenUp(errors) | Stage::Refused(errors) => errors.line(),
            Stage::Planned(_) => "starting".to_owned(),
        };
        Some(reason)
    }
}
