use schemars::JsonSchema;
use serde_json::Value;

use crate::{Crd, Result};

/// What a plugin says of itself, filled in by [`Handler::describe`](crate::Handler::describe).
/// `informlet plugin inspect` prints it, so the `.wasm` is all that its users need.
///
/// ```
/// use informlet_sdk::prelude::*;
///
/// #[derive(Deserialize, JsonSchema)]
/// struct Spec {
///     /// The image to run.
///     image: String,
/// }
///
/// fn describe(plugin: &mut Description) {
///     plugin.crd::<Spec>("example.com/v1", "Foo", "foos");
///     plugin.allow(json!({
///         "apply": [{ "apiVersion": "apps/v1", "kind": "Deployment" }],
///         "patch": [{ "apiVersion": "example.com/v1", "kind": "Foo", "fields": ["status"] }],
///     }));
/// }
/// ```
#[derive(Debug, Default)]
pub struct Description {
    pub(crate) allow: Value,
    /// Each is a definition, the text of a file of them, or why a type gave none.
    pub(crate) crds: Vec<Result<Value>>,
}

impl Description {
    /// Asks for exactly these grants, written as under a pipeline's `allow`. Asking grants nothing, but
    /// the host refuses a pipeline that lacks one, so [`NEEDS`](crate::Handler::NEEDS) need not repeat them.
    ///
    /// An entry with no `namespaces` is for wherever the plugin watches. Give an `http` grant only its
    /// name, as in `{"http": {"catalog": {}}}`, and ask for a folder with `{"dir": true}`.
    pub fn allow(&mut self, grants: Value) -> &mut Self {
        self.allow = grants;
        self
    }

    /// Defines a custom kind whose `spec` is a `Spec`. `plural` is its name in URLs, like `foos`.
    pub fn crd<Spec: JsonSchema>(
        &mut self,
        api_version: &str,
        kind: &str,
        plural: &str,
    ) -> Crd<'_> {
        Crd(self
            .crds
            .push_mut(Crd::define::<Spec>(api_version, kind, plural)))
    }

    /// Defines custom kinds by a YAML file of CustomResourceDefinitions, as from `include_str!`. It
    /// serves where [`crd`](Self::crd) does not, as for a kind that has several versions.
    pub fn crd_file(&mut self, yaml: &str) -> &mut Self {
        self.crds.push(Ok(yaml.into()));
        self
    }

    /// The entries of `crds` in the answer to `describe`, or why a type cannot be a definition.
    pub fn definitions(self) -> Result<Vec<Value>> {
        self.crds.into_iter().collect()
    }
}
