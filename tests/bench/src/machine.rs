//! What Linux tells of processes and of the machine.

use std::fs;

use anyhow::{Context, Result};
use informlet_tests::Cluster;

/// The CPU seconds of a process, ended threads included. Unlike /proc, this is not in ticks.
#[cfg(target_os = "linux")]
pub fn cpu_of(process: u32) -> Result<f64> {
    let mut clock = 0;
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: both calls only write through pointers to these two locals.
    let read = unsafe {
        libc::clock_getcpuclockid(process as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    anyhow::ensure!(read, "process {process} has ended");
    Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

#[cfg(not(target_os = "linux"))]
pub fn cpu_of(_: u32) -> Result<f64> {
    anyhow::bail!("the benchmark needs Linux")
}

/// The CPU seconds of the API server and etcd together.
pub fn control_plane_cpu(cluster: &Cluster) -> Result<f64> {
    cluster.process_ids().into_iter().map(cpu_of).sum()
}

/// The CPU seconds of all the child processes that have ended and been waited for.
pub fn cpu_of_ended_children() -> Result<f64> {
    // SAFETY: the struct holds only numbers, and the call only writes to it.
    let (result, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage), usage)
    };
    anyhow::ensure!(result == 0, "getrusage failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(seconds(usage.ru_utime) + seconds(usage.ru_stime))
}

/// Clock ticks since boot, over all cores.
pub struct Ticks {
    all: f64,
    /// Those that went neither to idling nor to this process and its reaped children.
    foreign: f64,
}

impl Ticks {
    pub fn now() -> Result<Self> {
        let numbers = |text: &str, skip, take| -> Result<Vec<f64>> {
            let words = text.split_whitespace().skip(skip).take(take);
            Ok(words.map(str::parse).collect::<Result<_, _>>()?)
        };
        let stat = fs::read_to_string("/proc/stat").context("the benchmark needs Linux")?;
        // user, nice, system, idle, iowait, irq, softirq, steal
        let machine = numbers(&stat, 1, 8)?;
        let stat = fs::read_to_string("/proc/self/stat")?;
        // utime, stime, cutime, cstime
        let own = numbers(stat.rsplit(')').next().unwrap_or_default(), 11, 4)?;
        let all = machine.iter().sum::<f64>();
        let foreign = all - machine[3] - machine[4] - own.iter().sum::<f64>();
        Ok(Self { all, foreign })
    }

    /// The percentage of the machine's CPU that other programs have taken since.
    pub fn foreign_load(&self) -> Result<f64> {
        let now = Self::now()?;
        Ok((100.0 * (now.foreign - self.foreign) / (now.all - self.all)).max(0.0))
    }
}

pub fn describe() -> Result<String> {
    let value = |path: &str, key: &str| -> Result<String> {
        let text = fs::read_to_string(path)?;
        let line = text.lines().find(|line| line.starts_with(key));
        let value = line.and_then(|line| line.split_once(':'));
        Ok(value
            .map_or("unknown", |(_, value)| value.trim())
            .to_owned())
    };
    let kibibytes: f64 = value("/proc/meminfo", "MemTotal")?
        .trim_end_matches(" kB")
        .parse()?;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!(
        "{} cores ({}), {:.0} GB, Linux {}",
        std::thread::available_parallelism()?,
        value("/proc/cpuinfo", "model name")?,
        kibibytes * 1024.0 / 1e9,
        kernel.trim().split('-').next().unwrap_or_default(),
    ))
}
