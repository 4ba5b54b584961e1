//! The errors of one event, gathered so that none of them holds up the rest of its work.

use informlet_sdk::{Error, Result};

const MOST_NAMED: usize = 3;

#[derive(Default)]
pub struct Problems(Vec<Error>);

impl Problems {
    pub fn add(&mut self, error: Error) {
        self.0.push(error);
    }

    pub fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One error for them all. It is a rejection unless one of them may pass with no change to what was read.
    /// An event that fails sets no timer, so one that `reads_clock` is always retried.
    pub fn into_result(self, reads_clock: bool) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut messages = Vec::from_iter(self.0.iter().take(MOST_NAMED).map(Error::to_string));
        if self.0.len() > MOST_NAMED {
            messages.push(format!("and {} more", self.0.len() - MOST_NAMED));
        }
        let may_pass = |it: &Error| it.code().is_some() || !it.is_rejection();
        if reads_clock || self.0.iter().any(may_pass) {
            Err(Error::retry(messages.join("; ")))
        } else {
            Err(Error::reject(messages.join("; ")))
        }
    }
}
