//! HTTP on loopback. The client blocks on one kept connection, so it costs little and its timings are exact.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::response::Response;
use axum::serve::ListenerExt;
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};

const LONGEST_ANSWER: Duration = Duration::from_secs(120);

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// Stops when dropped.
pub struct Server {
    pub address: SocketAddr,
    _runtime: Runtime,
}

impl Server {
    pub fn start(port: u16, answer: impl Fn(Bytes) -> Response + Clone + Send + Sync + 'static) -> Result<Self> {
        let runtime = Builder::new_multi_thread().enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)))?;
        let address = listener.local_addr()?;
        let router = Router::new().fallback(move |body: Bytes| async move { answer(body) });
        runtime.spawn(async { axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), router).await });
        Ok(Self { address, _runtime: runtime })
    }
}

/// Where a server listens and, for the daemon, the key that its first start made.
#[derive(Clone)]
pub struct Door {
    pub address: SocketAddr,
    pub key_file: Option<PathBuf>,
}

pub struct Client {
    address: SocketAddr,
    key: String,
    stream: BufReader<TcpStream>,
    body: Vec<u8>,
}

impl Client {
    pub fn connect(&Door { address, ref key_file }: &Door) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        let key = key_file.as_ref().map(std::fs::read_to_string).transpose()?.unwrap_or_default().trim().to_owned();
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LONGEST_ANSWER))?;
        stream.set_write_timeout(Some(LONGEST_ANSWER))?;
        Ok(Self { address, key, stream: BufReader::new(stream), body: Vec::new() })
    }

    pub fn get(&mut self, path: &str) -> Result<&[u8]> {
        self.send("GET", path, "").with_context(|| format!("GET {path}"))
    }

    pub fn get_json<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        Ok(serde_json::from_slice(self.get(path)?)?)
    }

    pub fn post(&mut self, path: &str, body: &str) -> Result<&[u8]> {
        self.send("POST", path, body).with_context(|| format!("POST {path}"))
    }

    /// Posts the records as one array, if there are any.
    pub fn post_all(&mut self, path: &str, records: impl Iterator<Item = String>) -> Result<()> {
        let records: Vec<String> = records.collect();
        if !records.is_empty() {
            self.post(path, &format!("[{}]", records.join(",")))?;
        }
        Ok(())
    }

    /// Any status but 2xx is an error.
    fn send(&mut self, method: &str, path: &str, body: &str) -> Result<&[u8]> {
        let (host, key, length) = (self.address, &self.key, body.len());
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {host}\r\ncontent-type: application/json\r\n\
             authorization: Bearer {key}\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        self.stream.get_mut().write_all(request.as_bytes())?;

        let mut head = String::with_capacity(512);
        while !head.ends_with("\r\n\r\n") {
            let read = self.stream.read_line(&mut head).context("no answer came")?;
            ensure!(read > 0, "the connection was closed");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        self.body.resize(length.context("the answer has no length")?, 0);
        self.stream.read_exact(&mut self.body)?;
        let status = head.lines().next().unwrap_or_default();
        ensure!(status.starts_with("HTTP/1.1 2"), "{status}: {:.500}", String::from_utf8_lossy(&self.body));
        Ok(&self.body)
    }
}
