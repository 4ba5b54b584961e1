//! What a pipeline may do: a module per grant.
//!
//! [`Allow`] is the `allow` key as it was written, and answers what must be known before any kind is
//! looked up. [`Grants`] is resolved from it once, and is all that effects and RBAC are given. This
//! file only lists the grants; each module has its grant's rules and the text of its denial.

pub mod apply;
mod denial;
pub mod files;
pub mod http;
mod kinds;
mod rbac;
pub mod secrets;
mod value;
pub mod watch;
pub mod xds;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::http::HttpGrant;
use apply::ApplyGrant;
pub use denial::{DefinedIn, Grantee, Missing};
use files::FilesGrant;
pub use kinds::{KindGrant, KindScope, Namespaces, Resolver};
pub use rbac::{Rules, Subject};
use schemars::JsonSchema;
use secrets::Secrets;
use serde::Deserialize;
use serde_json::{Value, json};
pub use value::Text;
use watch::WatchGrant;

use crate::base::diagnostic::{Diagnostics, Origin};
use crate::model::Resource;

/// The grants.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    /// Files under this folder.
    pub dir: Option<PathBuf>,
    /// Requests below a URL, by name.
    #[serde(default)]
    pub http: BTreeMap<String, HttpGrant>,
    /// Publishing address sets.
    #[serde(default)]
    pub xds: bool,
    /// Server-side apply and delete of objects that the pipeline created.
    #[serde(default)]
    pub apply: Vec<KindGrant>,
    /// Watching Secrets.
    pub secrets: Option<Secrets>,
    /// Narrows what the plugin may read to these.
    pub watch: Option<Vec<KindGrant>>,
}

/// Why one of a plugin's `needs` is not met.
pub enum UnmetNeed {
    /// This host has no such grant.
    Unknown,
    Missing(Missing),
}

impl Allow {
    /// Makes every path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        self.dir = self.dir.take().map(|dir| folder.join(dir));
        for grant in self.http.values_mut() {
            grant.anchor(folder);
        }
    }

    /// Every entry that names a kind.
    pub fn kinds(&self) -> impl Iterator<Item = &KindGrant> {
        self.apply.iter().chain(self.watch.iter().flatten())
    }

    /// The `grants` of the context that a plugin is given.
    pub fn context(&self, grantee: &Grantee) -> Value {
        json!({
            "dir": FilesGrant::new(self.dir.as_deref(), grantee).is_some(),
            "http": Vec::from_iter(self.http.keys()),
            "xds": self.xds,
            "apply": !self.apply.is_empty(),
            "secrets": self.secrets,
        })
    }

    /// Checks one of a plugin's `needs`, such as `dir` or `http:NAME`.
    pub fn check_need(&self, need: &str, grantee: &Grantee) -> Result<(), UnmetNeed> {
        let checked = match need.split_once(':').unwrap_or((need, "")) {
            ("dir", "") => files::check_need(self.dir.as_deref(), grantee),
            ("http", name) => http::check_need(&self.http, name),
            ("xds", "") => xds::check_need(self.xds),
            ("apply", "") => apply::check_need(&self.apply),
            ("secrets", "") => Secrets::Redacted.check_need(self.secrets),
            ("secrets", "values") => Secrets::Values.check_need(self.secrets),
            _ => return Err(UnmetNeed::Unknown),
        };
        checked.map_err(UnmetNeed::Missing)
    }

    /// Whether nothing that `earlier` granted is gone.
    pub fn keeps(&self, earlier: &Allow) -> bool {
        self.keeps_reading(earlier)
            && files::keeps(self.dir.as_deref(), earlier.dir.as_deref())
            && http::keeps(&self.http, &earlier.http)
            && (self.xds || !earlier.xds)
            && kinds::keeps(&self.apply, &earlier.apply)
    }

    /// Whether the plugin may still see all that it could under `earlier`.
    pub fn keeps_reading(&self, earlier: &Allow) -> bool {
        self.secrets >= earlier.secrets
            && watch::keeps(self.watch.as_deref(), earlier.watch.as_deref())
    }
}

/// All that one pipeline may do, with its kinds and namespaces looked up.
#[derive(Clone, Debug)]
pub struct Grants {
    pub grantee: Grantee,
    pub files: Option<FilesGrant>,
    pub http: BTreeMap<String, HttpGrant>,
    pub xds: bool,
    pub apply: ApplyGrant,
    pub secrets: Option<Secrets>,
    pub watch: WatchGrant,
}

impl Grants {
    /// `origin` is where `allow` was written.
    pub fn resolve(
        allow: &Allow,
        grantee: &Grantee,
        origin: &Origin,
        resolver: &Resolver<'_>,
    ) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let apply = ApplyGrant::resolve(&allow.apply, &origin.get("apply"), resolver);
        let watch = WatchGrant::resolve(allow.watch.as_deref(), &origin.get("watch"), resolver);
        let (Some(apply), Some(watch)) = (errors.take(apply), errors.take(watch)) else {
            return Err(errors);
        };
        Ok(Self {
            grantee: grantee.clone(),
            files: FilesGrant::new(allow.dir.as_deref(), grantee),
            http: allow.http.clone(),
            xds: allow.xds,
            apply,
            secrets: allow.secrets,
            watch,
        })
    }

    pub fn sees_secret_values(&self) -> bool {
        self.secrets == Some(Secrets::Values)
    }

    /// The resources that the pipeline may write to.
    pub fn written_resources(&self) -> impl Iterator<Item = &Resource> {
        self.apply.scopes.iter().map(|scope| &scope.resource)
    }

    /// Adds the rules that the host needs to carry out what is granted.
    pub fn add_rbac(&self, rules: &mut Rules) {
        self.apply.add_rbac(rules);
    }
}
