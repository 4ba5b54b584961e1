//! Doubts about a pipeline that only the cluster can raise: a namespace that is not there, a selector that
//! matches nothing, a misspelt field, objects that the pipeline can no longer prove its own.
//!
//! Each is logged once, after the first list, and is in the status for as long as it holds.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::warn;

use crate::base::backoff::Backoff;
use crate::base::task::blocking;
use crate::base::text;
use crate::cluster::{
    Cluster, FieldVerdict, Informer, KindSchema, Subscribed, list_labelled, may_list_everywhere,
    namespace_exists,
};
use crate::effect::Applied;
use crate::model::{Feed, Object, PIPELINE_LABEL, Resource, id_of};
use crate::plan::{NamedField, Plan};

/// How often a doubt is looked at again.
const REVIEWS: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(60),
};

/// How many of a feed's objects are looked at for lost `managedFields`. A restore loses those of all.
const SAMPLE: u32 = 100;

/// A schema has megabytes, and hundreds of pipelines may start at once.
static SCHEMA_READS: Semaphore = Semaphore::const_new(2);

/// The doubts that hold now. Its clones are one value.
pub type Doubts = Arc<Mutex<Vec<String>>>;

pub struct Doubt {
    message: String,
    ends: Ending,
}

/// What would show that a doubt was unfounded.
enum Ending {
    Never,
    /// The namespace exists, or an object is seen in it.
    Namespace(String),
    /// An object is seen in the namespace, about which the server cannot be asked.
    ObjectIn(String),
    /// The selectors of the watch with this index match an object.
    Match(usize),
    /// The namespace selector with this index matches a namespace.
    NamespaceMatch(usize),
    /// An object has the named field with this index.
    Field(usize),
    /// The objects there that have the pipeline's label have its field manager too.
    Claimed(Box<Feed>),
}

pub struct Examiner {
    plan: Arc<Plan>,
    /// For each watch.
    informers: Vec<Vec<Arc<Informer>>>,
    /// One for each namespace selector.
    of_namespaces: Vec<Arc<Informer>>,
    cluster: Cluster,
}

fn is_empty(informer: &Informer) -> bool {
    informer.progress.lock().cache.is_empty()
}

impl Examiner {
    pub fn new(plan: Arc<Plan>, informers: &Subscribed, cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.for_pipeline(plan.spec().tenant()),
            plan,
            informers: informers.by_watch(),
            of_namespaces: informers.of_namespaces(),
        }
    }

    pub async fn log_doubts(&self) -> Vec<Doubt> {
        let mut doubts = self.of_namespaces().await;
        doubts.extend(self.of_selectors());
        doubts.extend(self.of_fields().await);
        doubts.extend(self.of_lost_claims().await);
        for Doubt { message, .. } in &mut doubts {
            *message = text::message(message);
            warn!(pipeline = self.plan.name(), "{message}");
        }
        doubts
    }

    /// Keeps `shown` current, and ends when it can no longer change.
    pub async fn follow(self, shown: Doubts) {
        let mut doubts = self.log_doubts().await;
        for round in 1.. {
            *shown.lock() = doubts.iter().map(|it| it.message.clone()).collect();
            if doubts.iter().all(|it| matches!(it.ends, Ending::Never)) {
                return;
            }
            tokio::time::sleep(REVIEWS.delay(round, &mut fastrand::Rng::new())).await;
            for doubt in std::mem::take(&mut doubts) {
                if !self.has_come(&doubt.ends).await {
                    doubts.push(doubt);
                }
            }
        }
    }

    async fn has_come(&self, ending: &Ending) -> bool {
        match ending {
            Ending::Never => false,
            Ending::Namespace(name) => {
                !self.empty_namespaces().contains(name)
                    || namespace_exists(&self.cluster, name).await == Some(true)
            }
            Ending::ObjectIn(name) => !self.empty_namespaces().contains(name),
            Ending::Match(watch) => self.has_a_match(*watch),
            Ending::NamespaceMatch(index) => !is_empty(&self.of_namespaces[*index]),
            Ending::Field(index) => self.is_seen(&self.plan.named_fields[*index]).await,
            Ending::Claimed(feed) => self.find_lost_claim(feed).await.is_none(),
        }
    }

    /// The namespaces that are watched by name, and in which no watch has an object.
    fn empty_namespaces(&self) -> BTreeSet<String> {
        let (mut empty, mut inhabited) = (BTreeSet::new(), BTreeSet::new());
        let watches = self.informers.iter().zip(&self.plan.caches);
        let named = watches.filter(|(_, cache)| !cache.is_split);
        for informer in named.flat_map(|(informers, _)| informers) {
            let namespace = informer.feed.namespace.clone();
            if is_empty(informer) {
                empty.extend(namespace);
            } else {
                inhabited.extend(namespace);
            }
        }
        &empty - &inhabited
    }

    /// The right to list in it then comes from a binding there, which proves that it exists.
    async fn is_listed_by_its_own_role(&self, namespace: &str) -> bool {
        let mut feeds = self.informers.iter().flatten().map(|it| &it.feed);
        match feeds.find(|feed| !feed.optional && feed.namespace.as_deref() == Some(namespace)) {
            Some(feed) => matches!(may_list_everywhere(&self.cluster, feed).await, Ok(false)),
            None => false,
        }
    }

    async fn of_namespaces(&self) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        for name in self.empty_namespaces() {
            doubts.push(match namespace_exists(&self.cluster, &name).await {
                Some(true) => continue,
                Some(false) => Doubt {
                    message: format!("the namespace {name} does not exist"),
                    ends: Ending::Namespace(name),
                },
                None if self.is_listed_by_its_own_role(&name).await => continue,
                None => Doubt {
                    message: format!(
                        "nothing is found in the namespace {name}, which may not exist"
                    ),
                    ends: Ending::ObjectIn(name),
                },
            });
        }
        doubts
    }

    /// Selectors are not misspelt if they match in any namespace, or for another kind.
    fn has_a_match(&self, watch: usize) -> bool {
        let own = self.informers[watch].first().map(|it| &it.feed.selectors);
        let mut informers = self.informers.iter().flatten();
        informers.any(|it| Some(&it.feed.selectors) == own && !is_empty(it))
    }

    fn of_selectors(&self) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        for (watch, informers) in self.informers.iter().enumerate() {
            let Some(feed) = informers.first().map(|informer| &informer.feed) else {
                continue;
            };
            let may_be_empty = feed.optional || self.plan.watches[watch].applied;
            if may_be_empty || feed.selectors.is_empty() || self.has_a_match(watch) {
                continue;
            }
            let mut message = format!("nothing matches the watch of {feed}");
            if informers.len() > 1 {
                message += ", nor in its other namespaces";
            }
            let ends = Ending::Match(watch);
            doubts.push(Doubt { message, ends });
        }
        for (index, informer) in self.of_namespaces.iter().enumerate() {
            let selector = informer.feed.selectors.label_selector();
            let message = format!("no namespace matches the `namespaceSelector` {selector}");
            let is_told = doubts.iter().any(|it: &Doubt| it.message == message);
            if is_empty(informer) && !informer.feed.optional && !is_told {
                let ends = Ending::NamespaceMatch(index);
                doubts.push(Doubt { message, ends });
            }
        }
        doubts
    }

    /// The key of an object that has the pipeline's label and not its field manager, which is the proof.
    async fn find_lost_claim(&self, feed: &Feed) -> Option<String> {
        let (label, grant) = (self.plan.grants.grantee.label(), &self.plan.grants.apply);
        let selector = format!("{PIPELINE_LABEL}={label}");
        let labelled = list_labelled(&self.cluster, feed, &selector, SAMPLE)
            .await
            .ok()?;
        let objects = labelled.iter().map(|object| object.get());
        let lost = objects.filter(|object| Applied::of(object).fields_of(&label).is_none());
        let mut keys = lost.filter_map(|object| Some(id_of(&object.parse().ok()?).1));
        keys.find(|key| {
            let namespace = key.split_once('/').map(|(namespace, _)| namespace);
            let mut scopes = grant.scopes.iter();
            scopes.any(|scope| scope.covers(&feed.resource, namespace))
                && !grant.may_adopt(&feed.resource, namespace)
        })
    }

    /// One for each kind that the pipeline applies and watches. Its role lets it list no other.
    async fn of_lost_claims(&self) -> Vec<Doubt> {
        let scopes = &self.plan.grants.apply.scopes;
        let mut kinds = BTreeSet::from_iter(scopes.iter().map(|it| it.resource.qualified()));
        let mut doubts = Vec::new();
        for informer in self.informers.iter().flatten() {
            let (feed, kind) = (&informer.feed, informer.feed.resource.qualified());
            if kinds.contains(&kind)
                && !is_empty(informer)
                && let Some(key) = self.find_lost_claim(feed).await
            {
                kinds.remove(&kind);
                doubts.push(Doubt {
                    message: format!(
                        "{} {key} has the pipeline's label but not its `managedFields`, as after a restore from a backup, \
                         so such objects are not kept current; to take them over, add `adopt: true` to the grant `apply`",
                        feed.resource.kind
                    ),
                    ends: Ending::Claimed(Box::new(feed.clone())),
                });
            }
        }
        doubts
    }

    fn informers_of(&self, field: &NamedField) -> impl Iterator<Item = &Arc<Informer>> {
        field
            .watches
            .iter()
            .flat_map(|watch| &self.informers[*watch])
    }

    async fn is_seen(&self, field: &NamedField) -> bool {
        let objects: Vec<Arc<Object>> = self
            .informers_of(field)
            .flat_map(|informer| informer.progress.lock().cache.objects())
            .collect();
        let path = field.path.clone();
        blocking(move || objects.iter().any(|object| path.is_in_cached(object))).await
    }

    /// A schema is large, so it is read only for a field that no object has.
    async fn of_fields(&self) -> Vec<Doubt> {
        let mut schemas: HashMap<&Resource, Option<KindSchema>> = HashMap::new();
        let mut doubts = Vec::new();
        for (index, field) in self.plan.named_fields.iter().enumerate() {
            if self.is_seen(field).await {
                continue;
            }
            let mut verdicts = Vec::new();
            for watch in &field.watches {
                let resource = &self.plan.watches[*watch].resource;
                if !schemas.contains_key(resource) {
                    let _turn = SCHEMA_READS.acquire().await;
                    schemas.insert(resource, KindSchema::read(&self.cluster, resource).await);
                }
                verdicts.push(match &schemas[resource] {
                    Some(schema) => schema.judge(&field.path.keys),
                    None => FieldVerdict::Unknown,
                });
            }
            // A filter's field is right if any of its kinds may have it.
            let best = verdicts.into_iter().min();
            doubts.extend(best.and_then(|verdict| self.of_field(index, verdict)));
        }
        doubts
    }

    fn of_field(&self, index: usize, verdict: FieldVerdict) -> Option<Doubt> {
        let field = &self.plan.named_fields[index];
        let (path, kinds) = (&field.path, self.plan.kinds_of(field));
        match verdict {
            FieldVerdict::Declared => None,
            FieldVerdict::Unknown if self.informers_of(field).all(|it| is_empty(it)) => None,
            FieldVerdict::Unknown => Some(Doubt {
                message: format!("no {kinds} has the field {path}, which `fields` names"),
                ends: Ending::Field(index),
            }),
            FieldVerdict::Undeclared { nearest } => {
                let hint = nearest.map(|key| format!("; did you mean {key}?"));
                Some(Doubt {
                    message: format!(
                        "`fields` names {path}, which the server's schema of {kinds} lacks{}",
                        hint.unwrap_or_default()
                    ),
                    ends: Ending::Never,
                })
            }
        }
    }
}
