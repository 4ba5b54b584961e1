//! A proxy that speaks HTTP CONNECT and SOCKS5, and leads every client to one server on loopback.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::*;

use crate::server::Listener;

const SOCKS_VERSION: u8 = 5;
const SOCKS_PASSWORD_METHOD: u8 = 2;

pub struct ForwardProxy {
    listener: Listener,
    tunnels: Arc<Mutex<Vec<String>>>,
}

impl ForwardProxy {
    pub fn to(upstream: SocketAddr) -> Self {
        let tunnels = Arc::new(Mutex::new(Vec::new()));
        let noted = tunnels.clone();
        let listener = Listener::start(move |mut client| {
            let tunnel = match read(&mut client, 1).as_deref() {
                Ok([SOCKS_VERSION]) => accept_socks(&mut client),
                _ => accept_connect(&mut client),
            };
            if let (Ok(tunnel), Ok(server)) = (tunnel, TcpStream::connect(upstream)) {
                noted.lock().unwrap().push(tunnel);
                thread::scope(|scope| {
                    scope.spawn(|| pump(&client, &server));
                    pump(&server, &client);
                });
            }
        });
        Self { listener, tunnels }
    }

    pub fn addr(&self) -> SocketAddr {
        self.listener.addr()
    }

    /// The last tunnel since the previous call, like `connect` or `socks user:password`.
    pub fn take_tunnel(&self) -> Option<String> {
        std::mem::take(&mut *self.tunnels.lock().unwrap()).pop()
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Both);
}

fn read(client: &mut TcpStream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    client.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Reads a byte, and as many more as it says.
fn read_counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let count = read(client, 1)?[0];
    read(client, count.into())
}

fn accept_connect(client: &mut TcpStream) -> io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read(client, 1)?);
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let head = String::from_utf8_lossy(&head);
    let Some((_, login)) = head.lines().find_map(|line| line.split_once(": Basic ")) else {
        return Ok("connect".to_owned());
    };
    let login = BASE64_STANDARD.decode(login).unwrap();
    Ok(format!("connect {}", String::from_utf8_lossy(&login)))
}

/// The byte with the version has been read.
fn accept_socks(client: &mut TcpStream) -> io::Result<String> {
    let mut tunnel = "socks".to_owned();
    if read_counted(client)?.contains(&SOCKS_PASSWORD_METHOD) {
        client.write_all(&[SOCKS_VERSION, SOCKS_PASSWORD_METHOD])?;
        read(client, 1)?;
        let login = [read_counted(client)?, read_counted(client)?].join(&b':');
        tunnel = format!("socks {}", String::from_utf8_lossy(&login));
        client.write_all(&[1, 0])?;
    } else {
        client.write_all(&[SOCKS_VERSION, 0])?;
    }
    let address_type = read(client, 4)?[3];
    let _address = match address_type {
        1 => read(client, 4)?,
        4 => read(client, 16)?,
        _ => read_counted(client)?,
    };
    let _port = read(client, 2)?;
    // Success, and an IPv4 address and port of zeros.
    client.write_all(&[SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(tunnel)
}
