//! Keeps a copy of one ConfigMap or Secret in each matching namespace.
//!
//! This is the shape of an operator: the plugin remembers no object. Each event only names a namespace,
//! and `reconcile` compares what should be there with what the cache holds.

mod content;

use informlet_sdk::prelude::*;

use content::Content;

const NAMESPACES: &str = "Namespace";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// Secret needs the grant secrets: values.
    #[serde(default)]
    kind: Kind,
    /// The object to copy, as namespace/name.
    source: String,
    /// The labels of the namespaces that get a copy, as for kubectl -l. The default is all.
    #[serde(default)]
    namespace_selector: String,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
enum Kind {
    #[default]
    ConfigMap,
    Secret,
}

struct Replicate {
    /// Also the name of the watch of the source and its copies.
    kind: &'static str,
    source_namespace: String,
    name: String,
    /// The watch and key of each replayed object, until the next flush.
    replayed: Vec<(String, String)>,
}

impl Handler for Replicate {
    type Config = Config;
    type Object = Metadata;
    const NEEDS: &[Grant<'_>] = &[Grant::Apply];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let is_name = |text: &str| {
            !text.is_empty()
                && text.bytes().all(|byte| {
                    byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte)
                })
        };
        let (namespace, name) = (config
            .source
            .split_once('/')
            .filter(|(namespace, name)| is_name(namespace) && is_name(name)))
        .ok_or_else(|| {
            Error::reject(format!("source: {:?} is not namespace/name", config.source))
        })?;
        let source_namespace = if namespace == "." {
            watches.pipeline().namespace()
        } else {
            namespace
        }
        .to_owned();
        let kind = match config.kind {
            Kind::ConfigMap => "ConfigMap",
            Kind::Secret => {
                watches.needs(Grant::SecretValues);
                "Secret"
            }
        };
        watches
            .add("v1", kind)
            .field_selector(format!("metadata.name={name}"))
            .fields(content::fields());
        watches
            .add("v1", NAMESPACES)
            .label_selector(config.namespace_selector)
            .fields(["metadata.deletionTimestamp"]);
        Ok(Self {
            kind,
            source_namespace,
            name: name.to_owned(),
            replayed: Vec::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Metadata) -> Result<()> {
        if cx.is_replay() {
            self.replayed
                .push((cx.watch().to_owned(), cx.key().to_owned()));
            return Ok(());
        }
        match object.namespace() {
            None => self.reconcile(cx, object.name()),
            Some(namespace) if namespace != self.source_namespace => self.reconcile(cx, namespace),
            // Each namespace gets an event of its own, so that one that fails holds up no other.
            Some(_) => cx
                .list::<Metadata>(NAMESPACES)
                .try_for_each(|entry| cx.enqueue(NAMESPACES, &entry?.0)),
        }
    }

    fn deleted(&mut self, cx: &mut Context, object: Metadata) -> Result<()> {
        match object.namespace() {
            None => self.reconcile(cx, object.name()),
            Some(namespace) => cx.enqueue(NAMESPACES, namespace),
        }
    }

    /// A new instance may have new settings, and its replay could send nothing.
    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        self.replayed
            .drain(..)
            .try_for_each(|(watch, key)| cx.enqueue(&watch, &key))
    }
}

impl Replicate {
    fn reconcile(&self, cx: &mut Context, namespace: &str) -> Result<()> {
        if namespace == self.source_namespace {
            return Ok(());
        }
        let is_wanted = cx
            .get::<Metadata>(NAMESPACES, namespace)?
            .is_some_and(|found| found.metadata.deletion_timestamp.is_none());
        let copy = self.content_in(cx, namespace)?;
        if copy
            .as_ref()
            .is_some_and(|copy| !copy.is_made_by(cx.pipeline().name()))
        {
            if is_wanted && cx.watch() == NAMESPACES {
                log::warn(format!(
                    "{} {namespace}/{} was not made by this pipeline, so it is left alone",
                    self.kind, self.name
                ));
            }
            return Ok(());
        }

        let mut manifest = json!({ "apiVersion": "v1", "kind": self.kind, "metadata": { "namespace": namespace, "name": self.name } });
        if !is_wanted {
            // Even with no copy in the cache: one that was just applied may not be there yet.
            return match cx.delete(manifest) {
                Err(error) if copy.is_none() && error.is_rejection() => Ok(()),
                deleted => deleted,
            };
        }
        let Some(source) = self.content_in(cx, &self.source_namespace)? else {
            return Ok(());
        };
        match copy {
            Some(copy) if copy.is_copy_of(&source) => return Ok(()),
            Some(copy) if !copy.can_become(&source) => cx.delete(&manifest)?,
            _ => {}
        }
        source.fill(&mut manifest);
        cx.apply(manifest)
    }

    fn content_in(&self, cx: &Context, namespace: &str) -> Result<Option<Content>> {
        cx.get(self.kind, &format!("{namespace}/{}", self.name))
    }
}

export_handler!(Replicate);

#[cfg(test)]
mod tests;
