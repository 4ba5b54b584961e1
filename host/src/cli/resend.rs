//! `resend`: has a running host deliver objects again.

use anyhow::bail;
use http::Method;

use super::ask::{HostArgs, check_none_elsewhere};
use crate::admin::resend::{PipelineResend, ResendAnswer};
use crate::base::text;
use crate::supervisor::RunFailure;

#[derive(clap::Args)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("what").required(true).args(["key", "all"])))]
pub struct ResendArgs {
    /// The object, as NAMESPACE/NAME or NAME. KIND/ may come first
    key: Option<String>,
    /// Resend every object of one pipeline. If the host has several, name it with --pipeline
    #[arg(long)]
    all: bool,
    /// Resend only in this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    #[command(flatten)]
    host: HostArgs,
}

fn lines_of(resent: &PipelineResend, is_for_all: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for object in &resent.objects {
        lines.push(format!("queued {} {}", object.watch, object.key));
    }
    if is_for_all && (resent.queued > 0 || resent.error.is_none()) {
        let noun = if resent.queued == 1 {
            "object"
        } else {
            "objects"
        };
        lines.push(format!("queued {} {noun}", resent.queued));
    }
    let waits_for = resent.waits_for.as_ref().filter(|_| resent.queued > 0);
    lines.extend(waits_for.map(|why| format!("the pipeline is failing: {why}")));
    let named = |line| text::line(&format!("{}: {line}", resent.pipeline)).to_string() + "\n";
    lines.into_iter().map(named).collect()
}

pub async fn run(args: ResendArgs) -> anyhow::Result<()> {
    let query = [
        ("key", args.key.as_deref()),
        ("all", args.all.then_some("true")),
        ("pipeline", args.pipeline.as_deref()),
    ];
    let show = |answer: ResendAnswer| {
        let pipelines = answer.pipelines.iter();
        String::from_iter(pipelines.flat_map(|it| lines_of(it, args.all)))
    };
    let url = args.host.url("/resend", &query)?;
    let answer = args.host.ask(Method::POST, url, show).await?;

    let mut errors = Vec::new();
    for resent in &answer.pipelines {
        let line = |error| text::message(&format!("pipeline {}: {error}", resent.pipeline));
        errors.extend(resent.error.as_ref().map(line));
    }
    let here = if answer.elsewhere.is_empty() {
        ""
    } else {
        " that runs here"
    };
    let key = args.key.as_deref().filter(|_| args.pipeline.is_none());
    let elsewhere = check_none_elsewhere(answer.elsewhere.into_iter(), key);
    errors.extend(elsewhere.err().map(|error| error.to_string()));
    if !errors.is_empty() {
        bail!(RunFailure(errors.join("\n")));
    }
    match args.key {
        Some(key) if answer.pipelines.iter().all(|it| it.queued == 0) => {
            let key = text::message(&key);
            bail!(RunFailure(format!(
                "no pipeline{here} has an object {key} to send again\nhelp: `informlet explain {key}` says why"
            )))
        }
        _ => Ok(()),
    }
}
