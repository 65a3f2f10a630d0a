//! Every route, field, flag, setting and metric of the last release is still there.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::install::{BINARY, Install};
use crate::support::process::Process;
use crate::support::receiver::Receiver;
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

const OPENAPI: &str = include_str!("../fixtures/interface/openapi.json");
const COMMANDS: &str = include_str!("../fixtures/interface/commands.txt");
const CONFIG: &str = include_str!("../fixtures/interface/config.toml");
const METRICS: &str = include_str!("../fixtures/interface/metrics.txt");

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// What a program can rely on in an OpenAPI document, such as `get /v1/orders 200.data[].status = "paid"`. Schemas'
/// names are left out, since no request or answer shows them.
struct Promises<'d> {
    document: &'d Value,
    found: BTreeSet<String>,
}

impl<'d> Promises<'d> {
    fn of(document: &'d Value) -> BTreeSet<String> {
        let mut promises = Self { document, found: BTreeSet::new() };
        for (path, operations) in entries(&document["paths"]) {
            for (method, operation) in entries(operations) {
                promises.add_operation(&format!("{method} {path}"), operation);
            }
        }
        promises.found
    }

    fn add_operation(&mut self, route: &str, operation: &'d Value) {
        self.found.insert(route.to_owned());
        for parameter in items(&operation["parameters"]) {
            self.add_schema(format!("{route} {} {}", parameter["in"], parameter["name"]), &parameter["schema"]);
        }
        let answers = entries(&operation["responses"]).map(|(status, answer)| (status.as_str(), answer));
        for (part, message) in answers.chain([("body", &operation["requestBody"])]) {
            for (_, content) in entries(&message["content"]) {
                self.add_schema(format!("{route} {part}"), &content["schema"]);
            }
        }
    }

    fn add_schema(&mut self, place: String, schema: &'d Value) {
        if let Some(target) = schema["$ref"].as_str() {
            return self.add_schema(place, self.document.pointer(&target[1..]).unwrap());
        }
        for part in ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|kind| items(&schema[kind])) {
            self.add_schema(place.clone(), part);
        }
        for (name, field) in entries(&schema["properties"]) {
            self.add_schema(format!("{place}.{name}"), field);
        }
        if schema["items"].is_object() {
            self.add_schema(format!("{place}[]"), &schema["items"]);
        }
        let types = items(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
        self.found.extend(types.filter(|&name| name != "null").map(|name| format!("{place}: {name}")));
        self.found.extend(items(&schema["enum"]).map(|value| format!("{place} = {value}")));
        self.found.insert(place);
    }
}

#[test]
fn routes_and_fields() {
    let released = Promises::of(&serde_json::from_str(OPENAPI).unwrap());
    assert!(released.contains(r#"get /v1/orders 200.data[].status = "paid""#));
    let current = Promises::of(&Shop::open().daemon.get("/openapi.json"));
    // The release gave two pairs of schemas one name each, and so described these answers as it never sent them.
    let never_sent = [
        "post /v1/deliveries/{id}/replay 200 = ",
        "post /v1/deliveries/{id}/replay 200: string",
        "post /v1/refunds/check 200.reasons[].who",
        "post /v1/refunds/check 200.reasons[].why",
    ];
    let gone =
        released.difference(&current).filter(|promise| !never_sent.iter().any(|start| promise.starts_with(start)));
    assert_eq!(Vec::from_iter(gone), Vec::<&String>::new());
    assert!(
        current.contains("post /v1/refunds/check 200.reasons[].code")
            && current.contains("post /v1/deliveries/{id}/replay 200.state")
    );
}

#[test]
fn commands_and_flags() {
    let install = Install::offline();
    for line in COMMANDS.lines() {
        let (flags, command): (Vec<_>, Vec<_>) = line.split(' ').partition(|word| word.starts_with('-'));
        let help = Process::spawn(install.command(BINARY).args(&command).arg("--help")).wait().expect_code(0).stdout;
        let options = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let offered = BTreeSet::from_iter(options.flat_map(|line| line.split([' ', ',']).take(3)));
        assert!(flags.iter().all(|flag| offered.contains(flag)), "{line}\n{help}");
    }
}

/// An unknown key is refused, so a file that loads has none.
#[test]
fn settings() {
    let install = Install::offline();
    let lines = CONFIG.lines().map(|line| line.strip_prefix('#').filter(|key| !key.starts_with(' ')).unwrap_or(line));
    install.write("released.toml", &Vec::from_iter(lines).join("\n"));
    let arguments = ["keys", "create", "billing", "--role", "admin", "--config", "released.toml"];
    Process::spawn(install.command(BINARY).args(arguments)).wait().expect_code(0);
}

#[test]
fn metrics_and_labels() {
    // A series with labels appears only once it has been used.
    let receiver = Receiver::start();
    let shop = Shop::open_with(|install| receiver.subscribe(install));
    shop.miss_a_refund();
    eventually("every released metric", || {
        let scraped = shop.daemon.try_get("/metrics").text;
        let is_missing = |line: &&str| {
            let mut words = line.split(' ');
            let name = words.next().unwrap();
            let is_its = |sample: &&str| sample.split(['{', ' ']).next().unwrap().trim_end_matches("_count") == name;
            let sample = scraped.lines().find(is_its);
            sample.is_none_or(|sample| !words.all(|label| sample.contains(&format!("{label}=\""))))
        };
        METRICS.lines().find(is_missing).map_or(Ok(()), |line| Err(format!("{line} is missing")))
    });
}
