//! The setting `status`.

use informlet_plugin_shared_expressions::{Compiler, Input, Scope, Tree, setting_below};
use informlet_sdk::ResolvedWatch;
use informlet_sdk::prelude::*;
use serde_json::Map;

pub struct Status {
    /// The paths that it writes. A grant of only these leaves the rest of a status to its other writers.
    fields: Vec<String>,
    tree: Tree,
}

impl Status {
    pub fn new(written: Map<String, Value>, compiler: &mut Compiler) -> Result<Self> {
        if written.contains_key("$each") {
            return Err(Error::reject(
                "`status` has `$each`, which can repeat only an item of a list",
            ));
        }
        let keys = written.keys().filter(|key| *key != "$if");
        let mut fields = Vec::from_iter(keys.map(|key| setting_below("status", key)));
        if fields.is_empty() {
            fields.push("status".to_owned());
        }
        let tree = compiler.tree("status", &written.into(), Input::Object)?;
        Ok(Self { fields, tree })
    }

    pub fn ask_for_grants(&self, watches: &mut Watches, sources: Option<&ResolvedWatch>) {
        watches.needs(Grant::Patch);
        if let Some(ResolvedWatch {
            api_version, kind, ..
        }) = sources
        {
            let grant = json!({ "apiVersion": api_version, "kind": kind, "fields": self.fields });
            watches.allow(json!({ "patch": [grant] }));
        }
    }

    /// It is empty if its `$if` fails.
    pub fn build(&self, scope: &Scope) -> Result<Value> {
        Ok(self.tree.build(scope)?.pop().unwrap_or_else(|| json!({})))
    }
}
