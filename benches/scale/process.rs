//! A process's memory and processor time, as Linux tells them.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::progress::time_left;

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

struct Stat {
    parent: u32,
    own: Duration,
    of_ended_children: Duration,
}

fn stat(pid: u32) -> Option<Stat> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // proc(5) numbers the fields from 1, and the second is a name in brackets that may hold spaces.
    let field = |number: usize| text.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse::<u32>().ok();
    let time = |user, system| Some(TICK * (field(user)? + field(system)?));
    Some(Stat { parent: field(4)?, own: time(14, 15)?, of_ended_children: time(16, 17)? })
}

/// Of the process and its children, whether they still run or have ended.
pub fn processor_time(pid: u32) -> Result<Duration> {
    let all = fs::read_dir("/proc")?.flatten().filter_map(|entry| stat(entry.file_name().to_str()?.parse().ok()?));
    let family = [stat(pid).context("the process has ended")?].into_iter().chain(all.filter(|stat| stat.parent == pid));
    Ok(family.map(|stat| stat.own + stat.of_ended_children).sum())
}

/// Resident memory at its highest.
pub fn peak_megabytes(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1_024 / 1_000_000)
}

pub struct Usage {
    pub processor_time: Duration,
    pub peak_megabytes: u64,
}

/// Runs a command that must succeed within the time limit, with its output in a file.
pub fn run_to_end(command: &mut Command, output: &Path) -> Result<Usage> {
    let time_of_children = || stat(std::process::id()).map(|stat| stat.of_ended_children).context("there is no /proc");
    let (before, errors) = (time_of_children()?, output.with_extension("log"));
    let mut child = command.stdout(File::create(output)?).stderr(File::create(&errors)?).spawn()?;
    let mut peak = None;
    let status = loop {
        // The kernel keeps the highest mark only while the process lives.
        peak = peak.max(peak_megabytes(child.id()));
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if let Err(late) = time_left() {
            child.kill()?;
            child.wait()?;
            return Err(late);
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    let text = |path| fs::read_to_string(path).unwrap_or_default();
    ensure!(status.success(), "it ended with {status}: {:.500} {:.500}", text(&*errors), text(output));
    let peak_megabytes = peak.context("it ended before its memory was read")?;
    Ok(Usage { processor_time: time_of_children()? - before, peak_megabytes })
}
