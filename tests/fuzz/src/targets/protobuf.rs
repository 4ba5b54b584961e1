//! The reader of the API server's protobuf.

use std::cell::RefCell;
use std::sync::Arc;

use serde::de::IgnoredAny;

use crate::cluster::wire::protobuf::{Events, Objects, Page, status_json, unwrapped};
use crate::model::projection::Projector;
use crate::model::projection::protobuf::{Decoder, Release};
use crate::model::{Fields, builtin};

const KINDS: [&str; 6] = [
    "Pod",
    "Node",
    "Secret",
    "StatefulSet",
    "ControllerRevision",
    "Event",
];

/// A kind's readers of whole objects, and of some of their fields.
struct Readers {
    whole: (Decoder, Projector),
    some: (Decoder, Projector),
}

impl Readers {
    fn of(kind: &str) -> Self {
        let resource = builtin::by_kind(kind).unwrap();
        let reader = |fields: Fields| {
            let decoder = Decoder::new(&resource, &fields, Some(Release(34))).unwrap();
            (decoder, Projector::new("v1", kind, Arc::new(fields)))
        };
        let own = match kind {
            "Pod" => &[
                "spec.containers.livenessProbe.httpGet",
                "status.conditions.type",
            ][..],
            "Node" => &["status.capacity.cpu", "status.images.names"],
            "StatefulSet" => &["spec.template.metadata", "spec.volumeClaimTemplates.spec"],
            "Event" => &["series", "eventTime"],
            _ => &["data.a"],
        };
        let managers = Fields::parse(["metadata.managedFields"]).unwrap();
        Self {
            whole: reader(Fields::whole().union(&managers)),
            some: reader(Fields::parse(own.iter().chain(&["metadata.labels.a"])).unwrap()),
        }
    }

    /// What can be decoded is JSON, and fewer fields of it are a selection from that JSON.
    fn check_object(&mut self, message: &[u8]) {
        let (decoder, projector) = &mut self.some;
        let some = decoder.decode(message);
        let Ok(whole) = self.whole.0.decode(message) else {
            return;
        };
        serde_json::from_str::<IgnoredAny>(str::from_utf8(whole).unwrap()).unwrap();
        let selected = projector.project(whole).unwrap().json.clone();
        assert_eq!(projector.project(some.unwrap()).unwrap().json, selected);
    }

    /// A list and a watch read the same however they are cut into chunks.
    fn check_streams(&mut self, bytes: &[u8]) {
        let (decoder, projector) = &mut self.whole;
        let objects = &mut Objects { decoder, projector };
        let mut read = |chunk_size: usize| {
            let (mut page, mut events) = (Page::default(), Events::default());
            let (mut items, mut event_count) = (Vec::new(), 0);
            let mut chunks = bytes.chunks(chunk_size);
            let listed = chunks
                .try_for_each(|it| page.feed(it, objects, |item| items.push(item.json.clone())));
            let mut chunks = bytes.chunks(chunk_size);
            let watched = chunks.try_for_each(|it| events.feed(it, objects, |_| event_count += 1));
            (listed, page.finish().is_some(), items, watched, event_count)
        };
        assert_eq!(read(1 + bytes.len() % 13), read(usize::MAX));
    }
}

thread_local! {
    static READERS: RefCell<[Readers; KINDS.len()]> = RefCell::new(KINDS.map(Readers::of));
}

pub fn check(bytes: &[u8]) {
    let _ = status_json(bytes);
    READERS.with_borrow_mut(|all| {
        for readers in all.iter_mut() {
            readers.check_object(unwrapped(bytes).unwrap_or(bytes));
        }
        all[0].check_streams(bytes);
    });
}
