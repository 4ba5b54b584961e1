//! What the probe asks of WASI.

use serde_json::{Value, json};
use wasi::clocks::monotonic_clock::{now, subscribe_duration};
use wasi::sockets::network::{IpAddressFamily, IpSocketAddress, V4};

wit_bindgen::generate!({ world: "system", path: "wit", generate_all });

pub fn sleep(milliseconds: u64) {
    subscribe_duration(milliseconds * 1_000_000).block();
}

pub fn random() -> u64 {
    wasi::random::random::get_random_u64()
}

pub fn leak_handle() {
    std::mem::forget(subscribe_duration(0));
}

pub fn print(line: &str) {
    let _ =
        wasi::cli::stdout::get_stdout().blocking_write_and_flush(format!("{line}\n").as_bytes());
}

/// Tries to connect to the test's listener on `port`, and reports all else that WASI offers.
pub fn survey(port: u16) -> Value {
    let started = now();
    if let Ok(socket) = wasi::sockets::tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4) {
        let network = wasi::sockets::instance_network::instance_network();
        let address = IpSocketAddress::Ipv4(V4 {
            port,
            address: (127, 0, 0, 1),
        });
        if socket.start_connect(&network, address).is_ok() {
            socket.subscribe().block();
        }
    }
    sleep(1);
    json!({
        "variables": wasi::cli::environment::get_environment().len(),
        "folders": wasi::filesystem::preopens::get_directories().len(),
        "clockRuns": now() > started,
        "randomVaries": random() != random(),
    })
}
