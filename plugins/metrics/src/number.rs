//! The number that a gauge's `value` stands for.

use informlet_plugin_shared_expressions::{Expression, Scope, Val};
use informlet_plugin_shared_jq::{amount_of_quantity, seconds_of_timestamp};
use informlet_sdk::prelude::*;

const MAX_QUOTED_CHARS: usize = 40;

/// `None` if there is to be no series.
pub fn evaluate(value: &Expression, scope: &Scope) -> Result<Option<f64>> {
    let Some(output) = value.output(scope)? else {
        return Ok(None);
    };
    let number = match &output {
        Val::Null => return Ok(None),
        Val::String(text) if text.is_empty() => return Ok(None),
        Val::String(text) => of_text(text),
        Val::Bool(holds) => Some(f64::from(*holds)),
        other => other.as_f64(),
    };
    let given = match (number, output.as_str()) {
        (Some(number), _) => return Ok(Some(number)),
        (None, None) => format!("an {}", output.type_name()),
        (None, Some(_)) if scope.has_read_secret() => "text".to_owned(),
        (None, Some(text)) => format!("{:?}", format!("{text:.MAX_QUOTED_CHARS$}")),
    };
    let help = match output {
        Val::String(_) => "compare it with `==`, read it with `duration`, or put it in a label",
        _ => "count it with `length`, or give each item a series with `each`",
    };
    Err(value.failure(format_args!("it gave {given}, which is no number; {help}")))
}

fn of_text(text: &str) -> Option<f64> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    if is("true") {
        Some(1.0)
    } else if is("false") || is("unknown") {
        // A condition that is `Unknown` does not hold, so an alert on `== 0` should fire.
        Some(0.0)
    } else {
        amount_of_quantity(text).or_else(|| seconds_of_timestamp(text))
    }
}
