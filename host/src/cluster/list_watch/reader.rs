//! Choosing the cheapest encoding that gives the wanted fields, and going over to JSON if it fails to.

use std::sync::Arc;

use tracing::info;

use super::ListWatch;
use crate::cluster::body::Body;
use crate::cluster::wire::protobuf::Objects;
use crate::cluster::{ApiError, Encoding};
use crate::model::projection::Projector;
use crate::model::projection::protobuf::{Decoder, Unfit};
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
    pub fields: Arc<Fields>,
    pub projector: Projector,
    /// An error says why it takes JSON.
    decoder: Result<Decoder, String>,
}

impl Reader {
    /// The encoding to ask the server for.
    pub fn encoding(&self) -> Encoding {
        match &self.decoder {
            Ok(decoder) if decoder.is_metadata_only() => Encoding::Metadata,
            Ok(_) => Encoding::Protobuf,
            Err(_) => Encoding::Json,
        }
    }

    /// Fails if it takes JSON.
    pub fn of_protobuf(&mut self) -> Result<Objects<'_>, Unfit> {
        Ok(Objects {
            decoder: self.decoder.as_mut().map_err(|_| Unfit::Malformed)?,
            projector: &mut self.projector,
        })
    }
}

impl ListWatch {
    pub(super) fn reader(&self, fields: &Arc<Fields>) -> Reader {
        let Feed {
            resource,
            redaction,
            ..
        } = &self.informer.feed;
        let decoder = match &self.informer.progress.lock().unfit {
            _ if self.cluster.forces_json => Err("--force-json is given".to_owned()),
            Some((unfit_fields, why)) if fields.covers(unfit_fields) => Err(why.to_string()),
            _ => Decoder::new(resource, fields, self.cluster.release())
                .map_err(|why| why.to_string()),
        };
        let projector = Projector::new(&resource.api_version, &resource.kind, fields.clone());
        Reader {
            fields: fields.clone(),
            projector: projector.redacting(redaction.clone()),
            decoder,
        }
    }

    /// Records how the server has answered a request for `asked`, and returns whether in protobuf.
    pub(super) fn note_encoding(&self, body: &Body, asked: Encoding, reader: &Reader) -> bool {
        let is_protobuf = body.is_protobuf && asked != Encoding::Json;
        let mut progress = self.informer.progress.lock();
        progress.encoding = Some(if is_protobuf { asked } else { Encoding::Json });
        progress.json_because = match &reader.decoder {
            _ if is_protobuf => None,
            Err(why) => Some(why.clone()),
            Ok(_) => Some("the server answers in JSON".to_owned()),
        };
        is_protobuf
    }

    /// From now on, a reader of at least these `fields` takes JSON.
    pub(super) fn give_up_protobuf(&self, fields: &Arc<Fields>, why: Unfit) -> Interruption {
        info!(pipeline = self.informer.pipeline(), watch = %self.informer.feed, reason = %why, "the watch goes over to JSON");
        self.informer.progress.lock().unfit = Some((fields.clone(), why));
        Interruption::OtherEncoding
    }
}
