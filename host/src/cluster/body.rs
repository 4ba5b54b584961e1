//! Reading a response body that may not fall silent for long.

use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::ApiError;
use super::gather::{Arriving, LONG_LIST_BYTES};
use crate::base::{limits, text};

const PROTOBUF: &[u8] = b"application/vnd.kubernetes.protobuf";

/// How much of a list is joined into one piece.
const JOINED_BYTES: usize = 120 * 1024;

pub struct Body {
    frames: Incoming,
    longest_silence: Duration,
    ended: bool,
    /// Its content type says so. Anything else is read as JSON.
    pub is_protobuf: bool,
    /// How many bytes have been read so far.
    received: usize,
    long_list: Option<Arriving>,
}

impl Body {
    pub(super) fn new(response: Response<Incoming>, longest_silence: Duration) -> Self {
        let content_type = response.headers().get("content-type");
        Self {
            is_protobuf: content_type.is_some_and(|it| it.as_bytes().starts_with(PROTOBUF)),
            frames: response.into_body(),
            longest_silence,
            ended: false,
            received: 0,
            long_list: None,
        }
    }

    async fn read(&mut self) -> Result<Option<Bytes>, ApiError> {
        while !self.ended
            && let Some(frame) = self.frames.frame().await
        {
            let frame = frame.map_err(|error| ApiError::Transport(text::chain(&error)))?;
            if let Ok(data) = frame.into_data() {
                self.received += data.len();
                return Ok(Some(data));
            }
        }
        self.ended = true;
        Ok(None)
    }

    /// Waits for the next chunk. `None` is the end of the body.
    pub async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        let silence = self.longest_silence;
        tokio::time::timeout(silence, self.read())
            .await
            .map_err(|_| ApiError::silent_for(silence))?
    }

    /// As [`Body::next`], for a page of a list.
    pub async fn next_of_list(&mut self) -> Result<Option<Bytes>, ApiError> {
        if self.received >= LONG_LIST_BYTES {
            self.long_list.get_or_insert_with(Arriving::begin);
        }
        self.next().await
    }

    /// The next chunk, if one has arrived already.
    pub async fn next_if_ready(&mut self) -> Result<Option<Bytes>, ApiError> {
        let mut next = std::pin::pin!(self.read());
        let mut connection_had_a_turn = false;
        std::future::poll_fn(|context| match next.as_mut().poll(context) {
            Poll::Ready(chunk) => Poll::Ready(chunk),
            Poll::Pending if connection_had_a_turn => Poll::Ready(Ok(None)),
            // The connection is a task of its own, which needs a turn to pass on what it has read.
            Poll::Pending => {
                connection_had_a_turn = true;
                context.waker().wake_by_ref();
                Poll::Pending
            }
        })
        .await
    }

    /// Waits for the next chunk, and joins to it those that have arrived too. A server writes a list
    /// in small chunks, and an object that is split between two pieces is scanned twice.
    pub async fn next_joined(&mut self) -> Result<Option<Bytes>, ApiError> {
        let Some(first) = self.next_of_list().await? else {
            return Ok(None);
        };
        if first.len() >= JOINED_BYTES / 2 {
            return Ok(Some(first));
        }
        let mut joined = Vec::with_capacity(JOINED_BYTES);
        joined.extend_from_slice(&first);
        // It stops while another chunk like the first would still fit, to avoid growing the buffer.
        while joined.len() + 2 * first.len() < JOINED_BYTES
            && let Some(chunk) = self.next_if_ready().await?
        {
            joined.extend_from_slice(&chunk);
        }
        Ok(Some(joined.into()))
    }

    /// The whole body, which may be as large as one object.
    pub(super) async fn collect(mut self) -> Result<Vec<u8>, ApiError> {
        let mut all = Vec::new();
        while let Some(chunk) = self.next().await? {
            all.extend_from_slice(&chunk);
            if all.len() > limits::OBJECT_BYTES {
                let limit = text::size(limits::OBJECT_BYTES);
                return Err(ApiError::Transport(format!(
                    "the answer is over the limit of {limit}"
                )));
            }
        }
        Ok(all)
    }
}
