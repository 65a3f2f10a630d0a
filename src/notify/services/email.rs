//! Plain-text mail over SMTP.

use std::path::Path;
use std::time::Duration;

use alloy_primitives::hex;
use anyhow::{Result, anyhow, ensure};
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::client::{self, Certificate, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use settlewatch_files::small_file;
use sha2::{Digest, Sha256};

use super::Failure;
use crate::config::destinations::{Email, Tls};
use crate::notify::letter::{Letter, fit};
use crate::notify::notice::Notice;

/// For the whole exchange. Servers may scan a message before they answer.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_CA_FILE_MIB: u64 = 1;
/// Replies that are about our login, which a corrected config cures.
const LOGIN_CODES: [u16; 4] = [530, 534, 535, 538];

pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    email: Email,
}

impl Mailer {
    pub fn new(email: Email) -> Result<Self> {
        let mut parameters = TlsParameters::builder(email.host.clone());
        if let Some(path) = &email.ca_file {
            let authority = read_authority(path).map_err(|cause| anyhow!("ca_file: {}: {cause}", path.display()))?;
            parameters = parameters.add_root_certificate(authority);
        }
        let tls = match email.tls {
            Tls::Start => client::Tls::Required(parameters.build()?),
            Tls::Implicit => client::Tls::Wrapper(parameters.build()?),
            Tls::None => client::Tls::None,
        };
        let mut builder =
            AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&email.host).port(email.port).tls(tls);
        if let Some(login) = &email.login {
            builder = builder.credentials(login.0.clone().into());
        }
        Ok(Self { transport: builder.build(), email })
    }

    pub async fn send(&self, letter: &Letter, notices: &[Notice]) -> Result<(), Failure> {
        let message = self.message(letter, notices).map_err(|error| Failure::passing(error.to_string()))?;
        let sent = tokio::time::timeout(TIMEOUT, self.transport.send(message)).await;
        sent.map_err(|_| Failure::passing("the mail server did not finish in 60 s".into()))?.map(drop).map_err(
            |error| {
                let is_login = error.status().is_some_and(|code| LOGIN_CODES.contains(&code.into()));
                let cause = fit(&format!("SMTP {error}"), 300, |c| if c.is_control() { ' ' } else { c }.into());
                Failure { is_final: error.is_permanent() && !is_login, ..Failure::passing(cause) }
            },
        )
    }

    fn message(&self, letter: &Letter, notices: &[Notice]) -> Result<Message, lettre::error::Error> {
        // By content, so that a mailbox can drop a repeat.
        let digest = notices.iter().fold(Sha256::new(), |digest, notice| digest.chain_update(&notice.body)).finalize();
        let id = format!("<{}@{}>", hex::encode(&digest[..16]), self.email.from.email.domain());
        let builder = Message::builder()
            .from(self.email.from.clone())
            .subject(format!("[settlewatch] {}", letter.title))
            .message_id(Some(id))
            .header(ContentType::TEXT_PLAIN)
            .header(lettre::message::header::MIME_VERSION_1_0)
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()));
        self.email.to.iter().fold(builder, |builder, to| builder.to(to.clone())).body(letter.plain_text())
    }
}

fn read_authority(path: &Path) -> Result<Certificate> {
    let pem = settlewatch_files::decode_text(&small_file::read(path, MAX_CA_FILE_MIB)?).unwrap_or_default();
    ensure!(pem.contains("-----BEGIN CERTIFICATE-----"), "holds no certificate in PEM");
    Ok(Certificate::from_pem(pem.as_bytes())?)
}
