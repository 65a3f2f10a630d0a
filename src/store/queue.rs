//! What the exception queue reads.

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{
    Address, AlertFilter, AlertKind, AlertSort, AlertState, AlertView, Class, Classes, Cursor, Severity, Subject,
    Transfer, TransferId,
};

use super::common::alerts;
use super::facts::jsons;
use super::sql::{Json, Parsed, Query, query};
use super::{Reader, decode};

pub struct AlertQuery {
    pub filter: AlertFilter,
    pub state: Option<AlertState>,
    pub order_id: Option<String>,
    pub refund_id: Option<String>,
    /// Only those of the orders with these `seq`s, and those of no order that have one of these counterparties.
    pub of_customer: Option<(Vec<u64>, Vec<Address>)>,
    /// By default they come in the order in which they opened.
    pub sort: Option<AlertSort>,
    /// With no `sort`, only its second half counts.
    pub after: Option<Cursor<String, i64>>,
    pub limit: usize,
}

fn push_conditions(select: &mut Query, filter: &AlertFilter, state: Option<AlertState>) {
    let AlertFilter { kind, severity, owner, counterparty, snoozed, now } = filter;
    // Naming every state lets the index serve a list of all of them too.
    let states = AlertState::ALL.iter().filter(|&&any| state.is_none_or(|only| only == any));
    let states: Vec<String> = states.map(|state| format!("'{state}'")).collect();
    select.push(format_args!(" WHERE state IN ({})", states.join(", ")));
    let equal = [
        ("kind", kind.map(|kind| kind.to_string())),
        ("severity", severity.map(|severity| severity.to_string())),
        ("owner", owner.clone()),
        ("counterparty", counterparty.flatten().map(|address| address.to_string())),
    ];
    for (column, value) in equal.into_iter().filter_map(|(column, value)| Some((column, value?))) {
        select.push(format_args!(" AND {column} = ")).push_bind(value);
    }
    if *counterparty == Some(None) {
        select.push(" AND counterparty IS NULL");
    }
    if let Some(snoozed) = snoozed {
        select.push(" AND snoozed_until_ms ").push(if *snoozed { "> " } else { "<= " }).push_bind(now.millis());
    }
}

impl Reader {
    pub async fn alert_owners(&mut self) -> Result<Vec<String>> {
        let select =
            query("SELECT DISTINCT owner FROM alerts WHERE state = 'open' AND owner IS NOT NULL ORDER BY owner");
        select.fetch_all(&mut self.0).await
    }

    /// A page of alerts, and where the next starts.
    pub async fn alerts(&mut self, asked: &AlertQuery) -> Result<(Vec<AlertView>, Option<Cursor<String, i64>>)> {
        let rank = asked.sort.map(|sort| if sort == AlertSort::Amount { "amount_rank" } else { "due_rank" });
        let order = rank.map_or("seq".to_owned(), |rank| format!("{rank}, seq"));
        let mut select = query("SELECT seq, record FROM alerts WHERE seq IN (SELECT seq FROM alerts");
        push_conditions(&mut select, &asked.filter, asked.state);
        for (column, id) in [("order_id", &asked.order_id), ("refund_id", &asked.refund_id)] {
            id.as_ref().inspect(|&id| _ = select.push(format_args!(" AND {column} = ")).push_bind(id));
        }
        if let Some((orders, wallets)) = &asked.of_customer {
            select.push(" AND (order_id IN (SELECT id FROM orders WHERE seq");
            select.push_among(Vec::from_iter(orders.iter().map(|seq| seq.cast_signed())));
            select.push(") OR (order_id IS NULL AND counterparty");
            select.push_among(Vec::from_iter(wallets.iter().map(Address::to_string))).push("))");
        }
        if let Some(Cursor(last_rank, last_seq)) = &asked.after {
            select.push(format_args!(" AND ({order}) > ("));
            if rank.is_some() {
                select.push_bind(last_rank.as_str()).push(", ");
            }
            select.push_bind(*last_seq).push(")");
        }
        select.push(format_args!(" ORDER BY {order} LIMIT ")).push_bind(i64::try_from(asked.limit)? + 1);
        select.push(format_args!(") ORDER BY {order}"));
        let rows: Vec<(i64, String)> = select.fetch_all(&mut self.0).await?;

        let views = rows.iter().take(asked.limit).map(|(_, json)| decode(json)).collect::<Result<Vec<AlertView>>>()?;
        let next = views.last().filter(|_| rows.len() > views.len()).map(|last| {
            Cursor(asked.sort.map(|sort| sort.rank(&last.alert)).unwrap_or_default(), rows[views.len() - 1].0)
        });
        Ok((views, next))
    }

    /// Those that exist, by id, each with its place in lists.
    pub async fn alerts_by_id(&mut self, ids: &[String]) -> Result<HashMap<String, (i64, AlertView)>> {
        Ok(self
            .alerts_named(ids)
            .await?
            .into_iter()
            .map(|(_, seq, view)| (view.alert.id.clone(), (seq, view)))
            .collect())
    }

    /// Each with its subject, unless its condition has ended, and with its place in lists.
    pub async fn alerts_named(&mut self, ids: &[String]) -> Result<Vec<(Option<Subject>, i64, AlertView)>> {
        let mut rows: Vec<(Option<Json<_>>, i64, Json<_>)> =
            self.among("SELECT subject, seq, record FROM alerts WHERE id", ids).await?;
        rows.sort_unstable_by_key(|&(_, seq, _)| seq);
        Ok(rows
            .into_iter()
            .map(|(subject, seq, Json(view))| (subject.map(|Json(subject)| subject), seq, view))
            .collect())
    }

    /// Those whose condition holds, oldest first.
    pub async fn alerts_of(&mut self, subjects: &[Subject]) -> Result<Vec<(Subject, i64, AlertView)>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let select = query("SELECT subject, seq, record FROM alerts WHERE subject IS NOT NULL AND subject");
        alerts(self, select.among(jsons(subjects)?)).await
    }

    pub async fn each_open_alert(&mut self, filter: &AlertFilter, mut visit: impl FnMut(i64, AlertView)) -> Result<()> {
        let mut select = query("SELECT seq, record FROM alerts");
        push_conditions(&mut select, filter, Some(AlertState::Open));
        let visit = |(seq, Json(view))| {
            visit(seq, view);
            Ok(())
        };
        select.each(&mut self.0, visit).await
    }

    pub async fn open_alert_counts(&mut self) -> Result<Vec<((AlertKind, Severity), i64)>> {
        let select = query("SELECT kind, severity, COUNT(*) FROM alerts WHERE state = 'open' GROUP BY kind, severity");
        let rows = select.fetch_all(&mut self.0).await?;
        Ok(rows.into_iter().map(|(Parsed(kind), Parsed(severity), count)| ((kind, severity), count)).collect())
    }

    pub async fn has_reorged_alerts(&mut self) -> Result<bool> {
        query(r#"SELECT 1 FROM alerts WHERE subject > '{"reorged"' AND subject < '{"reorged#' LIMIT 1"#)
            .exists(&mut self.0)
            .await
    }

    /// The class of each of these transfers that has one. It speaks for the part that no record has.
    pub async fn classes_of<'t>(
        &mut self,
        transfers: impl IntoIterator<Item = &'t Transfer>,
    ) -> Result<HashMap<TransferId, Class>> {
        let transfers = Vec::from_iter(transfers);
        let classes = Classes::new(self.classifications_of(transfers.iter().copied()).await?.into_values());
        Ok(transfers.into_iter().filter_map(|transfer| Some((transfer.id, classes.of(transfer)?))).collect())
    }
}
