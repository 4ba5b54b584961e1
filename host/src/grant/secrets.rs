//! `allow.secrets`: watching Secrets, with or without their values.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Grants, Missing};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::model::Resource;

// In order: each grants all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Secrets {
    Redacted,
    Values,
}

impl Secrets {
    fn missing(self) -> Missing {
        match self {
            Self::Redacted => Missing::new("watch Secrets", "secrets: redacted"),
            Self::Values => Missing::new("read the values of Secrets", "secrets: values"),
        }
    }

    /// Checks that `granted` gives at least this much.
    pub(super) fn check_need(self, granted: Option<Self>) -> Result<(), Missing> {
        if granted >= Some(self) {
            Ok(())
        } else {
            Err(self.missing())
        }
    }
}

/// Refuses a watch of Secrets without the grant. `origin` is where the watch was asked for.
pub fn check_watch(
    grants: &Grants,
    resource: &Resource,
    origin: &Origin,
) -> Result<(), Diagnostic> {
    if !resource.is_secret() || grants.secrets.is_some() {
        return Ok(());
    }
    let missing = Secrets::Redacted.missing();
    let help = format!("{}, or `secrets: values`", grants.grantee.help(&missing));
    Err(grants.grantee.needs(&missing, origin).help(help))
}
