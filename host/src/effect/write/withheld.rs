//! What may be said of the server's refusal of an object that may hold a Secret value.
//!
//! The server quotes the object as it would be, with what earlier writes have put there, and a policy or a
//! webhook may say anything. So a message is never passed on with parts hidden. It is made anew from
//! fixed words and from names.

use super::owner_rights::NEEDS_DELETE;
use super::{Target, statuses};
use crate::cluster::{ApiError, Cause};
use crate::model::{Resource, builtin};

/// Each of these is repeated if the server's message has it.
const PHRASES: [&str; 7] = [
    "field is immutable",
    "unknown field",
    "exceeded quota",
    "violates PodSecurity",
    "is being terminated",
    "failed calling webhook",
    "disruption budget",
];
const MOST_CAUSES: usize = 8;

/// The server answers 500 to an apply with an unknown field, a wrong type, or text that is no quantity or
/// time, although no retry helps.
pub fn is_outside_schema(error: &ApiError) -> bool {
    error.says(500, "failed to create typed patch object")
        || error.says(500, "unable to convert unstructured object")
}

/// The admission policy or webhook that has refused a write.
pub fn refusing_policy(error: &ApiError) -> Option<String> {
    let ApiError::Status { message, .. } = error else {
        return None;
    };
    let (what, rest) = match message.strip_prefix("admission webhook \"") {
        Some(rest) => ("admission webhook", rest),
        None => {
            let (_, rest) = message.split_once("ValidatingAdmissionPolicy '")?;
            ("ValidatingAdmissionPolicy", rest)
        }
    };
    Some(format!("{what} {}", rest.split(['"', '\'']).next()?))
}

/// Whether the server has refused the request before it looked at any content.
fn is_about_access(message: &str, target: &Target) -> bool {
    let qualified = target.resource.qualified();
    let object = format!("{qualified} {:?}", target.bare_name());
    let namespace = target.namespace.as_deref().unwrap_or_default();
    let is_denied = |what: &String| message.starts_with(&format!("{what} is forbidden: User \""));
    is_denied(&object)
        || is_denied(&qualified)
        || message.starts_with(NEEDS_DELETE)
        || message == format!("{object} not found")
        || message == format!("namespaces {namespace:?} not found")
}

/// As much of a field's path as holds no key of a map. A built-in kind has its keys in brackets, and in a
/// custom kind any name but the first may be one.
fn without_keys(path: &str, resource: &Resource) -> String {
    if !builtin::has_group(&resource.api_version) {
        return path.split(['.', '[']).next().unwrap_or_default().to_owned();
    }
    let mut parts = path.split('[');
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        shown += "[]";
        match part.split_once(']') {
            Some((index, rest)) if index.parse::<u16>().is_ok() => shown += rest,
            _ => break,
        }
    }
    shown
}

fn fault(cause: &Cause, resource: &Resource) -> Option<String> {
    let what = match cause.reason.as_str() {
        "FieldValueInvalid" => "Invalid value",
        "FieldValueTypeInvalid" => "Wrong type",
        "FieldValueNotSupported" => "Unsupported value",
        "FieldValueRequired" => "Required value",
        "FieldValueDuplicate" => "Duplicate value",
        "FieldValueForbidden" => "Forbidden",
        "FieldValueNotFound" => "Not found",
        "FieldValueTooLong" => "Too long",
        "FieldValueTooMany" => "Too many",
        _ => return None,
    };
    Some(format!("{}: {what}", without_keys(&cause.field, resource)))
}

pub fn describe(error: &ApiError, target: &Target) -> String {
    let ApiError::Status { code, message, .. } = error else {
        return error.to_string();
    };
    let mut parts = vec![format!("the server answered {code}")];
    if let Some(policy) = refusing_policy(error) {
        parts.push(format!("the {policy} denied the request"));
    } else if is_about_access(message, target) || error.is_refused_impersonation() {
        return error.to_string();
    } else if statuses::is_for_generation_of_condition(message) {
        parts.push(statuses::GENERATION_OF_CONDITION.to_owned());
    } else if is_outside_schema(error) {
        parts.push("it has a field that its kind lacks, or a value of the wrong type".to_owned());
    } else {
        let causes = error.causes().iter().take(MOST_CAUSES);
        parts.extend(causes.filter_map(|cause| fault(cause, &target.resource)));
        let phrases = PHRASES.into_iter().filter(|it| error.mentions(it));
        parts.extend(phrases.map(str::to_owned));
    }
    parts.dedup();
    parts.join("; ") + " (its message is withheld, since it may quote a Secret value)"
}
