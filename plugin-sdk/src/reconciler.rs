use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Context, Description, Grant, Handler, Result, Watches};

/// What a reconciler's helpers read, whatever other fields it asks for.
const FIELDS_OF_HELPERS: [&str; 3] = [
    "metadata.generation",
    "metadata.deletionTimestamp",
    "status.conditions",
];

/// An operator: it makes the cluster agree with each of its objects, and remembers nothing.
///
/// Every reconciler is a [`Handler`], so export it with [`export_handler!`](crate::export_handler)
/// and test it with the same [harness](crate::testing::Harness). The host runs several at once, and
/// reconciles every object again when the plugin or its settings are replaced.
///
/// ```
/// use informlet_sdk::{prelude::*, testing::Harness};
///
/// struct Quotas;
///
/// impl Reconciler for Quotas {
///     type Config = NoConfig;
///     type Object = Metadata;
///
///     fn describe(plugin: &mut Description) {
///         plugin.allow(json!({ "apply": [{ "apiVersion": "v1", "kind": "ResourceQuota" }] }));
///     }
///
///     fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
///         watches.add("v1", "Namespace").owns("v1", "ResourceQuota");
///         Ok(Self)
///     }
///
///     fn reconcile(&self, cx: &mut Context, namespace: Metadata) -> Result<()> {
///         cx.apply_owned(json!({
///             "apiVersion": "v1",
///             "kind": "ResourceQuota",
///             "metadata": { "namespace": namespace.name(), "name": "pods" },
///             "spec": { "hard": { "pods": "50" } },
///         }))
///     }
/// }
///
/// let mut host = Harness::<Quotas>::builder().allow_described().start()?;
/// host.put(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "shop" } }));
/// host.delete("ResourceQuota", "shop/pods");
/// assert!(host.object("ResourceQuota", "shop/pods").is_some());
/// # Ok::<(), Error>(())
/// ```
pub trait Reconciler: Sized + 'static {
    /// As in [`Handler::Config`].
    type Config: DeserializeOwned + JsonSchema;

    /// As in [`Handler::Object`]. The objects of a watch that has an [owner](crate::Watch::owner),
    /// or is a [lookup](crate::Watch::lookup), are never reconciled, so they need not fit it.
    type Object: DeserializeOwned;

    /// As in [`Handler::NEEDS`].
    const NEEDS: &'static [Grant<'static>] = &[];

    /// States the plugin's exact grants, and the custom kinds that it defines.
    fn describe(plugin: &mut Description) {
        let _ = plugin;
    }

    /// Checks the settings and asks for watches.
    fn init(config: Self::Config, watches: &mut Watches) -> Result<Self>;

    /// Runs when the object changes, when one that it owns or that the last run read changes, and when
    /// its timer fires. After an error it runs again, unless that is its own
    /// [`Error::reject`](crate::Error::reject).
    fn reconcile(&self, cx: &mut Context, object: Self::Object) -> Result<()>;

    /// The object is deleted, or has left the view. With a [finalizer](crate::Watch::finalizer) it
    /// stays until this succeeds; to look again later, return [`Error::retry_after`](crate::Error::retry_after).
    fn finalize(&self, cx: &mut Context, object: Self::Object) -> Result<()> {
        let _ = (cx, object);
        Ok(())
    }
}

impl<R: Reconciler> Handler for R {
    type Config = <R as Reconciler>::Config;
    type Object = <R as Reconciler>::Object;
    const NEEDS: &'static [Grant<'static>] = <R as Reconciler>::NEEDS;
    const IS_RECONCILER: bool = true;

    fn describe(plugin: &mut Description) {
        <R as Reconciler>::describe(plugin);
    }

    fn init(config: Self::Config, watches: &mut Watches) -> Result<Self> {
        let reconciler = <R as Reconciler>::init(config, watches)?;
        watches.stateless().reconciles();
        spare_events_of_owned(watches);
        let all = watches.watches.iter_mut();
        let reconciled = all.filter(|it| it.owner.is_none() && !it.lookup);
        let lists = reconciled.map(|watch| &mut watch.fields);
        for fields in lists.chain([&mut watches.fields]).flatten() {
            fields.extend(FIELDS_OF_HELPERS.map(str::to_owned));
        }
        Ok(reconciler)
    }

    fn added(&mut self, cx: &mut Context, object: Self::Object) -> Result<()> {
        self.reconcile(cx, object)
    }

    fn deleted(&mut self, cx: &mut Context, object: Self::Object) -> Result<()> {
        self.finalize(cx, object)
    }
}

/// An owned object is never reconciled, so the host need make no call for it. Only a watch that has a
/// finalizer, or is itself an owner, must have events.
fn spare_events_of_owned(watches: &mut Watches) {
    watches.add_owned_kinds();
    let owners = Vec::from_iter(watches.watches.iter().filter_map(|it| it.owner.clone()));
    for watch in &mut watches.watches {
        let is_owner = owners.iter().any(|name| name == watch.given_name());
        watch.lookup |= watch.owner.is_some() && watch.finalizer.is_none() && !is_owner;
    }
}
