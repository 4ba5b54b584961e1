//! The values that a Pipeline takes from Secrets, read as its tenant.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use crate::base::text;
use crate::cluster::{ApiError, Cluster, objects_of, rule_to_add};
use crate::config::{SecretKey, SecretValues};
use crate::model::{Resource, Tenant, is_dns_name};

const VALUE_BYTES: usize = 64 * 1024;
/// Reading this much more of a Secret costs as much as another request.
const BYTES_OF_A_REQUEST: usize = 256 * 1024;

#[derive(Deserialize)]
struct Secret {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl Secret {
    fn text(&self, SecretKey { name, key }: &SecretKey) -> Result<String, String> {
        let missing = || format!("the Secret {name} has no key {key:?}");
        let bytes = BASE64_STANDARD.decode(self.data.get(key).ok_or_else(missing)?);
        let value = bytes.ok().and_then(|it| String::from_utf8(it).ok());
        let what = format!("the key {key:?} of the Secret {name}");
        match value {
            Some(value) if value.len() <= VALUE_BYTES => Ok(value),
            Some(_) => Err(format!("{what} is over {}", text::size(VALUE_BYTES))),
            None => Err(format!("{what} is not UTF-8 text")),
        }
    }
}

/// The outer error says nothing about the Secret, and may pass.
async fn read_secret(
    cluster: &Cluster,
    tenant: &Tenant,
    name: &str,
) -> Result<Result<Secret, String>, ApiError> {
    if !is_dns_name(name) {
        return Ok(Err(format!("{name:?} is not the name of a Secret")));
    }
    let (resource, namespace) = (Resource::guessed("v1", "Secret", true), &tenant.namespace);
    let secrets = objects_of(&resource, Some(namespace));
    match cluster.acting_as(tenant).read(&secrets, name).await {
        Ok(secret) => Ok(secret.ok_or(format!("namespace {namespace} has no Secret {name}"))),
        Err(error) if error.is_refused_impersonation() => Ok(Err(error.to_string())),
        Err(error) if error.code() == Some(403) => {
            let help = rule_to_add(tenant, &["get"], &resource, Some(namespace), Some(name));
            Ok(Err(format!(
                "cannot read the Secret {name}: 403 Forbidden; {help}, to allow the `fromSecret`"
            )))
        }
        Err(error) => Err(error),
    }
}

/// Where the server gives no verdict, the `last` value stays. It also returns how many small requests that was worth.
pub async fn read(
    cluster: &Cluster,
    tenant: &Tenant,
    keys: &BTreeSet<SecretKey>,
    last: &SecretValues,
) -> (SecretValues, u32) {
    let (mut values, mut cost) = (SecretValues::new(), 0);
    for name in BTreeSet::from_iter(keys.iter().map(|it| &it.name)) {
        let secret = read_secret(cluster, tenant, name).await;
        let read = secret.iter().flatten().flat_map(|it| it.data.values());
        cost += 1 + (read.map(String::len).sum::<usize>() / BYTES_OF_A_REQUEST) as u32;
        for key in keys.iter().filter(|it| it.name == *name) {
            let value = match (&secret, last.get(key)) {
                (Ok(Ok(secret)), _) => secret.text(key),
                (Ok(Err(why)), _) => Err(why.clone()),
                (Err(_), Some(last)) => last.clone(),
                (Err(error), None) => Err(format!("cannot read the Secret {name}: {error}")),
            };
            values.insert(key.clone(), value);
        }
    }
    (values, cost)
}
