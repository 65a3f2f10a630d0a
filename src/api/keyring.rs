//! The keys, kept in memory so that admitting a request reads no database.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use subtle::ConstantTimeEq;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use crate::store::Store;
use crate::store::keys::{KEYS_KEPT_FOR, Key, digest};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Keyring {
    store: Store,
    copy: watch::Sender<Option<Arc<Keys>>>,
    /// One reading serves all who wait for it.
    reading: Arc<Mutex<()>>,
}

struct Keys {
    read_at: Instant,
    by_digest: Vec<(String, Key)>,
}

impl Keys {
    /// Takes as long whichever key it is, and however near a wrong one comes.
    fn find(&self, digest: &str) -> Option<Key> {
        let same = self.by_digest.iter().filter(|(known, _)| known.as_bytes().ct_eq(digest.as_bytes()).into());
        same.fold(None, |_, (_, key)| Some(key.clone()))
    }
}

impl Keyring {
    pub fn new(store: Store) -> Self {
        Self { store, copy: watch::Sender::default(), reading: Arc::default() }
    }

    pub async fn key_of(&self, token: &str) -> Result<Option<Key>> {
        let (digest, asked_at) = (digest(token), Instant::now());
        match self.recent().await?.find(&digest) {
            Some(key) => Ok(Some(key)),
            // It may have been made a moment ago.
            None => Ok(self.read_since(asked_at).await?.find(&digest)),
        }
    }

    /// By the last copy, however old.
    pub fn last_had(&self, token: &str) -> bool {
        self.copy.borrow().as_ref().is_some_and(|keys| keys.find(&digest(token)).is_some())
    }

    async fn recent(&self) -> Result<Arc<Keys>> {
        let copy = self.copy.borrow().clone();
        let Some(keys) = copy.filter(|keys| keys.read_at.elapsed() < KEYS_KEPT_FOR) else {
            return self.read_since(Instant::now() - KEYS_KEPT_FOR).await;
        };
        // Read ahead, so that under load no request waits for it.
        if keys.read_at.elapsed() > KEYS_KEPT_FOR / 2
            && let Ok(turn) = self.reading.clone().try_lock_owned()
        {
            let keyring = self.clone();
            tokio::spawn(async move { (timeout(PATIENCE, keyring.read()).await.is_ok(), drop(turn)) });
        }
        Ok(keys)
    }

    async fn read_since(&self, time: Instant) -> Result<Arc<Keys>> {
        let in_turn = async {
            let _turn = self.reading.lock().await;
            let copy = self.copy.borrow().clone();
            match copy.filter(|keys| keys.read_at >= time) {
                Some(keys) => Ok(keys),
                None => self.read().await,
            }
        };
        timeout(PATIENCE, in_turn).await.context("the keys could not be read in time")?
    }

    async fn read(&self) -> Result<Arc<Keys>> {
        let read_at = Instant::now();
        let keys = Arc::new(Keys { read_at, by_digest: self.store.keys_by_digest().await? });
        self.copy.send_replace(Some(keys.clone()));
        Ok(keys)
    }
}
