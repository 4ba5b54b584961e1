//! Keeps a copy of one ConfigMap or Secret in each matching namespace.
//!
//! The plugin remembers no object, and the host sends an event again when something that it has read
//! changes. A Namespace's event makes its copy. A copy's event deletes it if it is not wanted, since a
//! namespace that lost its labels while no host ran has no event.

mod content;

use informlet_sdk::prelude::*;

use content::{Content, Repair};

/// The name of the watch of Namespaces.
const NAMESPACES: &str = "Namespace";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The kind of the object to copy. `Secret` needs the grant `secrets: values`.
    #[serde(default)]
    kind: Kind,
    /// The object to copy, as `NAMESPACE/NAME`. The namespace `.` is the current one.
    /// Example: `infra/ca-bundle`
    source: String,
    /// The labels of the namespaces that get a copy, written as for `kubectl -l`, or `"*"` for all of them.
    /// It is required for a Secret.
    /// Default: `"*"` for a ConfigMap.
    /// Example: `ca-bundle=true`
    namespace_selector: Option<String>,
}

impl Config {
    /// The label selector of the watch of Namespaces.
    fn namespace_labels(&self) -> Result<&str> {
        let written = self.namespace_selector.as_deref().unwrap_or_default();
        match (written.trim(), &self.kind) {
            ("", Kind::Secret) => Err(Error::reject(
                r#"a Secret is copied only where `namespaceSelector` says: give the namespaces' labels, or `namespaceSelector: "*"` for every namespace"#,
            )),
            ("*", _) => Ok(""),
            (labels, _) => Ok(labels),
        }
    }
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
enum Kind {
    #[default]
    ConfigMap,
    Secret,
}

struct Replicate {
    /// `ConfigMap` or `Secret`. It is also the name of the watch of the source and its copies.
    kind: &'static str,
    source_namespace: String,
    name: String,
    /// The source was missing at the last flush, and that has been logged.
    lacks_source: bool,
}

impl Handler for Replicate {
    type Config = Config;
    type Object = Metadata;
    const NEEDS: &[Grant<'_>] = &[Grant::Apply];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let (namespace, name) = parse_source(&config.source)?;
        let source_namespace = match namespace {
            "." => watches.pipeline().namespace().to_owned(),
            _ => namespace.to_owned(),
        };
        let kind = match config.kind {
            Kind::ConfigMap => "ConfigMap",
            Kind::Secret => {
                watches.needs(Grant::SecretValues);
                "Secret"
            }
        };
        watches.stateless().reconciles();
        watches
            .add("v1", kind)
            .field_selector(format!("metadata.name={name}"))
            .fields(content::fields());
        watches
            .add("v1", NAMESPACES)
            .label_selector(config.namespace_labels()?)
            .fields(["metadata.deletionTimestamp"]);
        Ok(Self {
            kind,
            source_namespace,
            name: name.to_owned(),
            lacks_source: false,
        })
    }

    fn added(&mut self, cx: &mut Context, object: Metadata) -> Result<()> {
        match object.namespace() {
            None => self.reconcile_namespace(cx, object.name()),
            Some(namespace) => self.delete_if_unwanted(cx, namespace),
        }
    }

    fn deleted(&mut self, cx: &mut Context, object: Metadata) -> Result<()> {
        match object.namespace() {
            None => self.reconcile_namespace(cx, object.name()),
            Some(_) => Ok(()),
        }
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        self.warn_if_source_is_missing(cx)
    }
}

/// Splits `namespace/name`.
fn parse_source(source: &str) -> Result<(&str, &str)> {
    let is_name_byte = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    let is_name = |text: &str| !text.is_empty() && text.bytes().all(is_name_byte);
    match source.split_once('/') {
        Some((namespace, name)) if is_name(namespace) && is_name(name) => Ok((namespace, name)),
        _ => Err(Error::reject(format!(
            "source: {source:?} is not namespace/name"
        ))),
    }
}

/// Whether `namespace` should have a copy.
fn is_wanted(cx: &Context, namespace: &str) -> Result<bool> {
    let found = cx.get::<Metadata>(NAMESPACES, namespace)?;
    Ok(found.is_some_and(|it| !it.metadata.is_terminating()))
}

impl Replicate {
    fn warn_if_source_is_missing(&mut self, cx: &Context) -> Result<()> {
        let key = format!("{}/{}", self.source_namespace, self.name);
        let is_missing = cx.get::<Metadata>(self.kind, &key)?.is_none();
        if is_missing && !self.lacks_source {
            let kind = self.kind;
            log::warn(format!(
                "the source {kind} {key} does not exist, so nothing is copied"
            ));
        }
        self.lacks_source = is_missing;
        Ok(())
    }

    fn reconcile_namespace(&self, cx: &mut Context, namespace: &str) -> Result<()> {
        if namespace == self.source_namespace {
            return Ok(());
        }
        let pipeline = cx.pipeline();
        let may_change =
            |it: &Content| it.is_made_by(pipeline.name()) || pipeline.allows(Grant::Adopt);
        match (is_wanted(cx, namespace)?, self.content_in(cx, namespace)?) {
            (true, Some(object)) if !may_change(&object) => {
                log::warn(format!(
                    "{} {namespace}/{} was not made by this pipeline, so it is left alone",
                    self.kind, self.name
                ));
                Ok(())
            }
            (true, copy) => self.apply_copy(cx, namespace, copy),
            (false, Some(_)) => Ok(()),
            (false, None) => self.delete_unseen_copy(cx, namespace),
        }
    }

    fn delete_if_unwanted(&self, cx: &mut Context, namespace: &str) -> Result<()> {
        if namespace == self.source_namespace || is_wanted(cx, namespace)? {
            return Ok(());
        }
        match self.content_in(cx, namespace)? {
            Some(copy) if copy.is_made_by(cx.pipeline().name()) => {
                cx.delete(self.empty_manifest(namespace))
            }
            _ => Ok(()),
        }
    }

    /// Makes the copy in `namespace` match the source. With no source, a copy is left as it is.
    fn apply_copy(&self, cx: &mut Context, namespace: &str, cached: Option<Content>) -> Result<()> {
        let Some(source) = self.content_in(cx, &self.source_namespace)? else {
            return Ok(());
        };
        let mut manifest = self.empty_manifest(namespace);
        source.fill(&mut manifest);
        let repair = cached.map(|copy| copy.repair(&source, cx.pipeline().name()));
        match repair.unwrap_or(Repair::Apply) {
            Repair::None => Ok(()),
            Repair::Apply => cx.apply(manifest),
            Repair::ApplyOrRecreate => match cx.apply(&manifest) {
                Err(error) if error.code() == Some("rejected") => cx.recreate(manifest),
                applied => applied,
            },
            Repair::Recreate => cx.recreate(manifest),
        }
    }

    /// A run from files never sees the copies that it makes. In a cluster this is only a precaution, so
    /// the host may refuse it.
    fn delete_unseen_copy(&self, cx: &mut Context, namespace: &str) -> Result<()> {
        match cx.delete(self.empty_manifest(namespace)) {
            Err(error) if error.is_rejection() => Ok(()),
            result => result,
        }
    }

    /// A manifest that names the copy in `namespace`, and has no content.
    fn empty_manifest(&self, namespace: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": self.kind,
            "metadata": { "namespace": namespace, "name": self.name },
        })
    }

    fn content_in(&self, cx: &Context, namespace: &str) -> Result<Option<Content>> {
        cx.get(self.kind, &format!("{namespace}/{}", self.name))
    }
}

export_handler!(Replicate);

#[cfg(test)]
mod tests;
