//! The filter `tojson`.

use minijinja::value::Kwargs;
use minijinja::{Error, Value};

/// What MiniJinja escapes for the sake of HTML.
const HTML_ESCAPES: [(&str, &str); 4] = [
    ("\\u003c", "<"),
    ("\\u003e", ">"),
    ("\\u0026", "&"),
    ("\\u0027", "'"),
];

/// MiniJinja's own, but for a file that is not HTML.
pub fn tojson(value: &Value, indent: Option<Value>, options: Kwargs) -> Result<Value, Error> {
    let json = minijinja::filters::tojson(value, indent, options)?.to_string();
    // Splitting at each escaped backslash leaves only backslashes that begin another escape.
    let unescape = |part: &str| {
        let mut part = part.to_owned();
        for (escape, character) in HTML_ESCAPES {
            part = part.replace(escape, character);
        }
        part
    };
    let parts: Vec<_> = json.split("\\\\").map(unescape).collect();
    Ok(Value::from_safe_string(parts.join("\\\\")))
}
