//! A small HTTP/1.1 server with a thread per connection, whose handler controls every byte.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

/// Accepts connections on a free port until it is dropped.
pub struct Listener {
    addr: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Listener {
    /// Listens on loopback, and runs `serve` on a thread of its own for each connection.
    pub fn start(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        Self::start_at(Ipv4Addr::LOCALHOST, serve)
    }

    fn start_at(address: Ipv4Addr, serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let addr = listener.local_addr().unwrap();
        let closed = Arc::new(AtomicBool::new(false));
        let (serve, stop) = (Arc::new(serve), closed.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if stop.load(Ordering::SeqCst) {
                    break;
                }
                let _ = stream.set_nodelay(true);
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        Self { addr, closed }
    }

    /// Serves HTTP on loopback. An error from `handle` closes the connection.
    pub fn http(
        handle: impl Fn(Request, &mut Connection) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::http_at(Ipv4Addr::LOCALHOST, handle)
    }

    /// The same at another address, for a test that has a network namespace of its own.
    pub fn http_at(
        address: Ipv4Addr,
        handle: impl Fn(Request, &mut Connection) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::start_at(address, move |stream| {
            let mut connection = Connection(BufReader::new(stream));
            while let Ok(request) = connection.read() {
                if handle(request, &mut connection).is_err() {
                    break;
                }
            }
        })
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.addr)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.addr);
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub method: String,
    /// As sent, without the query.
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    /// A query parameter, empty if absent.
    pub fn param(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    /// A header by lower-case name, empty if absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line.trim_end().to_owned()),
        }
    }

    fn read(&mut self) -> io::Result<Request> {
        let first = self.line()?;
        let mut words = first.split(' ');
        let (method, target) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = self.line()?.split_once(':') {
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
        }
        let length = headers
            .get("content-length")
            .and_then(|length| length.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut body)?;
        Ok(Request {
            at: Instant::now(),
            method: method.to_owned(),
            path: path.to_owned(),
            query: form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
            headers,
            body,
        })
    }

    /// Sends bytes as they are.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    /// Sends a whole response.
    pub fn respond(
        &mut self,
        status: u16,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> io::Result<()> {
        let mut head = format!(
            "HTTP/1.1 {status} \r\nContent-Type: application/json\r\nContent-Length: {}\r\n",
            body.len()
        );
        head.extend(
            headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        self.send(format!("{head}\r\n").as_bytes())?;
        self.send(body)
    }

    /// Starts a 200 response that [`Self::chunk`] continues.
    pub fn start_stream(&mut self) -> io::Result<()> {
        self.send(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n")
    }

    /// Sends one chunk of a stream. An empty one ends the response.
    pub fn chunk(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.send(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    /// Sends nothing more, until the client hangs up.
    pub fn hang(&mut self) -> io::Result<()> {
        io::copy(&mut self.0, &mut io::sink())?;
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    /// Whether the client has hung up.
    pub fn is_closed(&self) -> bool {
        let stream = self.0.get_ref();
        let peeked = stream
            .set_nonblocking(true)
            .and_then(|()| stream.peek(&mut [0]));
        let _ = stream.set_nonblocking(false);
        match peeked {
            Ok(count) => count == 0,
            Err(error) => error.kind() != io::ErrorKind::WouldBlock,
        }
    }
}
