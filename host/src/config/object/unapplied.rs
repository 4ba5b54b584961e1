//! A Pipeline that is only about to be applied, so that neither its Secrets nor its host are known.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::secret::{FROM_SECRET, SecretKey};
use super::secrets_named;
use super::stored::SecretValues;
use crate::base::diagnostic::{Diagnostics, Origin};
use crate::base::limits::{CONCURRENCY, MIB};
use crate::base::units::Size;
use crate::config::{
    OCI_SCHEME, PipelineEntry, Reference, Registries, Registry, Tenancy, TenantLimits,
};
use crate::engine::RunMode;
use crate::grant::STAND_IN;
use crate::model::Tenant;

/// Something valid for each value that `spec` takes from a Secret.
fn stand_ins(spec: &Value) -> SecretValues {
    let mut values = BTreeMap::new();
    for key in secrets_named(spec) {
        values.insert(key, Ok(STAND_IN.to_owned()));
    }
    for (grants, scheme) in [("http", "https"), ("nats", "nats")] {
        for (_, grant) in spec["allow"][grants].as_object().into_iter().flatten() {
            if let Ok(key) = SecretKey::parse(&grant["url"][FROM_SECRET]) {
                values.insert(key, Ok(format!("{scheme}://{STAND_IN}")));
            }
        }
    }
    values
}

/// Opens the registries that `spec` names. With a `key`, their plugins must be signed with it.
fn registries_of(spec: &Value, key: Option<&Path>) -> Result<Registries, Diagnostics> {
    let filters = spec["filters"].as_array().into_iter().flatten();
    let names = filters.chain([spec]).filter_map(|it| it["plugin"].as_str());
    let references = names.filter_map(|it| Reference::parse(it.strip_prefix(OCI_SCHEME)?).ok());
    let entry = |prefix| Registry {
        prefix,
        key: key.map(Path::to_owned),
        tenants: Some(true),
        ..Registry::default()
    };
    let hosts = BTreeSet::from_iter(references.map(|it| it.host));
    let entries = hosts.into_iter().map(entry).collect();
    let registries = Registries::new(entries, &Origin::default(), Path::new(""))?;
    registries.key_errors(RunMode::PLAN).into_result(registries)
}

impl PipelineEntry {
    /// As [`Self::of_object`], on a host that opens every URL and registry, and has high limits.
    pub fn of_unapplied_object(
        tenant: &Tenant,
        spec: &Value,
        key: Option<&Path>,
    ) -> Result<Self, Diagnostics> {
        let tenancy = Tenancy {
            tenant: tenant.clone(),
            limits: TenantLimits {
                memory: Size(1024 * MIB),
                concurrency: CONCURRENCY,
                ..TenantLimits::default()
            },
        };
        let (secrets, registries) = (stand_ins(spec), registries_of(spec, key)?);
        let mode = RunMode::PLAN;
        Ok(Self::under(
            tenancy,
            spec,
            &secrets,
            None,
            &registries,
            mode,
        ))
    }
}
