//! A webhook that is down: how soon it is up to date afterwards, and what memory the wait takes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use informlet_tests::ScriptedServer;
use informlet_tests::catalog::{Answer, Catalog, Entry};
use informlet_tests::objects::With;
use serde_json::json;
use tempfile::TempDir;

use super::{Bench, count};
use crate::config_maps::{feed, key, name, with_random_value};
use crate::pace;
use crate::report::{Goal::AtMost, Report};
use crate::run::Run;

/// Large, so that an object which is never freed shows in the memory.
const VALUE_LENGTH: usize = 4096;
const REPLACED_PER_SECOND: usize = 100;
/// The hosts of [`Site::feeds`].
const HOSTS: [&str; 2] = ["without `state`", "with `state`"];

pub fn deletes(bench: &Bench, report: &mut Report) -> Result<()> {
    let (deletes, seconds) = (bench.sizes.deletes, bench.sizes.outage_seconds);
    let title = format!("{} deletes in a {seconds} s outage", count(deletes));
    let names = HOSTS.map(|host| format!("{title}, {host}: its end to the last delete (s)"));
    let [without, with] = bench.measure_long(names, || {
        let mut site = Site::start(bench, deletes + bench.sizes.config_maps)?;
        site.set_status(503);
        pace::spread(deletes, Duration::from_secs(seconds as u64), |index| {
            site.delete(index)
        })?;
        let end = Instant::now();
        site.set_status(200);
        site.wait_for_catalogs()?;
        let mut delays = [0.0; 2];
        for (feed, delay) in site.feeds.iter().zip(&mut delays) {
            *delay = (feed.last_of_deletes(deletes)? - end).as_secs_f64();
        }
        Ok(delays)
    })?;

    let slower = without.ours().max(with.ours());
    report.target(
        format!("{title}: its end to the last delete"),
        slower,
        AtMost(15.0),
        " s",
    );
    report.figures([without, with]);
    Ok(())
}

pub fn churn(bench: &Bench, report: &mut Report) -> Result<()> {
    let (objects, half) = (bench.sizes.config_maps, bench.sizes.churn_seconds / 2);
    let title = format!("churn in a {} s outage", 2 * half);
    let names = std::array::from_fn(|index| {
        let when = [
            "before it",
            "peak in its first half",
            "peak in its second half",
        ][index / 2];
        format!(
            "{title}, {}: anonymous memory, {when} (MB)",
            HOSTS[index % 2]
        )
    });
    let figures = bench.measure_long(names, || {
        let mut site = Site::start(bench, objects)?;
        let before = [
            site.feeds[0].run.anonymous_memory()?,
            site.feeds[1].run.anonymous_memory()?,
        ];
        site.set_status(503);
        let early = peaks_under_churn(&mut site, half)?;
        let late = peaks_under_churn(&mut site, half)?;
        site.set_status(200);
        site.wait_for_catalogs()?;
        Ok([before[0], before[1], early[0], early[1], late[0], late[1]])
    })?;

    let rise = |host: usize| 100.0 * (figures[4 + host].ours() / figures[2 + host].ours() - 1.0);
    report.target(
        format!("{title}: rise in peak anonymous memory, from its first half to its second"),
        rise(0).max(rise(1)),
        AtMost(10.0),
        "%",
    );
    report.figures(figures);
    Ok(())
}

/// Replaces the oldest objects by new ones. Returns each host's most anonymous megabytes meanwhile.
fn peaks_under_churn(site: &mut Site, seconds: usize) -> Result<[f64; 2]> {
    let peaks = site
        .feeds
        .each_ref()
        .map(|feed| feed.run.sample_anonymous_memory());
    let span = Duration::from_secs(seconds as u64);
    pace::spread(REPLACED_PER_SECOND * seconds, span, |_| {
        site.delete(site.created - site.objects.len());
        site.create();
    })?;
    Ok(peaks.map(|peak| peak.megabytes()))
}

/// A host that posts each change to a catalog of its own.
struct Feed {
    run: Run,
    catalog: Catalog,
    _state: TempDir,
}

impl Feed {
    fn start(bench: &Bench, server: &ScriptedServer, has_state: bool) -> Result<Self> {
        let (catalog, state) = (Catalog::start(), tempfile::tempdir()?);
        let mut pipeline = feed()
            .with("config.webhook", "catalog")
            .with("allow.http.catalog.url", catalog.url());
        pipeline["state"] = match has_state {
            true => json!({"dir": state.path()}),
            false => json!("none"),
        };
        let run = bench
            .programs
            .start_pipeline(&pipeline, &server.kubeconfig())?;
        Ok(Self {
            run,
            catalog,
            _state: state,
        })
    }

    /// When the last delete arrived. The catalog must have accepted `deletes` and nothing else.
    fn last_of_deletes(&self, deletes: usize) -> Result<Instant> {
        let mut posts = self.catalog.take_posts();
        posts.retain(|post| post.answer == Answer::Accept);
        ensure!(
            posts.len() == deletes && posts.iter().all(|post| post.record["type"] == "deleted"),
            "wrong output: {} posts were accepted, for {deletes} deletes",
            posts.len()
        );
        Ok(posts.last().context("there was no delete")?.at)
    }
}

/// A server and two hosts. They run at once, so that one outage measures both.
struct Site {
    /// In the order of [`HOSTS`].
    feeds: [Feed; 2],
    server: ScriptedServer,
    /// What the server holds, by name.
    objects: BTreeMap<String, Entry>,
    /// How many objects there have been, and so the index of the next.
    created: usize,
}

impl Site {
    /// Returns when both catalogs hold all the objects, and both hosts are at rest.
    fn start(bench: &Bench, objects: usize) -> Result<Self> {
        let listed =
            Vec::from_iter((0..objects).map(|index| with_random_value(index, VALUE_LENGTH)));
        let entries = listed
            .iter()
            .enumerate()
            .map(|(index, object)| (name(index), Entry::of(object)));
        let entries = entries.collect();
        let server = ScriptedServer::start(listed);
        // A host that compiles the plugin keeps some of that memory, which would hide a leak.
        let warming = bench
            .programs
            .start_pipeline(&feed(), &server.kubeconfig())?;
        warming.take_records(objects)?;
        drop(warming);

        let site = Self {
            feeds: [
                Feed::start(bench, &server, false)?,
                Feed::start(bench, &server, true)?,
            ],
            server,
            objects: entries,
            created: objects,
        };
        site.wait_for_catalogs()?;
        for feed in &site.feeds {
            feed.run.wait_for_pipeline()?;
            feed.catalog.take_posts();
        }
        Ok(site)
    }

    fn create(&mut self) {
        let object = with_random_value(self.created, VALUE_LENGTH);
        self.objects.insert(name(self.created), Entry::of(&object));
        self.server.apply(object);
        self.created += 1;
    }

    fn delete(&mut self, index: usize) {
        self.objects.remove(&name(index));
        self.server.delete("ConfigMap", &key(index));
    }

    fn set_status(&self, status: u16) {
        for feed in &self.feeds {
            feed.catalog.set_status(status);
        }
    }

    fn wait_for_catalogs(&self) -> Result<()> {
        // Each look copies the catalog, which cannot answer meanwhile.
        let step = Duration::from_millis(250);
        for (feed, host) in self.feeds.iter().zip(HOSTS) {
            let failure = format!("wrong output {host}: its catalog differs from the server");
            let is_equal = || (feed.catalog.objects() == self.objects).then_some(());
            feed.run.wait(&failure, step, is_equal)?;
        }
        Ok(())
    }
}
