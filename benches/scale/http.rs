//! HTTP on loopback. The client blocks on one kept connection, so it costs little and its timings are exact.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::response::Response;
use axum::serve::ListenerExt;
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};

use crate::progress::{Progress, time_left};

const BATCH: usize = 10_000;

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

/// Where the daemon listens, and the key that its first start made.
#[derive(Clone)]
pub struct Door {
    pub address: SocketAddr,
    pub key_file: PathBuf,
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
        let key = std::fs::read_to_string(key_file)?.trim().to_owned();
        stream.set_nodelay(true)?;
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

    pub fn patch(&mut self, path: &str, body: &str) -> Result<&[u8]> {
        self.send("PATCH", path, body).with_context(|| format!("PATCH {path}"))
    }

    pub fn post_json<T: DeserializeOwned>(&mut self, path: &str, body: &str) -> Result<T> {
        Ok(serde_json::from_slice(self.post(path, body)?)?)
    }

    /// Posts the records in arrays of the largest size that the API takes.
    pub fn post_all(&mut self, path: &str, records: impl Iterator<Item = String>) -> Result<()> {
        let (mut records, mut progress, mut count) = (records.peekable(), Progress::new(format!("POST {path}")), 0);
        while records.peek().is_some() {
            let batch: Vec<String> = records.by_ref().take(BATCH).collect();
            self.post(path, &format!("[{}]", batch.join(",")))?;
            count += batch.len();
            progress.report(|| format!("{count} records"));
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
        let patience = Some(time_left()?);
        self.stream.get_ref().set_read_timeout(patience)?;
        self.stream.get_ref().set_write_timeout(patience)?;
        self.stream.get_mut().write_all(request.as_bytes())?;

        let mut head = String::with_capacity(512);
        while !head.ends_with("\r\n\r\n") {
            let read = self.stream.read_line(&mut head);
            time_left()?;
            ensure!(read.context("no answer came")? > 0, "the connection was closed");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        self.body.resize(length.context("the answer has no length")?, 0);
        self.stream.read_exact(&mut self.body)?;
        let status = head.lines().next().unwrap_or_default();
        ensure!(status.starts_with("HTTP/1.1 2"), "{status}: {:.500}", String::from_utf8_lossy(&self.body));
        Ok(&self.body)
    }
}
