//! Whether a new version of `allow` takes anything away from a running pipeline.
//!
//! The answer is needed at once, before the new version's kinds are looked up. So its entries are
//! held against the resources that the running version has found. In doubt, a grant is withdrawn.

use super::apply::ApplyEntry;
use super::objects::{PatchEntry, PatchScope};
use super::roles::is_binding;
use super::secrets::check_annotation_need;
use super::subresources::{SubresourceEntry, SubresourceScope};
use super::watch::WatchGrant;
use super::{Allow, Grants, KindGrant, KindScope, Namespaces, apply, files, http, nats, watch};
use crate::model::{Feed, FieldPath, KindRef, Resource, builtin};

/// What a new version of `allow` takes away.
#[derive(Debug, PartialEq)]
pub enum Withdrawn {
    /// The plugin may do less, and still see all that it could.
    Effect,
    /// The plugin may see less.
    Reading,
}

impl Allow {
    /// What `earlier` granted and this does not, if there is anything. `feeds` are watched under `earlier`.
    pub fn withdrawn_since(&self, earlier: &Grants, feeds: &[&Feed]) -> Option<Withdrawn> {
        // Every key is named, so that a new one does not compile until it has an answer here.
        let Self {
            dir,
            adopt_files,
            http,
            nats,
            xds,
            apply,
            patch,
            subresources,
            delete,
            finalize,
            events,
            secrets,
            secret_annotations,
            watch,
        } = self;
        let keeps_annotation =
            |key: &String| check_annotation_need(*secrets, secret_annotations, key).is_ok();
        let keeps_reading = *secrets >= earlier.secrets
            && earlier.secret_annotations.iter().all(keeps_annotation)
            && keeps_watch(watch.as_deref(), earlier, feeds);
        let objects = &earlier.objects;
        let keeps_effects = files::keeps(dir.as_deref(), earlier.written.dir.as_deref())
            && (*adopt_files || !earlier.written.adopt_files)
            && http::keeps(http, &earlier.http)
            && nats::keeps(nats, &earlier.nats)
            && (*xds || !earlier.xds)
            && keeps_apply(apply, earlier)
            && keeps_patch(patch, earlier)
            && keeps_subresources(subresources, earlier)
            && keeps_kinds(delete, &earlier.written.delete, &objects.delete, earlier)
            && keeps_kinds(
                finalize,
                &earlier.written.finalize,
                &objects.finalize,
                earlier,
            )
            && (*events || !objects.events);
        if !keeps_reading {
            Some(Withdrawn::Reading)
        } else if !keeps_effects {
            Some(Withdrawn::Effect)
        } else {
            None
        }
    }
}

/// A kind may be watched at any version, whichever its grant names.
fn keeps_watch(now: Option<&[KindGrant]>, earlier: &Grants, feeds: &[&Feed]) -> bool {
    let Some(now) = now else {
        return true;
    };
    let scopes = match &earlier.watch {
        WatchGrant::Only(scopes) => scopes,
        WatchGrant::Everything => return false,
        // No list can cover every kind, so a dropped file's first is judged by what the file reads.
        WatchGrant::AnyKindIn { .. } => {
            return feeds.iter().all(|feed| covers_feed(now, feed, earlier));
        }
    };
    let written = earlier.written.watch.iter().flatten();
    written.zip(scopes).all(|(then, scope)| {
        let entries = now.iter().filter(|entry| is_of_kind(entry, then, scope));
        cover(entries, watch::DEFAULT_NAMESPACE, scope, earlier)
    })
}

fn covers_feed(entries: &[KindGrant], feed: &Feed, earlier: &Grants) -> bool {
    let scope = KindScope {
        resource: Resource::clone(&feed.resource),
        namespaces: match &feed.namespace {
            Some(name) => Namespaces::Only([name.clone()].into()),
            None => Namespaces::All,
        },
    };
    let is_of_feed = |entry: &&KindGrant| names_any_version(&entry.kind_ref(), &feed.resource);
    let entries = entries.iter().filter(is_of_feed);
    cover(entries, watch::DEFAULT_NAMESPACE, &scope, earlier)
}

/// Whether `entry` is for the kind that `then` was found to name, at any version.
fn is_of_kind(entry: &KindGrant, then: &KindGrant, scope: &KindScope) -> bool {
    let kind = entry.kind_ref();
    kind == then.kind_ref() || names_any_version(&kind, &scope.resource)
}

/// `scopes` are what the entries of `written` were resolved to.
fn keeps_kinds(
    now: &[KindGrant],
    written: &[KindGrant],
    scopes: &[KindScope],
    earlier: &Grants,
) -> bool {
    written.iter().zip(scopes).all(|(then, scope)| {
        let entries = now.iter().filter(|entry| is_of_kind(entry, then, scope));
        cover(entries, apply::DEFAULT_NAMESPACE, scope, earlier)
    })
}

fn keeps_patch(now: &[PatchEntry], earlier: &Grants) -> bool {
    let has_path = |entry: &PatchEntry, path: &[String]| {
        let mut granted = entry
            .fields
            .iter()
            .flat_map(|field| FieldPath::parse(field));
        granted.any(|granted| path.starts_with(&granted.keys))
    };
    let mut granted = earlier.written.patch.iter().zip(&earlier.objects.patch);
    granted.all(|(then, PatchScope { scope, paths })| {
        paths.iter().all(|path| {
            let entries = now.iter().filter(|entry| has_path(entry, path));
            let entries = entries.map(|entry| &entry.kind);
            let entries = entries.filter(|entry| is_of_kind(entry, &then.kind, scope));
            cover(entries, apply::DEFAULT_NAMESPACE, scope, earlier)
        })
    })
}

fn keeps_subresources(now: &[SubresourceEntry], earlier: &Grants) -> bool {
    let written = earlier.written.subresources.iter();
    let mut granted = written.zip(&earlier.objects.subresources);
    granted.all(|(then, SubresourceScope { scope, names })| {
        names.iter().all(|name| {
            let entries = now.iter().filter(|entry| entry.names.contains(name));
            let entries = entries.map(|entry| &entry.kind);
            let entries = entries.filter(|entry| is_of_kind(entry, &then.kind, scope));
            cover(entries, apply::DEFAULT_NAMESPACE, scope, earlier)
        })
    })
}

/// A kind may be applied only at the version that its grant names.
fn keeps_apply(now: &[ApplyEntry], earlier: &Grants) -> bool {
    let written = earlier.written.apply.iter();
    let limits_roles = now.iter().any(|entry| entry.roles.is_some());
    written.zip(&earlier.apply.scopes).all(|(then, scope)| {
        let is_covered_by = |fits: &dyn Fn(&ApplyEntry) -> bool| {
            let entries = now.iter().filter(|entry| fits(entry));
            let entries = entries.map(|entry| &entry.kind).filter(|entry| {
                let kind = entry.kind_ref();
                kind == then.kind.kind_ref() || names(&kind, &scope.resource)
            });
            cover(entries, apply::DEFAULT_NAMESPACE, scope, earlier)
        };
        let keeps_role = |role: &String| {
            is_covered_by(&|entry| entry.roles.iter().flatten().any(|it| it == role))
        };
        let had_any_role = earlier.apply.binding.is_empty() && is_binding(&scope.resource);
        let keeps_roles = !had_any_role && then.roles.iter().flatten().all(keeps_role);
        is_covered_by(&|entry| entry.adopt || !then.adopt) && (keeps_roles || !limits_roles)
    })
}

/// Whether a look-up of `kind` would find `resource`. A built-in kind hides a custom one of its name.
fn names(kind: &KindRef, resource: &Resource) -> bool {
    match builtin::find(kind) {
        Some(found) => found.is(resource) && found.api_version == resource.api_version,
        None => kind.names(resource),
    }
}

fn names_any_version(kind: &KindRef, resource: &Resource) -> bool {
    if let Some(found) = builtin::find(kind) {
        return found.is(resource);
    }
    let mut named_version = resource.clone();
    if let Some(api_version) = &kind.api_version {
        named_version.api_version = api_version.clone();
    }
    named_version.is(resource) && kind.names(&named_version)
}

/// Whether `entries`, which all name the kind of `scope`, together have all its namespaces.
fn cover<'a>(
    entries: impl Iterator<Item = &'a KindGrant>,
    default_namespace: &str,
    scope: &KindScope,
    earlier: &Grants,
) -> bool {
    let one = |name: &str| match name {
        "*" => Namespaces::All,
        "." => Namespaces::Only([earlier.current_namespace.clone()].into()),
        _ => Namespaces::Only([name.to_owned()].into()),
    };
    let mut granted = Namespaces::Only([].into());
    for entry in entries {
        match &entry.namespaces {
            None if !scope.resource.namespaced => granted = Namespaces::All,
            None => granted.unite(&one(default_namespace)),
            Some(names) => {
                for name in names {
                    granted.unite(&one(name));
                }
            }
        }
    }
    granted.covers(&scope.namespaces)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::diagnostic::{Diagnostics, Origin};
    use crate::base::yaml;
    use crate::grant::{DefinedIn, Grantee, Resolver};
    use crate::model::Lookup;

    fn allow(text: &str) -> Allow {
        serde_json::from_value(yaml::parse(text).unwrap()[0].to_value()).unwrap()
    }

    /// The current namespace is `here`, and any kind that is not built in is a Widget.
    fn withdrawn(earlier: &str, now: &str) -> Option<Withdrawn> {
        let earlier = allow(earlier);
        let widget = Resource::guessed("example.com/v1", "Widget", true);
        let kinds = earlier.kinds().map(|entry| {
            let found = builtin::find(&entry.kind_ref()).unwrap_or(widget.clone());
            (entry.kind_ref(), Lookup::Found(found))
        });
        let resolver = Resolver {
            kinds: &kinds.collect(),
            current_namespace: "here",
        };
        let grantee = Grantee {
            pipeline: "p".to_owned(),
            defined_in: DefinedIn::ConfigFile,
            tenant: None,
        };
        let mut errors = Diagnostics::default();
        let grants = Grants::resolve(
            &earlier,
            &grantee,
            &Origin::default(),
            &resolver,
            &mut errors,
        );
        assert!(errors.is_empty());
        allow(now).withdrawn_since(&grants.unwrap(), &[])
    }

    /// Checks the same change of each grant that is a list of kinds.
    #[track_caller]
    fn assert_kinds(earlier: &str, now: &str, is_kept: bool) {
        for (key, loss) in [
            ("watch", Withdrawn::Reading),
            ("apply", Withdrawn::Effect),
            ("delete", Withdrawn::Effect),
            ("finalize", Withdrawn::Effect),
        ] {
            let found = withdrawn(&format!("{key}: [{earlier}]"), &format!("{key}: [{now}]"));
            assert_eq!(
                found,
                (!is_kept).then_some(loss),
                "{key}: {earlier} to {now}"
            );
        }
    }

    fn pods(namespaces: &str) -> String {
        format!("{{kind: Pod, namespaces: [{namespaces}]}},")
    }

    #[test]
    fn more_namespaces_withdraw_nothing_and_fewer_do() {
        for (narrow, wide) in [
            (pods("a"), pods("a, b")),
            (pods("a"), pods("'*'")),
            (pods("."), pods("here, b")),
            (pods("here"), pods("b, .")),
            (pods("a, b"), pods("b") + &pods("c, a")),
            (pods("a"), pods("a") + "{kind: Node}"),
        ] {
            assert_kinds(&narrow, &wide, true);
            assert_kinds(&wide, &narrow, false);
        }
    }

    #[test]
    fn another_way_to_write_the_same_withdraws_nothing() {
        for (one, other) in [
            (&*pods("a, b"), &*pods("b, a")),
            (&pods("a, b"), &(pods("b") + &pods("a"))),
            ("{kind: Pod}", "{kind: po, apiVersion: v1}"),
            ("{kind: Node}", "{kind: nodes, namespaces: ['*']}"),
            ("{kind: Widget}", "{kind: widgets.example.com}"),
            (
                "{kind: Widget}",
                "{kind: Widget, apiVersion: example.com/v1}",
            ),
        ] {
            assert_kinds(one, other, true);
            assert_kinds(other, one, true);
        }
        assert_kinds(
            "{kind: wd, namespaces: [a]}",
            "{kind: wd, namespaces: [a, b]}",
            true,
        );
    }

    #[test]
    fn a_kind_of_the_same_name_in_another_group_is_another_kind() {
        assert_kinds("{kind: events.events.k8s.io}", "{kind: Event}", false);
        assert_kinds(
            "{kind: Widget}",
            "{kind: Widget, apiVersion: other.com/v1}",
            false,
        );
    }

    #[test]
    fn watch_and_apply_differ_in_their_default_namespace_and_in_versions() {
        for now in [
            "{kind: Widget}",
            "{kind: Widget, apiVersion: example.com/v2, namespaces: [a]}",
        ] {
            let change = |key| {
                let earlier = format!("{key}: [{{kind: Widget, namespaces: [a]}}]");
                withdrawn(&earlier, &format!("{key}: [{now}]"))
            };
            assert_eq!(change("watch"), None);
            assert_eq!(change("apply"), Some(Withdrawn::Effect));
        }
    }

    #[test]
    fn each_other_grant_may_be_widened_and_not_narrowed() {
        let url = |url: &str| format!("http: {{chat: {{url: '{url}'}}}}");
        let bus = |subjects| format!("nats: {{main: {{url: 'nats://h', subjects: {subjects}}}}}");
        for (narrow, wide) in [
            ("dir: /out/a", "dir: /out"),
            (&*bus("[a.b, 'a.*.c']"), &*bus("['a.>']")),
            (&*bus("[a]"), &*bus("[a, b]")),
            (&*url("http://h/a/b"), &*url("http://h/a/")),
            ("adoptFiles: false", "adoptFiles: true"),
            ("xds: false", "xds: true"),
            ("events: false", "events: true"),
            ("apply: [{kind: Pod}]", "apply: [{kind: Pod, adopt: true}]"),
            (
                "apply: [{kind: RoleBinding, roles: [Role/a]}]",
                "apply: [{kind: RoleBinding, roles: [Role/a, Role/b]}]",
            ),
            (
                "apply: [{kind: RoleBinding, roles: [Role/a]}]",
                "apply: [{kind: RoleBinding}]",
            ),
            (
                "patch: [{kind: Pod, fields: [spec.a, spec.b]}]",
                "patch: [{kind: po, fields: [spec]}]",
            ),
            (
                "patch: [{kind: Pod, fields: [spec]}]",
                "patch: [{kind: Pod, namespaces: [here, b], fields: [spec]}]",
            ),
            (
                "subresources: [{kind: Pod, names: [resize]}]",
                "subresources: [{kind: Pod, names: [eviction, resize]}]",
            ),
            ("secrets: redacted", "secrets: values"),
            (
                "secrets: redacted",
                "{secrets: redacted, secretAnnotations: [a]}",
            ),
            (
                "{secrets: redacted, secretAnnotations: [a]}",
                "secrets: values",
            ),
            ("watch: [{kind: Pod}]", "{}"),
        ] {
            assert_eq!(withdrawn(narrow, wide), None, "{narrow}");
            assert_ne!(withdrawn(wide, narrow), None, "{wide}");
        }
        for (earlier, now) in [
            ("dir: /out/../a", "dir: /out"),
            ("dir: /outer", "dir: /out"),
            (&*url("http://h/ab"), &*url("http://h/a")),
            (&url("http://h:81/a"), &url("http://h/")),
            (&url("http://h/a?key=1"), &url("http://h/a?key=2")),
        ] {
            assert_eq!(
                withdrawn(earlier, now),
                Some(Withdrawn::Effect),
                "{earlier}"
            );
        }
    }
}
