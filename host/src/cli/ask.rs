//! `status`, `explain` and `redrive`: questions to a running host.

use std::time::Duration;

use http::Method;
use serde::de::DeserializeOwned;

use super::{OutputFormat, print, table};
use crate::admin::explain::Explanation;
use crate::admin::status::Status;
use crate::run::RunFailure;
use crate::{effect, limits, text};

#[derive(clap::Args)]
struct HostArgs {
    /// The host's --listen address
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    addr: String,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
}

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    host: HostArgs,
    /// Print it again every two seconds
    #[arg(short, long)]
    watch: bool,
}

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// NAMESPACE/NAME, or NAME for a kind with no namespace
    key: String,
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    #[command(flatten)]
    host: HostArgs,
}

#[derive(clap::Args)]
pub struct RedriveArgs {
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    #[command(flatten)]
    host: HostArgs,
}

impl HostArgs {
    /// Prints the answer as it came, or as `show` makes it.
    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        query: &[(&str, Option<&str>)],
        show: impl Fn(T) -> String,
    ) -> anyhow::Result<()> {
        let address = self
            .addr
            .trim_start_matches("http://")
            .trim_end_matches('/');
        let query = query
            .iter()
            .filter_map(|(name, value)| Some((name, (*value)?)));
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .finish();
        let uri = format!(
            "http://{}{address}{route}?{query}",
            if address.starts_with(':') {
                "127.0.0.1"
            } else {
                ""
            }
        );
        let request = http::Request::builder()
            .method(method)
            .uri(uri)
            .body(Default::default());
        let request = request
            .map_err(|_| anyhow::anyhow!("--addr takes a host and a port, as in 127.0.0.1:8080"))?;
        let failed = |why: &str| {
            RunFailure(format!(
                "cannot ask the host at {address}: {}\nhelp: is it running with `--listen {address}`?",
                text::message(why)
            ))
        };
        let response = effect::send_request(request, limits::REQUEST_TIME, 64 * limits::MIB)
            .await
            .map_err(|refusal| failed(&refusal.message))?;
        let body = String::from_utf8_lossy(&response.body);
        anyhow::ensure!(
            response.status.is_success(),
            RunFailure(format!(
                "the host answered {}: {}",
                response.status,
                text::message(body.trim())
            ))
        );
        let answer =
            serde_json::from_str(&body).map_err(|_| failed("the answer is not informlet's"))?;
        print(if self.output == OutputFormat::Json {
            body.into_owned()
        } else {
            show(answer)
        })
    }
}

fn header(names: &str) -> Vec<Vec<String>> {
    vec![names.split(' ').map(str::to_owned).collect()]
}

fn show_status(status: Status) -> String {
    let mut pipelines = header("PIPELINE PLUGIN STATE OBJECTS QUEUED RETRYING DEAD TRAPS DETAIL");
    let mut dead = header("PIPELINE WATCH DEAD-LETTER ATTEMPTS ERROR");
    for pipeline in status.pipelines {
        let counts = [
            pipeline.objects,
            pipeline.queued,
            pipeline.retrying,
            pipeline.dead_letter_count,
            pipeline.traps as usize,
        ];
        let names = [
            pipeline.name.clone(),
            pipeline.plugin,
            format!("{:?}", pipeline.state).to_lowercase(),
        ];
        pipelines.push(
            names
                .into_iter()
                .chain(counts.map(|count| count.to_string()))
                .chain(pipeline.detail)
                .collect(),
        );
        for letter in pipeline.dead_letters {
            dead.push(vec![
                pipeline.name.clone(),
                letter.watch,
                letter.key,
                letter.attempts.to_string(),
                letter.error,
            ]);
        }
    }
    let mut watches = header("WATCH NAMESPACE SELECTOR STATE OBJECTS LISTS HEARD ERROR");
    for watch in status.watches {
        let selector = format!("{},{}", watch.label_selector, watch.field_selector)
            .trim_matches(',')
            .to_owned();
        let heard = watch.last_contact_seconds.map_or_else(
            || "never".to_owned(),
            |seconds| format!("{seconds:.0}s ago"),
        );
        let (namespace, selector) = (
            watch.namespace.unwrap_or_else(|| "*".to_owned()),
            if selector.is_empty() {
                "-".to_owned()
            } else {
                selector
            },
        );
        watches.push(vec![
            watch.kind,
            namespace,
            selector,
            watch.state,
            watch.objects.to_string(),
            watch.lists.to_string(),
            heard,
            watch.error.unwrap_or_default(),
        ]);
    }
    let mut refused = header("REFUSED-CONFIGURATION");
    refused.extend(status.config_error.map(|error| vec![error]));
    [pipelines, watches, dead, refused]
        .iter()
        .filter(|rows| rows.len() > 1)
        .map(|rows| table(rows))
        .collect::<Vec<_>>()
        .join("\n")
}

pub async fn status(args: StatusArgs) -> anyhow::Result<()> {
    loop {
        args.host
            .ask(Method::GET, "/status", &[], |status| {
                show_status(status) + if args.watch { "\n" } else { "" }
            })
            .await?;
        if !args.watch || effect::is_stdout_closed() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

pub async fn explain(args: ExplainArgs) -> anyhow::Result<()> {
    let show = |answers: Vec<Explanation>| {
        let mut rows = header("PIPELINE WATCH STATE DETAIL");
        rows.extend(answers.into_iter().map(|answer| {
            vec![
                answer.pipeline,
                answer.watch.unwrap_or_else(|| "-".to_owned()),
                answer.state,
                answer.detail,
            ]
        }));
        table(&rows)
    };
    args.host
        .ask(
            Method::GET,
            "/explain",
            &[
                ("key", Some(&args.key)),
                ("pipeline", args.pipeline.as_deref()),
            ],
            show,
        )
        .await
}

pub async fn redrive(args: RedriveArgs) -> anyhow::Result<()> {
    let show = |answer: serde_json::Value| {
        let later = if answer["busyPipelines"] == 0 {
            ""
        } else {
            "; a pipeline that is busy will redrive when its call ends"
        };
        format!("dead letters requeued: {}{later}\n", answer["redriven"])
    };
    args.host
        .ask(
            Method::POST,
            "/redrive",
            &[("pipeline", args.pipeline.as_deref())],
            show,
        )
        .await
}
