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
    /// What logs call the rule, such as `includes[0]`. They never quote the expression, which may
    /// come from a Secret.
    name: String,
    expression: Expression,
    /// True for a rule from `includes`, false for one from `excludes`.
    must_hold: bool,
    /// Whether a failure of the expression has been logged. Only the first is.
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
        for (index, code) in config.includes.iter().enumerate() {
            rules.push(Rule::compile("includes", index, code, true)?);
        }
        for (index, code) in config.excludes.iter().enumerate() {
            rules.push(Rule::compile("excludes", index, code, false)?);
        }
        if rules.is_empty() {
            setup.fields(["metadata.namespace"]);
        } else if let Some(fields) = config.fields {
            setup.fields(fields);
        }
        let current = setup.pipeline().namespace();
        Ok(Self {
            namespaces: resolve_dots(config.namespaces, current),
            exclude_namespaces: resolve_dots(config.exclude_namespaces, current),
            rules,
        })
    }

    fn keep(&mut self, cx: &mut FilterContext, object: Box<RawValue>) -> Result<bool> {
        if !self.keeps_namespace_of(cx.key()) {
            return Ok(false);
        }
        if self.rules.is_empty() {
            return Ok(true);
        }
        let input = jq::parse(object.get())?;
        for rule in &mut self.rules {
            if rule.holds(&input, cx.key(), &object) != rule.must_hold {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl JqFilter {
    fn keeps_namespace_of(&self, key: &str) -> bool {
        let namespace = key.split_once('/').map(|(namespace, _)| namespace);
        let is_in = |names: &[String]| {
            names
                .iter()
                .any(|name| name == "*" || Some(name.as_str()) == namespace)
        };
        let is_included = self.namespaces.is_empty() || is_in(&self.namespaces);
        is_included && !is_in(&self.exclude_namespaces)
    }
}

/// Replaces each `.` with the current namespace.
fn resolve_dots(mut namespaces: Vec<String>, current: &str) -> Vec<String> {
    for namespace in &mut namespaces {
        if namespace == "." {
            *namespace = current.to_owned();
        }
    }
    namespaces
}

impl Rule {
    /// Compiles `code`, which is at `index` in the list `setting`.
    fn compile(setting: &str, index: usize, code: &str, must_hold: bool) -> Result<Self> {
        let expression =
            Expression::compile(code).map_err(|error| Error::reject(error).context(setting))?;
        Ok(Self {
            name: format!("{setting}[{index}]"),
            expression,
            must_hold,
            warned: false,
        })
    }

    /// Whether any output of the expression is true. An expression that fails does not hold.
    /// `input` is `object`, parsed.
    fn holds(&mut self, input: &Val, key: &str, object: &RawValue) -> bool {
        let mut failure = None;
        for output in self.expression.run(input.clone()) {
            match output {
                Ok(Val::Bool(true)) => return true,
                Ok(Val::TStr(text)) if text.eq_ignore_ascii_case(b"true") => return true,
                Ok(Val::Null | Val::Bool(false)) => {}
                Ok(Val::TStr(text)) if text.eq_ignore_ascii_case(b"false") => {}
                Ok(_) => {
                    failure = Some("it gave something other than true, false or null".to_owned())
                }
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        if let Some(failure) = failure
            && !self.warned
        {
            self.warned = true;
            let failure = jq::safe_error(&failure, &kind_of(object)).to_owned();
            log::warn(format!(
                "`{}` does not hold for {key}: {failure} (logged once)",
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
