//! Which Pipelines are admitted, and a task for each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::core::v1::Namespace;
use tokio::sync::{Notify, watch};

use super::budget::ReadBudget;
use super::dismissal::{self, Dismissal};
use super::listed::{self, Identity, Listing, Objects};
use super::{Install, keeper, sweep};
use crate::base::task::{AbortOnDrop, rest_after_turn};
use crate::config::{Pipeline, Tenants};
use crate::model::Tenant;
use crate::supervisor::Order;

/// Dropping it stops the Pipeline on this host.
struct Kept {
    install: Arc<Install>,
    tenant: Tenant,
    resource_version: watch::Sender<String>,
    _task: AbortOnDrop,
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.install.order(Order::Remove(self.tenant.clone()));
    }
}

enum Care {
    Kept(Kept),
    /// It is told again when the reason or its generation changes, but not when its status does. So replicas
    /// that have different configurations for a moment do not fight over that.
    Dismissed {
        told: (Dismissal, i64),
        _task: AbortOnDrop,
    },
}

struct Member {
    uid: String,
    care: Care,
}

/// The tasks that run while the configuration has `tenants`.
struct Watches {
    selector: String,
    _namespaces: AbortOnDrop,
    _others: [AbortOnDrop; 2],
}

struct Roster {
    install: Arc<Install>,
    tenants: Option<Tenants>,
    pipelines: watch::Sender<Listing>,
    namespaces: watch::Sender<Listing>,
    watches: Option<Watches>,
    members: BTreeMap<(String, String), Member>,
    /// By namespace.
    budgets: BTreeMap<String, ReadBudget>,
    /// Notified when a Pipeline has gone.
    gone: Arc<Notify>,
    problem: Option<String>,
}

/// Runs until the supervisor has gone.
pub async fn follow(install: &Arc<Install>) {
    let mut roster = Roster {
        install: install.clone(),
        tenants: None,
        pipelines: watch::Sender::default(),
        namespaces: watch::Sender::default(),
        watches: None,
        members: BTreeMap::new(),
        budgets: BTreeMap::new(),
        gone: Arc::default(),
        problem: None,
    };
    let mut rules = install.link.rules.clone();
    let mut pipelines = roster.pipelines.subscribe();
    let mut namespaces = roster.namespaces.subscribe();
    loop {
        let began = Instant::now();
        let tenants = rules
            .borrow_and_update()
            .as_ref()
            .map(|it| it.tenants.clone());
        roster.configure(tenants);
        roster.update(
            &pipelines.borrow_and_update(),
            &namespaces.borrow_and_update(),
        );
        rest_after_turn(began).await;
        tokio::select! {
            changed = rules.changed() => if changed.is_err() { return },
            _ = pipelines.changed() => {}
            _ = namespaces.changed() => {}
        }
    }
}

impl Roster {
    fn configure(&mut self, tenants: Option<Tenants>) {
        if tenants == self.tenants {
            return;
        }
        self.tenants = tenants;
        let Some(tenants) = &self.tenants else {
            self.watches = None;
            return;
        };
        for budget in self.budgets.values() {
            budget.reset(tenants.limits, self.install.times);
        }
        let (cluster, selector) = (&self.install.cluster, &tenants.namespace_selector);
        let follow_namespaces = || {
            let selector = Some(selector.clone()).filter(|it| it != "*");
            let follow = listed::follow::<Namespace>;
            let task = follow(cluster.clone(), selector, self.namespaces.clone());
            AbortOnDrop(tokio::spawn(task))
        };
        match &mut self.watches {
            Some(watches) if watches.selector == *selector => {}
            Some(watches) => {
                watches.selector.clone_from(selector);
                watches._namespaces = follow_namespaces();
            }
            None => {
                // What was listed under an earlier `tenants` admits nothing.
                self.pipelines.send_replace(Listing::default());
                self.namespaces.send_replace(Listing::default());
                let follow =
                    listed::follow::<Pipeline>(cluster.clone(), None, self.pipelines.clone());
                let listed = self.pipelines.subscribe();
                let sweep = sweep::keep_sweeping(self.install.clone(), listed, self.gone.clone());
                self.watches = Some(Watches {
                    selector: selector.clone(),
                    _namespaces: follow_namespaces(),
                    _others: [tokio::spawn(follow), tokio::spawn(sweep)].map(AbortOnDrop),
                });
            }
        }
    }

    fn update(&mut self, pipelines: &Listing, namespaces: &Listing) {
        let problem = pipelines.problem.clone().or(namespaces.problem.clone());
        let problem = problem.filter(|_| self.tenants.is_some());
        if problem != self.problem {
            self.problem.clone_from(&problem);
            self.install.order(Order::Warn(problem));
        }
        let (Some(pipelines), Some(namespaces)) = (&pipelines.objects, &namespaces.objects) else {
            self.members.clear();
            return;
        };
        let count = self.members.len();
        let is_there = |key: &_, uid: &str| pipelines.get(key).is_some_and(|it| it.uid == uid);
        self.members.retain(|key, it| is_there(key, &it.uid));
        if self.members.len() < count {
            self.gone.notify_one();
        }
        // A namespace that deletes all its Pipelines does not get a new budget by that.
        self.budgets.retain(|name, _| is_listed(namespaces, name));

        let mut all = Vec::from_iter(pipelines.values());
        for of_one in all.chunk_by_mut(|a, b| a.namespace == b.namespace) {
            // The sort is stable, so those of one second stay in the order of their names.
            of_one.sort_by_key(|it| &it.creation_timestamp);
            for (rank, pipeline) in of_one.iter().enumerate() {
                let limit = self.tenants.as_ref().map_or(0, |it| it.limits.pipelines);
                match self.budget_of(&pipeline.namespace, namespaces) {
                    Ok(budget) if rank < limit => self.keep(pipeline, budget),
                    Ok(budget) => self.dismiss(pipeline, Dismissal::TooMany(limit), Some(budget)),
                    Err(why) => self.dismiss(pipeline, why, None),
                }
            }
        }
    }

    /// Fails unless the namespace is a tenant.
    fn budget_of(&mut self, namespace: &str, selected: &Objects) -> Result<ReadBudget, Dismissal> {
        let tenants = self.tenants.as_ref().ok_or(Dismissal::NoTenants)?;
        if self.install.own_namespaces.iter().any(|it| it == namespace) {
            return Err(Dismissal::OwnNamespace);
        }
        if !is_listed(selected, namespace) {
            return Err(Dismissal::NotSelected(tenants.namespace_selector.clone()));
        }
        let new = || ReadBudget::new(tenants.limits, self.install.times);
        let budget = self.budgets.entry(namespace.to_owned()).or_insert_with(new);
        Ok(budget.clone())
    }

    fn care_of(&self, pipeline: &Identity) -> Option<&Care> {
        let member = self.members.get(&pipeline.key());
        member.map(|it| &it.care)
    }

    fn set_care(&mut self, pipeline: &Identity, care: Care) {
        let uid = pipeline.uid.clone();
        self.members.insert(pipeline.key(), Member { uid, care });
    }

    fn keep(&mut self, pipeline: &Identity, budget: ReadBudget) {
        let version = &pipeline.resource_version;
        if let Some(Care::Kept(kept)) = self.care_of(pipeline) {
            if *kept.resource_version.borrow() != *version {
                kept.resource_version.send_replace(version.clone());
            }
            return;
        }
        let (install, tenant) = (self.install.clone(), pipeline.tenant());
        let (resource_version, news) = watch::channel(version.clone());
        let task = keeper::keep(install.clone(), tenant.clone(), news, budget);
        let kept = Kept {
            install,
            tenant,
            resource_version,
            _task: AbortOnDrop(tokio::spawn(task)),
        };
        self.set_care(pipeline, Care::Kept(kept));
    }

    fn dismiss(&mut self, pipeline: &Identity, why: Dismissal, budget: Option<ReadBudget>) {
        let news = (why, pipeline.generation);
        if matches!(self.care_of(pipeline), Some(Care::Dismissed { told, .. }) if *told == news) {
            return;
        }
        let task = dismissal::tell(
            self.install.clone(),
            pipeline.tenant(),
            news.0.clone(),
            budget,
        );
        let _task = AbortOnDrop(tokio::spawn(task));
        self.set_care(pipeline, Care::Dismissed { told: news, _task });
    }
}

fn is_listed(namespaces: &Objects, name: &str) -> bool {
    namespaces.contains_key(&(String::new(), name.to_owned()))
}
