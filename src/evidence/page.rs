//! A package as one printable page, with no script and nothing to fetch.

use anyhow::Result;
use base64::Engine;
use serde_json::value::{RawValue, to_raw_value};
use settlewatch_core::domain::Network;
use settlewatch_files::report::printable;
use sha2::{Digest, Sha256};

use super::members::Members;
use super::{Evidence, our_word};

const STYLE: &str = include_str!("page.css");

/// Allows the page's own style, and nothing else.
pub fn content_policy() -> String {
    let style = base64::engine::general_purpose::STANDARD.encode(Sha256::digest(STYLE));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
}

pub fn render(evidence: &Evidence) -> Result<String> {
    let title = format!("Evidence for order {}", text(&evidence.order.order.id));
    let network = Network::by_chain_id(evidence.chain_id).map_or("", |network| network.name);
    let clock = evidence.as_of.map_or(String::new(), |time| format!(", read up to {}", time.minute()));
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\"><title>{title}</title><style>{STYLE}</style></head>\n\
         <body><main><h1>{title}</h1><p>Issued on {}, from {network} (chain {}){clock}.</p>\n",
        evidence.issued_at.minute(),
        evidence.chain_id,
    );
    page += &match &evidence.receipt {
        Some(receipt) => {
            let rows: String = receipt.lines().iter().map(|(name, money)| row(name, money)).collect();
            format!("<section class=\"receipt\"><h2>{}</h2><table>{rows}</table></section>\n", receipt.title())
        }
        None => "<p>There is no refund receipt: no refund has arrived, and none has been rejected.</p>\n".to_owned(),
    };
    page += &section("Terms", &[&evidence.order.order])?;
    page += &section("Payment", &[&evidence.order.book])?;
    page += &section("Refunds", &evidence.refunds)?;
    page += &section("Transfers and their blocks", &evidence.transfers)?;
    page += &section("Wallets", &evidence.wallets)?;
    page += &section("Decisions", &evidence.decisions)?;
    page += &section("Write-offs", &evidence.write_offs)?;
    let our_word: String = our_word::ALWAYS.iter().map(|statement| format!("<li>{statement}</li>")).collect();
    Ok(page
        + "<h2>How to check this</h2><p>Ask the issuer for this package as JSON, run <code>settlewatch \
           verify-evidence FILE --rpc-url URL</code> with a node that you trust, and compare what it prints with this \
           page. The chain vouches for the transfers and their blocks. These are only the issuer's word:</p>"
        + &format!("<ul>{our_word}</ul></main></body></html>\n"))
}

/// Made from the JSON, so that the page shows every field that a record has or gains.
fn section<T: serde::Serialize>(heading: &str, records: &[T]) -> Result<String> {
    let body = value(&to_raw_value(records)?)?;
    Ok(format!("<h2>{heading}</h2>{}\n", if body.is_empty() { "<p>None.</p>" } else { &body }))
}

fn row(name: &str, html: &str) -> String {
    format!("<tr><th scope=\"row\">{}</th><td>{html}</td></tr>", text(name))
}

/// Empty for what says nothing.
fn value(json: &RawValue) -> Result<String> {
    let json = json.get();
    Ok(match json.as_bytes().first() {
        Some(b'{') => {
            let mut rows = String::new();
            for (name, member) in serde_json::from_str::<Members<'_>>(json)?.0 {
                // The caller's own JSON is shown as written, so that it cannot pass for fields of ours.
                let html = match (&*name, member.get()) {
                    ("metadata", json) if json != "null" => format!("<pre>{}</pre>", text(json)),
                    ("cancelled" | "awaits_decision", "false") => String::new(),
                    _ => value(member)?,
                };
                rows.extend((!html.is_empty()).then(|| row(&name.replace('_', " "), &html)));
            }
            if rows.is_empty() { rows } else { format!("<table>{rows}</table>") }
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json)?;
            let separator = if json.starts_with("[{") { "" } else { "<br>" };
            items.into_iter().map(value).collect::<Result<Vec<_>>>()?.join(separator)
        }
        Some(b'"') => text(&serde_json::from_str::<String>(json)?),
        Some(b'n') => String::new(),
        Some(b't') => "yes".to_owned(),
        Some(b'f') => "no".to_owned(),
        _ => text(json),
    })
}

/// Users' text, as text: with markup escaped, and marks that would reorder or hide it spelt out.
fn text(text: &str) -> String {
    let lines = text.lines().map(printable);
    let escaped = lines.map(|line| line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    escaped.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_keeps_its_spaces_and_lines_and_loses_its_markup() {
        assert_eq!(super::text("a  b\n\n  <i>&"), "a  b\n\n  &lt;i&gt;&amp;");
    }
}
