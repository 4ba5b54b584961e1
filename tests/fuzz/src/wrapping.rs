//! Turning a fuzzer's input into the bytes of a state, and real states into such inputs.
//!
//! A mutation of a state would hardly ever get past its checksums and its compression. So an input's
//! first byte names the layer that the rest stands for, and the layers around it are added here.

use std::fs;
use std::path::Path;

use memchr::memmem;

use crate::state::log::{Log, LogBuilder};

const NEXT_FRAME: &[u8] = b"\xffF\xff";
const NEXT_RECORD: &[u8] = b"\xffR\xff";

#[derive(Clone, Copy)]
enum Layer {
    /// The whole state.
    Log,
    /// The content of each frame, compressed.
    Frames,
    /// The content of each frame, not compressed.
    Streams,
    /// The records of each frame, without their lengths.
    Records,
}

const LAYERS: [Layer; 4] = [Layer::Log, Layer::Frames, Layer::Streams, Layer::Records];

/// The state that `input` stands for.
pub fn wrap(input: &[u8]) -> Vec<u8> {
    let Some((first, rest)) = input.split_first() else {
        return Vec::new();
    };
    let content_of: fn(&[u8]) -> Vec<u8> = match LAYERS[usize::from(*first) % LAYERS.len()] {
        Layer::Log => return rest.to_vec(),
        Layer::Frames => <[u8]>::to_vec,
        Layer::Streams => compress,
        Layer::Records => |records| compress(&add_lengths(records)),
    };
    let mut end = LogBuilder::default();
    let mut frames = Vec::new();
    for part in split(rest, NEXT_FRAME) {
        frames.extend(end.add_frame(content_of(part)));
    }
    [end.preamble(), frames].concat()
}

/// Replaces each `*.state` in `corpus` by one input for each layer.
pub fn add_seeds(corpus: &Path) {
    let paths = fs::read_dir(corpus).unwrap();
    let paths = Vec::from_iter(paths.map(|entry| entry.unwrap().path()));
    for path in paths {
        if path.extension() != Some("state".as_ref()) {
            continue;
        }
        let state = fs::read(&path).unwrap();
        for (number, layer) in (0..).zip(LAYERS) {
            let input = [vec![number], unwrap(&state, layer)].concat();
            // A seed that is refused would leave the fuzzer outside, with no sign of it.
            if let Err(why) = crate::state::read(&wrap(&input), std::time::Instant::now()) {
                panic!("layer {number} of {} {why}", path.display());
            }
            fs::write(path.with_extension(number.to_string()), input).unwrap();
        }
        fs::remove_file(path).unwrap();
    }
}

fn unwrap(state: &[u8], layer: Layer) -> Vec<u8> {
    let part_of: fn(&[u8]) -> Vec<u8> = match layer {
        Layer::Log => return state.to_vec(),
        Layer::Frames => <[u8]>::to_vec,
        Layer::Streams => decompress,
        Layer::Records => |content| strip_lengths(&decompress(content)),
    };
    let frames = Log::read(state).unwrap().frames;
    Vec::from_iter(frames.into_iter().map(part_of)).join(NEXT_FRAME)
}

fn compress(stream: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(stream, 1).unwrap()
}

fn decompress(content: &[u8]) -> Vec<u8> {
    zstd::decode_all(content).unwrap()
}

fn add_lengths(records: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    for record in split(records, NEXT_RECORD) {
        stream.extend((record.len() as u32).to_le_bytes());
        stream.extend(record);
    }
    stream
}

fn strip_lengths(mut stream: &[u8]) -> Vec<u8> {
    let mut records = Vec::new();
    while let Some((length, rest)) = stream.split_first_chunk() {
        let (record, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
        records.push(record);
        stream = rest;
    }
    records.join(NEXT_RECORD)
}

fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> Vec<&'a [u8]> {
    let mut parts = Vec::new();
    let mut start = 0;
    for at in memmem::find_iter(bytes, separator) {
        parts.push(&bytes[start..at]);
        start = at + separator.len();
    }
    parts.push(&bytes[start..]);
    parts
}
