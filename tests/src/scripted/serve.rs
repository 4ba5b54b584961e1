//! The scripted server's answers.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::selector::Selector;
use super::store::Entry;
use super::{Reply, Shared, State, failure};
use crate::kinds::{BUILT_IN, Kind};
use crate::server::{Connection, Request};

/// How often an idle watch looks whether its client has gone.
const IDLE_CHECK: Duration = Duration::from_millis(100);
const ENTRIES_PER_CHUNK: usize = 64;

impl State {
    /// What a watch that has reached `version` is sent now.
    fn to_send(&self, version: u64) -> &[Entry] {
        if self.lagging {
            &[]
        } else {
            self.store.since(version)
        }
    }
}

impl Shared {
    pub(super) fn serve(&self, request: &Request, connection: &mut Connection) -> io::Result<()> {
        let mut state = self
            .changed
            .wait_while(self.lock(), |state| state.paused)
            .unwrap();
        state.requests.push(request.clone());
        let scripted = state.rules.iter_mut().find_map(|rule| rule(request));
        let (kinds, generation) = (state.kinds.clone(), state.generation);
        drop(state);

        let asked = |kind: &&Kind| {
            request.path.starts_with(&kind.root())
                && request.is_for(kind.kind)
                && request.method == "GET"
        };
        let reply = match (scripted, kinds.iter().find(asked)) {
            (Some(reply), _) => reply,
            (None, Some(_)) if request.param("sendInitialEvents") == "true" => {
                Reply::Failure(422, "Invalid", "sendInitialEvents is forbidden for watch")
            }
            (None, Some(&kind)) if request.watches(kind.kind) => {
                return self.watch(kind, generation, request, connection);
            }
            (None, Some(&kind)) => self.list(kind, request),
            (None, None) => discover(&kinds, &request.path).map_or(
                Reply::Failure(404, "NotFound", "no such resource"),
                Reply::body,
            ),
        };
        send(reply, connection)
    }

    fn list(&self, kind: Kind, request: &Request) -> Reply {
        let mut state = self.lock();
        let token = request.param("continue").split_once('-');
        let (id, start) = match token {
            Some((id, start)) => (id.parse().unwrap(), start.parse().unwrap()),
            None => {
                let id = fastrand::usize(..);
                let objects = state.store.list(kind, &Selector::of(request));
                let version = state.store.version;
                state.snapshots.insert(id, (version, objects.into()));
                (id, 0)
            }
        };
        let Some((version, objects)) = state.snapshots.get(&id).cloned() else {
            return Reply::Failure(410, "Expired", "the continue token is too old");
        };
        let size = match request.param("limit").parse::<usize>() {
            Ok(limit @ 1..) => limit.min(state.page_size.unwrap_or(limit)),
            _ => objects.len(),
        };
        let end = objects.len().min(start + size);
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if end < objects.len() {
            metadata["continue"] = format!("{id}-{end}").into();
        } else {
            state.snapshots.remove(&id);
        }
        drop(state);

        let mut page = format!(
            r#"{{"kind":"{}List","apiVersion":"{}","metadata":{metadata},"items":["#,
            kind.kind, kind.api_version
        );
        let built_in = BUILT_IN.contains(&kind);
        for (index, object) in objects[start..end].iter().enumerate() {
            page += if index == 0 { "" } else { "," };
            if built_in {
                page += &object.item;
            } else {
                page += &object.whole(kind);
            }
        }
        Reply::Body(Arc::from((page + "]}\n").into_bytes()))
    }

    fn watch(
        &self,
        kind: Kind,
        generation: u64,
        request: &Request,
        connection: &mut Connection,
    ) -> io::Result<()> {
        connection.start_stream()?;
        let mut state = self.lock();
        let from = request.param("resourceVersion").parse().unwrap_or(0);
        if from < state.store.oldest {
            drop(state);
            let status = failure(410, "Expired", "too old resource version");
            connection.chunk(format!("{{\"type\":\"ERROR\",\"object\":{status}}}\n").as_bytes())?;
        } else if state.generation == generation {
            state.open.push(kind);
            drop(state);
            let streamed = self.stream(kind, generation, from, request, connection);
            let mut state = self.lock();
            if state.generation == generation
                && let Some(index) = state.open.iter().position(|open| *open == kind)
            {
                state.open.remove(index);
            }
            streamed?;
        }
        connection.chunk(b"")
    }

    /// Sends the changes after `version` until the watch's time is up or the test ends it.
    fn stream(
        &self,
        kind: Kind,
        generation: u64,
        mut version: u64,
        request: &Request,
        connection: &mut Connection,
    ) -> io::Result<()> {
        let selector = Selector::of(request);
        let lifetime = Duration::from_secs(request.param("timeoutSeconds").parse().unwrap_or(3600));
        let mut out = Vec::new();
        while Instant::now() < request.at + lifetime {
            let idle = |state: &mut State| {
                state.generation == generation && state.to_send(version).is_empty()
            };
            let (state, _) = self
                .changed
                .wait_timeout_while(self.lock(), IDLE_CHECK, idle)
                .unwrap();
            if state.generation != generation {
                break;
            }
            let entries: Vec<Entry> = state
                .to_send(version)
                .iter()
                .take(ENTRIES_PER_CHUNK)
                .cloned()
                .collect();
            drop(state);
            match entries.last() {
                Some(last) => version = last.version,
                None if connection.is_closed() => return Err(io::ErrorKind::BrokenPipe.into()),
                None => {}
            }
            out.clear();
            for entry in entries.iter().filter(|entry| entry.kind == kind) {
                entry.write(&selector, &mut out);
            }
            if !out.is_empty() {
                connection.chunk(&out)?;
            }
        }
        Ok(())
    }
}

fn send(reply: Reply, connection: &mut Connection) -> io::Result<()> {
    match reply {
        Reply::Failure(code, reason, message) => connection.respond(
            code,
            &[],
            failure(code, reason, message).to_string().as_bytes(),
        ),
        Reply::RetryAfter(code, seconds) => {
            let body = failure(code, "TooManyRequests", "try again later").to_string();
            connection.respond(
                code,
                &[("Retry-After", &seconds.to_string())],
                body.as_bytes(),
            )
        }
        Reply::Body(bytes) => connection.respond(200, &[], &bytes),
        Reply::CutAfter(text) | Reply::HangAfter(text) => {
            connection.start_stream()?;
            if !text.is_empty() {
                connection.chunk(text.as_bytes())?;
            }
            match reply {
                Reply::HangAfter(_) => connection.hang(),
                _ => Err(io::ErrorKind::ConnectionAborted.into()),
            }
        }
        Reply::Hang => connection.hang(),
    }
}

fn discover(kinds: &[Kind], path: &str) -> Option<Value> {
    if path == "/apis" {
        let mut versions = Vec::from_iter(kinds.iter().map(|kind| kind.api_version));
        versions.dedup();
        let groups = versions.into_iter().filter_map(|api_version| {
            let (group, version) = api_version.split_once('/')?;
            let version = json!({"groupVersion": api_version, "version": version});
            Some(json!({"name": group, "versions": [version], "preferredVersion": version}))
        });
        return Some(
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": Value::from_iter(groups)}),
        );
    }
    let kinds = Vec::from_iter(kinds.iter().filter(|kind| kind.root() == path));
    let resources = kinds.iter().map(|kind| {
        json!({
            "name": kind.plural, "singularName": kind.kind.to_lowercase(), "kind": kind.kind,
            "namespaced": kind.namespaced, "verbs": ["get", "list", "watch"],
        })
    });
    Some(json!({
        "kind": "APIResourceList",
        "groupVersion": kinds.first()?.api_version,
        "resources": Value::from_iter(resources),
    }))
}
