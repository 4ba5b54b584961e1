//! The labels of a series: those that name its object, and those of the setting `labels`.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

use informlet_plugin_shared_expressions::{Compiler, Input, Scope, Text, setting_below};
use informlet_sdk::prelude::*;

/// The host's limit on a label's value, and on a help text.
pub const MAX_TEXT_BYTES: usize = 512;
const MAX_NAME_BYTES: usize = 128;
/// The host takes 16, of which up to three name the object.
const MAX_LABELS: usize = 13;

/// Each name that a setting may not use, and what has it.
const RESERVED: [(&str, &str); 6] = [
    ("namespace", "is always the object's own"),
    ("name", "is always the object's own"),
    ("watch", "tells the objects of two watches apart"),
    ("pipeline", "is set by the host"),
    ("job", "is set by Prometheus"),
    ("instance", "is set by Prometheus"),
];

/// The setting `labels` of one gauge.
pub struct Labels(Vec<(String, Text)>);

/// The value of each of those, in their order.
pub type LabelValues = Box<[Box<str>]>;

/// For the name of a gauge or of a label, which is the last key of `setting`.
pub fn check_name(setting: &str, name: &str) -> Result<()> {
    let fault = if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        "may have only letters, digits and _".to_owned()
    } else if !name.starts_with(|c: char| !c.is_ascii_digit()) || name.starts_with("__") {
        "must start with a letter, or with one _".to_owned()
    } else if name.len() > MAX_NAME_BYTES {
        format!("may have at most {MAX_NAME_BYTES} characters")
    } else {
        return Ok(());
    };
    Err(Error::reject(format!(
        "`{setting}` cannot be used: the name of a gauge or a label {fault}"
    )))
}

impl Labels {
    pub fn compile(
        setting: &str,
        labels: &BTreeMap<String, String>,
        compiler: &mut Compiler,
    ) -> Result<Self> {
        if labels.len() > MAX_LABELS {
            return Err(Error::reject(format!(
                "`{setting}` has {} labels, and may have at most {MAX_LABELS}",
                labels.len()
            )));
        }
        let mut compiled = Vec::new();
        for (name, source) in labels {
            let setting = setting_below(setting, name);
            check_name(&setting, name)?;
            if let Some((_, use_of_it)) = RESERVED.iter().find(|(reserved, _)| reserved == name) {
                return Err(Error::reject(format!(
                    "`{setting}` cannot be used: the label `{name}` {use_of_it}; choose another name"
                )));
            }
            let text = compiler.text(&setting, source, Input::Object)?;
            if text.literal().is_some_and(looks_like_jq) {
                return Err(Error::reject(format!(
                    "`{setting}` is plain text, the same for each object; to evaluate it, put `${{` and `}}` around it"
                )));
            }
            compiled.push((name.clone(), text));
        }
        Ok(Self(compiled))
    }

    /// A label with no value is empty, which to Prometheus is the same as absent.
    pub fn evaluate(&self, scope: &Scope) -> Result<LabelValues> {
        let evaluate = |text: &Text| Ok(fitted(&text.string(scope)?.unwrap_or_default()).into());
        self.0.iter().map(|(_, text)| evaluate(text)).collect()
    }

    pub fn add_to(&self, mut series: Series, values: &LabelValues) -> Series {
        for ((name, _), value) in self.0.iter().zip(values) {
            series = series.label(name, &**value);
        }
        series
    }
}

/// `value` and `each` are plain jq, so it is an easy slip to write a label so.
fn looks_like_jq(text: &str) -> bool {
    [".", "$item", "$vars", "get("]
        .iter()
        .any(|start| text.starts_with(start))
}

/// Adds the labels that name the object with this key. `namespace` is there even if it is empty, or
/// Prometheus would put the host's own in its place.
pub fn with_object(series: Series, watch: Option<&str>, key: &str) -> Series {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let series = (series.label("namespace", namespace)).label("name", fitted(name));
    match watch {
        Some(watch) => series.label("watch", watch),
        None => series,
    }
}

/// `text`, cut if it is too long for a label. It then ends in a digest, so that two long texts stay apart.
fn fitted(text: &str) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text.to_owned();
    }
    let mut digest = DefaultHasher::new();
    digest.write(text.as_bytes());
    let end = format!("…{:016x}", digest.finish());
    let start = &text[..text.floor_char_boundary(MAX_TEXT_BYTES - end.len())];
    format!("{start}{end}")
}
