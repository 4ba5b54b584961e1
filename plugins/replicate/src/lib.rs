//! Keeps a copy of one ConfigMap or Secret in each matching namespace.
//!
//! The plugin remembers no object. Each event only names a namespace, and `reconcile` compares what
//! should be there with what the cache holds.

mod content;

use informlet_sdk::prelude::*;

use content::Content;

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
            // The object is a Namespace.
            None => self.reconcile(cx, object.name()),
            // The object is the source.
            Some(namespace) if namespace == self.source_namespace => enqueue_every_namespace(cx),
            // The object is a copy, or is in the place of one. Its namespace's event sees to it, so that
            // no two calls in flight apply the same copy.
            Some(namespace) if is_wanted(cx, namespace)? => cx.enqueue(NAMESPACES, namespace),
            Some(namespace) => self.reconcile(cx, namespace),
        }
    }

    fn deleted(&mut self, cx: &mut Context, object: Metadata) -> Result<()> {
        match object.namespace() {
            None => self.reconcile(cx, object.name()),
            Some(namespace) => cx.enqueue(NAMESPACES, namespace),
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

/// Gives each namespace an event of its own, so that one that fails holds up no other.
fn enqueue_every_namespace(cx: &mut Context) -> Result<()> {
    for entry in cx.list::<Metadata>(NAMESPACES) {
        let (key, _) = entry?;
        cx.enqueue(NAMESPACES, &key)?;
    }
    Ok(())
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

    /// Creates, updates or deletes the copy in `namespace`, whichever it needs.
    fn reconcile(&self, cx: &mut Context, namespace: &str) -> Result<()> {
        if namespace == self.source_namespace {
            return Ok(());
        }
        let copy = self.content_in(cx, namespace)?;
        let pipeline = cx.pipeline();
        let is_foreign = copy
            .as_ref()
            .is_some_and(|it| !it.is_made_by(pipeline.name()));
        match (is_wanted(cx, namespace)?, is_foreign) {
            (true, true) if !pipeline.allows(Grant::Adopt) => {
                log::warn(format!(
                    "{} {namespace}/{} was not made by this pipeline, so it is left alone",
                    self.kind, self.name
                ));
                Ok(())
            }
            (true, _) => self.apply_copy(cx, namespace, copy),
            (false, true) => Ok(()),
            (false, false) => self.delete_copy(cx, namespace, copy),
        }
    }

    /// Makes the copy in `namespace` match the source. With no source, a copy is left as it is.
    fn apply_copy(&self, cx: &mut Context, namespace: &str, cached: Option<Content>) -> Result<()> {
        let Some(source) = self.content_in(cx, &self.source_namespace)? else {
            return Ok(());
        };
        let mut manifest = self.empty_manifest(namespace);
        source.fill(&mut manifest);
        match cached {
            Some(copy) if copy.is_copy_of(&source) && copy.is_made_by(cx.pipeline().name()) => {
                Ok(())
            }
            Some(copy) if !copy.can_become(&source) => cx.recreate(manifest),
            _ => cx.apply(manifest),
        }
    }

    /// Sends the delete even if the cache holds no copy, since a run from files never sees the
    /// copies that it makes. Such a delete is only a precaution, so the host may refuse it.
    fn delete_copy(
        &self,
        cx: &mut Context,
        namespace: &str,
        cached: Option<Content>,
    ) -> Result<()> {
        match cx.delete(self.empty_manifest(namespace)) {
            Err(error) if cached.is_none() && error.is_rejection() => Ok(()),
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
