//! News in words, with no markup: each service adds its own.

use std::collections::BTreeMap;

use settlewatch_core::domain::{Alert, AlertKind, AlertView, Amount, Asset};
use url::Url;

use super::notice::{Change, News, Notice, TEST_MESSAGE};
use super::summary::{MAX_LISTED, Summary};

pub struct Letter {
    /// Holds no text of a user's.
    pub title: String,
    pub paragraphs: Vec<Paragraph>,
}

pub struct Paragraph {
    pub text: String,
    pub link: Option<Url>,
}

/// Where the console is, if that is known.
#[derive(Clone)]
pub struct Console(pub Option<Url>);

impl Console {
    fn page(&self, path: &str) -> Option<Url> {
        let mut url = self.0.clone()?;
        url.set_fragment(Some(path));
        Some(url)
    }

    pub fn alert(&self, alert: &Alert) -> Option<Url> {
        self.page(&format!("/alerts/{}", alert.id))
    }

    pub fn queue(&self) -> Option<Url> {
        self.page("/queue")
    }
}

impl Letter {
    /// Several notices must all be about alerts.
    pub fn new(notices: &[Notice], console: &Console) -> Self {
        match notices.first().map(|notice| &notice.news) {
            Some(News::Digest(open)) => {
                Self::of_summary(format!("Daily digest: {} open", alerts(open.count)), open, console)
            }
            Some(News::History(history)) => {
                let since = history.since.map(|since| since.minute().to_string()).unwrap_or_default();
                let title = format!("{} from before {since}, not sent one by one", alerts(history.count));
                Self::of_summary(title, history, console)
            }
            Some(News::Test) => Self {
                title: "Test from settlewatch".into(),
                paragraphs: vec![Paragraph { text: TEST_MESSAGE.into(), link: console.queue() }],
            },
            _ => Self::of_changes(notices, console),
        }
    }

    fn of_changes(notices: &[Notice], console: &Console) -> Self {
        // Only the last word on each alert counts.
        let latest: BTreeMap<_, _> =
            notices.iter().filter_map(Notice::alert).map(|(change, view)| (&view.alert.id, (change, view))).collect();
        if let [(change, view)] = *latest.values().copied().collect::<Vec<_>>() {
            let paragraph = Paragraph { text: details(view), link: console.alert(&view.alert) };
            return Self { title: headline(change, &view.alert), paragraphs: vec![paragraph] };
        }
        let mut groups = BTreeMap::<Change, Summary>::new();
        latest.values().for_each(|(change, view)| groups.entry(*change).or_default().add(view));
        let counts: Vec<_> =
            groups.iter().map(|(change, group)| format!("{} {}", alerts(group.count), participle(*change))).collect();
        let totals = (counts.iter().zip(groups.values()))
            .map(|(count, group)| Paragraph { text: format!("{count}:\n{}", totals(group)), link: None });
        let listed = groups.iter().flat_map(|(change, group)| group.most_urgent.iter().map(|view| (*change, view)));
        Self { title: counts.join(", "), paragraphs: totals.chain(list(listed, latest.len(), console)).collect() }
    }

    fn of_summary(title: String, summary: &Summary, console: &Console) -> Self {
        let mut paragraphs = vec![Paragraph { text: totals(summary), link: None }];
        paragraphs.extend(list(summary.most_urgent.iter().map(|view| (Change::Opened, view)), summary.count, console));
        Self { title, paragraphs }
    }

    pub fn plain_text(&self) -> String {
        let paragraphs = self.paragraphs.iter().map(|Paragraph { text, link }| match link {
            Some(link) => format!("{text}\n{link}\n"),
            None => format!("{text}\n"),
        });
        paragraphs.collect::<Vec<_>>().join("\n")
    }
}

fn list<'a>(listed: impl Iterator<Item = (Change, &'a AlertView)>, count: usize, console: &Console) -> Vec<Paragraph> {
    let entry = |(change, view): (Change, &AlertView)| Paragraph {
        text: format!("{}\n{}", headline(change, &view.alert), details(view)),
        link: console.alert(&view.alert),
    };
    let mut paragraphs: Vec<_> = listed.take(MAX_LISTED).map(entry).collect();
    if count > paragraphs.len() {
        let text = format!("And {} more, which the console lists.", count - paragraphs.len());
        paragraphs.push(Paragraph { text, link: console.queue() });
    }
    paragraphs
}

fn alerts(count: usize) -> String {
    format!("{count} alert{}", if count == 1 { "" } else { "s" })
}

fn participle(change: Change) -> &'static str {
    match change {
        Change::Escalated => "still unacknowledged",
        Change::Opened => "opened",
        Change::Updated => "changed in severity",
        Change::Acknowledged => "acknowledged",
        Change::Resolved | Change::Replaced => "resolved",
    }
}

/// Such as `Critical: refund missing, 10.00 USDC`.
pub fn headline(change: Change, alert: &Alert) -> String {
    let mut lead = match change {
        Change::Opened => alert.severity.to_string(),
        Change::Updated => format!("now {}", alert.severity),
        other => participle(other).to_owned(),
    };
    lead[..1].make_ascii_uppercase();
    format!("{lead}: {}", what(alert.kind, alert.amount.unwrap_or_default(), alert.asset))
}

fn what(kind: AlertKind, amount: Amount, asset: Option<Asset>) -> String {
    let kind = kind.name().replace('_', " ");
    match asset {
        _ if amount.is_zero() => kind,
        Some(asset) => format!("{kind}, {} {asset}", amount.grouped()),
        None => format!("{kind}, {} in several tokens", amount.grouped()),
    }
}

fn totals(summary: &Summary) -> String {
    let lines = (summary.totals.iter())
        .map(|total| format!("• {} {}: {}", total.count, total.severity, what(total.kind, total.amount, total.asset)));
    lines.collect::<Vec<_>>().join("\n")
}

fn details(view: &AlertView) -> String {
    let mut lines = vec![view.alert.message.clone()];
    lines.extend(view.owner.iter().map(|owner| format!("Owner: {owner}.")));
    for (verb, handling) in [("Acknowledged", &view.acknowledged), ("Resolved", &view.resolved)] {
        lines.extend(handling.iter().map(|handling| match (&handling.who, &handling.why) {
            (Some(who), Some(why)) => format!("{verb} by {who}: {why}"),
            (Some(who), None) => format!("{verb} by {who}."),
            (None, _) => format!("{verb}: this no longer holds."),
        }));
    }
    lines.extend(view.alert.tx_hash.map(|hash| format!("Transaction {hash}")));
    lines.push(format!("Alert {}, opened {}", view.alert.id, view.opened_at.minute()));
    // A line break in an id or a note must not pass for a line of ours.
    lines.iter().map(|line| line.replace(char::is_control, " ")).collect::<Vec<_>>().join("\n")
}

/// The text in at most `limit` bytes, each character spelt by `spell`. Services count characters in different ways,
/// and none counts more than the bytes.
pub fn fit(text: &str, limit: usize, spell: impl Fn(char) -> String) -> String {
    let mut fitted = String::new();
    for piece in text.chars().map(spell) {
        if fitted.len() + piece.len() + '…'.len_utf8() > limit {
            fitted.push('…');
            break;
        }
        fitted += &piece;
    }
    fitted
}

#[cfg(test)]
pub(super) mod tests {
    use settlewatch_core::domain::{Severity, Subject};
    use settlewatch_core::testing::{at, tokens};

    use super::*;
    use crate::notify::notice::body;

    pub fn view(refund_id: &str, amount: u64) -> AlertView {
        let (subject, message) = (Subject::Refund(refund_id.into()), format!("Refund {refund_id} is late."));
        let alert = Alert::new(&subject, AlertKind::RefundMissing, Severity::Critical, message);
        let mut json = serde_json::json!(Alert { amount: Some(tokens(amount)), asset: Some(Asset::Usdc), ..alert });
        (json["state"], json["opened_at"]) = ("open".into(), at(0).to_string().into());
        serde_json::from_str(&json.to_string()).unwrap()
    }

    pub fn notice(change: Change, view: &AlertView) -> Notice {
        Notice::read(body(change.name(), at(0), view)).unwrap()
    }

    #[test]
    fn a_storm_gives_exact_totals_the_largest_ten_and_the_last_word_on_each() {
        let mut notices: Vec<_> = (1..=100).map(|n| notice(Change::Opened, &view(&format!("r{n}"), n))).collect();
        notices.push(notice(Change::Resolved, &view("r100", 100)));
        let letter = Letter::new(&notices, &Console(None));
        assert_eq!(letter.title, "99 alerts opened, 1 alert resolved");
        let text = letter.plain_text();
        assert!(text.starts_with("99 alerts opened:\n• 99 critical: refund missing, 4,950.00 USDC\n"), "{text}");
        assert!(text.contains("r99 is") && text.contains("r90 is") && !text.contains("r89 is"), "{text}");
        assert!(text.ends_with("And 90 more, which the console lists.\n"), "{text}");
    }
}
