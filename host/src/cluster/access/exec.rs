//! Running a kubeconfig's credential plugin.
//!
//! Whatever the plugin prints may hold a credential, so no error quotes it, and its stderr goes to a
//! terminal or nowhere.

use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;

use base64::prelude::*;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::document;
use super::kubeconfig::Server;
use crate::base::text;
use crate::base::tls::Identity;

/// The extension of a cluster that holds settings for its plugin.
const SETTINGS_EXTENSION: &str = "client.authentication.k8s.io/exec";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecPlugin {
    pub command: String,
    args: Vec<String>,
    env: Vec<Variable>,
    api_version: String,
    install_hint: String,
    provide_cluster_info: bool,
    interactive_mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<String>,
}

/// What a plugin gave: a token, an identity or both.
pub struct Issued {
    pub token: Option<String>,
    pub identity: Option<Identity>,
    pub expires: Option<Timestamp>,
}

/// The cluster, as a plugin is told of it. `authorities` is PEM.
fn describe(server: &Server, authorities: Option<&[u8]>) -> Value {
    let mut extensions = server.extensions.iter();
    let settings = extensions.find(|extension| extension.name == SETTINGS_EXTENSION);
    let mut cluster = json!({
        "server": server.server,
        "config": settings.map(|settings| &settings.extension),
    });
    let optional = [
        ("tls-server-name", json!(server.tls_server_name)),
        (
            "insecure-skip-tls-verify",
            json!(server.insecure_skip_tls_verify),
        ),
        (
            "certificate-authority-data",
            json!(BASE64_STANDARD.encode(authorities.unwrap_or_default())),
        ),
        ("proxy-url", json!(server.proxy_url)),
        ("disable-compression", json!(server.disable_compression)),
    ];
    for (key, value) in optional {
        if value != "" && value != false {
            cluster[key] = value;
        }
    }
    cluster
}

impl ExecPlugin {
    /// Dropping the future kills the plugin.
    pub async fn run(&self, server: &Server, authorities: Option<&[u8]>) -> Result<Issued, String> {
        let output = self.output(server, authorities).await;
        output.and_then(read_answer).map_err(|why| {
            let command = &self.command;
            text::message(&format!("the credential plugin {command} {why}"))
        })
    }

    async fn output(&self, server: &Server, authorities: Option<&[u8]>) -> Result<Vec<u8>, String> {
        let is_interactive = self.interactive_mode != "Never" && std::io::stdin().is_terminal();
        let mut info = json!({
            "kind": "ExecCredential",
            "apiVersion": self.api_version,
            "spec": {"interactive": is_interactive},
        });
        if self.provide_cluster_info {
            info["spec"]["cluster"] = describe(server, authorities);
        }
        let inherit_if = |inherits| {
            if inherits {
                Stdio::inherit()
            } else {
                Stdio::null()
            }
        };
        let child = Command::new(&self.command)
            .args(&self.args)
            .envs(self.env.iter().map(|it| (&it.name, &it.value)))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(inherit_if(is_interactive))
            .stdout(Stdio::piped())
            .stderr(inherit_if(std::io::stderr().is_terminal()))
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| match error.kind() {
                ErrorKind::NotFound if !self.install_hint.is_empty() => {
                    format!("is not installed: {}", self.install_hint.trim())
                }
                _ => format!("cannot be started: {error}"),
            })?;
        let output = child.wait_with_output().await;
        let output = output.map_err(|error| format!("cannot be read: {error}"))?;
        if !output.status.success() {
            return Err(format!(
                "failed ({}); run it in a terminal to see why",
                output.status
            ));
        }
        Ok(output.stdout)
    }
}

fn read_answer(output: Vec<u8>) -> Result<Issued, String> {
    // Even a key of the output could be part of a credential.
    let answers = document::read::<Answer>(output).ok();
    let Some(Answer { status }) = answers.and_then(|answers| answers.into_iter().next()) else {
        return Err("must print one ExecCredential, and nothing else".to_owned());
    };
    let identity = match (status.client_certificate_data, status.client_key_data) {
        (certificates, key) if certificates.is_empty() && key.is_empty() => None,
        (certificates, key) => Some(Identity {
            certificates: certificates.into(),
            key: key.into(),
        }),
    };
    let token = Some(status.token).filter(|token| !token.is_empty());
    if token.is_none() && identity.is_none() {
        return Err("gave neither a token nor a certificate".to_owned());
    }
    let expires = status.expiration_timestamp.map(|text| text.parse());
    Ok(Issued {
        token,
        identity,
        expires: expires
            .transpose()
            .map_err(|_| "gave an `expirationTimestamp` that is not a time")?,
    })
}
