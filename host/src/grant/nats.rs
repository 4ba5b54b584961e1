//! `allow.nats`: messages to some subjects of a NATS server, with credentials that the plugin never sees.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use async_nats::ServerAddr;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::route::Tls;
use super::{Missing, STAND_IN, Text};
use crate::base::nats_client::{Login, Settings};
use crate::base::units::Span;
use crate::base::yaml::flow;
use crate::base::{limits, paths};
use crate::model::nats;

/// What follows a grant's name in the line that would add it.
pub const OUTLINE: &str = "{ url: URL, subjects: [SUBJECT] }";

/// An entry of `allow.nats`: a NATS server with JetStream that the plugin may publish to. The plugin sees none
/// of these settings.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NatsGrant {
    /// The server's URL, or those of several servers of one cluster with commas between them. With `tls://` in
    /// place of `nats://`, the host insists on TLS.
    /// Example: `nats://nats:4222`
    pub url: Text,
    /// The subjects that the plugin may publish to. `*` stands for one token, and `>` for all that follow.
    /// Example: `["k8s.>"]`
    pub subjects: Vec<String>,
    /// A token to log in with.
    /// Example: `{fromEnv: NATS_TOKEN}`
    pub token: Option<Text>,
    /// A user to log in as, with `password`.
    pub user: Option<Text>,
    /// The password of `user`.
    /// Example: `{fromFile: ./password}`
    pub password: Option<Text>,
    /// A `.creds` file to log in with, which has a user's JWT and seed.
    pub credentials_file: Option<PathBuf>,
    /// The certificates for TLS. If this is set, the host insists on TLS.
    pub tls: Option<Tls>,
    /// How long the stream may take to store the messages of one call, with the time to connect.
    /// Default: `10s`.
    pub timeout: Option<Span>,
}

/// A `name` that looks like a URL is not quoted, since it may hold a credential.
pub fn missing(name: &str) -> Missing {
    if name.contains([':', '/']) {
        return Missing::new(
            "publish messages, and gives a URL where the name of a grant is expected",
            format!("nats: {{ NAME: {OUTLINE} }}"),
        );
    }
    Missing::new(
        format!("publish messages to {name:?}"),
        format!("nats: {{ {name}: {OUTLINE} }}"),
    )
}

/// An empty `name` is met by any grant.
pub(super) fn check_need(grants: &BTreeMap<String, NatsGrant>, name: &str) -> Result<(), Missing> {
    if name.is_empty() && grants.is_empty() {
        let yaml = format!("nats: {{ NAME: {OUTLINE} }}");
        Err(Missing::new("publish messages", yaml))
    } else if !name.is_empty() && !grants.contains_key(name) {
        Err(missing(name))
    } else {
        Ok(())
    }
}

/// A new URL withdraws the old one, and so do narrower subjects. New credentials do not.
pub(super) fn keeps(
    now: &BTreeMap<String, NatsGrant>,
    earlier: &BTreeMap<String, NatsGrant>,
) -> bool {
    earlier.iter().all(|(name, then)| {
        now.get(name)
            .is_some_and(|now| now.url == then.url && then.subjects.iter().all(|it| now.covers(it)))
    })
}

pub fn parse_server(text: &str) -> Option<ServerAddr> {
    let url = Url::parse(text.trim()).ok()?;
    let is_only_a_server = matches!(url.scheme(), "nats" | "tls")
        && url.host_str().is_some_and(|host| !host.is_empty())
        && matches!(url.path(), "" | "/")
        && url.query().is_none()
        && url.fragment().is_none();
    ServerAddr::from_url(url).ok().filter(|_| is_only_a_server)
}

impl NatsGrant {
    /// `subject` may have wildcards.
    pub fn covers(&self, subject: &str) -> bool {
        let mut patterns = self.subjects.iter();
        patterns.any(|pattern| nats::covers(pattern, subject))
    }

    /// What the grant `name` lacks for a `subject` that it does not cover. `None` if that may not be shown.
    pub fn missing_subject(&self, name: &str, subject: Option<&str>) -> Missing {
        let granted = self.subjects.iter().map(String::as_str);
        let subjects = flow::list(granted.chain([subject.unwrap_or("SUBJECT")]));
        Missing::new(
            match subject {
                Some(subject) => format!("publish to the subject {subject:?}"),
                None => "publish to this subject".to_owned(),
            },
            format!("nats: {{ {name}: {{ subjects: {subjects} }} }}"),
        )
    }

    fn texts(&self) -> impl Iterator<Item = &Text> {
        let logins = [&self.token, &self.user, &self.password];
        logins.into_iter().flatten().chain([&self.url])
    }

    fn login_texts(&mut self) -> impl Iterator<Item = &mut Text> {
        let logins = [&mut self.token, &mut self.user, &mut self.password];
        logins.into_iter().flatten()
    }

    /// The files that it reads.
    pub fn files(&self) -> Vec<PathBuf> {
        let of_tls = self.tls.iter().flat_map(Tls::files);
        let named = self.credentials_file.iter().chain(of_tls).cloned();
        self.texts().filter_map(Text::file).chain(named).collect()
    }

    /// Whether it can be checked with no file or variable.
    pub fn is_written_out(&self) -> bool {
        self.texts().all(|text| matches!(text, Text::Plain(_))) && self.files().is_empty()
    }

    /// Makes every file's path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        self.url.anchor(folder);
        self.login_texts().for_each(|text| text.anchor(folder));
        self.credentials_file = self.credentials_file.take().map(|it| folder.join(it));
        if let Some(tls) = &mut self.tls {
            tls.anchor(folder);
        }
    }

    /// Puts something valid in place of each value that this machine lacks, so that the rest can be
    /// checked. Returns what was lacking.
    pub fn pass_over_missing(&mut self) -> Vec<String> {
        let mut missing = Vec::from_iter(self.url.pass_over(&format!("nats://{STAND_IN}")));
        missing.extend(self.login_texts().filter_map(|it| it.pass_over(STAND_IN)));
        let absent = self.credentials_file.take_if(|path| !path.exists());
        missing.extend(absent.map(|path| path.display().to_string()));
        missing.extend(self.tls.iter_mut().flat_map(Tls::pass_over_missing));
        missing
    }

    /// Checks what needs no file or variable.
    pub fn check_keys(&self) -> Result<(), String> {
        if self.subjects.is_empty() {
            return Err("`subjects` is empty; name at least one, such as \"k8s.>\"".to_owned());
        }
        for subject in &self.subjects {
            nats::check_pattern(subject).map_err(|why| format!("the subject {subject:?} {why}"))?;
        }
        if self.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            return Err("`timeout` must be more than zero".to_owned());
        }
        let logins = [
            self.token.is_some(),
            self.user.is_some() || self.password.is_some(),
            self.credentials_file.is_some(),
        ];
        if logins.into_iter().filter(|is_set| *is_set).count() > 1 {
            let message =
                "it can have only one of `token`, `user` with `password`, and `credentialsFile`";
            return Err(message.to_owned());
        }
        if self.user.is_some() != self.password.is_some() {
            return Err("`user` and `password` go together".to_owned());
        }
        Ok(())
    }

    /// Reads the URL and the credentials afresh. No error holds any of them.
    pub fn settings(&self) -> Result<Settings, String> {
        let servers = self.servers()?;
        let tls = self.tls.clone().unwrap_or_default();
        Ok(Settings {
            requires_tls: self.tls.is_some() || servers.iter().any(ServerAddr::tls_required),
            servers,
            login: self.login()?,
            trust: tls.trust()?,
            identity: tls.identity()?,
            server_name: tls.server_name,
            timeout: self.timeout.map_or(limits::PUBLISH_TIME, |span| span.0),
        })
    }

    pub fn servers(&self) -> Result<Vec<ServerAddr>, String> {
        let urls = self.url.read()?;
        if urls.contains('@') {
            let message = "the URL holds a login; put that in `token`, or in `user` and `password`";
            return Err(message.to_owned());
        }
        let servers: Option<_> = urls.split(',').map(parse_server).collect();
        servers.ok_or_else(|| "the URL is not like nats://HOST:PORT or tls://HOST:PORT".to_owned())
    }

    fn login(&self) -> Result<Login, String> {
        if let Some(token) = &self.token {
            Ok(Login::Token(token.read()?.trim().to_owned()))
        } else if let (Some(user), Some(password)) = (&self.user, &self.password) {
            let (user, password) = (user.read()?, password.read()?);
            Ok(Login::Password { user, password })
        } else if let Some(path) = &self.credentials_file {
            Ok(Login::Credentials(paths::read_text(path)?))
        } else {
            Ok(Login::None)
        }
    }
}
