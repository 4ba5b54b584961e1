//! A running contender: reading its output, and measuring it from outside.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use informlet_tests::Process;
use informlet_tests::client::Client;
use informlet_tests::outputs::samples;
use informlet_tests::process::{SIGTERM, anonymous_memory};
use informlet_tests::wait::{patience, poll};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::machine;
use crate::objects::Sets;

/// A record, left unparsed so that reading it takes little from the contender.
#[derive(Clone)]
pub struct Line {
    pub at: Instant,
    pub text: Arc<str>,
}

impl Line {
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.text).with_context(|| format!("wrong output: {}", self.text))
    }

    pub fn addresses(&self) -> Option<Vec<String>> {
        #[derive(Deserialize)]
        struct Record {
            addresses: Vec<String>,
        }
        let record: Record = serde_json::from_str(&self.text).ok()?;
        Some(record.addresses)
    }
}

/// By target, then pipeline.
type Records = BTreeMap<(String, String), Vec<Line>>;

fn read_records(stdout: ChildStdout, records: &Mutex<Records>) {
    for text in BufReader::with_capacity(1 << 16, stdout)
        .lines()
        .map_while(Result::ok)
    {
        let at = Instant::now();
        let string_after = |key: &str| {
            let rest = text.split_once(key).map_or("", |(_, rest)| rest);
            rest.split('"').next().unwrap_or_default().to_owned()
        };
        let key = (
            string_after(r#""target":""#),
            string_after(r#""pipeline":""#),
        );
        let text = text.into();
        records
            .lock()
            .entry(key)
            .or_default()
            .push(Line { at, text });
    }
}

/// The most anonymous memory of a process. The kernel keeps no such peak, so a thread samples it
/// until this is dropped.
pub struct AnonymousPeak(Arc<AtomicU64>);

impl AnonymousPeak {
    const INTERVAL: Duration = Duration::from_millis(5);

    fn follow(process: u32) -> Self {
        let peak = Arc::new(AtomicU64::new(0));
        let shared = Arc::downgrade(&peak);
        thread::spawn(move || {
            while let Some(peak) = shared.upgrade()
                && let Some(bytes) = anonymous_memory(process)
            {
                peak.fetch_max(bytes, Ordering::Relaxed);
                thread::sleep(Self::INTERVAL);
            }
        });
        Self(peak)
    }

    pub fn megabytes(&self) -> f64 {
        self.0.load(Ordering::Relaxed) as f64 / 1e6
    }
}

/// A running contender. Dropping it kills the process.
pub struct Run {
    process: Process,
    dir: TempDir,
    started: Instant,
    pipelines: usize,
    records: Arc<Mutex<Records>>,
    status: Option<Client>,
}

impl Run {
    pub fn spawn(
        mut command: Command,
        dir: TempDir,
        pipelines: usize,
        status: Option<Client>,
    ) -> Result<Self> {
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(proxy);
        }
        command
            .current_dir(dir.path())
            .env("KUBECONFIG", dir.path().join("kubeconfig"))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(dir.path().join("log"))?);
        let started = Instant::now();
        let mut process = Process::spawn(command);
        let records = Arc::<Mutex<Records>>::default();
        let (stdout, shared) = (process.child().stdout.take(), records.clone());
        thread::spawn(move || stdout.map(|stdout| read_records(stdout, &shared)));
        Ok(Self {
            process,
            dir,
            started,
            pipelines,
            records,
            status,
        })
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// User and system seconds of all its threads, since it started.
    pub fn cpu(&self) -> Result<f64> {
        machine::cpu_of(self.process.id())
    }

    /// Resident megabytes.
    pub fn memory(&self) -> f64 {
        self.process.memory() as f64 / 1e6
    }

    pub fn peak_memory(&self) -> f64 {
        self.process.peak_memory() as f64 / 1e6
    }

    /// The resident megabytes that no file backs.
    pub fn anonymous_memory(&self) -> Result<f64> {
        let bytes = anonymous_memory(self.process.id()).context("it has ended")?;
        Ok(bytes as f64 / 1e6)
    }

    /// Starts to follow the peak of [`Self::anonymous_memory`].
    pub fn sample_anonymous_memory(&self) -> AnonymousPeak {
        AnonymousPeak::follow(self.process.id())
    }

    /// Waits until it has stopped working, so that what it does after its output counts too.
    /// Returns [`Self::cpu`].
    pub fn settle(&self) -> Result<f64> {
        let mut before = f64::MIN;
        self.wait("it never came to rest", Duration::from_millis(100), || {
            let now = self.cpu().ok()?;
            (now - std::mem::replace(&mut before, now) < 0.002).then_some(now)
        })
    }

    /// Waits for the first records, which must be `expected`. Returns how long they took.
    pub fn sync(&self, expected: &Sets) -> Result<Duration> {
        self.wait("it printed too few sets", Duration::from_millis(10), || {
            (self.records.lock().len() >= expected.len() * self.pipelines).then_some(())
        })?;
        let mut last = self.started;
        for ((target, _), lines) in self.records.lock().iter() {
            let first = &lines[0];
            ensure!(
                first
                    .addresses()
                    .is_some_and(|set| Some(&set) == expected.get(target)),
                "wrong output: {}",
                first.text
            );
            last = last.max(first.at);
        }
        Ok(last - self.started)
    }

    /// Waits until the newest record of each target is as `expected`.
    pub fn wait_for_sets(&self, expected: &Sets) -> Result<()> {
        self.wait(
            "wrong output: its sets differ from the server's",
            Duration::from_millis(20),
            || {
                let records = self.records.lock();
                let mut newest = records
                    .iter()
                    .map(|((target, _), lines)| (target, lines.last()));
                newest
                    .all(|(target, line)| {
                        line.and_then(Line::addresses).as_ref() == expected.get(target)
                    })
                    .then_some(())
            },
        )
    }

    /// Waits until the hosts file, less its comment, is `expected`.
    pub fn wait_for_hosts(&self, expected: &str) -> Result<()> {
        self.wait(
            "wrong output: its hosts file differs",
            Duration::from_millis(2),
            || {
                let text = self.output("hosts")?;
                (text.split_once('\n')?.1 == expected).then_some(())
            },
        )
    }

    /// A file that it has written.
    pub fn output(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.dir.path().join("out").join(path)).ok()
    }

    pub fn records_of(&self, wanted: &str) -> Vec<Line> {
        let records = self.records.lock();
        let of_target = records.iter().filter(|((target, _), _)| target == wanted);
        of_target.flat_map(|(_, lines)| lines.clone()).collect()
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.dir.path().join("log"))?)
    }

    pub fn record_count(&self) -> usize {
        self.records.lock().values().map(Vec::len).sum()
    }

    pub fn status(&self) -> Result<Value> {
        let status = self.status.as_ref().context("nothing serves /status")?;
        Ok(status.get("/status")?.json())
    }

    /// What became of the object with this key, in each watch.
    pub fn explain(&self, key: &str) -> Result<Value> {
        let status = self.status.as_ref().context("nothing serves /explain")?;
        Ok(status.get(&format!("/explain?key={key}"))?.json())
    }

    /// The last outcomes of its pipelines.
    pub fn history(&self) -> Result<Value> {
        let status = self.status.as_ref().context("nothing serves /history")?;
        Ok(status.get("/history")?.json())
    }

    /// How often informlet has called the plugin of its first pipeline.
    pub fn plugin_calls(&self) -> Result<f64> {
        let calls = self.status()?["pipelines"][0]["calls"].as_f64();
        calls
            .filter(|calls| *calls > 0.0)
            .context("/status counts no calls")
    }

    /// The value of a metric that has one series, named without `informlet_`.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let value = self.series(name)?.first().copied();
        value.with_context(|| format!("no metric {name}"))
    }

    /// The value of each series of a metric, named in the same way.
    pub fn series(&self, name: &str) -> Result<Vec<f64>> {
        let status = self.status.as_ref().context("nothing serves /metrics")?;
        let name = format!("informlet_{name}");
        let samples = samples(&status.get("/metrics")?.body).into_iter();
        let named = samples.filter(|sample| sample.name == name);
        Ok(named.map(|sample| sample.value).collect())
    }

    /// Waits until informlet's pipeline has synced. It is asked only when at rest, so that the
    /// answers add next to nothing to its CPU.
    pub fn wait_for_pipeline(&self) -> Result<()> {
        self.wait("it never synced", Duration::ZERO, || {
            self.settle().ok()?;
            (self.metric("pipeline_synced").ok()? == 1.0).then_some(())
        })
    }

    /// Waits for `count` records of a pipeline that prints no sets, and forgets them. Any more are
    /// an error.
    pub fn take_records(&self, count: usize) -> Result<Vec<Line>> {
        self.wait(
            "it printed too few records",
            Duration::from_millis(5),
            || (self.record_count() >= count).then_some(()),
        )?;
        let lines = self.take_printed();
        if let Some(extra) = lines.get(count) {
            bail!("wrong output: one record too many: {}", extra.text);
        }
        Ok(lines)
    }

    /// Gives the records that have been printed so far, and forgets them.
    pub fn take_printed(&self) -> Vec<Line> {
        let records = std::mem::take(&mut *self.records.lock());
        records.into_values().flatten().collect()
    }

    /// Stops it with SIGTERM, and returns the CPU seconds of its whole life. No other child process
    /// may end meanwhile.
    pub fn stop(&self) -> Result<f64> {
        let before = machine::cpu_of_ended_children()?;
        self.process.signal(SIGTERM);
        let status = poll(patience(), || self.process.ended()).context("it did not stop")?;
        ensure!(status.success(), "it stopped with {status}");
        Ok(machine::cpu_of_ended_children()? - before)
    }

    pub fn kill(&self) {
        self.process.kill();
    }

    /// Waits until it has ended by itself, and returns how long it ran.
    pub fn wait_for_end(&self) -> Result<Duration> {
        let step = Duration::from_millis(2);
        let has_succeeded = || self.process.ended().filter(|status| status.success());
        self.wait("it never ended", step, has_succeeded)?;
        Ok(self.started.elapsed())
    }

    /// Polls until `probe` gives a value. An error is `failure`, with the end of the log.
    pub fn wait<T>(
        &self,
        failure: &str,
        step: Duration,
        mut probe: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + 2 * patience();
        let failure = loop {
            if let Some(value) = probe() {
                return Ok(value);
            } else if let Some(status) = self.process.ended() {
                // It may have done its work just before it ended.
                match probe() {
                    Some(value) => return Ok(value),
                    None => break format!("it ended with {status}"),
                }
            } else if Instant::now() > deadline {
                break failure.to_owned();
            }
            thread::sleep(step);
        };
        let log = self.log()?;
        let lines: Vec<&str> = log.lines().collect();
        Err(anyhow!(
            "{failure}\n{}",
            lines[lines.len().saturating_sub(15)..].join("\n")
        ))
    }
}
