//! One entry of `gauges`: its settings, and the series that it gives an object.

use std::collections::BTreeMap;

use informlet_plugin_shared_expressions::{
    Compiler, Expression, Input, Problems, Scope, setting_below,
};
use informlet_sdk::prelude::*;

use crate::labels::{LabelValues, Labels, MAX_TEXT_BYTES, check_name};
use crate::number;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GaugeConfig {
    /// A jq expression that gives the object's number. With no output or `null`, there is no series.
    /// Example: `.spec.replicas`
    value: String,
    /// More labels than `namespace` and `name`, which are always there. Each is text with `${…}`.
    /// Example: `{issuer: "${.spec.issuerRef.name}"}`
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// What Prometheus shows as the gauge's description.
    /// Example: `When the certificate expires.`
    help: Option<String>,
    /// A jq expression that gives a list. There is a series for each item, which `value` and `labels` read
    /// as `$item`.
    /// Example: `.status.conditions`
    each: Option<String>,
}

pub struct Gauge {
    pub name: String,
    help: Option<String>,
    each: Option<Expression>,
    value: Expression,
    labels: Labels,
}

impl Gauge {
    pub fn compile(name: String, config: GaugeConfig, compiler: &mut Compiler) -> Result<Self> {
        let setting = setting_below("gauges", &name);
        check_name(&setting, &name)?;
        if (config.help.as_ref()).is_some_and(|help| help.len() > MAX_TEXT_BYTES) {
            return Err(Error::reject(format!(
                "`{setting}.help` is longer than {MAX_TEXT_BYTES} bytes"
            )));
        }
        let each = (config.each)
            .map(|code| compiler.expression(&format!("{setting}.each"), &code, Input::Object))
            .transpose()?;
        let compile_series = |compiler: &mut Compiler| -> Result<_> {
            Ok((
                compiler.expression(&format!("{setting}.value"), &config.value, Input::Object)?,
                Labels::compile(&format!("{setting}.labels"), &config.labels, compiler)?,
            ))
        };
        let (value, labels) = match each {
            Some(_) => compiler.with_item(compile_series)?,
            None => compile_series(compiler)?,
        };
        Ok(Self {
            name,
            help: config.help,
            each,
            value,
            labels,
        })
    }

    /// The series of the object in `scope`. One that fails is left out, and adds to `problems`.
    pub fn measure(&self, scope: &Scope, problems: &mut Problems) -> Vec<(LabelValues, f64)> {
        let Some(each) = &self.each else {
            return Vec::from_iter(self.sample(scope, problems));
        };
        let items = problems.note(each.items(scope));
        let mut by_labels: BTreeMap<LabelValues, Vec<f64>> = BTreeMap::new();
        for item in items.unwrap_or_default() {
            if let Some((labels, value)) = self.sample(&scope.with_item(item), problems) {
                by_labels.entry(labels).or_default().push(value);
            }
        }
        let mut samples = Vec::new();
        for (labels, values) in by_labels {
            match values[..] {
                [value] => samples.push((labels, value)),
                // To keep one of them would be to show a wrong number.
                _ => problems.add(each.failure(format_args!(
                    "{} items have the same labels; add to `labels` one that tells them apart",
                    values.len()
                ))),
            }
        }
        samples
    }

    fn sample(&self, scope: &Scope, problems: &mut Problems) -> Option<(LabelValues, f64)> {
        // The labels come second, since they may make no sense for an object that has no value.
        let sample = number::evaluate(&self.value, scope).and_then(|value| match value {
            Some(value) => Ok(Some((self.labels.evaluate(scope)?, value))),
            None => Ok(None),
        });
        problems.note(sample)?
    }

    /// The series that has these of the gauge's own labels.
    pub fn series(&self, values: &LabelValues) -> Series {
        let series = self.labels.add_to(Series::new(&self.name), values);
        match &self.help {
            Some(help) => series.help(help),
            None => series,
        }
    }
}
