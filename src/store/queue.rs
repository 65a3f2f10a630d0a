//! What the exception queue reads.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{
    AlertFilter, AlertSort, AlertState, AlertView, Class, Classes, Cursor, Transfer, TransferId,
};

use super::sql::{Json, Query, query};
use super::{Reader, decode};

pub struct AlertQuery {
    pub filter: AlertFilter,
    pub state: Option<AlertState>,
    pub order_id: Option<String>,
    pub refund_id: Option<String>,
    /// By default they come in the order in which they opened.
    pub sort: Option<AlertSort>,
    /// With no `sort`, only its second half counts.
    pub after: Option<Cursor<String, i64>>,
    pub limit: usize,
}

impl AlertQuery {
    fn push_conditions(&self, select: &mut Query) {
        let AlertFilter { kind, severity, owner, counterparty, snoozed, now } = &self.filter;
        // Naming every state lets the index serve a list of all of them too.
        let states = AlertState::ALL.iter().filter(|&&state| self.state.is_none_or(|only| only == state));
        let states: Vec<String> = states.map(|state| format!("'{state}'")).collect();
        select.push(format_args!(" WHERE state IN ({})", states.join(", ")));
        let equal = [
            ("kind", kind.map(|kind| kind.to_string())),
            ("severity", severity.map(|severity| severity.to_string())),
            ("owner", owner.clone()),
            ("counterparty", counterparty.flatten().map(|address| address.to_string())),
            ("order_id", self.order_id.clone()),
            ("refund_id", self.refund_id.clone()),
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
}

impl Reader {
    /// A page of alerts, and where the next starts.
    pub async fn alerts(&mut self, asked: &AlertQuery) -> Result<(Vec<AlertView>, Option<Cursor<String, i64>>)> {
        let rank = asked.sort.map(|sort| if sort == AlertSort::Amount { "amount_rank" } else { "due_rank" });
        let order = rank.map_or("seq".to_owned(), |rank| format!("{rank}, seq"));
        let mut select = query("SELECT seq, record FROM alerts WHERE seq IN (SELECT seq FROM alerts");
        asked.push_conditions(&mut select);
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
        let found = self.rows_among::<AlertView>("SELECT seq, record FROM alerts WHERE id", ids).await?;
        Ok(found.into_iter().map(|(seq, view)| (view.alert.id.clone(), (seq, view))).collect())
    }

    /// The class of each of these transfers that has one. It speaks for the part that no record has.
    pub async fn classes_of<'t>(
        &mut self,
        transfers: impl IntoIterator<Item = &'t Transfer>,
    ) -> Result<HashMap<TransferId, Class>> {
        let transfers = Vec::from_iter(transfers);
        let parties = BTreeSet::from_iter(transfers.iter().flat_map(|transfer| [transfer.from, transfer.to]));
        let ids = transfers.iter().map(|transfer| transfer.id.to_string());
        let subjects = Vec::from_iter(parties.iter().map(ToString::to_string).chain(ids));
        let found = self.rows_among("SELECT seq, record FROM classifications WHERE subject", &subjects).await?;
        let classes = Classes::new(found.into_values());
        Ok(transfers.into_iter().filter_map(|transfer| Some((transfer.id, classes.of(transfer)?))).collect())
    }

    async fn rows_among<T: DeserializeOwned>(&mut self, select: &str, values: &[String]) -> Result<BTreeMap<i64, T>> {
        if values.is_empty() {
            return Ok(BTreeMap::new());
        }
        let rows = query(select).among(values).fetch_all(&mut self.0).await?;
        Ok(rows.into_iter().map(|(seq, Json(record))| (seq, record)).collect())
    }
}
