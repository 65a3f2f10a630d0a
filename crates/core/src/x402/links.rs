//! The refund relations in an RFC 8288 `Link` header. Their targets are kept, and never fetched.

use url::Url;

use crate::domain::RefundLinks;

const CONTACT: &str = "https://x402refunds.com/rel/refund-contact";
const REQUEST: &str = "https://x402refunds.com/rel/refund-request";
const MAX_TARGET_BYTES: usize = 2_000;

/// A link that cannot be read is passed over: a seller's slip must not keep a payment off the books.
pub fn refund_links(header: &str, resource: Option<&str>) -> RefundLinks {
    let base = resource.and_then(|resource| Url::parse(resource).ok());
    let mut links = RefundLinks::default();
    for link in split(header, ',') {
        let parts = split(link, ';');
        let Some(target) = parts[0].strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) else { continue };
        let parameter = |wanted: &str| {
            let mut parameters = parts[1..].iter().filter_map(|part| part.split_once('='));
            parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
        };
        // With an anchor, the link is about some other resource.
        let Some(relations) = parameter("rel").filter(|_| parameter("anchor").is_none()) else { continue };
        for relation in relations.trim_matches('"').replace('\\', "").split_ascii_whitespace() {
            for (name, kept) in [(CONTACT, &mut links.contact), (REQUEST, &mut links.request)] {
                if kept.is_none() && relation.eq_ignore_ascii_case(name) {
                    *kept = resolve(target.trim(), base.as_ref());
                }
            }
        }
    }
    links
}

/// Splits at each separator that is outside `<…>` and quotes. There is always one part or more.
fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut closer, mut is_escaped) = (None, false);
    let is_separator = |next: char| {
        match (closer, next) {
            _ if is_escaped => is_escaped = false,
            (Some('"'), '\\') => is_escaped = true,
            (Some(end), _) if next == end => closer = None,
            (Some(_), _) => {}
            (None, '<') => closer = Some('>'),
            (None, '"') => closer = Some('"'),
            (None, _) => return next == separator,
        }
        false
    };
    text.split(is_separator).map(str::trim).collect()
}

fn resolve(target: &str, base: Option<&Url>) -> Option<String> {
    let is_bare_email = target.contains('@') && !target.contains([':', '/']);
    let target = if is_bare_email { &format!("mailto:{target}") } else { target };
    let url = Url::options().base_url(base).parse(target).ok()?;
    let names_a_mailbox = url.path().split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
    let is_usable = (matches!(url.scheme(), "https" | "http") || (url.scheme() == "mailto" && names_a_mailbox))
        && !target.is_empty()
        && !target.contains(char::is_whitespace)
        && url.as_str().len() <= MAX_TARGET_BYTES;
    is_usable.then(|| url.into())
}
