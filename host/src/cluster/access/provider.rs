//! A kubeconfig's `auth-provider`, which came before credential plugins. kube's client runs it.

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use kube::client::ConfigExt;
use kube::config::AuthProviderConfig;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, ServiceExt};

use crate::base::text;

pub struct Provider {
    name: String,
    /// kube's layer, which adds the header and keeps its token fresh, around [`echo`].
    service: BoxCloneSyncService<Request<String>, Response<Option<HeaderValue>>, ()>,
}

/// kube's own errors can quote the output of a command, or the answer of an identity provider.
fn no_token(name: &str) -> String {
    let name = text::message(name);
    format!("the auth-provider {name} gave no token; kubectl can tell why")
}

/// Stands in for the server, and answers with the header that it was sent.
async fn echo(request: Request<String>) -> Result<Response<Option<HeaderValue>>, BoxError> {
    Ok(Response::new(request.headers().get(AUTHORIZATION).cloned()))
}

impl Provider {
    pub fn new(provider: &AuthProviderConfig) -> Result<Self, String> {
        let mut config = kube::Config::new(http::Uri::default());
        config.auth_info.auth_provider = Some(provider.clone());
        let name = provider.name.clone();
        let Ok(Some(layer)) = config.auth_layer() else {
            return Err(no_token(&name));
        };
        let service = layer.layer(tower::service_fn(echo)).map_err(drop);
        let service = BoxCloneSyncService::new(service);
        Ok(Self { name, service })
    }

    pub async fn authorization(&self) -> Result<HeaderValue, String> {
        let answer = self.service.clone().oneshot(Request::default()).await;
        let header = answer.ok().and_then(Response::into_body);
        header.ok_or_else(|| no_token(&self.name))
    }
}
