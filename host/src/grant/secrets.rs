//! `allow.secrets` and `allow.secretAnnotations`: watching Secrets, with or without their values.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Grants, Missing};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::model::{Fields, Resource, is_label_word, is_qualified_name};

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

/// Checks that the plugin is shown the value of this annotation of a Secret.
pub(super) fn check_annotation_need(
    secrets: Option<Secrets>,
    granted: &[String],
    key: &str,
) -> Result<(), Missing> {
    if secrets == Some(Secrets::Values) || granted.iter().any(|granted| granted == key) {
        return Ok(());
    }
    Err(Missing::new(
        format!("read the annotation {key:?} of Secrets"),
        format!("secretAnnotations: [{key:?}]"),
    ))
}

/// Checks the `keys` of `allow.secretAnnotations`, which was written at `origin`.
pub(super) fn resolve_annotations(
    secrets: Option<Secrets>,
    keys: &[String],
    origin: &Origin,
) -> Result<BTreeSet<String>, Diagnostic> {
    if secrets.is_none() && !keys.is_empty() {
        let error = origin.error("`secretAnnotations` grants nothing without `secrets`");
        return Err(error.help("add `secrets: redacted` beside it".to_owned()));
    }
    for (index, key) in keys.iter().enumerate() {
        // Unlike that of a label, the key of an annotation may have capitals anywhere.
        if !is_label_word(key) && !is_qualified_name(&key.to_lowercase()) {
            let error = origin
                .get(index)
                .error(format!("{key:?} cannot be the key of an annotation"));
            return Err(error.help("name each key in full, as in example.com/owner".to_owned()));
        }
    }
    Ok(keys.iter().cloned().collect())
}

/// Refuses `fields` of Secrets that name a redacted annotation, since the plugin would take the digest
/// for the value. `origin` is where they were asked for.
pub fn check_fields(grants: &Grants, fields: &Fields, origin: &Origin) -> Result<(), Diagnostic> {
    let granted = &grants.written.secret_annotations;
    for path in fields.to_keys() {
        if let [metadata, annotations, key] = &path[..]
            && [metadata, annotations] == ["metadata", "annotations"]
        {
            check_annotation_need(grants.secrets, granted, key)
                .map_err(|missing| grants.grantee.needs(&missing, origin))?;
        }
    }
    Ok(())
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
