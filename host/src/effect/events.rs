//! Kubernetes Events about watched objects. Repeats become a series, and each object has a rate.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube_runtime::events::{Event, EventType, Recorder, Reporter};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::warn;

use super::write::Target;
use super::{Backends, Call, Gate, Printer, Refusal};
use crate::base::backoff::TokenBucket;
use crate::base::{limits, task, text};
use crate::cluster::{Cluster, forbidden};
use crate::engine::pipeline::View;
use crate::grant::Grants;
use crate::model::is_dns_name;

/// The rate for one object is that of client-go.
const BURST: u32 = 25;
const REFILL_TIME: Duration = Duration::from_secs(300);
/// The server's limits.
const REASON_BYTES: usize = 128;
const MESSAGE_BYTES: usize = 1024;
/// How often the pipeline warns of Events that were not recorded, and forgets quiet objects.
const TIDY_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct PluginEvent {
    r#type: Type,
    reason: String,
    #[serde(default)]
    message: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
enum Type {
    Normal,
    Warning,
}

/// The recent Events of one object.
struct History {
    rate: TokenBucket,
    /// Each has a recorder of its own, since a recorder counts another message as a repeat.
    recorders: Vec<(PluginEvent, Recorder)>,
}

#[derive(Default)]
struct Recent {
    /// By the kind, key and UID of the object.
    objects: HashMap<(String, Option<String>), History>,
    tidied_at: Option<Instant>,
    warned_at: Option<Instant>,
    /// How many Events were not recorded.
    dropped: u64,
}

pub struct Events {
    /// `None` in a preview.
    cluster: Option<Cluster>,
    /// The cluster's, from the first Event on.
    client: OnceLock<kube::Client>,
    controller: String,
    printer: Printer,
    gate: Arc<Gate>,
    view: View,
    recent: Mutex<Recent>,
}

impl PluginEvent {
    fn parse(json: &str) -> Result<Self, Refusal> {
        let mut event: Self = serde_json::from_str(json).map_err(|_| {
            Refusal::invalid(r#"an Event is {"type": "Normal" or "Warning", "reason", "message"}"#)
        })?;
        let reason = &event.reason;
        if reason.is_empty() || reason.len() > REASON_BYTES || reason.contains(text::is_unprintable)
        {
            return Err(Refusal::invalid(format!(
                "an Event's reason is one line of 1 to {REASON_BYTES} bytes"
            )));
        }
        // kubectl prints it to a terminal.
        let mut message = text::line(&event.message).into_owned();
        if message.len() > MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MESSAGE_BYTES - '…'.len_utf8()));
            message.push('…');
        }
        event.message = message;
        Ok(event)
    }
}

impl Events {
    pub(super) fn new(grants: &Grants, backends: &Backends, gate: &Arc<Gate>, view: View) -> Self {
        let sends = backends.mode.sends_requests();
        Self {
            cluster: backends.cluster_for(grants).filter(|_| sends),
            client: OnceLock::new(),
            controller: format!("informlet.dev/{}", grants.grantee.label()),
            printer: Printer::new(grants, backends),
            gate: gate.clone(),
            view,
            recent: Mutex::default(),
        }
    }

    /// An Event that cannot be recorded is logged, and is no failure. Otherwise a namespace that is
    /// terminating, and so takes no Event, could never finalize its objects.
    pub(super) async fn record(
        &self,
        call: &mut Call,
        target: &Target,
        uid: Option<String>,
        json: &str,
    ) -> Result<(), Refusal> {
        let event = PluginEvent::parse(json)?;
        call.count_request(json.len())?;
        if call.is_replay {
            return Ok(());
        }
        let Some(cluster) = &self.cluster else {
            let shown = self.printer.shown(json!(event).to_string().as_bytes());
            let details = json!({ "target": target.name, "event": shown });
            return self.printer.print("event", &details);
        };
        let id = (
            format!("{} {}", target.resource.qualified(), target.key),
            uid,
        );
        let client = self.client.get_or_init(|| cluster.client());
        let Some(recorder) = self.recorder_for(&id, &event, client) else {
            self.note_dropped(target, "the object has had too many");
            return Ok(());
        };
        let publish = async { Ok(publish(recorder, &event, target, id.1.clone()).await) };
        if let Err(mut why) = self.gate.run(publish).await? {
            // Its series may have expired on the server, so the next one starts anew.
            if let Some(history) = self.recent.lock().objects.get_mut(&id) {
                history.recorders.retain(|(other, _)| *other != event);
            }
            if let Some(tenant) = cluster.tenant() {
                why = forbidden::for_tenant(tenant, &why);
                let rule = cluster.rule_for(&why, &["create", "patch"]);
                why += &rule;
                // A team cannot read the log.
                self.view.warn(format!("an Event was not recorded: {why}"));
            }
            self.note_dropped(target, &why);
        }
        Ok(())
    }

    /// `None` if the object is over its rate.
    fn recorder_for(
        &self,
        id: &(String, Option<String>),
        event: &PluginEvent,
        client: &kube::Client,
    ) -> Option<Recorder> {
        let now = self.view.clock().now();
        let recent = &mut *self.recent.lock();
        if recent.tidied_at.is_none_or(|at| now > at + TIDY_INTERVAL) {
            recent.tidied_at = Some(now);
            recent.objects.retain(|_, it| !it.rate.is_full(now));
        }
        let history = recent.objects.entry(id.clone()).or_insert_with(|| History {
            rate: TokenBucket::with_interval(REFILL_TIME, BURST),
            recorders: Vec::new(),
        });
        if !history.rate.try_take(now) {
            return None;
        }
        let recorders = &mut history.recorders;
        if let Some((_, recorder)) = recorders.iter().find(|(other, _)| other == event) {
            return Some(recorder.clone());
        }
        if recorders.len() == BURST as usize {
            recorders.remove(0);
        }
        let reporter = Reporter {
            controller: self.controller.clone(),
            instance: None,
        };
        let recorder = Recorder::new(client.clone(), reporter);
        recorders.push((event.clone(), recorder.clone()));
        Some(recorder)
    }

    fn note_dropped(&self, target: &Target, why: &str) {
        let now = self.view.clock().now();
        let mut recent = self.recent.lock();
        recent.dropped += 1;
        if recent.warned_at.is_none_or(|at| now > at + TIDY_INTERVAL) {
            recent.warned_at = Some(now);
            warn!(
                pipeline = self.printer.pipeline,
                object = target.name,
                error = why,
                total = recent.dropped,
                "an Event was not recorded"
            );
        }
    }
}

/// An error is fit for the log.
async fn publish(
    recorder: Recorder,
    event: &PluginEvent,
    target: &Target,
    uid: Option<String>,
) -> Result<(), String> {
    let name = target.bare_name();
    // The recorder names the Event after its object, with a dot and 16 digits.
    if !is_dns_name(&format!("{name}.{:016x}", 0)) {
        return Err("the object's name cannot be part of an Event's".to_owned());
    }
    let reference = ObjectReference {
        api_version: Some(target.resource.api_version.clone()),
        kind: Some(target.resource.kind.clone()),
        namespace: target.namespace.clone(),
        name: Some(name.to_owned()),
        uid,
        ..ObjectReference::default()
    };
    let event = Event {
        type_: match event.r#type {
            Type::Normal => EventType::Normal,
            Type::Warning => EventType::Warning,
        },
        reason: event.reason.clone(),
        note: Some(event.message.clone()),
        action: event.reason.clone(),
        secondary: None,
    };
    let published = task::on_network_thread(async move {
        tokio::time::timeout(limits::REQUEST_TIME, recorder.publish(&event, &reference)).await
    });
    match published.await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
            Err(text::message(&status.message))
        }
        // Any other message of the server may quote the Event.
        Ok(Err(kube::Error::Api(status))) => Err(format!("the server answered {}", status.code)),
        Ok(Err(_)) | Err(_) => Err("the server did not answer".to_owned()),
    }
}
