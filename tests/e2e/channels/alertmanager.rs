//! A real Alertmanager.

use reqwest::Method;
use tempfile::TempDir;

use super::*;
use crate::support::http;
use crate::support::process::Process;
use crate::support::programs::installed;
use crate::support::records::{ANN, SHOP};

struct Alertmanager {
    address: String,
    _process: Process,
    _folder: TempDir,
}

impl Alertmanager {
    fn start(address: &str) -> Option<Self> {
        let mut command = installed(&["prometheus-alertmanager", "alertmanager"], &["--version"])?;
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("config.yml"), "route: {receiver: nobody}\nreceivers: [{name: nobody}]")
            .unwrap();
        command.args(["--config.file=config.yml", "--storage.path=data", "--cluster.listen-address="]);
        let mut process = Process::spawn(command.current_dir(&folder).arg(format!("--web.listen-address={address}")));
        Some(Self { address: process.address_after("\"Listening on\" address="), _process: process, _folder: folder })
    }

    fn subscribe(&self, install: Install, resend_interval: &str) -> Install {
        let table = format!("url = 'http://{}', resend_interval = '{resend_interval}'", self.address);
        with_channels(install, "alerts.alertmanager", &[table])
    }

    /// Waits until exactly these are firing, each as its name and severity, and returns them.
    #[track_caller]
    fn wait_for_firing(&self, expected: &[[&str; 2]]) -> Vec<Value> {
        eventually(&format!("{expected:?}"), || {
            let request = http::request(Method::GET, &format!("http://{}/api/v2/alerts", self.address));
            let reply = http::try_send(request).map_err(|error| error.to_string())?;
            let alerts = reply.success().as_array().unwrap().clone();
            let names = alerts
                .iter()
                .map(|alert| ["alertname", "severity"].map(|name| alert["labels"][name].as_str().unwrap()));
            if names.eq(expected.iter().copied()) { Ok(alerts) } else { Err(reply.text) }
        })
    }
}

#[test]
fn an_alert_fires_until_it_is_resolved_though_alertmanager_restarts() {
    let Some(first) = Alertmanager::start("127.0.0.1:0") else { return };
    let shop = Shop::open_with(|install| first.subscribe(install, "200ms"));
    let alert = miss_refund(&shop, "r1", 4);
    let fired = first.wait_for_firing(&[["refund_missing", "critical"]]).remove(0);
    assert_eq!((&fired["labels"]["alert_id"], &fired["annotations"]["amount"]), (&json!(alert), &json!("4")));

    wait_for_deliveries(&shop.daemon, "state=delivered", 1);
    let address = first.address.clone();
    drop(first);
    let second = Alertmanager::start(&address).unwrap();
    let repeated = second.wait_for_firing(&[["refund_missing", "critical"]]).remove(0);
    assert!(repeated["endsAt"].as_str() > fired["endsAt"].as_str());

    handle(&shop.daemon, &alert, "resolve");
    second.wait_for_firing(&[]);
    shop.install.run(&["alerts", "test"]).expect_code(0);
    second.wait_for_firing(&[["settlewatch_test", "info"]]);
}

#[test]
fn a_new_severity_replaces_the_old_alert() {
    let Some(alertmanager) = Alertmanager::start("127.0.0.1:0") else { return };
    let shop = Shop::open_with(|install| alertmanager.subscribe(install, "10m"));
    shop.sell("o1");
    shop.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, shop.node.now()));
    shop.node.transfer(SHOP, ANN, 6 * DOLLAR);
    shop.node.pass(HOUR);
    alertmanager.wait_for_firing(&[["refund_short", "warning"]]);
    shop.node.pass(48 * HOUR);
    alertmanager.wait_for_firing(&[["refund_short", "critical"]]);
    shop.node.transfer(SHOP, ANN, 4 * DOLLAR);
    shop.settle();
    alertmanager.wait_for_firing(&[]);
}
