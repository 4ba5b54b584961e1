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

/// The same for a small state in the cluster, which must be in one Secret.
pub fn text_in_cluster(site: &Site, pipeline: &str) -> String {
    let name = format!("informlet-{pipeline}-state");
    for part in ["a0", "b0"] {
        assert_eq!(site.get("Secret", &format!("{name}-{part}")), None);
    }
    let head = site.get("Secret", &name).unwrap();
    assert_eq!(head["type"], "informlet.dev/state");
    let tail = head["data"]["tail"].as_str().unwrap();
    decompressed(&BASE64_STANDARD.decode(tail).unwrap())
}
