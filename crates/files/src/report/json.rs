//! The JSON report. Printing a million records costs as much as matching them, so it uses every core.

use std::io::{self, Write};
use std::thread;

use serde::Serialize;
use settlewatch_core::domain::Report;

const RECORDS_IN_A_CHUNK: usize = 4_096;

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let Report { as_of, notes, orders, refunds, alerts } = report;
    write!(out, r#"{{"as_of":"{as_of}""#)?;
    write_list("notes", notes, out)?;
    write_list("orders", orders, out)?;
    write_list("refunds", refunds, out)?;
    write_list("alerts", alerts, out)?;
    writeln!(out, "}}")
}

fn write_list<T: Serialize + Sync>(name: &str, items: &[T], out: &mut impl Write) -> io::Result<()> {
    write!(out, r#","{name}":["#)?;
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get());
    thread::scope(|scope| {
        // Each thread takes every nth chunk, and stays one ahead of the writer.
        let lanes: Vec<_> = (0..cores)
            .map(|lane| {
                let (sender, receiver) = std::sync::mpsc::sync_channel(1);
                let mut chunks = items.chunks(RECORDS_IN_A_CHUNK).skip(lane).step_by(cores);
                scope.spawn(move || chunks.all(|chunk| sender.send(serde_json::to_vec(chunk)).is_ok()));
                receiver
            })
            .collect();
        for (index, array) in lanes.iter().cycle().map_while(|lane| lane.recv().ok()).enumerate() {
            let array = array?;
            out.write_all(if index == 0 { b"" } else { b"," })?;
            out.write_all(&array[1..array.len() - 1])?;
        }
        write!(out, "]")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_join_into_the_plain_serialization() {
        for count in [0, 1, RECORDS_IN_A_CHUNK, 5 * RECORDS_IN_A_CHUNK + 1] {
            let notes = (0..count).map(|number| number.to_string()).collect();
            let report = Report {
                as_of: settlewatch_core::testing::at(0),
                notes,
                orders: vec![],
                refunds: vec![],
                alerts: vec![],
            };
            let mut printed = Vec::new();
            write(&report, &mut printed).unwrap();
            assert!(
                String::from_utf8(printed).unwrap() == serde_json::to_string(&report).unwrap() + "\n",
                "{count} notes"
            );
        }
    }
}
