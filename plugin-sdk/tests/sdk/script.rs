//! A handler whose every event runs a closure that the test supplies.

use std::cell::RefCell;
use std::rc::Rc;

use informlet_sdk::prelude::*;
use informlet_sdk::testing::{Builder, Harness};

type Step = Rc<dyn Fn(&mut Context, &str, Value) -> Result<()>>;

thread_local! {
    static STEP: RefCell<Option<Step>> = const { RefCell::new(None) };
}

pub struct Script {
    step: Step,
    /// `TYPE KEY CAUSE ATTEMPT` for each event.
    pub seen: Vec<String>,
}

impl Script {
    fn run(&mut self, cx: &mut Context, change: &str, object: Value) -> Result<()> {
        self.seen.push(format!(
            "{change} {} {} {}",
            cx.key(),
            cx.cause_name(),
            cx.attempt()
        ));
        (self.step)(cx, change, object)
    }
}

impl Handler for Script {
    type Config = NoConfig;
    type Object = Value;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches
            .add("v1", "Pod")
            .label_selector("skip notin (a,b),!hidden")
            .fields(["spec.n", "spec.parts.id"]);
        Ok(Self {
            step: STEP.with_borrow(|step| step.clone().unwrap()),
            seen: Vec::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Value) -> Result<()> {
        self.run(cx, "added", object)
    }

    fn updated(&mut self, cx: &mut Context, _: Value, new: Value) -> Result<()> {
        self.run(cx, "updated", new)
    }

    fn deleted(&mut self, cx: &mut Context, object: Value) -> Result<()> {
        self.run(cx, "deleted", object)
    }
}

pub fn script(step: impl Fn(&mut Context, &str, Value) -> Result<()> + 'static) -> Builder<Script> {
    STEP.set(Some(Rc::new(step)));
    Harness::builder()
}

pub fn pod(key: &str, n: u32) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "namespace": namespace, "name": name }, "spec": { "n": n } })
}
