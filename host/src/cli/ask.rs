//! `status`, `explain` and `redrive`: questions to a running host.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{anyhow, bail};
use http::Method;
use serde::de::DeserializeOwned;
use url::Url;

use super::print::{OutputFormat, print, table};
use crate::admin::Redriven;
use crate::admin::concern::is_of_other_namespace;
use crate::admin::explain::{Explanation, STANDBY};
use crate::admin::status::{PipelineStatus, Status, WatchStatus};
use crate::base::console::is_stdout_closed;
use crate::base::{http_client, limits, stderr, text};
use crate::engine::pipeline::FailingKey;
use crate::model::Tenant;
use crate::supervisor::RunFailure;

const MAX_ANSWER_BYTES: usize = 64 * limits::MIB;
const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// Of the tenants' Pipelines that one other replica holds.
const MOST_NAMED: usize = 3;

#[derive(clap::Args)]
pub(super) struct HostArgs {
    /// The address that the host was given as --listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    addr: String,
    /// Print text for people, or JSON for scripts
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
}

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Show only this pipeline, and fail if another replica holds it
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    #[command(flatten)]
    host: HostArgs,
    /// Print the status again every two seconds
    #[arg(short, long)]
    watch: bool,
}

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// The object, as NAMESPACE/NAME or NAME. KIND/ may come first
    key: String,
    /// Ask only about this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    #[command(flatten)]
    host: HostArgs,
}

#[derive(clap::Args)]
pub struct RedriveArgs {
    /// Retry only this pipeline's dead letters
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    #[command(flatten)]
    host: HostArgs,
}

impl HostArgs {
    fn address(&self) -> &str {
        self.addr
            .trim_start_matches("http://")
            .trim_end_matches('/')
    }

    /// `query` may have parameters with no value, which are left out.
    pub(super) fn url(&self, route: &str, query: &[(&str, Option<&str>)]) -> anyhow::Result<Url> {
        let address = self.address();
        let default_host = if address.starts_with(':') {
            "127.0.0.1"
        } else {
            ""
        };
        let query = query
            .iter()
            .filter_map(|(name, value)| Some((name, (*value)?)));
        Url::parse_with_params(&format!("http://{default_host}{address}{route}"), query)
            .map_err(|_| anyhow!("--addr takes a host and a port, as in 127.0.0.1:8080"))
    }

    /// Prints the answer as it came, or as `show` makes it, and returns it.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        show: impl Fn(T) -> String,
    ) -> anyhow::Result<T> {
        let address = self.address();
        let failed = |why: &str| {
            RunFailure(format!(
                "cannot ask the host at {address}: {}\nhelp: is it running with `--listen {address}`?",
                text::message(why)
            ))
        };
        let response = http_client::Client::default()
            .send(http_client::Request::new(method, url), MAX_ANSWER_BYTES)
            .await
            .map_err(|error| failed(&error.to_string()))?;
        let body = String::from_utf8_lossy(&response.body);
        if !response.status.is_success() {
            let body = text::message(body.trim());
            bail!(RunFailure(format!(
                "the host answered {}: {body}",
                response.status
            )));
        }
        let answer =
            || serde_json::from_str(&body).map_err(|_| failed("the answer is not informlet's"));
        let shown = show(answer()?);
        match self.output {
            OutputFormat::Json => print(&*body)?,
            OutputFormat::Text => print(shown)?,
        }
        Ok(answer()?)
    }
}

/// A line for each of the host's own pipelines, and one for all of the tenants' that are in one place.
fn referral_lines(elsewhere: Vec<(String, String)>) -> String {
    let mut lines = Vec::new();
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for (pipeline, referral) in elsewhere {
        match Tenant::namespace_of(&pipeline) {
            Some(_) => by_place.entry(referral).or_default().push(pipeline),
            None => lines.push(format!("pipeline {pipeline}: {referral}")),
        }
    }
    for (referral, names) in by_place {
        let subject = match names.len() {
            1 => format!("pipeline {}", names[0]),
            ..=MOST_NAMED => format!("each of {}", names.join(", ")),
            count => {
                let named = names[..MOST_NAMED].join(", ");
                format!("each of {named} and {} more", count - MOST_NAMED)
            }
        };
        lines.push(format!("{subject}: {referral}"));
    }
    Vec::from_iter(lines.iter().map(|it| text::message(it))).join("\n")
}

/// Fails if the host could not speak for some pipelines. Each comes with where to ask.
///
/// `key` is the object of a question to all pipelines. Few Pipelines watch beyond their own namespace, but a
/// standby cannot tell which. So those of other namespaces get a note, and are no failure.
pub(super) fn check_none_elsewhere(
    elsewhere: impl Iterator<Item = (String, String)>,
    key: Option<&str>,
) -> anyhow::Result<()> {
    let (unlikely, likely): (Vec<_>, Vec<_>) =
        elsewhere.partition(|it| key.is_some_and(|key| is_of_other_namespace(&it.0, key)));
    if !unlikely.is_empty() {
        let note = format!(
            "note: this host cannot tell whether these Pipelines of other namespaces watch that object\n{}\n",
            referral_lines(unlikely)
        );
        stderr::write(note.as_bytes());
    }
    if likely.is_empty() {
        return Ok(());
    }
    bail!(RunFailure(format!(
        "this host is a standby for some of what was asked\n{}",
        referral_lines(likely)
    )))
}

/// For an answer from which each pipeline is left out.
pub(super) fn unknown_to_all(key: &str) -> String {
    text::message(&format!("no pipeline that runs here knows of {key}")) + "\n"
}

/// A table under the column names in `header`.
pub(super) fn titled_table(header: &str, rows: Vec<Vec<String>>) -> String {
    let mut all = vec![header.split(' ').map(str::to_owned).collect()];
    all.extend(rows);
    table(&all)
}

fn pipeline_row(pipeline: &PipelineStatus) -> Vec<String> {
    // Only the holder knows them.
    let count = |count: &dyn ToString| match pipeline.elsewhere {
        Some(_) => "-".to_owned(),
        None => count.to_string(),
    };
    vec![
        pipeline.name.clone(),
        pipeline.plugin.clone(),
        format!("{:?}", pipeline.state).to_lowercase(),
        count(&pipeline.objects),
        count(&pipeline.queued),
        count(&pipeline.retrying),
        count(&pipeline.dead_letter_count),
        count(&pipeline.traps),
        pipeline.detail.clone().unwrap_or_default(),
    ]
}

fn watch_row(watch: WatchStatus, has_tenants: bool) -> Vec<String> {
    let selectors = format!("{},{}", watch.label_selector, watch.field_selector);
    let selectors = match selectors.trim_matches(',') {
        "" => "-",
        selectors => selectors,
    };
    let heard = match watch.last_contact_seconds {
        Some(seconds) => format!("{seconds:.0}s ago"),
        None => "never".to_owned(),
    };
    let encoding = match watch.encoding {
        Some(encoding) => format!("{encoding:?}").to_lowercase(),
        None => "-".to_owned(),
    };
    let mut row = vec![
        watch.kind,
        watch.namespace.unwrap_or_else(|| "*".to_owned()),
        selectors.to_owned(),
        watch.state,
        watch.objects.to_string(),
        watch.lists.to_string(),
        heard,
        encoding,
        watch.error.unwrap_or_default(),
    ];
    if has_tenants {
        row.insert(1, watch.pipeline.unwrap_or_else(|| "-".to_owned()));
    }
    row
}

fn show_status(status: Status) -> String {
    let pipelines = status.pipelines.iter().map(pipeline_row).collect();
    let has_tenants = status.watches.iter().any(|it| it.pipeline.is_some());
    let watches = status.watches.into_iter();
    let watches = watches.map(|it| watch_row(it, has_tenants)).collect();
    let whose = if has_tenants { " PIPELINE" } else { "" };
    let watch_header =
        format!("WATCH{whose} NAMESPACE SELECTOR STATE OBJECTS LISTS HEARD ENCODING ERROR");
    let (mut placements, mut pulled, mut dead_letters) = (Vec::new(), Vec::new(), Vec::new());
    let (mut retrying, mut slowed) = (Vec::new(), Vec::new());
    let of_no_pipeline = |warning| vec!["-".to_owned(), warning];
    let mut warnings: Vec<_> = status.warnings.into_iter().map(of_no_pipeline).collect();
    for pipeline in status.pipelines {
        if let Some(placement) = pipeline.placement {
            placements.push(vec![pipeline.name.clone(), placement]);
        }
        for plugin in pipeline.pulled {
            let signature = if plugin.verified {
                "verified"
            } else {
                "not checked"
            };
            pulled.push(vec![
                pipeline.name.clone(),
                plugin.reference,
                plugin.digest,
                signature.to_owned(),
            ]);
        }
        for warning in pipeline.warnings {
            warnings.push(vec![pipeline.name.clone(), warning]);
        }
        for it in pipeline.slowed_keys {
            slowed.push(vec![pipeline.name.clone(), it.watch, it.key, it.detail]);
        }
        let row = |failing: FailingKey| {
            let (name, attempts) = (pipeline.name.clone(), failing.attempts.to_string());
            vec![name, failing.watch, failing.key, attempts, failing.error]
        };
        dead_letters.extend(pipeline.dead_letters.into_iter().map(row));
        retrying.extend(pipeline.retrying_keys.into_iter().map(row));
    }
    let refusal = match status.config_error {
        Some(error) => vec![vec![error]],
        None => Vec::new(),
    };

    let mut tables = Vec::new();
    for (header, rows) in [
        (
            "PIPELINE PLUGIN STATE OBJECTS QUEUED RETRYING DEAD TRAPS DETAIL",
            pipelines,
        ),
        (watch_header.as_str(), watches),
        ("PIPELINE PLACEMENT", placements),
        ("PIPELINE PULLED DIGEST SIGNATURE", pulled),
        ("PIPELINE WATCH DEAD-LETTER ATTEMPTS ERROR", dead_letters),
        ("PIPELINE WATCH RETRYING ATTEMPTS ERROR", retrying),
        ("PIPELINE WATCH SLOWED DETAIL", slowed),
        ("PIPELINE WARNING", warnings),
        ("REFUSED-CONFIGURATION", refusal),
    ] {
        if !rows.is_empty() {
            tables.push(titled_table(header, rows));
        }
    }
    tables.join("\n")
}

pub async fn status(args: StatusArgs) -> anyhow::Result<()> {
    let only = args.pipeline.as_deref();
    let url = args.host.url("/status", &[("pipeline", only)])?;
    if !args.watch {
        let status = args.host.ask(Method::GET, url, show_status).await?;
        // A replica is a standby for some pipelines even when all is well.
        let named = status.pipelines.into_iter().filter(|_| only.is_some());
        let elsewhere = named.filter_map(|it| Some((it.name, it.elsewhere?)));
        return check_none_elsewhere(elsewhere, None);
    }
    loop {
        let show = |status| show_status(status) + "\n";
        args.host.ask(Method::GET, url.clone(), show).await?;
        if is_stdout_closed() {
            return Ok(());
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

pub async fn explain(args: ExplainArgs) -> anyhow::Result<()> {
    let row = |answer: Explanation| {
        let watch = answer.watch.unwrap_or_else(|| "-".to_owned());
        let detail = match answer.key {
            Some(key) if key != args.key => format!("{key}: {}", answer.detail),
            _ => answer.detail,
        };
        vec![answer.pipeline, watch, answer.state, detail]
    };
    let show = |answers: Vec<Explanation>| {
        if answers.is_empty() {
            return unknown_to_all(&args.key);
        }
        // The error names the others.
        let of_this_host = answers.into_iter().filter(|it| it.state != STANDBY);
        let rows = Vec::from_iter(of_this_host.map(row));
        if rows.is_empty() {
            return String::new();
        }
        titled_table("PIPELINE WATCH STATE DETAIL", rows)
    };
    let query = [
        ("key", Some(args.key.as_str())),
        ("pipeline", args.pipeline.as_deref()),
    ];
    let url = args.host.url("/explain", &query)?;
    let answers = args.host.ask(Method::GET, url, show).await?;
    let elsewhere = answers.into_iter().filter(|it| it.state == STANDBY);
    let key = args.pipeline.is_none().then_some(args.key.as_str());
    check_none_elsewhere(elsewhere.map(|it| (it.pipeline, it.detail)), key)
}

pub async fn redrive(args: RedriveArgs) -> anyhow::Result<()> {
    let show = |answer: Redriven| {
        // A count of 0 would say that the holder has no dead letter.
        if answer.redriven + answer.busy_pipelines == 0 && !answer.elsewhere.is_empty() {
            return String::new();
        }
        let mut line = format!("dead letters requeued: {}", answer.redriven);
        if answer.busy_pipelines != 0 {
            line += "; a pipeline that is busy will redrive when its call ends";
        }
        line + "\n"
    };
    let url = args
        .host
        .url("/redrive", &[("pipeline", args.pipeline.as_deref())])?;
    let answer = args.host.ask(Method::POST, url, show).await?;
    check_none_elsewhere(answer.elsewhere.into_iter(), None)
}
