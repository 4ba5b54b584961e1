//! The generated bindings, and the imports: each passes straight to `effect`.

use std::time::Instant;

use super::instance::State;
use crate::effect::{Call, Refusal};
use crate::{limits, text};

wasmtime::component::bindgen!({
    path: "wit",
    world: "handler",
    imports: { "informlet:plugin/http": async, "informlet:plugin/apply": async },
    exports: { default: async },
});

pub use informlet::plugin::types;
use informlet::plugin::{apply, cache, files, http, log, metrics, records, xds};

type Answer<T> = Result<T, types::Failure>;

impl State {
    fn call(&mut self) -> Result<&mut Call, Refusal> {
        self.call
            .as_mut()
            .ok_or_else(|| Refusal::denied("only `log` works outside `handle`"))
    }

    /// The operator hears of a denial or a limit even if the plugin keeps quiet: once a call.
    fn answer<T>(&mut self, result: Result<T, Refusal>) -> Answer<T> {
        result.map_err(|Refusal { code, message }| {
            if matches!(code, "denied" | "limit") && !self.warned.contains(&code) {
                self.warned.push(code);
                self.log.write("warn", &message);
            }
            types::Failure {
                code: code.to_owned(),
                message: text::message(&message),
            }
        })
    }

    fn effect<T>(&mut self, effect: impl FnOnce(&mut Call) -> Result<T, Refusal>) -> Answer<T> {
        let result = self.call().and_then(effect);
        self.answer(result)
    }

    /// A request has a time of its own, outside the call's.
    async fn request<T>(
        &mut self,
        request: impl AsyncFnOnce(&mut Call) -> Result<T, Refusal>,
    ) -> Answer<T> {
        let left = self
            .deadline
            .lock()
            .saturating_duration_since(Instant::now());
        *self.deadline.lock() += limits::REQUEST_TIME;
        let result = match self.call() {
            Ok(call) => request(call).await,
            Err(refusal) => Err(refusal),
        };
        *self.deadline.lock() = Instant::now() + left;
        self.answer(result)
    }

    fn metric(
        &mut self,
        change: impl FnOnce(&crate::effect::Series) -> Result<(), Refusal>,
    ) -> Answer<()> {
        let result = self.series.as_deref().map_or_else(
            || Err(Refusal::denied("only `log` works in `describe` and `init`")),
            change,
        );
        self.answer(result)
    }
}

impl types::Host for State {}

impl log::Host for State {
    fn write(&mut self, level: String, message: String) {
        self.log.write(&level, &message);
    }
}

impl records::Host for State {
    fn emit(
        &mut self,
        event: Option<String>,
        value: String,
        options: Option<String>,
    ) -> Answer<()> {
        self.effect(|call| call.emit(event.as_deref(), &value, options.as_deref()))
    }
}

impl metrics::Host for State {
    fn add(&mut self, name: String, amount: f64, options: Option<String>) -> Answer<()> {
        let amount = if self.call.as_ref().is_some_and(Call::is_replay) {
            0.0
        } else {
            amount
        };
        self.metric(|series| series.update(name, true, amount, options.as_deref()))
    }

    fn set(&mut self, name: String, value: f64, options: Option<String>) -> Answer<()> {
        self.metric(|series| series.update(name, false, value, options.as_deref()))
    }

    fn remove(&mut self, name: String, options: Option<String>) -> Answer<()> {
        self.metric(|series| series.remove(name, options.as_deref()))
    }
}

impl cache::Host for State {
    fn get(&mut self, watch: String, key: String) -> Answer<Option<String>> {
        self.effect(|call| call.get(&watch, &key))
    }

    fn list_page(&mut self, watch: String, options: Option<String>) -> Answer<cache::Page> {
        let page = self.effect(|call| call.list(&watch, options.as_deref()))?;
        Ok(cache::Page {
            entries: page
                .entries
                .into_iter()
                .map(|(key, object)| cache::Entry { key, object })
                .collect(),
            next: page.next,
        })
    }

    fn enqueue(&mut self, watch: String, key: String) -> Answer<()> {
        self.effect(|call| call.enqueue(&watch, &key))
    }
}

impl files::Host for State {
    fn write(&mut self, path: String, content: Vec<u8>, options: Option<String>) -> Answer<()> {
        self.effect(|call| call.write_file(&path, content, options.as_deref()))
    }

    fn remove(&mut self, path: String, options: Option<String>) -> Answer<()> {
        self.effect(|call| call.remove_file(&path, options.as_deref()))
    }
}

impl xds::Host for State {
    fn publish(
        &mut self,
        name: String,
        addresses: Vec<String>,
        options: Option<String>,
    ) -> Answer<()> {
        self.effect(|call| call.publish(name, Some(addresses), options.as_deref()))
    }

    fn withdraw(&mut self, name: String, options: Option<String>) -> Answer<()> {
        self.effect(|call| call.publish(name, None, options.as_deref()))
    }
}

impl http::Host for State {
    async fn send(
        &mut self,
        grant: String,
        body: Vec<u8>,
        options: Option<String>,
    ) -> Answer<http::Response> {
        let response = self
            .request(async move |call| call.send(&grant, body, options.as_deref()).await)
            .await?;
        let headers = response.headers.iter();
        let headers = headers.map(|(name, value)| http::Header {
            name: name.to_string(),
            value: String::from_utf8_lossy(value.as_bytes()).into(),
        });
        Ok(http::Response {
            status: response.status.as_u16(),
            headers: headers.collect(),
            body: response.body,
        })
    }
}

impl apply::Host for State {
    async fn apply(&mut self, object: String, options: Option<String>) -> Answer<()> {
        self.request(async move |call| call.apply(&object, false, options.as_deref()).await)
            .await
    }

    async fn delete(&mut self, object: String, options: Option<String>) -> Answer<()> {
        self.request(async move |call| call.apply(&object, true, options.as_deref()).await)
            .await
    }
}
