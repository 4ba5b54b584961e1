//! Pipeline objects: pipelines that tenants write, and that may name nothing of the host's machine.

mod crd;
mod open;
mod schema;
mod secret;
mod stored;
mod unapplied;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub use crd::{Pipeline, PipelineStatus, pipeline_crd};
pub use secret::SecretKey;
use serde_json::Value;
pub use stored::{SecretValues, read_spec};

use super::conform::typed;
use super::tenant_urls::TenantUrls;
use super::{
    PipelineConfig, PipelineEntry, Place, Registries, Tenancy, TenantLimits, Tenants,
    readable_grants,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::base::{limits, text};
use crate::engine::RunMode;
use crate::grant::{Allow, DefinedIn};
use crate::model::Tenant;

/// Each well-formed `fromSecret` in the grants and in the plugins' settings. A `spec` that is over its limits
/// names none.
pub fn secrets_named(spec: &Value) -> BTreeSet<SecretKey> {
    let stored = stored::read(spec, &schema::SPEC, &BTreeMap::new());
    stored.map(|it| it.secrets_named).unwrap_or_default()
}

/// Takes away each grant that `urls` does not permit, and makes that an error. `origin` is `allow`.
fn keep_permitted(allow: &mut Allow, urls: &TenantUrls, origin: &Origin, errors: &mut Diagnostics) {
    let mut is_permitted = |key: &str, name: &str, checked: Result<(), Diagnostic>| {
        let checked = checked.map_err(|Diagnostic { message, help, .. }| {
            let message = format!("the {key} grant {name:?}: {message}");
            origin.get(key).get(name).error(message).help(help)
        });
        errors.collect(checked).is_some()
    };
    allow
        .http
        .retain(|name, grant| is_permitted("http", name, urls.check_http(grant)));
    allow
        .nats
        .retain(|name, grant| is_permitted("nats", name, urls.check_nats(grant)));
}

/// Refuses each key that would take more of the host than a Pipeline gets.
fn check_only_lowered(config: &PipelineConfig, most: TenantLimits, origin: &Origin) -> Diagnostics {
    let mut errors = Diagnostics::default();
    let mut refuse = |is_beyond: bool, path: &str, bound: String| {
        if is_beyond {
            let origin = path.split('.').fold(origin.clone(), |it, key| it.get(key));
            errors.push(origin.error(format!("in a Pipeline, `{path}` is {bound}")));
        }
    };
    for (path, count, most) in [
        ("backlog", config.backlog, limits::DEFAULT_BACKLOG),
        ("concurrency", config.concurrency, most.concurrency),
        (
            "limits.series",
            config.limits.series,
            limits::default_series(0),
        ),
    ] {
        refuse(count > Some(most), path, format!("at most {most}"));
    }
    refuse(
        config.limits.memory.is_some_and(|it| it.0 > most.memory.0),
        "limits.memory",
        format!("at most {}", text::size(most.memory.0)),
    );
    let (longest, shortest) = (limits::DEFAULT_CALL_TIME, limits::OBJECT_RESYNC);
    refuse(
        config.limits.timeout.is_some_and(|it| it.0 > longest),
        "limits.timeout",
        format!("at most {longest:?}"),
    );
    refuse(
        config.resync.is_some_and(|it| it.0 < shortest),
        "resync",
        format!("at least {}m", shortest.as_secs() / 60),
    );
    errors
}

impl PipelineEntry {
    /// It grants nothing.
    pub fn of_unreadable_object(why: &str) -> Self {
        // Leaving out `watch` would grant every kind.
        let nothing = Allow {
            watch: Some(Vec::new()),
            ..Allow::default()
        };
        Self::unreadable(Diagnostic::new(why).into(), nothing, DefinedIn::Object)
    }

    /// `spec` is the object's as it is stored, with `suspend`, which is not acted on here. `secrets` has, for each
    /// of [`secrets_named`], its text, or a whole sentence that says why there is none.
    pub fn of_object(
        tenant: &Tenant,
        spec: &Value,
        secrets: &BTreeMap<SecretKey, Result<String, String>>,
        tenants: &Tenants,
        registries: &Registries,
        mode: RunMode,
    ) -> Self {
        let tenancy = Tenancy {
            tenant: tenant.clone(),
            limits: tenants.limits,
        };
        let urls = tenants.urls_for(&tenant.namespace);
        Self::under(tenancy, spec, secrets, Some(&urls), registries, mode)
    }

    /// With no `urls`, any is permitted.
    fn under(
        tenancy: Tenancy,
        spec: &Value,
        secrets: &SecretValues,
        urls: Option<&TenantUrls>,
        registries: &Registries,
        mode: RunMode,
    ) -> Self {
        let stored = match stored::read(spec, &schema::SPEC, secrets) {
            Ok(stored) => stored,
            Err(why) => return Self::of_unreadable_object(&why),
        };
        let (origin, mut errors) = (stored.origin, stored.errors);
        // What was left out for an error would be reported again, as missing.
        let config = match errors.is_empty() {
            true => errors.collect(typed::<PipelineConfig>(&origin)),
            false => None,
        };
        let mut allow = readable_grants(&origin.get("allow"), Path::new(""));
        if let Some(urls) = urls {
            keep_permitted(&mut allow, urls, &origin.get("allow"), &mut errors);
        }
        if tenancy.tenant.name.len() > limits::OBJECT_NAME_CHARS {
            errors.push(Diagnostic::new(format!(
                "a Pipeline's name has at most {} characters",
                limits::OBJECT_NAME_CHARS
            )));
        }
        let Some(mut config) = config else {
            return Self::unreadable(errors, allow, DefinedIn::Object);
        };
        errors.extend(check_only_lowered(&config, tenancy.limits, &origin));
        config.allow = allow;
        config.limits.memory.get_or_insert(tenancy.limits.memory);

        let place = Place {
            defined_in: DefinedIn::Object,
            origin: origin.clone(),
            folder: Path::new(""),
            grant_origin: origin,
            grant_folder: Path::new(""),
            registries,
        };
        let mut entry = Self::new(&tenancy.tenant.to_string(), config, &place, mode);
        entry.spec = match errors.collect(entry.spec) {
            Some(mut spec) if errors.is_empty() => {
                spec.tenancy = Some(tenancy);
                spec.secrets = stored.secrets;
                Ok(spec)
            }
            _ => Err(errors),
        };
        entry
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_that_the_file_gains_is_closed_at_any_depth() {
        let mut file = schemars::schema_for!(PipelineConfig).to_value();
        let new_key = json!({ "type": "string" });
        file["properties"]["socket"] = new_key.clone();
        for name in ["Allow", "HttpGrant", "BasicAuth", "Watch", "Limits"] {
            file["$defs"][name]["properties"]["socket"] = new_key.clone();
        }
        assert_eq!(schema::cut(&file, false), schema::of_spec());

        let spec = json!({
            "socket": "a",
            "watch": [{ "socket": "a" }],
            "limits": { "socket": "a" },
            "allow": { "socket": "a", "http": { "chat": { "socket": "a", "basicAuth": { "socket": "a" } } } },
        });
        let stored = stored::read(&spec, &schema::cut(&file, true), &BTreeMap::new()).unwrap();
        let is_closed = |line: &String| line.starts_with("`socket` is only for the host's own");
        assert_eq!(stored.errors.lines().filter(is_closed).count(), 6);
        let left = stored.origin.node.unwrap().to_value();
        assert!(!left.to_string().contains("socket"), "{left}");
    }
}
