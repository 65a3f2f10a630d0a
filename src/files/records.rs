//! Files of orders, refunds and wallets.

use std::hash::Hash;
use std::path::Path;

use foldhash::{HashMap, HashMapExt};

use super::columns::{Contents, Layout};
use super::error::{Fault, FileError};
use super::{Reader, Row};
use crate::domain::{FieldError, Order, Record, Refund, Wallet, quote};

const ORDERS: Contents = Contents { plural: "orders", layouts: &[Layout::of::<Order>()] };
const REFUNDS: Contents = Contents { plural: "refunds", layouts: &[Layout::of::<Refund>()] };
const WALLETS: Contents = Contents { plural: "wallets", layouts: &[Layout::of::<Wallet>()] };

impl Reader {
    pub fn orders(&mut self, path: &Path) -> Result<Vec<Order>, FileError> {
        self.records(path, &ORDERS, "id", |order: &Order| &order.id, |order, row| row.check_currency(order.asset))
    }

    /// Each refund must belong to one of `orders`.
    pub fn refunds(&mut self, path: &Path, orders: &[Order]) -> Result<Vec<Refund>, FileError> {
        let assets: HashMap<_, _> = orders.iter().map(|order| (&*order.id, order.asset)).collect();
        let check = |refund: &Refund, row: &Row| match assets.get(&*refund.order_id) {
            Some(asset) => row.check_currency(*asset),
            None => Err(FieldError::new("order_id", format!("{} is not among the orders", quote(&refund.order_id)))),
        };
        self.records(path, &REFUNDS, "id", |refund: &Refund| &refund.id, check)
    }

    pub fn wallets(&mut self, path: &Path) -> Result<Vec<Wallet>, FileError> {
        let check = |wallet: &Wallet, _: &Row| match wallet.lacks_effective_at() {
            true => Err(FieldError::new(
                "effective_at",
                format!("is required for a {} wallet: it decides which refunds arrived in time", wallet.status),
            )),
            false => Ok(()),
        };
        self.records(path, &WALLETS, "address", |wallet: &Wallet| &wallet.address, check)
    }

    /// Each record once, in the file's order.
    fn records<R: Record + PartialEq, K: Eq + Hash + ToString>(
        &mut self,
        path: &Path,
        contents: &Contents,
        key_field: &str,
        key: impl Fn(&R) -> &K,
        check: impl Fn(&R, &Row) -> Result<(), FieldError>,
    ) -> Result<Vec<R>, FileError> {
        let (mut records, mut lines) = (Vec::new(), Vec::new());
        let network = self.network;
        self.each_row(path, contents, |row| {
            let record = R::read(row, network)?;
            check(&record, row)?;
            records.push(record);
            lines.push(row.cells.line);
            Ok(())
        })?;

        let mut firsts = HashMap::with_capacity(records.len());
        let mut is_first = Vec::with_capacity(records.len());
        for (index, record) in records.iter().enumerate() {
            let first = *firsts.entry(key(record)).or_insert(index);
            if first != index && records[first] != *record {
                let key = quote(&key(record).to_string());
                let cause = format!("{key_field}: {key} is also on line {}, with other values", lines[first]);
                return Err(Fault::at(lines[index], cause).of(path));
            }
            is_first.push(first == index);
        }
        let repeats = records.len() - firsts.len();
        if repeats > 0 {
            self.note(path, format!("repeats of the same record, counted once: {repeats}"));
            let mut is_first = is_first.into_iter();
            records.retain(|_| is_first.next().unwrap_or(true));
        }
        Ok(records)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::domain::{Asset, WalletStatus};
    use crate::files::testing::*;

    #[test]
    fn the_examples_read_without_a_note() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/files");
        let mut reader = reader();
        let orders = reader.orders(&folder.join("orders.csv")).unwrap();
        let refunds = reader.refunds(&folder.join("refunds.csv"), &orders).unwrap();
        let wallets = reader.wallets(&folder.join("wallets.csv")).unwrap();
        let files = reader.transfers(&[folder.join("transfers.csv")], &Default::default()).unwrap();
        assert_eq!((orders.len(), refunds.len(), wallets.len(), files.transfers.len()), (6, 3, 3, 10));
        assert_eq!(orders[1].amount.units(), 1_250_000_000);
        assert_eq!(wallets[0].status, WalletStatus::Rotated);
        assert_eq!(reader.into_notes(), [""; 0]);
    }

    #[test]
    fn an_id_stands_for_one_record() {
        let text =
            |amount| format!("id,order_id,amount,approved_at\nr1,o1,5,1794312000\n\nr1,o1,{amount},1794312000\n");
        let (read, notes) = refunds(&text("5.00")).unwrap();
        assert_eq!(read.len(), 1);
        assert_contains(&notes, "counted once: 1");
        assert_contains(&refunds(&text("6")).unwrap_err(), "line 4: id: \"r1\" is also on line 2, with other values");
    }

    #[test]
    fn a_refund_must_fit_its_order() {
        for (row, error) in [
            ("r1,o2,5", "line 2: order_id: \"o2\" is not among the orders"),
            ("r1,o1,€5", "line 2: amount: \"€5\" names another currency than its asset, USDC"),
            ("1.23457E+11,o1,5", "line 2: id: \"1.23457E+11\" may have been rounded"),
        ] {
            assert_contains(
                &refunds(&format!("id,order_id,amount,approved_at\n{row},1794312000\n")).unwrap_err(),
                error,
            );
        }
    }

    #[test]
    fn an_order_takes_its_sign_and_its_metadata() {
        let text = format!("id;payee;amount;asset;created_at;metadata\no1;{SHOP};5,5 €;eurc;1794312000;gift\n");
        let orders = reader().orders(file(&text).path()).unwrap();
        assert_eq!((orders[0].asset, orders[0].amount.units()), (Asset::Eurc, 5_500_000));
        assert_eq!(serde_json::to_string(&orders[0].metadata).unwrap(), "\"gift\"");
    }

    #[test]
    fn a_wallet_needs_its_date_and_one_record() {
        for (rows, error) in [
            (format!("{ANN},rotated\n"), "line 2: effective_at: is required for a rotated wallet"),
            (format!("{ANN},active\n{SHOP},x\n"), "line 3: status: \"x\" is not one of"),
        ] {
            let wallets = reader().wallets(file(&format!("address,status\n{rows}")).path());
            assert_contains(&wallets.unwrap_err().to_string(), error);
        }
        let twice = file(&format!("address,role\n{ANN},ours\n{},other\n", ANN.to_uppercase()));
        assert_contains(&reader().wallets(twice.path()).unwrap_err().to_string(), "is also on line 2");
    }
}
