//! `tenants.urls`: the servers, paths and subjects that a Pipeline's grants may lie under.
//!
//! URLs are compared by their parsed parts, and no error quotes a grant's, which may be a credential.

use async_nats::ServerAddr;
use url::{Origin, Url};

use crate::base::diagnostic::Diagnostic;
use crate::grant::http::{HttpGrant, RESERVED_HEADERS, check_path};
use crate::grant::nats::{NatsGrant, parse_server};
use crate::model::nats;

/// Stands for the Pipeline's own namespace in an entry's path.
const NAMESPACE: &str = "NAMESPACE";

pub(super) enum Prefix {
    /// `path` has no `/` at its end.
    Http {
        origin: Origin,
        path: String,
    },
    Nats {
        server: String,
        subject: String,
    },
}

/// One spelling for each server.
fn server_name(server: &ServerAddr) -> String {
    let host = server.host().to_ascii_lowercase();
    format!("{}://{host}:{}", server.scheme(), server.port())
}

impl Prefix {
    pub(super) fn parse(entry: &str, namespace: &str) -> Result<Self, String> {
        let no_url = || "it must be one URL that starts with http://, https://, nats:// or tls://";
        let mut url = Url::parse(entry).map_err(|_| no_url())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it has a login, and each Pipeline brings its own".to_owned());
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err("it has a query or a fragment, and only paths are compared".to_owned());
        }
        if entry.contains(['*', '>']) {
            return Err("it has a wildcard; a URL covers all that lies below it".to_owned());
        }
        if entry.matches(NAMESPACE).count() != url.path().matches(NAMESPACE).count() {
            return Err(format!("`{NAMESPACE}` may stand only in its path"));
        }
        let path = url.path().trim_end_matches('/');
        let path = path.replace(NAMESPACE, namespace);
        if matches!(url.scheme(), "http" | "https") {
            check_path(&path).map_err(|_| "its path has an escape that no grant may have")?;
            let origin = url.origin();
            return Ok(Self::Http { origin, path });
        }
        url.set_path("");
        let server = server_name(&parse_server(url.as_str()).ok_or_else(no_url)?);
        let subject = path.trim_start_matches('/').to_owned();
        if subject.is_empty() || subject.contains(['/', ',', '%']) {
            return Err(format!(
                "its path must say how subjects begin, as in nats://nats:4222/teams.{NAMESPACE}"
            ));
        }
        nats::check_pattern(&subject).map_err(|why| format!("the subject in its path {why}"))?;
        Ok(Self::Nats { server, subject })
    }
}

/// What the Pipelines of one namespace may reach.
pub(super) struct TenantUrls(pub Vec<Prefix>);

fn refusal(message: impl Into<String>, open: Vec<String>) -> Diagnostic {
    let help = match open.is_empty() {
        true => "ask the host's administrator to add it to `tenants.urls`".to_owned(),
        false => format!(
            "the host opens {}; its administrator can add more to `tenants.urls`",
            open.join(", ")
        ),
    };
    Diagnostic::new(message).help(help)
}

impl TenantUrls {
    /// A plugin can only add to the path of its grant, and no redirect is followed.
    pub(super) fn check_http(&self, grant: &HttpGrant) -> Result<(), Diagnostic> {
        // With these, a request would reach another site of the server, or hide a second request.
        for name in grant.headers.keys() {
            if RESERVED_HEADERS.contains(&name.to_ascii_lowercase().as_str()) {
                let message = format!("the header {name} is the host's to set");
                return Err(Diagnostic::new(message));
            }
        }
        let url = grant.base_url().map_err(Diagnostic::new)?;
        if check_path(url.path()).is_err() {
            return Err(Diagnostic::new(
                "a server could read the URL's path as another, since it has something like `%2F`, `//` or `..;`",
            ));
        }
        let mut open = Vec::new();
        for prefix in &self.0 {
            let Prefix::Http { origin, path } = prefix else {
                continue;
            };
            let rest = url.path().strip_prefix(path.as_str());
            if url.origin() == *origin
                && rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
            {
                return Ok(());
            }
            // An entry's path may be a credential too.
            let part = if path.is_empty() {
                ""
            } else {
                "some paths of "
            };
            open.push(format!("{part}{}", origin.ascii_serialization()));
        }
        open.dedup();
        Err(refusal("its URL is not open to tenants", open))
    }

    /// Each subject must be open on each of the grant's servers, since any of them may get the message.
    pub(super) fn check_nats(&self, grant: &NatsGrant) -> Result<(), Diagnostic> {
        let mut entries = Vec::new();
        for prefix in &self.0 {
            if let Prefix::Nats { server, subject } = prefix {
                entries.push((server, subject));
            }
        }
        let open = || Vec::from_iter(entries.iter().map(|it| format!("{}.> at {}", it.1, it.0)));
        for server in grant.servers().map_err(Diagnostic::new)? {
            let server = server_name(&server);
            let of_server = entries.iter().filter(|(name, _)| **name == server);
            let prefixes = Vec::from_iter(of_server.map(|(_, subject)| subject.as_str()));
            if prefixes.is_empty() {
                return Err(refusal("its URL is not open to tenants", open()));
            }
            let is_open = |subject: &str| {
                let mut rests = prefixes.iter().filter_map(|it| subject.strip_prefix(it));
                rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            if let Some(subject) = grant.subjects.iter().find(|it| !is_open(it)) {
                let message = format!("the subject {subject:?} is not open to this namespace");
                return Err(refusal(message, open()));
            }
        }
        Ok(())
    }
}
