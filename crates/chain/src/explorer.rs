//! An Etherscan-style API, such as Blockscout's, behind the same interface as a node, so that it is paced alike.

use alloy_json_rpc::{RequestPacket, Response, ResponsePacket, ResponsePayload, SerializedRequest};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::Fault;
use super::transport::{MAX_ANSWER_BYTES, Reply, Transport};

pub struct Explorer {
    pub client: reqwest::Client,
    pub url: Url,
}

impl Transport for Explorer {
    fn send(&self, packet: RequestPacket) -> BoxFuture<'_, Result<ResponsePacket, Fault>> {
        Box::pin(async move {
            let request = &packet.requests()[0];
            read(request, Reply::to(self.client.get(url_for(&self.url, request)), MAX_ANSWER_BYTES).await?)
        })
    }
}

/// The request's parameters are pairs for the query. They replace any that were pasted along with the URL.
pub fn url_for(base: &Url, request: &SerializedRequest) -> Url {
    let pairs: Vec<(String, String)> =
        request.params().and_then(|params| serde_json::from_str(params.get()).ok()).unwrap_or_default();
    let kept = base.query_pairs().filter(|(name, _)| pairs.iter().all(|(ours, _)| ours != name));
    let mut url = base.clone();
    url.query_pairs_mut().clear().extend_pairs(kept).extend_pairs(&pairs);
    url
}

/// An error comes with HTTP 200, `status` "0" and its cause in `result` or `message`. So does an empty list.
pub fn read(request: &SerializedRequest, reply: Reply) -> Result<ResponsePacket, Fault> {
    #[derive(Deserialize)]
    struct Envelope {
        status: String,
        message: String,
        result: Option<Box<RawValue>>,
    }
    reply.check_status()?;
    let Envelope { status, message, result } =
        serde_json::from_slice(&reply.body).map_err(|_| reply.unreadable("an Etherscan-style answer"))?;
    let is_answer = status == "1" || message.starts_with("No ");
    match result {
        Some(rows) if is_answer && rows.get().starts_with('[') => {
            Ok(ResponsePacket::Single(Response { id: request.id().clone(), payload: ResponsePayload::Success(rows) }))
        }
        result => {
            let cause = result.and_then(|cause| serde_json::from_str::<String>(cause.get()).ok());
            Err(Fault::from_error(0, &cause.unwrap_or(message)))
        }
    }
}

#[cfg(test)]
mod tests {
    use alloy_json_rpc::{Id, Request};
    use reqwest::StatusCode;

    use super::*;

    fn request() -> SerializedRequest {
        Request::new("tokentx", Id::Number(1), [["module", "account"], ["page", "1"]]).serialize().unwrap()
    }

    fn outcome(status: u16, body: &str) -> Result<String, Fault> {
        let reply = Reply { status: StatusCode::from_u16(status).unwrap(), retry_after: None, body: body.into() };
        read(&request(), reply).map(|packet| packet.responses()[0].payload.as_success().unwrap().get().to_owned())
    }

    #[test]
    fn the_key_stays_and_a_pasted_query_gives_way() {
        let base = "http://127.0.0.1/v2/api?module=stats&apikey=k%261".parse().unwrap();
        assert_eq!(url_for(&base, &request()).query(), Some("apikey=k%261&module=account&page=1"));
    }

    #[test]
    fn an_empty_list_is_told_from_an_error() {
        for message in ["No transactions found", "No token transfers found"] {
            assert_eq!(
                outcome(200, &format!(r#"{{"status":"0","message":"{message}","result":[]}}"#)),
                Ok("[]".into())
            );
        }
        let failure = |cause: &str| outcome(200, &format!(r#"{{"status":"0","message":"NOTOK","result":"{cause}"}}"#));
        assert_eq!(failure("Max rate limit reached"), Err(Fault::RateLimited { retry_after: None }));
        assert_eq!(failure("Invalid API Key"), Err(Fault::Refused("Invalid API Key".into())));
        let timeout = r#"{"status":"0","message":"Query timeout","result":[]}"#;
        assert_eq!(outcome(200, timeout), Err(Fault::Refused("Query timeout".into())));
        assert!(matches!(outcome(402, r#"{"error":"Proceed with payment"}"#), Err(Fault::Spent(_))));
    }
}
