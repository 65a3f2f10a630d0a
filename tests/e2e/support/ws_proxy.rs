//! A TCP proxy that breaks WebSockets in the ways that providers do.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::runtime::Server;

const ERROR_WITHOUT_ID: &str = r#"{"jsonrpc":"2.0","error":{"code":-32603,"message":"Internal error"}}"#;

#[derive(Clone, Copy, Default)]
pub enum Fault {
    #[default]
    None,
    /// Calls are answered, but no notification arrives.
    SilentSubscription,
    /// An error frame with no `id` arrives in place of each notification.
    ErrorWithoutId,
    /// The socket stays open, and nothing at all comes back.
    Mute,
    /// Open sockets are cut, and new ones closed at once.
    Down,
}

pub struct WsProxy {
    server: Server,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    fault: Mutex<Fault>,
    cut: Notify,
    notifications: AtomicUsize,
    faults_dealt: AtomicUsize,
}

impl WsProxy {
    pub fn to(upstream: &str) -> Self {
        let state = Arc::<State>::default();
        let (shared, upstream) = (state.clone(), upstream.to_owned());
        let server = Server::spawn(|listener| async move {
            loop {
                tokio::spawn(shared.clone().relay(listener.accept().await?.0, upstream.clone()));
            }
        });
        Self { server, state }
    }

    pub fn url(&self) -> String {
        format!("ws://{}", self.server.address)
    }

    pub fn set(&self, fault: Fault) {
        *self.state.fault.lock().unwrap() = fault;
        if let Fault::Down = fault {
            self.state.cut.notify_waiters();
        }
    }

    /// How many notifications have been passed on intact.
    pub fn notifications(&self) -> usize {
        self.state.notifications.load(Ordering::SeqCst)
    }

    /// How many frames have been withheld or replaced, and connections turned away.
    pub fn faults_dealt(&self) -> usize {
        self.state.faults_dealt.load(Ordering::SeqCst)
    }
}

impl State {
    async fn relay(self: Arc<Self>, client: TcpStream, upstream: String) -> io::Result<()> {
        let cut = self.cut.notified();
        if matches!(*self.fault.lock().unwrap(), Fault::Down) {
            self.faults_dealt.fetch_add(1, Ordering::SeqCst);
            return Ok(());
        }
        let node = TcpStream::connect(upstream).await?;
        client.set_nodelay(true)?;
        node.set_nodelay(true)?;
        let ((mut from_client, mut to_client), (from_node, mut to_node)) = (client.into_split(), node.into_split());
        let answers = async {
            let mut from_node = BufReader::new(from_node);
            let mut handshake = Vec::new();
            while !handshake.ends_with(b"\r\n\r\n") && from_node.read_until(b'\n', &mut handshake).await? > 0 {}
            to_client.write_all(&handshake).await?;
            loop {
                to_client.write_all(&self.tamper(read_frame(&mut from_node).await?)).await?;
            }
        };
        tokio::select! {
            ended = answers => ended,
            ended = tokio::io::copy(&mut from_client, &mut to_node) => ended.map(drop),
            () = cut => Ok(()),
        }
    }

    fn tamper(&self, frame: Vec<u8>) -> Vec<u8> {
        let is_notification = String::from_utf8_lossy(&frame).contains("eth_subscription");
        let replacement = match (*self.fault.lock().unwrap(), is_notification) {
            (Fault::Mute, _) | (Fault::SilentSubscription, true) => Vec::new(),
            // A final text frame, short enough for a one-byte length.
            (Fault::ErrorWithoutId, true) => {
                [&[0x81, ERROR_WITHOUT_ID.len() as u8], ERROR_WITHOUT_ID.as_bytes()].concat()
            }
            _ => {
                self.notifications.fetch_add(usize::from(is_notification), Ordering::SeqCst);
                return frame;
            }
        };
        self.faults_dealt.fetch_add(1, Ordering::SeqCst);
        replacement
    }
}

/// Reads one frame with its header. A server's frames have no mask (RFC 6455, section 5.2).
async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut frame = stream.read_u16().await?.to_be_bytes().to_vec();
    let length = match frame[1] {
        126 => stream.read_u16().await.inspect(|length| frame.extend(length.to_be_bytes()))?.into(),
        127 => stream.read_u64().await.inspect(|length| frame.extend(length.to_be_bytes()))?,
        short => short.into(),
    };
    stream.take(length).read_to_end(&mut frame).await?;
    Ok(frame)
}
