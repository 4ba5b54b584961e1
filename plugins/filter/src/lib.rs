//! Keeps objects by namespace and by jq expressions.

use informlet_plugin_shared_jq::{self as jq, Expression, Val};
use informlet_sdk::prelude::*;
use serde_json::value::RawValue;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// Keeps only objects in these namespaces; "." is the current one. None listed, or "*", means all.
    namespaces: Vec<String>,
    /// Drops objects in these namespaces.
    exclude_namespaces: Vec<String>,
    /// jq expressions, all of which must hold: give true, or the string "true".
    includes: Vec<String>,
    /// jq expressions, none of which may hold.
    excludes: Vec<String>,
    /// The fields that the expressions read. By default the host keeps whole objects for them.
    fields: Option<Vec<String>>,
}

struct Rule {
    /// Like `includes[0]`. The expression itself may come from a Secret.
    name: String,
    expression: Expression,
    /// True for one of `includes`.
    must_hold: bool,
    warned: bool,
}

struct JqFilter {
    namespaces: Vec<String>,
    exclude_namespaces: Vec<String>,
    rules: Vec<Rule>,
}

impl Filter for JqFilter {
    type Config = Config;
    type Object = Box<RawValue>;

    fn init(config: Config, setup: &mut FilterSetup) -> Result<Self> {
        let mut rules = Vec::new();
        for (key, codes, must_hold) in [
            ("includes", config.includes, true),
            ("excludes", config.excludes, false),
        ] {
            for (index, code) in codes.into_iter().enumerate() {
                let expression = Expression::compile(&code)
                    .map_err(|error| Error::reject(error).context(key))?;
                rules.push(Rule {
                    name: format!("{key}[{index}]"),
                    expression,
                    must_hold,
                    warned: false,
                });
            }
        }
        if rules.is_empty() {
            setup.fields(["metadata.namespace"]);
        } else if let Some(fields) = config.fields {
            setup.fields(fields);
        }
        let resolve = |names: Vec<String>| {
            let current = setup.pipeline().namespace();
            names
                .into_iter()
                .map(|name| {
                    if name == "." {
                        current.to_owned()
                    } else {
                        name
                    }
                })
                .collect()
        };
        Ok(Self {
            namespaces: resolve(config.namespaces),
            exclude_namespaces: resolve(config.exclude_namespaces),
            rules,
        })
    }

    fn keep(&mut self, cx: &mut FilterContext, object: Box<RawValue>) -> Result<bool> {
        let namespace = cx.key().split_once('/').map(|(namespace, _)| namespace);
        let is_in = |names: &[String]| {
            names
                .iter()
                .any(|name| name == "*" || Some(name.as_str()) == namespace)
        };
        if is_in(&self.exclude_namespaces)
            || !(self.namespaces.is_empty() || is_in(&self.namespaces))
        {
            return Ok(false);
        }
        if self.rules.is_empty() {
            return Ok(true);
        }
        let input = jq::parse(object.get())?;
        Ok(self
            .rules
            .iter_mut()
            .all(|rule| rule.holds(&input, cx.key(), &object) == rule.must_hold))
    }
}

impl Rule {
    fn holds(&mut self, input: &Val, key: &str, object: &RawValue) -> bool {
        let mut fault = None;
        for output in self.expression.run(input.clone()) {
            match output {
                Ok(Val::Bool(true)) => return true,
                Ok(Val::TStr(text)) if text.eq_ignore_ascii_case(b"true") => return true,
                Ok(Val::Null | Val::Bool(false)) => {}
                Ok(Val::TStr(text)) if text.eq_ignore_ascii_case(b"false") => {}
                Ok(_) => {
                    fault = Some("it gave something other than true, false or null".to_owned())
                }
                Err(error) => {
                    fault = Some(error);
                    break;
                }
            }
        }
        if let Some(fault) = fault.filter(|_| !self.warned) {
            self.warned = true;
            let fault = jq::safe_error(&fault, &kind_of(object)).to_owned();
            log::warn(format!(
                "`{}` does not hold for {key}: {fault} (logged once)",
                self.name
            ));
        }
        false
    }
}

fn kind_of(object: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Typed {
        kind: String,
    }
    serde_json::from_str::<Typed>(object.get())
        .map(|typed| typed.kind)
        .unwrap_or_default()
}

export_filter!(JqFilter);

#[cfg(test)]
mod tests;
