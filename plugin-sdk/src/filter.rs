use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::watch::add_fields;
use crate::{Pipeline, Result};

/// A plugin that decides which objects a handler sees. Export it with
/// [`export_filter!`](crate::export_filter).
///
/// ```
/// use informlet_sdk::{prelude::*, testing::FilterHarness};
///
/// struct Owned;
///
/// impl Filter for Owned {
///     type Config = NoConfig;
///     type Object = Metadata;
///
///     fn init(_: NoConfig, setup: &mut FilterSetup) -> Result<Self> {
///         setup.fields(["metadata.labels.team"]);
///         Ok(Self)
///     }
///
///     fn keep(&mut self, _: &mut FilterContext, object: Metadata) -> Result<bool> {
///         Ok(object.label("team").is_some())
///     }
/// }
///
/// export_filter!(Owned);
///
/// let mut filter = FilterHarness::<Owned>::start(json!({}))?;
/// assert!(!filter.keep(json!({ "kind": "Pod", "metadata": { "name": "stray" } }))?);
/// # Ok::<(), Error>(())
/// ```
pub trait Filter: Sized + 'static {
    /// As [`Handler::Config`](crate::Handler::Config).
    type Config: DeserializeOwned + JsonSchema;

    /// As [`Handler::Object`](crate::Handler::Object).
    type Object: DeserializeOwned;

    /// Checks the settings and names the fields that the filter reads.
    fn init(config: Self::Config, setup: &mut FilterSetup) -> Result<Self>;

    /// Whether the handler sees `object`. After an error the handler keeps what it has of the
    /// object, and the object is tried again.
    fn keep(&mut self, cx: &mut FilterContext, object: Self::Object) -> Result<bool>;
}

/// What a filter asks of the host, filled in by [`Filter::init`].
#[derive(Debug, Serialize)]
pub struct FilterSetup {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<Vec<String>>,
    #[serde(skip)]
    pub(crate) refusals: Vec<String>,
    #[serde(skip)]
    pub(crate) pipeline: Pipeline,
}

impl FilterSetup {
    /// Shows the filter only these [fields](crate::Watch::fields). The default is the whole
    /// object, which the host must then keep in memory.
    pub fn fields(&mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        add_fields(&mut self.fields, paths);
        self
    }

    /// Fails `init` with `message`, once that has returned.
    #[doc(hidden)]
    #[deprecated = "return an error from `init`"]
    pub fn mistake(&mut self, message: impl Into<String>) -> &mut Self {
        self.refusals.push(message.into());
        self
    }

    /// The pipeline's name, current namespace and grants.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }
}

/// What a filter knows about the object that it is asked about.
#[derive(Debug)]
pub struct FilterContext<'a> {
    pub(crate) watch: &'a str,
    pub(crate) key: &'a str,
    pub(crate) pipeline: &'a Pipeline,
}

impl<'a> FilterContext<'a> {
    /// The name of the object's watch.
    pub fn watch(&self) -> &'a str {
        self.watch
    }

    /// `namespace/name`, or `name` for a kind that has no namespace.
    pub fn key(&self) -> &'a str {
        self.key
    }

    /// The pipeline's name, current namespace and grants.
    pub fn pipeline(&self) -> &'a Pipeline {
        self.pipeline
    }
}
