//! The OpenAPI document, made from the handlers' own types.

use serde_json::{Value, json};
use utoipa::OpenApi;

use super::access::role_needed;
use super::lists::{DEFAULT_LIMIT, MAX_LIMIT};
use super::submission::takes_submission;
use super::{
    Problem, accounting, alerts, cases, corrections, customers, deliveries, events, links, matches, nodes, overview,
    payouts, queue, records, rulings, sending, service, sessions, sweeps, transfers, wallets, x402,
};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "settlewatch",
        description = "Every list of statuses, rules and kinds may grow, and so may every object. `x-role` is the least role that a route needs."
    ),
    paths(
        records::post_orders,
        records::list_orders,
        records::get_order,
        corrections::patch_order,
        records::post_refunds,
        records::list_refunds,
        records::get_refund,
        corrections::patch_refund,
        matches::ask,
        transfers::decide,
        transfers::list_decisions,
        transfers::list,
        transfers::get,
        alerts::list,
        alerts::get,
        alerts::acknowledge,
        alerts::resolve,
        alerts::reopen,
        events::list,
        service::status,
        nodes::get_nodes,
        service::metrics,
        service::health,
        service::readiness,
    ),
    components(schemas(settlewatch_core::domain::Origin, Problem, crate::engine::effect::Effect))
)]
struct Api;

const TEXT_FORMS: [(&str, &str, &str); 4] = [
    ("Address", "pattern", "^0x[0-9a-fA-F]{40}$"),
    ("Hash", "pattern", "^0x[0-9a-fA-F]{64}$"),
    ("Amount", "pattern", r"^[0-9]+(\.[0-9]+)?$"),
    ("Timestamp", "format", "date-time"),
];

/// Adds what all routes, all lists and all record posts share.
pub fn document(max_batch: usize) -> Value {
    let parts = [
        wallets::Api::openapi(),
        customers::Api::openapi(),
        rulings::Api::openapi(),
        x402::Api::openapi(),
        cases::Api::openapi(),
        sending::Api::openapi(),
        payouts::Api::openapi(),
        links::Api::openapi(),
        sweeps::Api::openapi(),
        queue::Api::openapi(),
        deliveries::Api::openapi(),
        accounting::Api::openapi(),
        overview::Api::openapi(),
        sessions::Api::openapi(),
    ];
    let mut document = json!(parts.into_iter().fold(Api::openapi(), |whole, part| whole.merge_from(part)));
    document["components"]["securitySchemes"] = json!({"key": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"key": []}, {}]);
    let problem = json!({"description": "An error", "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}});

    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
                if response["description"].is_null() {
                    response["description"] = json!(if status == "201" { "Stored" } else { "Success" });
                }
            }
            operation["responses"]["default"] = problem.clone();
            operation.as_object_mut().map(|fields| fields.remove("tags"));
            if operation["security"].is_null() && path != "/v1/session" {
                let method = method.to_uppercase().parse().unwrap_or_default();
                operation["x-role"] = json!(role_needed(&method, path));
            }
            if operation["operationId"].as_str().is_some_and(|id| id.starts_with("list_")) {
                add_paging(operation);
            }
            allow_blanks(operation);
            if method == "post" && ["/v1/orders", "/v1/refunds", "/v1/wallets"].contains(&path.as_str()) {
                allow_arrays(operation, max_batch);
            }
            if method == "post" && path == "/v1/refunds/check" {
                allow_arrays(operation, max_batch.min(crate::checks::arrays::MAX_CHECKS));
            }
            if takes_submission(&method.to_uppercase().parse().unwrap_or_default(), path) {
                add_preview(operation);
            }
        }
    }
    for (name, keyword, value) in TEXT_FORMS {
        document["components"]["schemas"][name][keyword] = json!(value);
    }
    unwrap_metadata(&mut document);
    document
}

/// A blank parameter counts as none, and an optional body is left out rather than null.
fn allow_blanks(operation: &mut Value) {
    for parameter in operation.get_mut("parameters").and_then(Value::as_array_mut).into_iter().flatten() {
        if parameter["in"] == "query" && parameter["required"] != true {
            parameter["allowEmptyValue"] = json!(true);
        }
    }
    if let Some(body) = operation.pointer_mut("/requestBody/content/application~1json/schema")
        && let Some([one, other]) = body["oneOf"].as_array().map(Vec::as_slice)
        && let Some(object) = [(one, other), (other, one)].iter().find(|(_, null)| null["type"] == "null")
    {
        *body = object.0.clone();
    }
}

/// Metadata is any JSON, so "exactly one of metadata and null" would refuse a null.
fn unwrap_metadata(schema: &mut Value) {
    let is_metadata = |choice: &&Value| choice["$ref"] == "#/components/schemas/Metadata";
    if let Some(metadata) = schema["oneOf"].as_array().and_then(|choices| choices.iter().find(is_metadata)) {
        *schema = metadata.clone();
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(unwrap_metadata),
        Value::Array(items) => items.iter_mut().for_each(unwrap_metadata),
        _ => {}
    }
}

fn add_paging(operation: &mut Value) {
    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    parameters.push(json!({"name": "limit", "in": "query", "schema": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT}}));
    parameters.push(json!({"name": "cursor", "in": "query", "description": "The `next` of the page before", "schema": {"type": "string"}}));
    operation["parameters"] = parameters.into();
}

fn add_preview(operation: &mut Value) {
    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    parameters.push(json!({"name": "preview", "in": "query", "allowEmptyValue": true, "description": "Change nothing, and answer 200 with an `Effect`", "schema": {"type": "boolean"}}));
    parameters.push(json!({"name": "If-Match", "in": "header", "description": "The `ETag` of what it acts on. The answer is 412 if that has changed", "schema": {"type": "string"}}));
    operation["parameters"] = parameters.into();
    let (effect, ok) = (json!({"$ref": "#/components/schemas/Effect"}), &mut operation["responses"]["200"]);
    match ok.pointer_mut("/content/application~1json/schema") {
        Some(view) => *view = json!({"anyOf": [view.clone(), effect]}),
        None => *ok = json!({"description": "A preview", "content": {"application/json": {"schema": effect}}}),
    }
}

fn allow_arrays(operation: &mut Value, max_batch: usize) {
    let array = |items: &Value| json!({"type": "array", "items": items, "maxItems": max_batch});
    let body = &mut operation["requestBody"]["content"]["application/json"]["schema"];
    *body = json!({"oneOf": [body.clone(), array(body)]});
    for response in operation["responses"].as_object_mut().into_iter().flat_map(|responses| responses.values_mut()) {
        if let Some(view) = response.pointer_mut("/content/application~1json/schema") {
            *view = json!({"oneOf": [view.clone(), {"type": "object", "required": ["data"], "properties": {"data": array(view)}}]});
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_response_is_described_and_every_reference_resolves() {
        let document = super::document(1);
        let operations =
            document["paths"].as_object().unwrap().values().flat_map(|item| item.as_object().unwrap().values());
        for response in operations.flat_map(|operation| operation["responses"].as_object().unwrap().values()) {
            assert!(response["description"].is_string(), "{response}");
        }
        for rest in document.to_string().split("\"$ref\":\"#").skip(1) {
            let pointer = rest.split('"').next().unwrap();
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }
}
