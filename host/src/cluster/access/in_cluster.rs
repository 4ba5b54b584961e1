//! The server and the credentials that Kubernetes gives a Pod.

use anyhow::Context;

use super::kubeconfig::{Access, Server, User};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn namespace() -> anyhow::Result<String> {
    if let Some(namespace) = variable("POD_NAMESPACE") {
        return Ok(namespace);
    }
    let path = format!("{ACCOUNT}/namespace");
    let text = std::fs::read_to_string(&path)
        .with_context(|| format!("cannot use the in-cluster credentials: cannot read {path}"))?;
    Ok(text.trim().to_owned())
}

/// `None` outside a Pod.
pub fn access() -> anyhow::Result<Option<Access>> {
    let Some(mut host) = variable("KUBERNETES_SERVICE_HOST") else {
        return Ok(None);
    };
    let port = variable("KUBERNETES_SERVICE_PORT")
        .context("KUBERNETES_SERVICE_HOST is set, and KUBERNETES_SERVICE_PORT is not")?;
    if host.contains(':') {
        host = format!("[{host}]");
    }
    Ok(Some(Access {
        address: match port.as_str() {
            "443" => format!("https://{host}"),
            _ => format!("https://{host}:{port}"),
        },
        server: Server {
            certificate_authority: format!("{ACCOUNT}/ca.crt"),
            ..Server::default()
        },
        user: User {
            token_file: format!("{ACCOUNT}/token"),
            ..User::default()
        },
        namespace: namespace()?,
        // Unlike client-go: a proxy that is meant for the world outside seldom reaches a Service's address.
        proxy: None,
    }))
}
