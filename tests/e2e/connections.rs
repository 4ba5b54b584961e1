//! More clients than the host has descriptors for.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use informlet_tests::prelude::*;
use informlet_tests::wait::patience;
use informlet_tests::workdir::binary;

use crate::common::*;

const DESCRIPTORS: usize = 128;
const CROWD: usize = 150;

/// Starts `dns` and the xDS server under `ulimit`, with these flags for it.
fn start(dir: &Workdir, ulimit_flags: &str) -> Host {
    dir.write(
        "informlet.yaml",
        format!("{DNS}xds: {{listen: '127.0.0.1:0'}}"),
    );
    let script =
        format!(r#"ulimit {ulimit_flags} {DESCRIPTORS} && exec "$0" run -c informlet.yaml "$@""#);
    let host = dir
        .program("sh")
        .args(["-c", &script])
        .args([binary()])
        .start();
    host.wait_ready();
    host
}

fn xds_addr(host: &Host) -> String {
    let line = host.wait_log(&["xds listening"]);
    line["addr"].as_str().unwrap().to_owned()
}

fn connect(addr: &str) -> TcpStream {
    let stream = TcpStream::connect(addr).unwrap();
    stream.set_read_timeout(Some(patience())).unwrap();
    stream
}

// The types of HTTP/2 frames, and the flag that ends a request's headers.
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const END_HEADERS: u8 = 4;

fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    let length = u8::try_from(payload.len()).unwrap();
    [&[0, 0, length, kind, flags, 0, 0, 0, stream], payload].concat()
}

/// A string of under 127 bytes, as both HPACK and protobuf write it.
fn short(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

/// An xDS client of a few bytes, since a test needs hundreds.
struct XdsClient(TcpStream);

impl XdsClient {
    /// Opens a stream, and asks for nothing.
    fn open(addr: &str) -> Self {
        let path =
            "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";
        let mut headers = Vec::new();
        for (name, value) in [
            (":method", "POST"),
            (":scheme", "http"),
            (":path", path),
            ("content-type", "application/grpc"),
        ] {
            headers.extend([vec![0], short(name), short(value)].concat());
        }
        let mut stream = connect(addr);
        let start = [
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
            frame(SETTINGS, 0, 0, &[]),
            frame(HEADERS, END_HEADERS, 1, &headers),
        ];
        stream.write_all(&start.concat()).unwrap();
        Self(stream)
    }

    fn subscribed(addr: &str) -> Self {
        let mut client = Self::open(addr);
        client.ask_for("web");
        client
    }

    fn ask_for(&mut self, name: &str) {
        let type_url = "type.googleapis.com/envoy.config.listener.v3.Listener";
        // Fields 3 and 4 of a DiscoveryRequest.
        let request = [vec![0x1a], short(name), vec![0x22], short(type_url)].concat();
        let message = [vec![0, 0, 0, 0, request.len() as u8], request].concat();
        self.0.write_all(&frame(DATA, 0, 1, &message)).unwrap();
    }

    #[track_caller]
    fn wait_answer(&mut self) {
        loop {
            let mut head = [0; 9];
            self.0.read_exact(&mut head).unwrap();
            let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
            self.0.read_exact(&mut vec![0; length as usize]).unwrap();
            if head[3] == DATA {
                return;
            }
        }
    }
}

#[track_caller]
fn wait_closed(mut stream: TcpStream) {
    if let Err(error) = stream.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
}

#[track_caller]
fn assert_files_and_health_work(server: &ScriptedServer, dir: &Workdir, host: &Host) {
    server.apply(node("a", "10.0.0.1"));
    host.wait_eq(|| hosts(dir), ["10.0.0.1 a"]);
    assert_eq!(host.get("/healthz").status, 200);
    assert_eq!(host.logs("commit failed"), [] as [Value; 0]);
}

#[test]
fn xds_clients_past_the_limit_wait_and_leave_descriptors_for_the_rest() {
    let (server, dir) = scripted([]);
    let host = start(&dir, "-n");
    let addr = xds_addr(&host);
    let clients = Vec::from_iter((0..CROWD).map(|_| XdsClient::subscribed(&addr)));
    host.wait_log(&["warn", "limit of connections", "xds"]);
    assert_files_and_health_work(&server, &dir, &host);
    // Each that leaves lets one in that waits.
    for mut client in clients {
        client.wait_answer();
    }
}

#[test]
fn silent_xds_clients_give_way_and_end_and_a_subscribed_one_stays() {
    let (server, dir) = scripted([]);
    let host = start(&dir, "-n");
    let addr = xds_addr(&host);
    let mut early = XdsClient::subscribed(&addr);
    early.wait_answer();
    let mut silent = Vec::from_iter((0..CROWD).map(|_| connect(&addr)));
    silent.push(XdsClient::open(&addr).0);
    XdsClient::subscribed(&addr).wait_answer();
    assert_files_and_health_work(&server, &dir, &host);

    silent.into_iter().for_each(wait_closed);
    early.ask_for("another");
    early.wait_answer();
}

#[test]
fn silent_clients_of_the_admin_server_give_way() {
    let (server, dir) = scripted([]);
    let host = start(&dir, "-n");
    let addr = host.addr();
    let _silent = Vec::from_iter((0..CROWD).map(|_| connect(&addr)));
    assert_files_and_health_work(&server, &dir, &host);
    host.wait_log(&["warn", "limit of connections", "--listen"]);
}

#[test]
fn a_low_soft_limit_turns_no_client_away() {
    let (_server, dir) = scripted([]);
    let host = start(&dir, "-S -n");
    let addr = xds_addr(&host);
    let mut clients = Vec::from_iter((0..CROWD).map(|_| XdsClient::subscribed(&addr)));
    for client in &mut clients {
        client.wait_answer();
    }
}
