//! Logins from the Docker configuration and its helpers. No error here quotes either.

use std::time::Duration;

use docker_credential::{CredentialRetrievalError as Error, DockerCredential};
use serde_json::{Map, Value, json};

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

/// Tools write keys with nothing in them, and to Docker such a key is absent.
fn drop_empty_keys(config: &mut Value) {
    if let Value::Object(map) = config {
        map.values_mut().for_each(drop_empty_keys);
        map.retain(|_, value| !(value.is_null() || value == "" || *value == json!({})));
    }
}

/// A helper, or an `auth` of nothing but the colon, may say so that there is no login.
fn is_blank(login: &DockerCredential) -> bool {
    match login {
        DockerCredential::UsernamePassword(user, password) => {
            user.is_empty() && password.is_empty()
        }
        DockerCredential::IdentityToken(token) => token.is_empty(),
    }
}

fn read(reference: &Reference) -> Result<Option<DockerCredential>, RegistryError> {
    let Some(file) = docker_config_file().filter(|file| file.exists()) else {
        return Ok(None);
    };
    let text = paths::read_text(&file).map_err(Refused)?;
    if matches!(text.trim(), "" | "null") {
        return Ok(None);
    }
    let file = file.display();
    let mut config: Value = serde_json::from_str(&text)
        .map_err(|error| Refused(format!("{file} is not a Docker configuration: {error}")))?;
    drop_empty_keys(&mut config);
    let server = server_name(&config, reference);
    match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), server) {
        Ok(login) => Ok(Some(login).filter(|login| !is_blank(login))),
        // The second is for a helper that succeeds and prints no login, such as `{}`.
        Err(Error::NoCredentialConfigured | Error::MalformedHelperResponse) => Ok(None),
        Err(Error::HelperFailure { stdout, .. }) if stdout.contains(NOT_FOUND) => Ok(None),
        // A helper mostly asks a cloud's own service, which may be away.
        Err(Error::HelperFailure { helper, .. }) => Err(Away(format!(
            "{} failed; run it to see why",
            text::message(&helper)
        ))),
        Err(Error::HelperCommunicationError) => Err(Refused(format!(
            "cannot run the credential helper that {file} names; is its docker-credential-NAME on PATH?"
        ))),
        Err(Error::CredentialDecodingError | Error::CredentialMismatchError) => {
            Err(Refused(format!("the login in {file} is malformed")))
        }
        Err(Error::ConfigNotFound | Error::ConfigReadError) => {
            Err(Refused(format!("{file} is not a Docker configuration")))
        }
    }
}
