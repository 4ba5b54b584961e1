//! Logins from the Docker configuration and its helpers. No error here quotes either.

use std::time::Duration;

use docker_credential::{CredentialRetrievalError as Error, DockerCredential};
use serde_json::{Map, Value};

use super::RegistryError::{self, Away, Refused};
use crate::base::task::blocking;
use crate::base::{paths, text};
use crate::config::{Reference, docker_config_file};

const HELPER_TIME: Duration = Duration::from_secs(30);
/// What a helper prints when it has no login for a registry.
const NOT_FOUND: &str = "credentials not found";

/// It is read afresh each time, so a renewed one is used.
pub async fn find(reference: &Reference) -> Result<Option<DockerCredential>, RegistryError> {
    let reference = reference.clone();
    tokio::time::timeout(HELPER_TIME, blocking(move || read(&reference)))
        .await
        .map_err(|_| Away(format!("the credential helper took over {HELPER_TIME:?}")))?
}

/// The name to look up. Pull secrets and podman may have a login for a part of a registry.
fn server_name<'a>(config: &'a Value, reference: &'a Reference) -> &'a str {
    let path = reference.as_prefix();
    let names = config["auths"].as_object().into_iter().flat_map(Map::keys);
    let covering =
        names.filter(|name| path.starts_with(&format!("{}/", name.trim_end_matches('/'))));
    match covering.max_by_key(|name| name.len()) {
        Some(name) => name,
        None if reference.host == "docker.io" => "https://index.docker.io/v1/",
        None => &reference.host,
    }
}

/// Some tools write every key of a login, and to Docker an empty one is absent.
fn drop_empty_keys(config: &mut Value) {
    let logins = config.get_mut("auths").and_then(Value::as_object_mut);
    for login in logins
        .into_iter()
        .flat_map(Map::values_mut)
        .filter_map(Value::as_object_mut)
    {
        login.retain(|_, value| value != "");
    }
}

fn read(reference: &Reference) -> Result<Option<DockerCredential>, RegistryError> {
    let Some(file) = docker_config_file().filter(|file| file.exists()) else {
        return Ok(None);
    };
    let text = paths::read_text(&file).map_err(Refused)?;
    let file = file.display();
    let mut config: Value = serde_json::from_str(&text)
        .map_err(|error| Refused(format!("{file} is not a Docker configuration: {error}")))?;
    drop_empty_keys(&mut config);
    let server = server_name(&config, reference);
    match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), server) {
        Ok(login) => Ok(Some(login)),
        Err(Error::NoCredentialConfigured) => Ok(None),
        Err(Error::HelperFailure { stdout, .. }) if stdout.contains(NOT_FOUND) => Ok(None),
        // A helper mostly asks a cloud's own service, which may be away.
        Err(Error::HelperFailure { helper, .. }) => Err(Away(format!(
            "{} failed; run it to see why",
            text::message(&helper)
        ))),
        Err(Error::HelperCommunicationError) => Err(Refused(format!(
            "cannot run the credential helper that {file} names; is its docker-credential-NAME on PATH?"
        ))),
        Err(Error::MalformedHelperResponse) => Err(Refused(format!(
            "the credential helper that {file} names gave no login"
        ))),
        Err(Error::CredentialDecodingError | Error::CredentialMismatchError) => {
            Err(Refused(format!("the login in {file} is malformed")))
        }
        Err(Error::ConfigNotFound | Error::ConfigReadError) => {
            Err(Refused(format!("{file} is not a Docker configuration")))
        }
    }
}
