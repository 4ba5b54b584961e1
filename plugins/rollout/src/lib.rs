//! Restarts the workloads that use a ConfigMap or Secret when its data changes.

mod users;
mod workload;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use informlet_sdk::prelude::*;

use users::{Users, WorkloadId};

/// The longest name of an annotation, after its prefix.
const ANNOTATION_NAME: usize = 63;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The namespaces to watch. `"."` is the current one, and `"*"` is all of them.
    #[schemars(length(min = 1))]
    namespaces: Vec<String>,
    /// The kinds whose changes restart a workload. For Secrets, the grant `secrets: redacted` is enough.
    /// Default: ConfigMaps, and Secrets too if the pipeline has `allow.secrets`.
    #[schemars(length(min = 1))]
    kinds: Option<Vec<Kind>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespaces: vec![".".to_owned()],
            kinds: None,
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
enum Kind {
    ConfigMap,
    Secret,
}

/// The kind and key of a ConfigMap or Secret.
type SourceId = (Kind, String);

#[derive(Deserialize)]
enum Object {
    ConfigMap(Source),
    Secret(Source),
    #[serde(other)]
    Workload,
}

/// A ConfigMap, or a Secret whose values may be digests.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    metadata: ObjectMeta,
    data: Option<BTreeMap<String, String>>,
    binary_data: Option<BTreeMap<String, String>>,
}

impl Object {
    fn source(&self) -> Option<(Kind, &Source)> {
        match self {
            Self::ConfigMap(source) => Some((Kind::ConfigMap, source)),
            Self::Secret(source) => Some((Kind::Secret, source)),
            Self::Workload => None,
        }
    }
}

impl Source {
    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for entry in [&self.data, &self.binary_data]
            .into_iter()
            .flatten()
            .flatten()
        {
            entry.hash(&mut hasher);
        }
        hasher.finish()
    }
}

#[derive(Default)]
struct Rollout {
    /// Filled when it is first needed.
    users: Option<Users>,
    /// The digest of each deleted source that a workload used. If it is made again with other data,
    /// that is a change too.
    deleted: BTreeMap<SourceId, u64>,
}

impl Handler for Rollout {
    type Config = Config;
    type Object = Object;
    const NEEDS: &[Grant<'_>] = &[Grant::Patch];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut by_default = vec![Kind::ConfigMap];
        if watches.pipeline().allows(Grant::Secrets) {
            by_default.push(Kind::Secret);
        }
        let kinds = config.kinds.unwrap_or(by_default);
        for kind in [Kind::ConfigMap, Kind::Secret] {
            if kinds.contains(&kind) {
                watches
                    .add("v1", format!("{kind:?}"))
                    .namespaces(&config.namespaces)
                    .fields(["data", "binaryData"]);
            }
        }
        for kind in workload::KINDS {
            watches
                .add("apps/v1", kind)
                .namespaces(&config.namespaces)
                .fields(workload::fields());
        }
        Ok(Self::default())
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let Some((kind, source)) = object.source() else {
            return self.note_workload(cx);
        };
        let id = (kind, cx.key().to_owned());
        let before = self.deleted.get(&id);
        if before.is_some_and(|digest| *digest != source.digest()) {
            let users = self.users_of(cx, kind)?;
            restart(cx, users, kind, source)?;
        }
        self.deleted.remove(&id);
        Ok(())
    }

    fn updated(&mut self, cx: &mut Context, old: Object, new: Object) -> Result<()> {
        let (Some((_, old)), Some((kind, new))) = (old.source(), new.source()) else {
            return self.note_workload(cx);
        };
        // An edit of the pipeline, such as of `allow.secrets`, changes only how the data is shown.
        if cx.cause() == Cause::Filter {
            return Ok(());
        }
        // An attempt that failed may have restarted some for data that has since changed back.
        if old.digest() != new.digest() || cx.attempt() > 1 {
            let users = self.users_of(cx, kind)?;
            restart(cx, users, kind, new)?;
        }
        Ok(())
    }

    fn deleted(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let Some((kind, source)) = object.source() else {
            return self.note_workload(cx);
        };
        if !self.users_of(cx, kind)?.is_empty() {
            let id = (kind, cx.key().to_owned());
            self.deleted.insert(id, source.digest());
        }
        Ok(())
    }
}

impl Rollout {
    fn note_workload(&mut self, cx: &Context) -> Result<()> {
        match &mut self.users {
            Some(users) => users.refresh(cx),
            None => Ok(()),
        }
    }

    /// The workloads that use the source of the present event, and have asked to be restarted.
    fn users_of(&mut self, cx: &Context, kind: Kind) -> Result<Vec<WorkloadId>> {
        let users = match &mut self.users {
            Some(users) => users,
            None => self.users.insert(Users::of_view(cx)?),
        };
        Ok(users.of(&(kind, cx.key().to_owned())).cloned().collect())
    }
}

/// The annotation of a Pod template that names the source's last change. Each source has its own, or
/// the retry of one's event would undo another's, and restart the Pods again.
fn annotation_for(kind: Kind, name: &str) -> String {
    let name = name.get(..ANNOTATION_NAME).unwrap_or(name);
    let name = name.trim_end_matches(['-', '.']);
    format!("{kind:?}.informlet.dev/{name}").to_lowercase()
}

/// A workload that cannot be patched fails the event, and holds up no other.
fn restart(cx: &mut Context, users: Vec<WorkloadId>, kind: Kind, source: &Source) -> Result<()> {
    // This is the same on every attempt and every replica, so a repeat restarts nothing. A digest
    // would be too, but would let whoever reads a Pod test guesses at a Secret.
    let version = source.metadata.resource_version.as_deref();
    let change = format!(
        "{kind:?}/{}@{}",
        source.metadata.name,
        version.unwrap_or(cx.id())
    );
    let annotations = json!({ annotation_for(kind, &source.metadata.name): change });
    let patch = json!({ "spec": { "template": { "metadata": { "annotations": annotations } } } });
    let mut failures = Vec::new();
    for (watch, key) in users {
        match cx.patch(&watch, &key, &patch) {
            Ok(()) => cx.emit(json!({ "kind": watch, "restarted": key, "for": change }))?,
            Err(error) if error.code() == Some("gone") => {}
            // The next attempt goes on from here, since a patch that changes nothing is not sent.
            Err(error) if error.code() == Some("limit") => return Err(Error::retry(error)),
            Err(error) => failures.push(error),
        }
    }
    // One that may pass goes before one that will not, or it would never be tried again.
    let worth_retrying = failures.into_iter().min_by_key(Error::is_rejection);
    worth_retrying.map_or(Ok(()), Err)
}

export_handler!(Rollout);

#[cfg(test)]
mod tests;
