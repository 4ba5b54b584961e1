//! Deleting an object that the pipeline watches, and only while it is as the pipeline has seen it.
//!
//! The request names the resourceVersion that was seen. That may be old though no event is to come, since
//! a cache ignores a change outside its fields. So if the server refuses it, the object is read. If nothing
//! that the pipeline watches has changed, the next request names the version that was read.

use kube::api::Preconditions;
use serde_json::Value;
use serde_json::value::RawValue;

use super::conditional::is_gone;
use super::server::{Failed, Server};
use super::{Deletion, Left, Target};
use crate::effect::Refusal;
use crate::engine::pipeline::Answer;
use crate::model::{Lifecycle, Object};

/// How often it is sent, while others keep changing what the pipeline does not watch.
const TRIES: usize = 6;

/// `None` for an object from a file that lacks one of them.
fn preconditions(state: &Object) -> Option<Preconditions> {
    let object: Value = serde_json::from_str(state.json()).ok()?;
    let text = |key: &str| Some(object["metadata"][key].as_str()?.to_owned());
    Some(Preconditions {
        uid: Some(text("uid")?),
        resource_version: Some(text("resourceVersion")?),
    })
}

impl Server {
    pub(super) async fn delete_watched(
        &self,
        target: &Target,
        deletion: &Deletion,
    ) -> Result<Left, Failed> {
        let served = |refusal| (refusal, Answer::Served);
        let mut state = deletion.seen.clone();
        if Lifecycle::of(&state).uid.is_none() {
            return Err(served(Refusal::invalid(format!(
                "{} has no UID in the input, so the object in the cluster may be another",
                target.name
            ))));
        }
        for _ in 0..TRIES {
            if let Some(preconditions) = preconditions(&state) {
                match self.delete_if(target, preconditions).await {
                    Ok(left) => return Ok(left),
                    Err(error) if is_gone(&error) => return Err(served(target.gone())),
                    Err(error) if error.code() == Some(409) => {}
                    Err(error) => return Err(self.failed("delete", target, &error)),
                }
            }
            let live: Option<Box<RawValue>> =
                self.read_selected(target, deletion.feed(target)).await?;
            let Some(live) = live else {
                break;
            };
            state = deletion.check(target, live.get()).map_err(served)?;
        }
        Err(served(target.keeps_changing()))
    }
}
