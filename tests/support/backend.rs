//! A scriptable HTTP/1.1 server. Each connection has a thread, so a handler may simply block.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

pub(super) const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query, as they came.
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub bytes: Vec<u8>,
    pub body: String,
    /// `Null` if the body is not JSON.
    pub json: Value,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }
}

trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

/// Where a handler writes. One that writes nothing drops the connection.
pub struct Responder {
    stream: BufReader<Box<dyn Duplex>>,
    socket: TcpStream,
    headers: String,
    answered: bool,
    streaming: bool,
}

impl Responder {
    pub fn header(&mut self, name: &str, value: &str) -> &mut Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn json(&mut self, status: u16, body: impl ToString) {
        self.send(status, "application/json", body.to_string());
    }

    pub fn status(&mut self, status: u16) {
        self.send(status, "text/plain", "");
    }

    pub fn send(&mut self, status: u16, content_type: &str, body: impl AsRef<[u8]>) {
        let body = body.as_ref();
        let head = self.header("content-length", &body.len().to_string()).head(status, content_type);
        self.write(&[head.as_bytes(), body].concat());
    }

    /// Starts a reply whose body follows in chunks, unless one is under way.
    pub fn begin(&mut self, content_type: &str) -> &mut Self {
        if !std::mem::replace(&mut self.streaming, true) {
            let head = self.header("transfer-encoding", "chunked").head(200, content_type);
            self.write(head.as_bytes());
        }
        self
    }

    pub fn chunk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        if !bytes.is_empty() {
            self.write(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat());
        }
    }

    /// Sends one SSE message, and starts the stream if need be.
    pub fn event(&mut self, data: &str) {
        let frame = format!("event: message\ndata: {}\n\n", data.replace('\n', "\ndata: "));
        self.begin("text/event-stream").chunk(frame);
    }

    pub fn is_streaming(&self) -> bool {
        self.streaming
    }

    /// Drops the connection, wherever the reply has got to.
    pub fn cut(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Says nothing until the other side hangs up, or the server stops.
    pub fn hang(&mut self) {
        while self.is_open() {}
    }

    /// Whether the other side still listens. Takes a moment, so that it can pace a loop.
    pub fn is_open(&mut self) -> bool {
        let _ = self.socket.set_read_timeout(Some(Duration::from_millis(5)));
        let read = self.stream.read(&mut [0; 256]);
        let _ = self.socket.set_read_timeout(None);
        match read {
            Ok(count) => count > 0,
            Err(error) => {
                matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
            }
        }
    }

    fn head(&mut self, status: u16, content_type: &str) -> String {
        self.answered = true;
        format!(
            "HTTP/1.1 {status} Mock\r\ncontent-type: {content_type}\r\n{}\r\n",
            std::mem::take(&mut self.headers)
        )
    }

    fn write(&mut self, bytes: &[u8]) {
        let stream = self.stream.get_mut();
        let _ = stream.write_all(bytes).and_then(|()| stream.flush());
    }
}

type Handler = Arc<dyn Fn(&Request, &mut Responder) + Send + Sync>;

struct Shared {
    handler: Mutex<Handler>,
    requests: Mutex<Vec<Request>>,
    sockets: Mutex<Vec<TcpStream>>,
    stopped: AtomicBool,
    tls: Option<Arc<ServerConfig>>,
}

pub struct Backend {
    /// With no path.
    pub url: String,
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
    /// Bound but not listening: keeps the port from other tests while the server is stopped.
    _reservation: tokio::net::TcpSocket,
}

impl Backend {
    pub fn new(handler: impl Fn(&Request, &mut Responder) + Send + Sync + 'static) -> Self {
        Self::with_tls(None, handler)
    }

    /// Gives every request the same JSON.
    pub fn answering(status: u16, body: impl ToString) -> Self {
        let body = body.to_string();
        Self::new(move |_, out| out.json(status, &body))
    }

    pub fn with_tls(
        tls: Option<Arc<ServerConfig>>,
        handler: impl Fn(&Request, &mut Responder) + Send + Sync + 'static,
    ) -> Self {
        Self::at(ANY_PORT, tls, handler)
    }

    /// Listens at a given loopback address.
    pub fn at(
        address: SocketAddr,
        tls: Option<Arc<ServerConfig>>,
        handler: impl Fn(&Request, &mut Responder) + Send + Sync + 'static,
    ) -> Self {
        let reservation = tokio::net::TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind(address).unwrap();
        let address = reservation.local_addr().unwrap();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let shared = Arc::new(Shared {
            handler: Mutex::new(Arc::new(handler)),
            requests: Mutex::default(),
            sockets: Mutex::default(),
            stopped: AtomicBool::new(true),
            tls,
        });
        let backend = Self { url, address, shared, acceptor: Mutex::default(), _reservation: reservation };
        backend.start();
        backend
    }

    pub fn set(&self, handler: impl Fn(&Request, &mut Responder) + Send + Sync + 'static) {
        *self.shared.handler.lock() = Arc::new(handler);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    pub fn requests_to(&self, path: &str) -> Vec<Request> {
        self.shared.requests.lock().iter().filter(|request| request.path() == path).cloned().collect()
    }

    /// Listens again, on the same port, after `stop`.
    pub fn start(&self) {
        // A process that is being spawned holds a copy of the old listener for a moment.
        let listener = wait_for("the port to be free", || TcpListener::bind(self.address).ok());
        let shared = self.shared.clone();
        shared.stopped.store(false, Ordering::SeqCst);
        *self.acceptor.lock() = Some(std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                if shared.stopped.load(Ordering::SeqCst) {
                    return;
                }
                shared.sockets.lock().push(socket.try_clone().unwrap());
                let shared = shared.clone();
                std::thread::spawn(move || serve(socket, &shared));
            }
        }));
    }

    /// As if the process were killed: open connections end, and new ones are refused.
    pub fn stop(&self) {
        if let Some(acceptor) = self.acceptor.lock().take() {
            self.shared.stopped.store(true, Ordering::SeqCst);
            let _ = TcpStream::connect(self.address);
            let _ = acceptor.join();
        }
        self.cut_connections();
    }

    pub fn cut_connections(&self) {
        for socket in self.shared.sockets.lock().drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.stop();
    }
}

fn serve(socket: TcpStream, shared: &Shared) {
    let _ = socket.set_nodelay(true);
    let (plain, peer) = (socket.try_clone().unwrap(), socket.peer_addr().ok());
    let stream: Box<dyn Duplex> = match &shared.tls {
        Some(config) => Box::new(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), plain)),
        None => Box::new(plain),
    };
    let stream = BufReader::new(stream);
    let mut out = Responder { stream, socket, headers: String::new(), answered: false, streaming: false };
    while let Some(request) = read_request(&mut out.stream) {
        shared.requests.lock().push(request.clone());
        let handler = shared.handler.lock().clone();
        handler(&request, &mut out);
        if std::mem::take(&mut out.streaming) {
            out.write(b"0\r\n\r\n");
        }
        if !std::mem::take(&mut out.answered) {
            break;
        }
    }
    out.cut();
    shared.sockets.lock().retain(|other| other.peer_addr().is_ok_and(|address| Some(address) != peer));
}

fn read_request(stream: &mut impl BufRead) -> Option<Request> {
    let start = read_line(stream)?;
    let mut words = start.split(' ').map(str::to_owned);
    let (method, target) = (words.next()?, words.next()?);
    let mut request = Request {
        method,
        target,
        headers: Vec::new(),
        bytes: Vec::new(),
        body: String::new(),
        json: Value::Null,
    };
    while let Some((name, value)) = read_line(stream)?.split_once(':') {
        request.headers.push((name.to_lowercase(), value.trim().to_owned()));
    }
    if request.header("transfer-encoding") == "chunked" {
        loop {
            let size = usize::from_str_radix(&read_line(stream)?, 16).ok()?;
            request.bytes.extend(read_bytes(stream, size)?);
            read_line(stream)?;
            if size == 0 {
                break;
            }
        }
    } else {
        request.bytes = read_bytes(stream, request.header("content-length").parse().unwrap_or(0))?;
    }
    request.body = String::from_utf8_lossy(&request.bytes).into_owned();
    request.json = parse(&request.body);
    Some(request)
}

fn read_line(stream: &mut impl BufRead) -> Option<String> {
    let mut line = Vec::new();
    (stream.read_until(b'\n', &mut line).ok()? > 0)
        .then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
}

fn read_bytes(stream: &mut impl BufRead, size: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size];
    stream.read_exact(&mut bytes).ok().map(|()| bytes)
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}
