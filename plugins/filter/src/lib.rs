//! Keeps objects by namespace and by jq expressions.

mod fields;
mod namespaces;

use informlet_plugin_shared_jq::{self as jq, Expression, Val};
use informlet_sdk::prelude::*;
use serde_json::value::RawValue;

use fields::Hidden;
use namespaces::Namespaces;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// Keeps only objects in these namespaces; "." is the current one, and "team-*" a pattern. None listed means all.
    namespaces: Vec<String>,
    /// Drops objects in these namespaces, which are written in the same way.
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
    /// Only the first error is logged, and the first output that is no verdict.
    has_warned_of_error: bool,
    has_warned_of_output: bool,
}

struct JqFilter {
    namespaces: Namespaces,
    exclude_namespaces: Namespaces,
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
        let codes = config.includes.iter().chain(&config.excludes);
        for (rule, code) in rules.iter().zip(codes) {
            rule.report_mistakes(code, config.fields.as_deref(), setup);
        }
        if rules.is_empty() {
            setup.fields(["metadata.namespace"]);
        } else if let Some(fields) = config.fields {
            setup.fields(fields);
        }
        Ok(Self {
            namespaces: Namespaces::new("namespaces", &config.namespaces, setup),
            exclude_namespaces: Namespaces::new(
                "excludeNamespaces",
                &config.exclude_namespaces,
                setup,
            ),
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
        let namespace = key.split_once('/').map_or("", |(namespace, _)| namespace);
        let is_included = self.namespaces.is_empty() || self.namespaces.contains(namespace);
        is_included && !self.exclude_namespaces.contains(namespace)
    }
}

impl Rule {
    /// Compiles `code`, which is at `index` in the list `setting`.
    fn compile(setting: &str, index: usize, code: &str, must_hold: bool) -> Result<Self> {
        let name = format!("{setting}[{index}]");
        let expression =
            Expression::compile(code).map_err(|error| Error::reject(error).context(&name))?;
        Ok(Self {
            name,
            expression,
            must_hold,
            has_warned_of_error: false,
            has_warned_of_output: false,
        })
    }

    fn report_mistakes(&self, code: &str, fields: Option<&[String]>, setup: &mut FilterSetup) {
        let name = &self.name;
        for mistake in self.expression.mistakes() {
            setup.mistake(format!("`{name}` {mistake}"));
        }
        if let Some(fields) = fields {
            self.report_hidden_paths(code, fields, setup);
        } else if fields::reads_managed_fields(code) {
            setup.mistake(format!(
                "`{name}` reads `.metadata.managedFields`, which is left out unless `fields` names it"
            ));
        }
    }

    /// A path that `fields` leaves out is null in every object, so the rule would silently misjudge.
    fn report_hidden_paths(&self, code: &str, fields: &[String], setup: &mut FilterSetup) {
        let report = |path, condition| {
            let (name, field) = (&self.name, fields::field_for(path));
            format!(
                "`{name}` reads `{path}`, which `fields` leaves out{condition}; add `{field}` to `fields`"
            )
        };
        for hidden in &fields::hidden_paths(code, fields) {
            match hidden {
                Hidden::Surely(path) => {
                    setup.mistake(report(path, ""));
                }
                Hidden::InArrays(path) => log::warn(report(path, " if `[]` is over an array")),
            }
        }
    }

    /// Whether any output of the expression is true. An expression that fails does not hold.
    /// `input` is `object`, parsed.
    fn holds(&mut self, input: &Val, key: &str, object: &RawValue) -> bool {
        let (mut error, mut gave_no_verdict) = (None, false);
        for output in self.expression.run(input.clone()) {
            match output {
                Ok(Val::Bool(true)) => return true,
                Ok(Val::String(text)) if text.eq_ignore_ascii_case("true") => return true,
                Ok(Val::Null | Val::Bool(false)) => {}
                Ok(Val::String(text)) if text.eq_ignore_ascii_case("false") => {}
                Ok(_) => gave_no_verdict = true,
                Err(reason) => {
                    error = Some(reason);
                    break;
                }
            }
        }
        if gave_no_verdict && !self.has_warned_of_output {
            self.has_warned_of_output = true;
            self.warn(key, "it gave something other than true, false or null");
        }
        if let Some(error) = error
            && !self.has_warned_of_error
        {
            self.has_warned_of_error = true;
            self.warn(key, jq::safe_error(&error, &kind_of(object)));
        }
        false
    }

    fn warn(&self, key: &str, reason: &str) {
        let name = &self.name;
        log::warn(format!(
            "`{name}` does not hold for {key}: {reason} (logged once)"
        ));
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
