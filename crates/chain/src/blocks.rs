//! Headers and receipts. Only the fields in use are read, so Base's deposit transactions do no harm.

use alloy_primitives::{Bloom, BloomInput};
use serde::{Deserialize, Serialize};
use serde_json::json;
use settlewatch_core::domain::{BLOCKS_PER_SECOND, Hash, Log, Quantity, Timestamp};
use settlewatch_core::health::Moment;

use super::session::{Answer, Call, parse};
use super::{Fault, Method, Pool, Priority, Session};

/// A stumble costs no more than this many headers, which with their witness fill one batch.
const HEADERS_AT_ONCE: usize = 9;

/// A block that something is tied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    pub number: u64,
    pub hash: Hash,
    pub time: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Header {
    pub anchor: Anchor,
    pub(super) millis: Option<u64>,
    bloom: Option<Bloom>,
}

pub struct Tips {
    pub ancestor: Header,
    pub latest: Header,
    pub tagged: Option<Anchor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawHeader {
    number: Quantity,
    hash: Hash,
    timestamp: Quantity,
    timestamp_ms: Option<Quantity>,
    logs_bloom: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RawReceipt {
    pub block_number: Option<Quantity>,
    pub block_hash: Option<Hash>,
    pub status: Option<Quantity>,
    pub logs: Vec<Log>,
}

impl Anchor {
    pub fn moment(self) -> Moment {
        Moment { block: self.number, time: self.time }
    }
}

impl Header {
    /// False only if the block cannot hold a log with this address or topic.
    pub(super) fn may_hold(&self, item: &[u8]) -> bool {
        self.bloom.is_none_or(|bloom| bloom.contains_input(BloomInput::Raw(item)))
    }

    pub(super) fn has_logs(&self) -> bool {
        self.bloom.is_some_and(|bloom| !bloom.is_zero())
    }

    fn read(answer: Answer) -> Result<Option<Self>, Fault> {
        let Some(raw) = parse::<Option<RawHeader>>(answer)? else { return Ok(None) };
        let time = Timestamp::from_seconds(raw.timestamp.0).filter(|_| raw.hash != Hash::default());
        let time = time.ok_or_else(|| Fault::Unbelievable("a header with no hash or an impossible time".into()))?;
        Ok(Some(Self {
            anchor: Anchor { number: raw.number.0, hash: raw.hash, time },
            millis: raw.timestamp_ms.map(|millis| millis.0),
            bloom: raw.logs_bloom.and_then(|bloom| bloom.parse().ok()),
        }))
    }

    fn read_numbered(answer: Answer, number: u64) -> Result<Self, Fault> {
        match Self::read(answer)? {
            Some(header) if header.anchor.number == number => Ok(header),
            Some(_) => Err(Fault::Unbelievable(format!("another header than that of block {number}"))),
            None => Err(Fault::Behind),
        }
    }
}

pub(super) fn quantity(number: u64) -> String {
    format!("{number:#x}")
}

fn header_call(number: u64) -> Call {
    tagged_header_call(&quantity(number))
}

fn tagged_header_call(tag: &str) -> Call {
    (Method::Header, json!([tag, false]))
}

impl Pool {
    /// These blocks of the witness's branch, from any node.
    pub async fn headers(&self, blocks: &[u64], witness: Anchor) -> Result<Vec<Anchor>, Fault> {
        let headers = self.attempt(Priority::Background, blocks, |session, blocks| {
            Box::pin(async move { session.headers_on(&[witness], blocks).await })
        });
        Ok(headers.await?.into_iter().map(|header| header.anchor).collect())
    }
}

impl Session<'_> {
    pub async fn tagged_header(&self, tag: &str) -> Result<Option<Header>, Fault> {
        Header::read(self.answer(tagged_header_call(tag)).await)
    }

    pub async fn latest(&self) -> Result<Header, Fault> {
        self.tagged_header("latest").await?.ok_or(Fault::Behind)
    }

    /// The newest block, and the one that `tag` names, on the branch that holds `ancestor`.
    pub async fn tips(&self, ancestor: Anchor, tag: Option<&str>) -> Result<Tips, Fault> {
        let tags = ["latest"].into_iter().chain(tag).map(tagged_header_call);
        let (mut witnesses, answers) = self.witnessed(&[ancestor], tags.collect()).await?;
        let mut headers = answers.into_iter().map(Header::read);
        let latest = headers.next().transpose()?.flatten().filter(|latest| latest.anchor.number >= ancestor.number);
        let tagged = match headers.next() {
            Some(Err(Fault::Refused(_) | Fault::Behind)) | None => None,
            Some(header) => header?.map(|header| header.anchor),
        };
        Ok(Tips { ancestor: witnesses.remove(0), latest: latest.ok_or(Fault::Behind)?, tagged })
    }

    pub async fn header(&self, number: u64) -> Result<Header, Fault> {
        self.persist(false, || async { Header::read_numbered(self.answer(header_call(number)).await, number) }).await
    }

    /// Headers from the branch that holds the witnesses.
    pub async fn headers_on(&self, witnesses: &[Anchor], numbers: &[u64]) -> Result<Vec<Header>, Fault> {
        let mut headers = Vec::with_capacity(numbers.len());
        for chunk in numbers.chunks(HEADERS_AT_ONCE) {
            let calls: Vec<Call> = chunk.iter().map(|&number| header_call(number)).collect();
            let (_, answers) = self.witnessed(witnesses, calls).await?;
            for (answer, &number) in answers.into_iter().zip(chunk) {
                headers.push(Header::read_numbered(answer, number)?);
            }
        }
        Ok(headers)
    }

    /// Sends the calls in one batch with the witnesses' headers, which show that the backend that
    /// answered has those blocks and is on their branch.
    pub(super) async fn witnessed(
        &self,
        witnesses: &[Anchor],
        calls: Vec<Call>,
    ) -> Result<(Vec<Header>, Vec<Answer>), Fault> {
        let batch: Vec<Call> = witnesses.iter().map(|witness| header_call(witness.number)).chain(calls).collect();
        let may_be_large = batch.iter().any(|(method, _)| *method == Method::Logs);
        self.persist(may_be_large, || self.witnessed_once(witnesses, &batch)).await
    }

    async fn witnessed_once(&self, witnesses: &[Anchor], batch: &[Call]) -> Result<(Vec<Header>, Vec<Answer>), Fault> {
        let mut answers = self.batch(batch, witnesses.len()).await;
        let rest = answers.split_off(witnesses.len());
        let mut headers = Vec::new();
        for (answer, witness) in answers.into_iter().zip(witnesses) {
            let header = Header::read_numbered(answer, witness.number)?;
            if header.anchor.hash != witness.hash {
                return Err(Fault::OtherBranch);
            }
            headers.push(header);
        }
        Ok((headers, rest))
    }

    /// The newest block before `time`, no later than `top`; block 0 if there is none. Blocks that the
    /// node has pruned count as earlier.
    pub async fn last_block_before(&self, time: Timestamp, top: Anchor) -> Result<u64, Fault> {
        let time = time.whole_second();
        if top.time < time {
            return Ok(top.number);
        }
        let (mut low, mut high) = (0, top.number);
        // At 200 ms a block this first guess lands just before the time; on slower blocks, further back.
        let mut guess = top.number.saturating_sub(BLOCKS_PER_SECOND * (top.time.since(time).as_secs() + 1));
        let mut stride = 8;
        while high - low > 1 {
            let number = guess.clamp(low + 1, high - 1);
            let is_before = match self.header(number).await {
                Ok(header) => header.anchor.time < time,
                Err(Fault::Pruned) => true,
                Err(fault) => return Err(fault),
            };
            if is_before {
                low = number;
            } else {
                high = number;
            }
            let step = stride.min((high - low) / 2);
            guess = if is_before { low + step } else { high - step };
            stride = stride.saturating_mul(16);
        }
        Ok(low)
    }

    /// From a backend on the witness's branch, though the receipt itself may name any block.
    pub(super) async fn receipt(&self, witness: Anchor, hash: Hash) -> Result<Option<RawReceipt>, Fault> {
        let (_, mut answers) = self.witnessed(&[witness], vec![(Method::Receipt, json!([hash]))]).await?;
        parse(answers.remove(0))
    }

    /// Every log of a block, without relying on the node's log index.
    pub(super) async fn logs_from_receipts(&self, witnesses: &[Anchor], block: u64) -> Result<Vec<Log>, Fault> {
        let (_, mut answers) =
            self.witnessed(witnesses, vec![(Method::BlockReceipts, json!([quantity(block)]))]).await?;
        let receipts = parse::<Option<Vec<RawReceipt>>>(answers.remove(0))?.ok_or(Fault::Behind)?;
        Ok(receipts.into_iter().flat_map(|receipt| receipt.logs).collect())
    }
}
