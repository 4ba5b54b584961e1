use serde::Serialize;

/// The fields that every object has, whatever [fields](Watch::fields) its watch names.
pub const ALWAYS_KEPT: [&str; 6] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
];

/// One watch, made by [`Watches::add`](crate::Watches::add).
///
/// ```
/// # use informlet_sdk::prelude::*;
/// # fn init(watches: &mut Watches) {
/// watches
///     .add("v1", "Pod")
///     .namespaces(["shop"])
///     .label_selector("tier in (web,api)")
///     .fields(["spec.containers.image", r#"metadata.labels."app.kubernetes.io/name""#]);
/// # }
/// ```
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) namespaces: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) namespace_selector: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) label_selector: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) field_selector: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) optional: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lookup: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) stable_digests: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) finalizer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<String>,
    /// Each apiVersion and kind that was given to `owns`.
    #[serde(skip)]
    pub(crate) owned_kinds: Vec<(String, String)>,
    /// The harness has added it, for [`Watches::applied`](crate::Watches::applied).
    #[serde(skip)]
    #[cfg_attr(target_arch = "wasm32", allow(dead_code))]
    pub(crate) applied: bool,
}

impl Watch {
    pub(crate) fn new(api_version: String, kind: String) -> Self {
        Self {
            api_version,
            kind,
            name: None,
            namespaces: Vec::new(),
            namespace_selector: String::new(),
            label_selector: String::new(),
            field_selector: String::new(),
            fields: None,
            optional: false,
            lookup: false,
            stable_digests: false,
            finalizer: None,
            owner: None,
            owned_kinds: Vec::new(),
            applied: false,
        }
    }

    pub(crate) fn given_name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.kind)
    }

    /// Names the watch, for events and cache reads. The default is its kind, so two watches of one
    /// kind need names.
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        self.name = Some(name.into());
        self
    }

    /// Watches only these namespaces. `"."` is the current one, and an empty list is all.
    pub fn namespaces(
        &mut self,
        namespaces: impl IntoIterator<Item = impl Into<String>>,
    ) -> &mut Self {
        self.namespaces
            .extend(namespaces.into_iter().map(Into::into));
        self
    }

    /// Watches only the namespaces that have these labels at the moment. Objects enter with
    /// [`Cause::Initial`](crate::Cause::Initial), and leave with [`Cause::Filter`](crate::Cause::Filter).
    pub fn namespace_selector(&mut self, selector: impl Into<String>) -> &mut Self {
        self.namespace_selector = selector.into();
        self
    }

    /// Watches only objects with these labels, written as for `kubectl -l`.
    pub fn label_selector(&mut self, selector: impl Into<String>) -> &mut Self {
        self.label_selector = selector.into();
        self
    }

    /// Watches only objects with these fields, written as for `kubectl --field-selector`.
    pub fn field_selector(&mut self, selector: impl Into<String>) -> &mut Self {
        self.field_selector = selector.into();
        self
    }

    /// Lets the pipeline run where RBAC or `allow.watch` forbids this watch. It then counts as empty,
    /// and the host warns. A filter applies to it only if the filter's `kinds` name it.
    pub fn optional(&mut self) -> &mut Self {
        self.optional = true;
        self
    }

    /// Makes the watch one that is only read, with [`get`](crate::Context::get) and
    /// [`list`](crate::Context::list). It gives no events. A [reconciler](crate::Reconciler) is
    /// woken when something that it has read there changes.
    pub fn lookup(&mut self) -> &mut Self {
        self.lookup = true;
        self
    }

    /// For a [lookup](Self::lookup) watch of Secrets: shows their data as digests that stay the same for
    /// as long as the pipeline's [memos](crate::Context::memo) last, under either grant. Other digests
    /// change when the host restarts.
    pub fn stable_digests(&mut self) -> &mut Self {
        self.stable_digests = true;
        self
    }

    /// Has the host put this finalizer, like `example.com/cleanup`, on each object before its first
    /// event. A terminating object is then `deleted`, and stays until that succeeds. It needs
    /// [`Grant::Finalize`](crate::Grant::Finalize).
    pub fn finalizer(&mut self, name: impl Into<String>) -> &mut Self {
        self.finalizer = Some(name.into());
        self
    }

    /// Also watches this kind, under its own name. A change to such an object has its controller
    /// delivered again. To narrow that watch, add it yourself and give it an [`owner`](Self::owner).
    pub fn owns(&mut self, api_version: impl Into<String>, kind: impl Into<String>) -> &mut Self {
        self.owned_kinds.push((api_version.into(), kind.into()));
        self
    }

    /// A change to an object of this watch has its controller delivered again, in the watch `name`.
    pub fn owner(&mut self, name: impl Into<String>) -> &mut Self {
        self.owner = Some(name.into());
        self
    }

    /// Cuts objects to these paths, plus `apiVersion`, `kind` and
    /// `metadata.{name,namespace,uid,resourceVersion}`. The host keeps nothing else, and a change
    /// elsewhere is no event. A path passes through arrays; a key with dots is quoted.
    ///
    /// A parent that holds none of the paths is left out, so give your structs defaults.
    pub fn fields(&mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        add_fields(&mut self.fields, paths);
        self
    }
}

pub(crate) fn add_fields(
    fields: &mut Option<Vec<String>>,
    paths: impl IntoIterator<Item = impl Into<String>>,
) {
    fields
        .get_or_insert_default()
        .extend(paths.into_iter().map(Into::into));
}
