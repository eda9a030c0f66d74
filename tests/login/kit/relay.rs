//! A TCP relay on loopback, whose connections a test can cut.

use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

#[derive(Default)]
struct Shared {
    is_down: AtomicBool,
    is_dropped: AtomicBool,
    sockets: Mutex<Vec<TcpStream>>,
}

pub struct Relay {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

impl Relay {
    pub fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = relay.shared.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.is_dropped.load(SeqCst)) {
                let mut sockets = shared.sockets.lock();
                if !shared.is_down.load(SeqCst)
                    && let Ok(server) = TcpStream::connect(target)
                {
                    copy(&client, &server);
                    copy(&server, &client);
                    sockets.extend([client, server]);
                }
            }
        });
        relay
    }

    /// While it is down, open connections are cut, and new ones are closed at once.
    pub fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, SeqCst);
        for socket in self.shared.sockets.lock().drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

fn copy(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, SeqCst);
        self.set_down(true);
        let _ = TcpStream::connect(self.address);
    }
}
