//! The objects that the servers hold, and the output that a contender must make of them.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::LazyLock;

use informlet_tests::objects::address;

pub const NAMESPACE: &str = "shop";
pub const TARGETS: usize = 50;

/// Sorted addresses, by target.
pub type Sets = BTreeMap<String, Vec<String>>;

pub fn app(index: usize) -> String {
    format!("app-{:02}", index % TARGETS)
}

pub fn apps() -> Vec<String> {
    (0..TARGETS).map(app).collect()
}

/// The target of the Pod with this index.
pub fn target(index: usize) -> String {
    format!("{}.{NAMESPACE}", app(index))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Pod,
    Node,
}

/// A template's text, in the API server's key order and with no white space. Every other piece is
/// the name of a `@placeholder@`.
fn pieces(template: &str) -> Vec<String> {
    let lines = template.lines().map(str::trim);
    let text = lines
        .collect::<String>()
        .replace("\": ", "\":")
        .replace(", ", ",");
    // An image's digest is the one `@` that marks no placeholder.
    let text = text.replace("@sha256", "\0");
    text.split('@')
        .map(|piece| piece.replace('\0', "@sha256"))
        .collect()
}

static POD: LazyLock<Vec<String>> = LazyLock::new(|| pieces(include_str!("../objects/pod.json")));
static NODE: LazyLock<Vec<String>> = LazyLock::new(|| pieces(include_str!("../objects/node.json")));

/// All the objects of one kind. They differ in name, app, address and resourceVersion.
#[derive(Clone)]
pub struct World {
    pub kind: Kind,
    ready: bool,
    /// For each object, the number of its address and its resourceVersion.
    objects: Vec<(usize, usize)>,
    /// Counts writes. It numbers new addresses too, so that none is used twice.
    pub version: usize,
}

impl World {
    pub fn new(kind: Kind, count: usize) -> Self {
        Self {
            kind,
            ready: true,
            objects: (1..=count).map(|version| (version, version)).collect(),
            version: count + 1,
        }
    }

    pub fn with_no_pod_ready(mut self) -> Self {
        self.ready = false;
        self
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    pub fn name(&self, index: usize) -> String {
        match self.kind {
            Kind::Pod => format!("{}-6d5f8c7b94-{index:05}", app(index)),
            Kind::Node => format!("node-{index:05}"),
        }
    }

    /// As in a record.
    pub fn pod_address(&self, index: usize) -> String {
        format!("{}:8080", address(self.objects[index].0))
    }

    pub fn json(&self, index: usize) -> Vec<u8> {
        let (ip, version) = self.objects[index];
        let pieces = if self.kind == Kind::Pod { &POD } else { &NODE };
        let mut json = Vec::with_capacity(8192);
        for pair in pieces.chunks(2) {
            json.extend(pair[0].as_bytes());
            let value = match pair.get(1).map(String::as_str) {
                None => break,
                Some("name") => self.name(index),
                Some("app") => app(index),
                Some("uid") => format!("{index:08x}-7d21-4c5e-b8a3-0f6e92d4c1a7"),
                Some("version") => version.to_string(),
                Some("ip") => address(ip),
                Some("ready") => if self.ready { "True" } else { "False" }.to_owned(),
                Some(other) => panic!("a template has the unknown placeholder {other}"),
            };
            json.extend(value.as_bytes());
        }
        json
    }

    pub fn object(&self, index: usize) -> serde_json::Value {
        serde_json::from_slice(&self.json(index)).expect("the templates are JSON")
    }

    /// Changes one object, with a new address if it `moves`. Returns its address.
    pub fn change(&mut self, index: usize, moves: bool) -> String {
        self.version += 1;
        let (ip, version) = &mut self.objects[index];
        *version = self.version;
        if moves {
            *ip = self.version;
        }
        address(*ip)
    }

    /// As [`Self::change`], and appends the watch event to `wire` as an HTTP chunk.
    pub fn update(&mut self, index: usize, moves: bool, wire: &mut Vec<u8>) {
        self.change(index, moves);
        let event = [
            br#"{"type":"MODIFIED","object":"#,
            &self.json(index)[..],
            b"}\n",
        ]
        .concat();
        write!(wire, "{:x}\r\n", event.len()).expect("a Vec takes every write");
        wire.extend(event);
        wire.extend(b"\r\n");
    }

    /// The object for the update with this number: scattered, and each one in turn.
    pub fn pick(&self, update: usize) -> usize {
        const PRIME: usize = 7919;
        update * PRIME % self.count()
    }

    /// `count` updates of random objects. The last of each `moving` changes an address.
    pub fn updates(&mut self, count: usize, moving: usize) -> Vec<u8> {
        let (mut random, mut wire) = (fastrand::Rng::with_seed(1), Vec::new());
        for update in 1..=count {
            let index = random.usize(..self.count());
            self.update(index, update % moving == 0, &mut wire);
        }
        wire
    }

    /// What the `pods` job must print.
    pub fn sets(&self) -> Sets {
        let mut sets: Sets = (0..TARGETS)
            .map(|index| (target(index), Vec::new()))
            .collect();
        for index in (0..self.count()).filter(|_| self.ready) {
            sets.entry(target(index))
                .or_default()
                .push(self.pod_address(index));
        }
        sets.values_mut().for_each(|set| set.sort());
        sets
    }

    /// What the `hosts` job must write below its comment.
    pub fn hosts(&self) -> String {
        let line = |(index, (ip, _)): (usize, &(usize, usize))| {
            format!("{}\t\t{}\n", address(*ip), self.name(index))
        };
        self.objects.iter().enumerate().map(line).collect()
    }
}
