//! How a handler is called: with how many events, how many calls at once, and with or without replays.

use super::InitAnswer;
use crate::base::diagnostic::Diagnostic;
use crate::base::limits;
use crate::config::Spec;

const RECONCILER_CONCURRENCY: usize = 8;

pub struct Calls {
    /// The most events in a call, if the plugin has asked for a number.
    pub batch: Option<usize>,
    pub concurrency: usize,
    pub prints_gauges: bool,
    pub replays: bool,
    pub reconciles: bool,
    pub routes: bool,
    pub tracks_reads: bool,
}

impl Calls {
    pub(super) fn of(answer: &InitAnswer, spec: &Spec) -> Result<Self, Diagnostic> {
        let config = &spec.config;
        let concurrency = match config.concurrency {
            Some(count) if count > 1 && !answer.stateless => {
                let message = format!(
                    "the plugin {} is not stateless, so it takes one call at a time",
                    config.plugin
                );
                let error = spec.origin.get("concurrency").error(message);
                return Err(error.help("leave out `concurrency`".to_owned()));
            }
            Some(count) => count,
            None if !answer.stateless => 1,
            None if answer.reconciles => {
                let most = spec.tenancy.as_ref().map(|it| it.limits.concurrency);
                let default = config.allowed_concurrency.unwrap_or(RECONCILER_CONCURRENCY);
                default.min(most.unwrap_or(default))
            }
            None => config.allowed_concurrency.unwrap_or(1),
        };
        // Only a replay tells which of its files and address sets are still wanted.
        let publishes = answer
            .needs
            .iter()
            .any(|need| need == "dir" || need == "xds");
        // Reads are not saved. A reconciler makes them anew in its resync, and any other plugin in a replay.
        let reads_in_replay = answer.tracks_reads && !answer.reconciles;
        Ok(Self {
            batch: answer
                .batch
                .map(|size| size.get().min(limits::LARGEST_BATCH)),
            concurrency,
            prints_gauges: answer.prints_gauges,
            replays: !answer.stateless || publishes || reads_in_replay,
            reconciles: answer.reconciles,
            routes: answer.routes,
            tracks_reads: answer.tracks_reads || answer.reconciles,
        })
    }
}
