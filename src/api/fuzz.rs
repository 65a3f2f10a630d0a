//! Mutation tests of request bodies. `settlewatch_testkit::fuzz` runs them.

use serde_json::{Value, json};
use settlewatch_core::domain::{BASE, Order, Record, Refund, Settlement, Wallet};
use settlewatch_core::matching::check::CheckRequest;
use settlewatch_core::matching::question::Question;
use settlewatch_core::testing::{address, at, hash};
use settlewatch_core::x402::PaymentReport;
use settlewatch_testkit::fuzz::{assert_storable, run};

use super::body::Body;
use crate::testing::config;

fn post<R: Record>(samples: &[Value], check: impl Fn(&R)) {
    let limits = config("").api.limits;
    run(&Vec::from_iter(samples.iter().map(Value::to_string)), |bytes| {
        let records = Body::new(bytes.to_vec().into(), limits).records::<R>(&BASE);
        records.map(|(records, _)| records.iter().for_each(&check)).is_ok()
    });
}

#[test]
fn records() {
    let order = json!({
        "id": "o1", "payer": address("ann"), "payee": address("shop"), "amount": "19.99", "tax": "1.50",
        "created_at": at(0), "expires_at": at(60), "refund_window": "2d", "metadata": {"cart": [1, {"é": null}]},
    });
    post::<Order>(&[json!([order, order]), order], assert_storable);
    let refund = json!({"id": "r1", "order_id": "o1", "amount": "5", "approved_at": at(0), "tx_hash": hash("tx")});
    post::<Refund>(&[refund], assert_storable);
    let wallet =
        json!({"address": address("ann"), "status": "rotated", "effective_at": at(0), "successor": address("new")});
    post::<Wallet>(&[wallet], assert_storable);
    post::<Settlement>(
        &[json!({"channel": "credit", "amount": "5", "reference": "c1", "accepted_by": "ann"})],
        assert_storable,
    );
}

#[test]
fn questions() {
    let described = json!({"destination": address("ann"), "amount": "5", "since": at(0), "until": at(60)});
    post::<Question>(&[described, json!([{"refund_id": "r1"}])], |_| ());
    post::<CheckRequest>(&[json!({"order_id": "o1", "amount": "5", "reserve": true})], |_| ());
}

#[test]
fn x402_reports() {
    let (ann, shop, end) = (address("ann"), address("shop"), at(60).seconds().to_string());
    let report = |scheme, payload| {
        let terms = json!({
            "scheme": scheme, "network": "eip155:8453", "amount": "5000", "payTo": shop, "maxTimeoutSeconds": 60,
        });
        json!({
            "payment": {"x402Version": 2, "resource": {"url": "https://shop.test/a"}, "accepted": terms, "payload": payload},
            "settlement": {"success": true, "transaction": hash("tx"), "amount": "4000", "payer": ann},
            "response": {"status": 200, "link": "</refunds>; rel=\"refund-request\", <mailto:a@shop.test>; rel=refund-contact"},
            "at": at(0),
        })
    };
    let authorization = json!({"authorization": {
        "from": ann, "to": shop, "value": "5000", "validAfter": "0", "validBefore": end, "nonce": hash("nonce"),
    }});
    let permit = json!({"permit2Authorization": {
        "from": ann, "permitted": {"amount": "5000"}, "nonce": "7", "deadline": end, "witness": {"to": shop},
    }});
    let voucher = json!({
        "type": "voucher", "channelConfig": {"payer": ann, "receiver": shop},
        "voucher": {"channelId": hash("channel"), "maxClaimableAmount": "9000"},
    });
    let mut reports = vec![report("exact", authorization), report("upto", permit), report("batch-settlement", voucher)];
    // As the headers carry it.
    let header = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, reports[0]["payment"].to_string());
    reports.push(json!({"payment": header, "at": at(0)}));
    post::<PaymentReport>(&reports, |report| assert_storable(&report.order));
}
