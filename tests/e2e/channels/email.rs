//! Mail to aiosmtpd, over TLS with a certificate made for the test.

use std::net::{TcpListener, TcpStream};

use tempfile::TempDir;

use super::*;
use crate::support::process::Process;
use crate::support::programs::{assert_passes, installed};

struct MailServer {
    port: u16,
    _process: Process,
    folder: TempDir,
}

impl MailServer {
    /// `mode` is `tls` for STARTTLS, which it then requires, `smtps` for implicit TLS, or `None`.
    fn start(mode: Option<&str>) -> Option<Self> {
        let mut python = installed(&["python3", "/usr/bin/python3"], &["-m", "aiosmtpd", "--version"])?;
        let folder = TempDir::new().unwrap();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=mail \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem";
        assert_passes(installed(&["openssl"], &["version"])?.current_dir(&folder).args(request.split_whitespace()));

        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        python.current_dir(&folder).args(["-m", "aiosmtpd", "--nosetuid", "--listen", &address.to_string()]);
        if let Some(mode) = mode {
            python.args([format!("--{mode}cert=cert.pem"), format!("--{mode}key=key.pem")]);
        }
        let process = Process::spawn(python.args(["--class", "aiosmtpd.handlers.Mailbox", "mail"]));
        eventually("the mail server", || TcpStream::connect(address).map_err(|_| process.output()));
        Some(Self { port: address.port(), _process: process, folder })
    }

    fn table(&self, more: &str) -> String {
        let people = "from = 'Books <alerts@shop.test>', to = ['dana@shop.test', 'lee@shop.test']";
        format!("host = '127.0.0.1', port = {}, {people} {more}", self.port)
    }

    fn trusted(&self, more: &str) -> String {
        self.table(&format!(", ca_file = {} {more}", json!(self.folder.path().join("cert.pem"))))
    }

    /// Waits for so many, and returns all, with soft line breaks undone.
    #[track_caller]
    fn mails(&self, count: usize) -> Vec<String> {
        at_least(count, || {
            let files = self.folder.path().join("mail/new").read_dir().into_iter().flatten();
            files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap().replace("=\n", "")).collect()
        })
    }
}

#[test]
fn an_alert_and_its_resolution_arrive_over_starttls() {
    let Some(server) = MailServer::start(Some("tls")) else { return };
    let shop = Shop::open_with(|install| with_channels(install, "alerts.email", &[server.trusted("")]));
    let alert = miss_refund(&shop, "r1", 4);
    let mail = server.mails(1).remove(0);
    for expected in [
        "Subject: [settlewatch] Critical: refund missing, 4.00 USDC\n",
        "X-RcptTo: dana@shop.test, lee@shop.test\n",
        &format!("http://127.0.0.1:1/#/alerts/{alert}"),
    ] {
        assert!(mail.contains(expected), "{mail}");
    }

    shop.daemon
        .post(&format!("/v1/alerts/{alert}/resolve"), &json!({"who": "dana", "why": "paid\n.\nBcc: x@shop.test"}));
    let mails = server.mails(2);
    let resolution = mails.iter().find(|mail| mail.contains("] Resolved: refund missing")).unwrap();
    assert!(resolution.contains("Resolved by dana: paid . Bcc: x@shop.test"), "{resolution}");
}

#[test]
fn mail_goes_by_implicit_tls_too_and_never_to_an_unproven_server_or_in_the_clear_unasked() {
    let (Some(secure), Some(plain)) = (MailServer::start(Some("smtps")), MailServer::start(None)) else { return };
    let test = |table: String, code| {
        let install = with_channels(Install::offline(), "alerts.email", &[table]);
        install.run(&["alerts", "test"]).expect_code(code).stdout
    };
    assert!(test(secure.table(", tls = 'implicit'"), 1).contains("certificate"));
    assert!(test(plain.trusted(""), 1).contains("STARTTLS"));
    assert!(test(secure.table(", ca_file = 'config.toml'"), 1).contains("config.toml: holds no certificate"));
    assert!(secure.mails(0).is_empty() && plain.mails(0).is_empty());

    test(secure.trusted(", tls = 'implicit'"), 0);
    test(plain.table(", tls = 'none'"), 0);
    assert_eq!((secure.mails(1).len(), plain.mails(1).len()), (1, 1));
}

#[test]
fn mail_waits_while_the_login_is_refused() {
    // This server knows no user.
    let Some(server) = MailServer::start(Some("tls")) else { return };
    let table = server.trusted(", username = 'books', password = 'hunter2'");
    let shop = Shop::open_with(|install| with_channels(install, "alerts.email", &[table]));
    miss_refund(&shop, "r1", 4);
    let list =
        shop.daemon.wait_until("/v1/deliveries", "a retry", |list| list["data"][0]["attempts"].as_u64() >= Some(2));
    assert!(list["data"][0]["error"].as_str().unwrap().contains("535"), "{list}");
    assert!(!shop.daemon.process.output().contains("hunter2"));

    drop(shop.daemon);
    let install = with_channels(shop.install, "alerts.email", &[server.trusted("")]);
    let _daemon = install.start();
    assert!(server.mails(1)[0].contains("Critical: refund missing"));
}
