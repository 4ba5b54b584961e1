//! One expression of `includes` or `excludes`.

use informlet_plugin_shared_jq::{self as jq, Expression, Facts, Given, Reads, Step, Val};
use informlet_plugin_shared_settings::{Coverage, Fields, check_not_redacted, field_text};
use informlet_sdk::Pipeline;
use informlet_sdk::prelude::*;

pub struct Rule {
    /// What errors call the rule, such as `includes[0]`. They never quote the expression, which may
    /// come from a Secret.
    name: String,
    code: String,
    expression: Expression,
    vars: Option<Val>,
    /// True for a rule from `includes`, false for one from `excludes`.
    must_hold: bool,
}

impl Rule {
    /// Compiles `code`, which is at `index` in the list `setting`.
    pub fn compile(
        setting: &str,
        index: usize,
        code: &str,
        vars: &Option<Val>,
        must_hold: bool,
    ) -> Result<Self> {
        let name = format!("{setting}[{index}]");
        let given = Given {
            variables: if vars.is_some() { &["$vars"] } else { &[] },
            has_surroundings: false,
        };
        let expression = Expression::compile_with(code, &given)
            .map_err(|error| Error::reject(error).context(&name))?;
        let rule = Self {
            name,
            code: code.to_owned(),
            expression,
            vars: vars.clone(),
            must_hold,
        };
        (rule.expression.check_regexes()).map_err(|fault| rule.error(&fault))?;
        Ok(rule)
    }

    fn error(&self, fault: &str) -> Error {
        Error::reject(format!("`{}` {fault}", self.name))
    }

    /// What it must be shown beside `fields` to judge as it would by the whole object. Each is a list
    /// of keys. It fails if the expression names a path of which `fields` have nothing.
    pub fn needs_beside(&self, fields: &Fields) -> Result<Vec<Vec<String>>> {
        let facts = Facts {
            vars: self.vars.clone(),
            texts: &[],
        };
        let reads = Reads::of(&self.code, &facts);
        for path in reads.named() {
            let plain = path.0.iter().take_while(|step| **step != Step::Computed);
            let keys = Vec::from_iter(plain.filter_map(Step::as_key));
            if !path.leading_keys().is_empty() && fields.coverage(&keys) == Coverage::Nothing {
                let field = field_text(&path.field());
                return Err(self.error(&format!(
                    "reads `{path}`, which `fields` leaves out; add `{field}` to `fields`"
                )));
            }
        }
        let needed = reads.needed.iter().map(|path| path.leading_keys());
        let lacking = needed.filter(|keys| fields.coverage(keys) != Coverage::All);
        let owned = |keys: Vec<&str>| keys.into_iter().map(String::from).collect();
        Ok(lacking.map(owned).collect())
    }

    /// Fails if it would judge a Secret by a digest.
    pub fn check_redaction(&self, pipeline: &Pipeline) -> Result<()> {
        for watch in pipeline.resolved_watches() {
            let facts = Facts {
                vars: self.vars.clone(),
                texts: &[(&["kind"], &watch.kind)],
            };
            for path in Reads::of(&self.code, &facts).used {
                let keys = path.keys();
                check_not_redacted(pipeline, watch, &keys).map_err(|fault| self.error(&fault))?;
                if watch.is_secret() && !pipeline.allows(Grant::SecretValues) {
                    check_no_digests(&keys).map_err(|fault| self.error(fault))?;
                }
            }
        }
        Ok(())
    }

    /// Whether the rule lets `object` through.
    pub fn admits(&self, object: &Val) -> Result<bool> {
        Ok(self.holds(object)? == self.must_hold)
    }

    /// Whether any output of the expression is true.
    fn holds(&self, object: &Val) -> Result<bool> {
        let mut is_undecided = false;
        let variables = Vec::from_iter(self.vars.clone());
        for output in self.expression.run_with(object.clone(), variables, None) {
            match output {
                Ok(Val::Bool(true)) => return Ok(true),
                Ok(Val::String(text)) if text.eq_ignore_ascii_case("true") => return Ok(true),
                Ok(Val::Null | Val::Bool(false)) => {}
                Ok(Val::String(text)) if text.eq_ignore_ascii_case("false") => {}
                Ok(_) => is_undecided = true,
                Err(reason) => {
                    let reason = jq::safe_error(&reason, kind_of(object));
                    return Err(self.error(&format!(
                        "failed: {reason}; if a field may be missing, write `.list[]?`, or give a default with `//`"
                    )));
                }
            }
        }
        if is_undecided {
            return Err(self.error(
                "gave something other than true, false or null; compare the value, as with `== \"yes\"` or `!= null`",
            ));
        }
        Ok(false)
    }
}

/// Fails if a redacted Secret has digests at `keys`, whichever annotations are granted.
fn check_no_digests(keys: &[&str]) -> Result<(), &'static str> {
    match keys {
        ["metadata", "annotations"] => Err(
            "reads all the annotations of a Secret, whose values are redacted; use `has` or `keys`, or read each by its key and add that to `allow.secretAnnotations`",
        ),
        ["data" | "stringData", ..] => Err(
            "reads the data of a Secret, which is redacted; use `has` or `keys`, give the filter `kinds`, or add `allow: { secrets: values }`",
        ),
        _ => Ok(()),
    }
}

fn kind_of(object: &Val) -> &str {
    object.member("kind").and_then(Val::as_str).unwrap_or("")
}
