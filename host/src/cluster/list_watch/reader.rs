//! Choosing the cheapest encoding that gives the wanted fields, and going over to JSON if it fails to.

use std::sync::Arc;
use std::time::Duration;

use tracing::info;

use super::ListWatch;
use crate::cluster::body::Body;
use crate::cluster::wire::protobuf::Objects;
use crate::cluster::{ApiError, Encoding};
use crate::model::projection::Projector;
use crate::model::projection::protobuf::{Decoder, Release, Unfit};
use crate::model::{Feed, Fields};

/// Why a list or a watch ended early.
pub(super) enum Interruption {
    Failed(ApiError),
    /// Nothing is wrong. It is to be asked for again at once, in the encoding that is now right.
    OtherEncoding,
}

impl From<ApiError> for Interruption {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

/// Reads a feed's objects, in one set of fields.
pub(super) struct Reader {
    fields: Arc<Fields>,
    pub projector: Projector,
    /// An error says why it takes JSON.
    decoder: Result<Decoder, String>,
}

/// What a request asks for.
pub(super) struct Asking {
    pub encoding: Encoding,
    fields: Arc<Fields>,
    json_because: Option<String>,
}

/// The start of a successful response.
pub(super) struct Answer {
    pub body: Body,
    /// The server's, if the body is protobuf.
    pub release: Option<Release>,
}

impl Reader {
    pub fn encoding(&self) -> Encoding {
        match &self.decoder {
            Ok(decoder) if decoder.is_metadata_only() => Encoding::Metadata,
            Ok(_) => Encoding::Protobuf,
            Err(_) => Encoding::Json,
        }
    }

    pub fn asking(&self) -> Asking {
        Asking {
            encoding: self.encoding(),
            fields: self.fields.clone(),
            json_because: self.decoder.as_ref().err().cloned(),
        }
    }

    /// Fails if it takes JSON.
    pub fn of_protobuf(&mut self, release: Release) -> Result<Objects<'_>, Unfit> {
        Ok(Objects {
            decoder: self.decoder.as_mut().map_err(|_| Unfit::Malformed)?,
            projector: &mut self.projector,
            release,
        })
    }

    pub fn fields(&self) -> &Arc<Fields> {
        &self.fields
    }
}

impl ListWatch {
    pub(super) fn reader(&self, fields: &Arc<Fields>) -> Reader {
        let Feed {
            resource, redacted, ..
        } = &self.informer.feed;
        let decoder = match &self.informer.progress.lock().unfit {
            _ if self.cluster.forces_json => Err("--force-json is given".to_owned()),
            Some((unfit_fields, why)) if fields.covers(unfit_fields) => Err(why.to_string()),
            _ => Decoder::new(resource, fields).map_err(|why| why.to_string()),
        };
        let projector = Projector::new(&resource.api_version, &resource.kind, fields.clone());
        Reader {
            fields: fields.clone(),
            projector: projector.redacting(*redacted),
            decoder,
        }
    }

    /// Sends a request, whose body may be silent for `longest_silence`.
    pub(super) async fn ask(
        &self,
        url: &str,
        accept: &str,
        asking: Asking,
        longest_silence: Duration,
    ) -> Result<Answer, Interruption> {
        let body = self.cluster.stream(url, accept, longest_silence).await?;
        let mut release = None;
        if body.is_protobuf && asking.encoding != Encoding::Json {
            release = self.cluster.release().await?;
            if release < Some(Release::OLDEST) {
                return Err(self.give_up_protobuf(&asking.fields, Unfit::Release));
            }
        }
        let mut progress = self.informer.progress.lock();
        if release.is_some() {
            progress.encoding = Some(asking.encoding);
            progress.json_because = None;
        } else {
            let unasked = || "the server answers in JSON".to_owned();
            progress.encoding = Some(Encoding::Json);
            progress.json_because = Some(asking.json_because.unwrap_or_else(unasked));
        }
        Ok(Answer { body, release })
    }

    /// From now on, a reader of at least these `fields` takes JSON.
    pub(super) fn give_up_protobuf(&self, fields: &Arc<Fields>, why: Unfit) -> Interruption {
        info!(watch = %self.informer.feed, reason = %why, "the watch goes over to JSON");
        self.informer.progress.lock().unfit = Some((fields.clone(), why));
        Interruption::OtherEncoding
    }
}
