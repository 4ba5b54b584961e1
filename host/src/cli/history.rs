//! `history`: what a running host has sent, and what it has not.

use http::Method;

use super::ask::{HostArgs, check_none_elsewhere, titled_table, unknown_to_all};
use crate::admin::history::{History, Outcome};
use crate::base::text;

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// Show only this object, as NAMESPACE/NAME or NAME. KIND/ may come first
    key: Option<String>,
    /// Show only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    #[command(flatten)]
    host: HostArgs,
}

fn row(outcome: Outcome) -> Vec<String> {
    let event = match (outcome.cause, outcome.attempt) {
        (Some(cause), Some(attempt @ 2..)) => {
            format!("{} ({cause}, try {attempt})", outcome.r#type)
        }
        (Some(cause), _) => format!("{} ({cause})", outcome.r#type),
        (None, _) => outcome.r#type,
    };
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    vec![
        outcome.time,
        outcome.pipeline,
        or_dash(outcome.watch),
        or_dash(outcome.key),
        event,
        outcome.result,
        outcome.detail,
    ]
}

fn show(history: History, key: Option<&str>) -> String {
    let named = [&history.since, &history.not_running, &history.elsewhere];
    if let Some(key) = key.filter(|_| named.iter().all(|it| it.is_empty())) {
        return unknown_to_all(key);
    }
    let mut shown = String::new();
    let is_empty = history.outcomes.is_empty();
    if !is_empty {
        let rows = history.outcomes.into_iter().map(row).collect();
        shown = titled_table("TIME PIPELINE WATCH KEY EVENT RESULT DETAIL", rows) + "\n";
    }
    let mut add_line = |line: String| shown += &(text::message(&line) + "\n");
    for (pipeline, since) in history.since {
        add_line(match is_empty {
            true => format!("pipeline {pipeline}: nothing since {since}, where its history begins"),
            false => format!("pipeline {pipeline}: its history begins at {since}"),
        });
    }
    for (pipeline, why) in history.not_running {
        add_line(format!("pipeline {pipeline}: it is not running: {why}"));
    }
    shown
}

pub async fn run(args: HistoryArgs) -> anyhow::Result<()> {
    let query = [
        ("key", args.key.as_deref()),
        ("pipeline", args.pipeline.as_deref()),
    ];
    let url = args.host.url("/history", &query)?;
    let show = |history| show(history, args.key.as_deref());
    let answer = args.host.ask(Method::GET, url, show).await?;
    let key = args.key.as_deref().filter(|_| args.pipeline.is_none());
    check_none_elsewhere(answer.elsewhere.into_iter(), key)
}
