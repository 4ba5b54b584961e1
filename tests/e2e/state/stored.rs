//! Looking inside a stored state.

use std::fs;
use std::ops::Range;

use base64::prelude::*;
use informlet_tests::prelude::*;

use crate::site::Site;

/// Where the content of each frame is, in the bytes that follow a state's first line.
pub fn frame_contents(frames: &[u8]) -> Vec<Range<usize>> {
    let mut contents = Vec::new();
    let mut at = 0;
    while let Some(length) = frames[at..].first_chunk() {
        let start = at + 16;
        at = start + u64::from_le_bytes(*length) as usize;
        contents.push(start..at);
    }
    contents
}

/// A state's first line, and its frames.
pub fn split_first_line(state: &[u8]) -> (&[u8], &[u8]) {
    state.split_at(state.iter().position(|byte| *byte == b'\n').unwrap() + 1)
}

fn decompressed(frames: &[u8]) -> String {
    let mut text = String::new();
    for content in frame_contents(frames) {
        text += &String::from_utf8_lossy(&zstd::decode_all(&frames[content]).unwrap());
    }
    text
}

/// The records of a pipeline's state in the folder `state`, decompressed.
pub fn text_in_folder(dir: &Workdir, pipeline: &str) -> String {
    let state = fs::read(dir.path(format!("state/{pipeline}.state"))).unwrap();
    decompressed(split_first_line(&state).1)
}

/// The same for a state in the cluster. It must have no Secret but those that its head counts.
pub fn text_in_cluster(site: &Site, pipeline: &str) -> String {
    let name = format!("informlet-{pipeline}-state");
    let head = site.get("Secret", &name).unwrap();
    assert_eq!(head["type"], "informlet.dev/state");
    let value = |secret: &Value, key: &str| {
        let encoded = secret["data"][key].as_str().unwrap();
        BASE64_STANDARD.decode(encoded).unwrap()
    };
    let bank = String::from_utf8(value(&head, "bank")).unwrap();
    let mut frames = Vec::new();
    for kind in ["a", "b", "s"] {
        let secrets = (0..).map_while(|index| site.get("Secret", &format!("{name}-{kind}{index}")));
        for secret in secrets {
            assert!(
                kind == bank || kind == "s",
                "a part of the other bank is left"
            );
            frames.extend(value(&secret, "bytes"));
        }
    }
    frames.extend(value(&head, "tail"));
    decompressed(&frames)
}
