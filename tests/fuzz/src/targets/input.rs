//! The reader of the files that `--from` names.

use super::projection::WHOLE_OBJECT;
use crate::model::projection::Projector;
use crate::model::secret::Redaction;
use crate::offline::input::Input;

/// Nothing panics, an error has a line, and every object that is accepted can be cached.
pub fn check(bytes: &[u8]) {
    let mut input = Input::default();
    if let Err(error) = input.add(bytes.to_vec()) {
        assert!(error.at.line > 0, "{error:?}");
        return;
    }
    let in_events = input.events().map(|event| event.object);
    for object in input.initial().chain(in_events) {
        let mut projector = Projector::new("v1", "Thing", WHOLE_OBJECT.clone())
            .redacting(Some(Redaction::default()));
        let projected = projector.project(object.to_string().as_bytes()).unwrap();
        assert!(!projected.key.is_empty());
    }
}
