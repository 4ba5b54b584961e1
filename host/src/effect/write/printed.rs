//! The record of a write that is only printed.

use serde_json::{Value, json};

use super::{Method, Target, Write};
use crate::effect::findings::Finding;
use crate::effect::preview::size_only;
use crate::effect::{Printer, Refusal};

/// `bytes` is the size of what the plugin has passed, which stands for what may hold Secret values.
pub(super) fn print(
    printer: &Printer,
    target: &Target,
    write: &Write,
    bytes: usize,
    finding: Option<(Finding, Refusal)>,
) -> Result<(), Refusal> {
    let shown = |content: &Value| {
        if target.resource.is_secret() || printer.hides_content {
            size_only(bytes)
        } else {
            content.clone()
        }
    };
    let mut details = json!({ "target": target.name });
    if let Some((finding, refusal)) = finding {
        printer.findings.note(finding, &printer.pipeline);
        details[finding.key()] = refusal.message.into();
    }
    let effect = match write {
        Write::Apply {
            object, recreate, ..
        } => {
            if *recreate {
                printer.print("delete", &details)?;
            }
            details["object"] = shown(object);
            "apply"
        }
        Write::Create { object } => {
            details["object"] = shown(object);
            "create"
        }
        Write::DeleteOwn | Write::Delete(_) => "delete",
        Write::Patch(patch) => {
            details["patch"] = shown(&patch.changes);
            details["type"] = if patch.is_apply() { "apply" } else { "merge" }.into();
            if patch.method == Method::ForcedApply {
                details["force"] = true.into();
            }
            "patch"
        }
        Write::Subresource { request, .. } => {
            details["name"] = request.name().into();
            details["body"] = shown(&request.body());
            "subresource"
        }
        Write::Finalizer(edit) => {
            let verb = if edit.is_wanted { "add" } else { "remove" };
            details[verb] = edit.name.as_str().into();
            "finalizer"
        }
    };
    printer.print(effect, &details)
}
