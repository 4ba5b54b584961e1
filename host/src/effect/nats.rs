//! The `nats` import: messages to the granted subjects, each stored by a JetStream stream before it counts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::{HeaderMap, HeaderName, HeaderValue, Subject};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::sending::{Backend, CredentialFiles};
use super::stubs::Stubs;
use super::{Backends, Call, Gate, Printer, Refusal};
use crate::base::nats_client::{self, Ack, Connection, Error, Results};
use crate::base::{limits, text};
use crate::engine::pipeline::history::{Sent, SentFor, Status};
use crate::engine::pipeline::{Answer, GrantName, Routes};
use crate::engine::queue::Route;
use crate::grant::nats::{NatsGrant, missing};
use crate::grant::{Grantee, Grants};
use crate::model::{Tenant, nats as rules};

/// How long a full stream is left alone.
const PAUSE_WHEN_FULL: Duration = Duration::from_secs(1);

pub struct Nats {
    grantee: Grantee,
    buses: BTreeMap<String, Bus>,
    backend: Backend,
}

/// One grant, and its connections.
struct Bus {
    name: String,
    grant: NatsGrant,
    route: Route,
    /// A call has a connection to itself, so that to drop one costs no other call its messages.
    idle: Mutex<Vec<Connection>>,
    /// A subject may hold Secret values, and so may an answer.
    is_sensitive: bool,
    credentials: CredentialFiles,
}

/// `message` in the WIT.
pub struct PluginMessage {
    pub subject: String,
    pub body: Vec<u8>,
    pub options: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options<'a> {
    #[serde(borrow)]
    event: Option<Cow<'a, str>>,
    id: Option<String>,
    headers: BTreeMap<String, String>,
}

/// A message that has passed every check.
struct Checked {
    /// Its place among those that the plugin gave.
    place: usize,
    sent_for: SentFor,
    subject: Subject,
}

impl Options<'_> {
    /// In a batch, a message that names no event counts for all.
    fn sent_for(&self, call: &Call) -> Result<SentFor, Refusal> {
        match self.event.as_deref() {
            None if call.events.len() == 1 => Ok(SentFor::Event(0)),
            None => Ok(SentFor::Call),
            Some("") => Ok(SentFor::Events(Vec::new())),
            Some(id) => call.index_of_event(id).map(SentFor::Event),
        }
    }

    /// The plugin's headers, and the message's id, which is `default_id` unless the plugin gave one.
    ///
    /// A stream drops a message whose id it has, whatever its subject. So a tenant's ids begin with its namespace,
    /// and it cannot take those of another.
    fn into_headers(
        self,
        default_id: Option<String>,
        tenant: Option<&Tenant>,
    ) -> Result<HeaderMap, Refusal> {
        if self.headers.len() > limits::HEADERS {
            let message = format!(
                "over the limit of {} headers in one message",
                limits::HEADERS
            );
            return Err(Refusal::limit(message));
        }
        let check = |name: &str, value: &str| {
            rules::check_header(name, value).map_err(Refusal::invalid)?;
            rules::check_not_servers_header(name, value).map_err(Refusal::denied)
        };
        let value_of = |text: String| {
            HeaderValue::try_from(text).map_err(|error| Refusal::invalid(error.to_string()))
        };
        let mut headers = HeaderMap::new();
        for (name, value) in self.headers {
            check(&name, &value)?;
            let name = HeaderName::try_from(name).map_err(|it| Refusal::invalid(it.to_string()))?;
            headers.insert(name, value_of(value)?);
        }
        match &self.id {
            Some(id) if id.trim().is_empty() => return Err(Refusal::invalid("the id is empty")),
            Some(id) => check("id", id)?,
            None => {}
        }
        if let Some(id) = self.id.or(default_id) {
            let id = match tenant {
                Some(tenant) => format!("tenant:{}:{id}", tenant.namespace),
                None => id,
            };
            headers.insert(NATS_MESSAGE_ID, value_of(id)?);
        }
        Ok(headers)
    }
}

/// The event's id, with a number for each of its messages after the first.
fn next_id(call: &mut Call, event: usize) -> String {
    call.messages_by_event.resize(call.events.len(), 0);
    call.messages_by_event[event] += 1;
    match (call.events[event].id, call.messages_by_event[event]) {
        (id, 1) => format!("{id:032x}"),
        (id, number) => format!("{id:032x}-{number}"),
    }
}

/// What a message's result says of the grant.
fn answer_of(result: &Result<Ack, Error>, now: Instant) -> Answer {
    match result {
        Ok(_) | Err(Error::TooLarge | Error::OverMaxPayload(_)) => Answer::Served,
        Err(Error::Unauthorized) => Answer::Unauthorized,
        Err(Error::NoStream | Error::Forbidden) => Answer::Refused,
        // While workers drain a full stream, it stores some messages and refuses others. Any other answer
        // would make that the fault of those events.
        Err(Error::Full(_)) => Answer::Busy {
            until: now + PAUSE_WHEN_FULL,
        },
        Err(Error::Failed(_) | Error::Unanswered(_) | Error::Refused(_)) => Answer::Unavailable,
    }
}

/// For the history, and for the label `status` of the metrics.
fn status_of(result: &Result<Ack, Error>) -> Status {
    Status::Word(match result {
        Ok(ack) if ack.is_duplicate => "duplicate",
        Ok(_) => "stored",
        Err(Error::TooLarge | Error::OverMaxPayload(_)) => "too_large",
        Err(Error::Unauthorized) => "unauthorized",
        Err(Error::Forbidden) => "forbidden",
        Err(Error::NoStream) => "no_stream",
        Err(Error::Full(_)) => "full",
        Err(Error::Refused(_)) => "refused",
        Err(Error::Failed(_) | Error::Unanswered(_)) => return Status::NO_ANSWER,
    })
}

/// The index of the one event that a message is for.
fn event_of(sent_for: &SentFor) -> Option<usize> {
    match sent_for {
        SentFor::Event(index) => Some(*index),
        SentFor::Call | SentFor::Events(_) => None,
    }
}

/// Notes each message's answer, and then one answer for the whole call, which the breaker counts.
///
/// The call counts as served if any message was stored, since the failures are then their events' own.
/// Two failures count for the call even so: a full stream, and that of a message which names no single event.
fn note_answers(call: &mut Call, grant: &GrantName, messages: &[Checked], results: &Results) {
    let now = Instant::now();
    let (mut is_any_stored, mut failure, mut failure_of_all) = (false, None, None);
    for (message, result) in messages.iter().zip(results) {
        let answer = answer_of(result, now);
        is_any_stored |= result.is_ok();
        let event = event_of(&message.sent_for);
        if let Some(event) = event {
            call.note_answer_for(event, grant, answer);
        }
        let mut sent = Sent::new(grant.clone(), status_of(result));
        let ack = result.as_ref().ok();
        sent.stored_as = ack.map(|ack| (ack.stream.as_str().into(), ack.sequence));
        call.note_sent(message.sent_for.clone(), sent);
        match answer {
            Answer::Served => {}
            Answer::Busy { .. } => failure_of_all = Some(answer),
            _ if event.is_none() => failure_of_all = failure_of_all.or(Some(answer)),
            _ => failure = Some(answer),
        }
    }
    let served = is_any_stored.then_some(Answer::Served);
    if let Some(answer) = failure_of_all.or(served).or(failure) {
        call.note_answer(grant, answer);
    }
}

impl Nats {
    pub(super) fn new(
        grants: &Grants,
        backends: &Backends,
        gate: &Arc<Gate>,
        routes: &Routes,
    ) -> Self {
        let mut buses = BTreeMap::new();
        for (name, grant) in &grants.nats {
            let bus = Bus {
                name: name.clone(),
                grant: grant.clone(),
                route: routes.of(&GrantName::Nats(name.clone())),
                idle: Mutex::default(),
                is_sensitive: backends.is_sensitive(grants),
                credentials: CredentialFiles::new(grant.files()),
            };
            buses.insert(name.clone(), bus);
        }
        Self {
            grantee: grants.grantee.clone(),
            buses,
            backend: Backend::new(grants, backends, gate),
        }
    }

    /// Whether a file of the grant `name` has changed since it last tried to connect.
    pub fn has_new_credentials(&self, name: &str) -> bool {
        let bus = self.buses.get(name);
        bus.is_some_and(|it| it.credentials.have_changed_since_use())
    }

    /// Publishes under the grant `name`. There is a result for each message, unless all fail alike.
    pub async fn publish(
        &self,
        call: &mut Call,
        name: &str,
        messages: Vec<PluginMessage>,
    ) -> Result<Vec<Result<Ack, Refusal>>, Refusal> {
        let Some(bus) = self.buses.get(name) else {
            let missing = missing(&text::message(name));
            return Err(Refusal::denied(self.grantee.denial(&missing)));
        };
        if messages.is_empty() {
            return Ok(Vec::new());
        }
        call.count_messages(messages.len())?;
        let grant = GrantName::Nats(name.to_owned());
        let mut results = Vec::with_capacity(messages.len());
        let (mut checked, mut outgoing) = (Vec::new(), Vec::new());
        for (place, message) in messages.into_iter().enumerate() {
            let (sent_for, message) = match self.check(bus, call, &grant, message) {
                Ok(passed) => passed,
                Err(refusal) => {
                    results.push(Err(refusal));
                    continue;
                }
            };
            results.push(match &self.backend {
                _ if call.is_replay => Ok(Ack::default()),
                Backend::Preview(printer, stubs) => preview(name, &message, printer, stubs),
                Backend::Network(_) => {
                    let subject = message.subject.clone();
                    checked.push(Checked {
                        place,
                        sent_for,
                        subject,
                    });
                    outgoing.push(message);
                    Ok(Ack::default())
                }
            });
        }
        if let Backend::Network(gate) = &self.backend
            && !checked.is_empty()
        {
            let sent = bus.send(call, &grant, &checked, outgoing, gate).await;
            for (message, result) in checked.iter().zip(sent) {
                results[message.place] = result;
            }
        }
        Ok(results)
    }

    /// Returns the message as it is sent, and what it is for.
    fn check(
        &self,
        bus: &Bus,
        call: &mut Call,
        grant: &GrantName,
        message: PluginMessage,
    ) -> Result<(SentFor, nats_client::Message), Refusal> {
        let PluginMessage {
            subject,
            body,
            options,
        } = message;
        let json = options.as_deref().unwrap_or("{}");
        let options: Options = serde_json::from_str(json)
            .map_err(|error| Refusal::invalid(format!("bad options: {error}")))?;
        let sent_for = options.sent_for(call)?;
        let event = event_of(&sent_for);
        let default_id = event.map(|event| next_id(call, event));
        let admitted = call
            .count_effect(subject.len() + body.len() + json.len())
            .and_then(|()| self.check_subject(bus, &subject))
            .and_then(|()| options.into_headers(default_id, self.grantee.tenant.as_ref()));
        if let Err(refusal) = &admitted
            && !call.is_replay
        {
            let sent = Sent::new(grant.clone(), Status::Word(refusal.code));
            call.note_sent(sent_for.clone(), sent);
            if let Some(event) = event {
                // The fault is the event's own, whatever becomes of the other messages.
                call.note_answer_for(event, grant, Answer::Served);
            }
        }
        let message = nats_client::Message {
            subject: subject.into(),
            headers: admitted?,
            body,
        };
        Ok((sent_for, message))
    }

    fn check_subject(&self, bus: &Bus, subject: &str) -> Result<(), Refusal> {
        let about = |why| format!("{} {why}", bus.named(subject));
        rules::check_subject(subject).map_err(|why| Refusal::invalid(about(why)))?;
        rules::check_not_reserved(subject).map_err(|why| Refusal::denied(about(why)))?;
        if bus.grant.covers(subject) {
            return Ok(());
        }
        let shown = (!bus.is_sensitive).then_some(subject);
        let missing = bus.grant.missing_subject(&bus.name, shown);
        Err(Refusal::denied(self.grantee.denial(&missing)))
    }
}

/// The id is left out: it is mostly the event's, which says nothing to a reader.
fn preview(
    grant: &str,
    message: &nats_client::Message,
    printer: &Printer,
    stubs: &Option<Arc<dyn Stubs>>,
) -> Result<Ack, Refusal> {
    let subject = message.subject.as_str();
    let mut details = json!({
        "grant": grant,
        "subject": subject,
        "body": printer.shown(&message.body),
    });
    let mut headers = BTreeMap::new();
    for (name, values) in message.headers.iter() {
        if *name != NATS_MESSAGE_ID && !printer.hides_content {
            headers.extend(values.iter().map(|it| (name.to_string(), it.as_str())));
        }
    }
    if !headers.is_empty() {
        details["headers"] = json!(headers);
    }
    printer.print("nats", &details)?;
    match stubs {
        Some(stubs) => stubs.ack(grant, subject),
        None => Ok(Ack::default()),
    }
}

impl Bus {
    /// How an error names `subject`.
    fn named(&self, subject: &str) -> String {
        const SHOWN_BYTES: usize = 300;
        match self.is_sensitive || subject.len() > SHOWN_BYTES {
            true => "the subject".to_owned(),
            false => format!("the subject {subject:?}"),
        }
    }

    /// A result for each of `messages`, of which `checked` tells.
    async fn send(
        &self,
        call: &mut Call,
        grant: &GrantName,
        checked: &[Checked],
        messages: Vec<nats_client::Message>,
        gate: &Gate,
    ) -> Vec<Result<Ack, Refusal>> {
        let may_send = call.check_route(grant, self.route);
        if let Err(refusal) = may_send.and_then(|()| call.check_not_paused(grant)) {
            for event in checked.iter().filter_map(|it| event_of(&it.sent_for)) {
                call.note_answer_for(event, grant, Answer::NotSent);
            }
            return vec![Err(refusal); checked.len()];
        }
        let results = self.exchange(messages, gate).await;
        let results = results.unwrap_or_else(|error| vec![Err(error); checked.len()]);
        note_answers(call, grant, checked, &results);
        let results = checked.iter().zip(results);
        results
            .map(|(message, result)| result.map_err(|it| self.refusal(it, &message.subject)))
            .collect()
    }

    /// The gate is asked again once there is a connection. If it closes, that is dropped.
    async fn exchange(
        &self,
        messages: Vec<nats_client::Message>,
        gate: &Gate,
    ) -> Result<Results, Error> {
        let shut = |refusal: Refusal| Error::Failed(refusal.message);
        self.credentials.note_use();
        let settings = self.grant.settings().map_err(Error::Failed)?;
        let deadline = tokio::time::Instant::now() + settings.timeout.min(limits::LONGEST_WAIT);
        let idle = {
            let mut idle = self.idle.lock();
            idle.retain(|it| it.is_open() && it.settings == settings);
            idle.pop()
        };
        let connection = match idle {
            Some(connection) => connection,
            None => {
                let opening = async { Ok(Connection::open(settings, deadline).await) };
                gate.run(opening).await.map_err(shut)??
            }
        };
        let publishing = async { Ok(connection.publish(messages, deadline).await) };
        let (results, connection) = gate.run(publishing).await.map_err(shut)?;
        self.idle.lock().extend(connection);
        Ok(results)
    }

    fn refusal(&self, error: Error, subject: &str) -> Refusal {
        let subject = self.named(subject);
        let is_own_fault = matches!(error, Error::TooLarge | Error::OverMaxPayload(_));
        let why = match error {
            Error::Failed(why) => why,
            Error::Unauthorized => "the server refuses the login".to_owned(),
            Error::Forbidden => format!("the NATS user may not publish to {subject}"),
            Error::NoStream => format!("no JetStream stream takes {subject}, or JetStream is off"),
            Error::Unanswered(time) => {
                format!("no JetStream stream has answered for {subject} within {time:?}")
            }
            Error::OverMaxPayload(limit) => format!(
                "the message, with its headers, is over the server's max_payload of {}",
                text::size(limit)
            ),
            Error::TooLarge => format!("the message is too large for the stream of {subject}"),
            Error::Full(why) => format!("the stream of {subject} is full{}", self.quoted(&why)),
            Error::Refused(why) => format!("the stream of {subject} refuses{}", self.quoted(&why)),
        };
        let message = format!("{:?}: {why}", self.name);
        match is_own_fault {
            true => Refusal::rejected(message),
            false => Refusal::unavailable(message),
        }
    }

    fn quoted(&self, answer: &str) -> String {
        match self.is_sensitive {
            true => String::new(),
            false => format!(": {}", text::message(answer)),
        }
    }
}
