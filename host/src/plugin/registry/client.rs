//! Requests to one repository, with the registry's authentication and its redirects.
//!
//! A login goes only to the registry itself, and to the token service that the registry names.

use std::time::Duration;

use docker_credential::DockerCredential;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use serde_json::Value;
use tracing::warn;
use url::Url;

use super::RegistryError::{self, Away, NoLogin, Refused};
use super::login;
use super::manifest::{Descriptor, digest_of};
use crate::base::headers::basic_login;
use crate::base::http_client::{self, Client, Request, Response, Route};
use crate::base::task::blocking;
use crate::base::tls::Trust;
use crate::base::{limits, proxy};
use crate::config::{RegistryPlugin, is_digest};
use crate::grant::Text;
use crate::grant::route::{PROXY_FROM_ENVIRONMENT, Tls, read_route};

/// For a manifest, a signature or a token.
pub const DOCUMENT_BYTES: usize = 4 * limits::MIB;
/// It is short, since a host that has the plugin in its cache starts only after it.
const DOCUMENT_TIME: Duration = Duration::from_secs(10);
const BLOB_TIME: Duration = Duration::from_secs(300);
const MOST_REDIRECTS: usize = 5;
/// Docker's types are here so that an image is refused as one, and not as missing.
const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";

pub struct Repository<'a> {
    pub plugin: &'a RegistryPlugin,
    /// `https://HOST/v2/REPOSITORY/`
    base: Url,
    /// What a token is asked for: `pull` or `pull,push`.
    actions: &'static str,
    client: Client,
    authorization: Option<HeaderValue>,
    has_login: bool,
}

pub struct Page {
    pub body: Vec<u8>,
    pub next: Option<Url>,
}

/// A request, less its address.
pub struct Call<'a> {
    pub method: Method,
    pub content_type: Option<&'static str>,
    pub body: &'a [u8],
    pub response_limit: usize,
    pub timeout: Duration,
}

impl<'a> Call<'a> {
    const DOCUMENT: Self = Self {
        method: Method::GET,
        content_type: None,
        body: &[],
        response_limit: DOCUMENT_BYTES,
        timeout: DOCUMENT_TIME,
    };

    pub fn upload(method: Method, content_type: &'static str, body: &'a [u8]) -> Self {
        Self {
            method,
            content_type: Some(content_type),
            body,
            timeout: BLOB_TIME,
            ..Self::DOCUMENT
        }
    }
}

fn is_loopback(url: &Url) -> bool {
    proxy::is_loopback(url.host_str().unwrap_or_default())
}

/// Of an answer's body only the error code is shown, since a server may quote a request's headers.
fn failure(who: &str, response: &Response) -> RegistryError {
    let status = response.status;
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let is_code =
        |code: &&str| code.len() <= 32 && code.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let mut message = format!("{who} answered {status}");
    if let Some(code) = body["errors"][0]["code"].as_str().filter(is_code) {
        message += &format!(" ({code})");
    }
    // A 501 is for an API that the registry lacks, such as that for referrers.
    if matches!(status.as_u16(), 408 | 429 | 500 | 502..) {
        Away(message)
    } else {
        Refused(message)
    }
}

impl<'a> Repository<'a> {
    pub fn new(plugin: &'a RegistryPlugin, actions: &'static str) -> Self {
        let (host, repository) = (&plugin.reference.host, &plugin.reference.repository);
        let host = match host.as_str() {
            "docker.io" => "registry-1.docker.io",
            host => host,
        };
        let url = |scheme: &str| {
            Url::parse(&format!("{scheme}://{host}/v2/{repository}/")).expect("it was checked")
        };
        let is_plain = plugin.plain_http.unwrap_or(is_loopback(&url("https")));
        Self {
            plugin,
            base: url(if is_plain { "http" } else { "https" }),
            actions,
            client: Client::default(),
            authorization: None,
            has_login: false,
        }
    }

    /// `path` is below the repository, and made of checked names.
    pub fn url(&self, path: &str) -> Url {
        self.base.join(path).expect("it is a relative path")
    }

    /// A manifest or an index. `None` if there is none.
    pub async fn document(&mut self, path: &str) -> Result<Option<Vec<u8>>, RegistryError> {
        Ok(self.page(self.url(path)).await?.map(|page| page.body))
    }

    /// A document that may go on at another address.
    pub async fn page(&mut self, url: Url) -> Result<Option<Page>, RegistryError> {
        let response = self.exchange(url.clone(), &Call::DOCUMENT).await?;
        if response.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let Response { headers, body, .. } = self.check(response)?;
        let next = next_link(&headers).and_then(|link| url.join(link).ok());
        Ok(Some(Page { body, next }))
    }

    /// The blob, which matches its digest. Its size must have been checked.
    pub async fn blob(&mut self, blob: &Descriptor) -> Result<Vec<u8>, RegistryError> {
        if !is_digest(&blob.digest) {
            return Err(Refused("a layer's digest is not a SHA-256".to_owned()));
        }
        let call = Call {
            // The body of an error or a redirect may be longer than a small blob.
            response_limit: DOCUMENT_BYTES.max(blob.size as usize),
            timeout: BLOB_TIME,
            ..Call::DOCUMENT
        };
        let url = self.url(&format!("blobs/{}", blob.digest));
        let body = self.send(url, &call).await?.body;
        let (digest, body) = blocking(move || (digest_of(&body), body)).await;
        if digest != blob.digest {
            let wanted = &blob.digest;
            return Err(Refused(format!(
                "the blob does not match its digest {wanted}"
            )));
        }
        Ok(body)
    }

    /// Fails unless the answer is a success.
    pub async fn send(&mut self, url: Url, call: &Call<'_>) -> Result<Response, RegistryError> {
        let response = self.exchange(url, call).await?;
        self.check(response)
    }

    fn check(&self, response: Response) -> Result<Response, RegistryError> {
        if response.status.is_success() {
            return Ok(response);
        }
        Err(self.explain("the registry", &response))
    }

    fn explain(&self, who: &str, response: &Response) -> RegistryError {
        let (failure, host) = (failure(who, response), &self.plugin.reference.host);
        match response.status.as_u16() {
            401 | 403 if self.has_login => Refused(format!("{failure} to the login for {host}")),
            401 | 403 => NoLogin(format!(
                "{failure}, and the Docker configuration has no login for {host}"
            )),
            _ => failure,
        }
    }

    /// Logs in if the registry asks for it, and follows redirects.
    async fn exchange(&mut self, mut url: Url, call: &Call<'_>) -> Result<Response, RegistryError> {
        for _ in 0..=MOST_REDIRECTS {
            let response = if url.origin() == self.base.origin() {
                self.ask_registry(&url, call).await?
            } else {
                self.request(&url, call, None).await?
            };
            if !response.status.is_redirection() {
                return Ok(response);
            }
            url = location(&url, &response)?;
        }
        Err(Refused(format!(
            "the registry redirects more than {MOST_REDIRECTS} times"
        )))
    }

    async fn ask_registry(
        &mut self,
        url: &Url,
        call: &Call<'_>,
    ) -> Result<Response, RegistryError> {
        let response = self.request(url, call, self.authorization.clone()).await?;
        if response.status != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        self.authorization = self.answer_challenge(&response.headers).await?;
        if self.authorization.is_none() {
            return Ok(response);
        }
        self.request(url, call, self.authorization.clone()).await
    }

    async fn answer_challenge(
        &mut self,
        headers: &HeaderMap,
    ) -> Result<Option<HeaderValue>, RegistryError> {
        let login = login::find(&self.plugin.reference).await;
        let login = login.map_err(|error| self.fault_of_machine(error))?;
        self.has_login = login.is_some();
        if let Some(service) = token_service(headers) {
            return self.fetch_token(service, login).await.map(Some);
        }
        Ok(match login {
            Some(DockerCredential::UsernamePassword(user, password)) => {
                Some(basic_login(&user, &password))
            }
            Some(DockerCredential::IdentityToken(_)) | None => None,
        })
    }

    /// With no login, the token is an anonymous one. A redirect is not followed.
    async fn fetch_token(
        &self,
        TokenService { mut realm, name }: TokenService,
        login: Option<DockerCredential>,
    ) -> Result<HeaderValue, RegistryError> {
        let repository = &self.plugin.reference.repository;
        let scope = format!("repository:{repository}:{}", self.actions);
        let wanted = [("service", name.as_str()), ("scope", scope.as_str())];
        let response = if let Some(DockerCredential::IdentityToken(token)) = &login {
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(wanted)
                .extend_pairs([("grant_type", "refresh_token"), ("client_id", "informlet")])
                .append_pair("refresh_token", token)
                .finish();
            let call = Call {
                method: Method::POST,
                content_type: Some("application/x-www-form-urlencoded"),
                body: form.as_bytes(),
                ..Call::DOCUMENT
            };
            self.request(&realm, &call, None).await?
        } else {
            realm.query_pairs_mut().extend_pairs(wanted);
            let authorization = match &login {
                Some(DockerCredential::UsernamePassword(user, password)) => {
                    Some(basic_login(user, password))
                }
                _ => None,
            };
            self.request(&realm, &Call::DOCUMENT, authorization).await?
        };
        if !response.status.is_success() {
            return Err(self.explain("the registry's token service", &response));
        }
        let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        let header = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        header.ok_or_else(|| Refused("the registry's token service gave no token".to_owned()))
    }

    /// One request, to the registry or to a server that it has named.
    async fn request(
        &self,
        url: &Url,
        call: &Call<'_>,
        authorization: Option<HeaderValue>,
    ) -> Result<Response, RegistryError> {
        let is_all_local = self.base.scheme() == "http" && is_loopback(url);
        if url.scheme() != "https" && !is_all_local && self.plugin.plain_http != Some(true) {
            let message = "the registry names an address that is not HTTPS";
            return Err(Refused(message.to_owned()));
        }
        let mut headers = HeaderMap::new();
        headers.insert(header::ACCEPT, HeaderValue::from_static(MANIFEST_TYPES));
        if let Some(content_type) = call.content_type {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
            // hyper leaves out a length of zero, and some registries want it.
            headers.insert(header::CONTENT_LENGTH, call.body.len().into());
        }
        if let Some(authorization) = authorization {
            headers.insert(header::AUTHORIZATION, authorization);
        }
        let request = Request {
            method: call.method.clone(),
            url: url.clone(),
            headers,
            body: call.body.to_vec(),
            route: self
                .route_to(url)
                .map_err(|why| self.fault_of_machine(Refused(why)))?,
            timeout: call.timeout,
        };
        let answer = self.client.send(request, call.response_limit).await;
        answer.map_err(|error| match error {
            http_client::Error::TooLarge { .. } => Refused(format!("it is too large: {error}")),
            _ => Away(format!("the registry is away: {error}")),
        })
    }

    /// `error` may name this machine's files, so for a tenant it goes only to the log.
    fn fault_of_machine(&self, mut error: RegistryError) -> RegistryError {
        if self.plugin.is_for_tenant {
            warn!(plugin = %self.plugin.reference, "{error}");
            let (Away(why) | NoLogin(why) | Refused(why)) = &mut error;
            *why = "the host cannot use its login or its settings for this registry, and its log says why".to_owned();
        }
        error
    }

    /// A store of blobs or a token service on another host may have either the registry's CA or a
    /// public one. It is not shown the client certificate.
    fn route_to(&self, url: &Url) -> Result<Route, String> {
        let server: Uri = url
            .as_str()
            .parse()
            .map_err(|_| "an address is malformed")?;
        let is_registry = url.host() == self.base.host();
        let tls = if is_registry {
            self.plugin.tls.clone()
        } else {
            Tls {
                ca_file: self.plugin.tls.ca_file.clone(),
                ..Tls::default()
            }
        };
        let proxy = Text::Plain(PROXY_FROM_ENVIRONMENT.to_owned());
        let mut route = read_route(&server, &tls, Some(&proxy))?;
        if !is_registry && let Trust::Certificates(trusted) = &mut route.trust {
            trusted.extend(rustls_native_certs::load_native_certs().certs);
        }
        Ok(route)
    }
}

/// Where the answer to a request for `url` points.
pub fn location(url: &Url, response: &Response) -> Result<Url, RegistryError> {
    let location = response.headers.get(header::LOCATION);
    let next = location.and_then(|value| url.join(value.to_str().ok()?).ok());
    next.ok_or_else(|| {
        let status = response.status;
        Refused(format!("the registry answered {status} with no address"))
    })
}

/// The address in `Link: <ADDRESS>; rel="next"`.
fn next_link(headers: &HeaderMap) -> Option<&str> {
    let values = headers.get_all(header::LINK).iter();
    values
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split('<'))
        .filter_map(|link| link.split_once('>'))
        .find(|(_, parameters)| parameters.replace('"', "").contains("rel=next"))
        .map(|(address, _)| address)
}

struct TokenService {
    realm: Url,
    name: String,
}

/// That of a `Bearer` challenge, if the registry has made one.
fn token_service(headers: &HeaderMap) -> Option<TokenService> {
    let values = headers.get_all(header::WWW_AUTHENTICATE).iter();
    let bearer = values
        .filter_map(|value| http_auth::parse_challenges(value.to_str().ok()?).ok())
        .flatten()
        .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |wanted: &str| {
        let mut parameters = bearer.params.iter();
        let (_, value) = parameters.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(value.to_unescaped())
    };
    Some(TokenService {
        realm: Url::parse(&parameter("realm")?).ok()?,
        name: parameter("service").unwrap_or_default(),
    })
}
