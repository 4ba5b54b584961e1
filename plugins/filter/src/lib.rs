//! Keeps objects by namespace and by jq expressions.

mod namespaces;
mod rule;

use informlet_plugin_shared_jq as jq;
use informlet_plugin_shared_settings::{Coverage, Fields, check_vars, field_text};
use informlet_sdk::prelude::*;
use serde_json::value::RawValue;

use namespaces::Namespaces;
use rule::Rule;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// Keeps only the objects in these namespaces. `"."` is the current one, and a name may be a pattern
    /// with `*` and `?`. An object that is in no namespace matches only `"*"`.
    /// Default: all objects.
    /// Example: `["team-*"]`
    #[schemars(length(min = 1))]
    namespaces: Option<Vec<String>>,
    /// Drops the objects in these namespaces, which are written in the same way.
    /// Example: `["kube-*"]`
    exclude_namespaces: Vec<String>,
    /// Keeps an object only if all of these jq expressions are true for it.
    /// Example: `[".spec.replicas > 1"]`
    includes: Vec<String>,
    /// Drops an object if any of these jq expressions is true for it.
    /// Example: `[".metadata.annotations.ignore != null"]`
    excludes: Vec<String>,
    /// The fields that the expressions read. If you list them, the host need not keep whole objects in
    /// memory.
    /// Default: the whole object except `metadata.managedFields`.
    /// Example: `[spec.replicas]`
    fields: Option<Vec<String>>,
    /// Values of your own, which the expressions read as `$vars`.
    /// Example: `{teams: [shop, search]}`
    vars: Option<serde_json::Map<String, Value>>,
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
        let mut vars = None;
        if let Some(given) = &config.vars {
            let codes = config.includes.iter().chain(&config.excludes);
            check_vars(given, &Vec::from_iter(codes.map(String::as_str)))?;
            vars = Some(jq::parse(&serde_json::to_string(given)?)?);
        }
        let mut rules = Vec::new();
        for (index, code) in config.includes.iter().enumerate() {
            rules.push(Rule::compile("includes", index, code, &vars, true)?);
        }
        for (index, code) in config.excludes.iter().enumerate() {
            rules.push(Rule::compile("excludes", index, code, &vars, false)?);
        }
        for rule in &rules {
            rule.check_redaction(setup.pipeline())?;
        }
        if rules.is_empty() {
            setup.fields(["metadata.namespace"]);
        } else if let Some(fields) = fields_for(&rules, config.fields)? {
            setup.fields(fields);
        }
        let namespaces = config.namespaces.unwrap_or_default();
        let current = setup.pipeline().namespace();
        Ok(Self {
            namespaces: Namespaces::new("namespaces", &namespaces, current)?,
            exclude_namespaces: Namespaces::new(
                "excludeNamespaces",
                &config.exclude_namespaces,
                current,
            )?,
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
        // A rule that drops the object settles it, even if another cannot judge it.
        let mut verdict = Ok(true);
        for rule in &self.rules {
            match rule.admits(&input) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => verdict = verdict.and(Err(error)),
            }
        }
        verdict
    }
}

/// The setting `fields`, and what else the rules need. `None` is the whole object.
fn fields_for(rules: &[Rule], mut fields: Option<Vec<String>>) -> Result<Option<Vec<String>>> {
    let Some(selected) = Fields::parse(fields.as_deref()) else {
        return Ok(fields);
    };
    let mut lacking = Vec::new();
    for rule in rules {
        lacking.extend(rule.needs_beside(&selected)?);
    }
    let Some(named) = &mut fields else {
        return Ok(None);
    };
    if !lacking.iter().any(Vec::is_empty) {
        let text = |keys: &Vec<String>| field_text(&Vec::from_iter(keys.iter().map(|it| &**it)));
        named.extend(lacking.iter().map(text));
        return Ok(fields);
    }
    if selected.coverage(&["metadata", "managedFields"]) != Coverage::Nothing {
        return Err(Error::reject(
            "an expression may read any field, and the whole object lacks `metadata.managedFields`; read those in a filter of their own",
        ));
    }
    Ok(None)
}

impl JqFilter {
    fn keeps_namespace_of(&self, key: &str) -> bool {
        let namespace = key.split_once('/').map_or("", |(namespace, _)| namespace);
        let is_included = self.namespaces.is_empty() || self.namespaces.contains(namespace);
        is_included && !self.exclude_namespaces.contains(namespace)
    }
}

export_filter!(JqFilter);

#[cfg(test)]
mod tests;
