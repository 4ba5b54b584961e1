//! An API server that sends the protobuf that a test gives it.

use std::io;
use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;
use informlet_tests::server::{Connection, Listener, Request};

pub fn number(field: u8, value: u64) -> Vec<u8> {
    [varint(u64::from(field) << 3), varint(value)].concat()
}

pub fn bytes(field: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    let tag = u64::from(field) << 3 | 2;
    [&varint(tag), &varint(content.len() as u64), content].concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
    out
}

pub fn envelope(message: &[u8]) -> Vec<u8> {
    [
        b"k8s\0",
        &bytes(1, "")[..],
        &bytes(2, message),
        &bytes(3, ""),
    ]
    .concat()
}

/// A whole list at the resourceVersion 10.
pub fn list_of(items: &[Vec<u8>]) -> Vec<u8> {
    let mut list = bytes(1, bytes(2, "10"));
    list.extend(items.iter().flat_map(|item| bytes(2, item)));
    envelope(&list)
}

pub fn watch_event(change: &str, object: &[u8]) -> Vec<u8> {
    let event = [bytes(1, change), bytes(2, bytes(1, envelope(object)))].concat();
    [&(event.len() as u32).to_be_bytes()[..], &event].concat()
}

pub enum Answer {
    Protobuf(u16, Vec<u8>),
    Json(String),
    /// For a watch: these events, and then silence.
    Stream {
        is_protobuf: bool,
        events: Vec<u8>,
    },
}

pub fn wants_protobuf(request: &Request) -> bool {
    request.header("accept").contains("protobuf")
}

pub struct Mock {
    listener: Listener,
    pub requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// It says that it is Kubernetes 1.`minor`, and gives `answer` to each list and watch.
    pub fn start(minor: &str, answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let version = json!({"major": "1", "minor": minor}).to_string();
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let seen = requests.clone();
        let listener = Listener::http(move |request, connection| {
            if request.path == "/version" {
                return connection.respond(200, &[], version.as_bytes());
            }
            if request.param("watch").is_empty() && request.param("limit").is_empty() {
                return connection.respond(404, &[], b"{}");
            }
            seen.lock().unwrap().push(request.clone());
            send(answer(&request), connection)
        });
        Self { listener, requests }
    }

    pub fn workdir(&self) -> Workdir {
        Workdir::connected(kubeconfig(
            json!({"server": self.listener.url()}),
            json!({}),
        ))
    }
}

/// The chunks are small, so that every length and name is split somewhere.
fn send(answer: Answer, connection: &mut Connection) -> io::Result<()> {
    let (code, is_protobuf, body, ends) = match answer {
        Answer::Protobuf(code, body) => (code, true, body, true),
        Answer::Json(text) => (200, false, text.into_bytes(), true),
        Answer::Stream {
            is_protobuf,
            events,
        } => (200, is_protobuf, events, false),
    };
    let form = if is_protobuf {
        "vnd.kubernetes.protobuf"
    } else {
        "json"
    };
    let head = format!(
        "HTTP/1.1 {code} \r\nContent-Type: application/{form}\r\nTransfer-Encoding: chunked\r\n\r\n"
    );
    connection.send(head.as_bytes())?;
    for chunk in body.chunks(3 + body.len() / 1_000) {
        connection.chunk(chunk)?;
    }
    if ends {
        connection.chunk(b"")
    } else {
        connection.hang()
    }
}
