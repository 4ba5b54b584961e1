//! An admission policy that refuses writes.

use super::Stage;

/// Has the server refuse to create some objects in the stage's namespace, until the policy or its binding,
/// both named after that, is deleted. `objects` and `refusal` are keys of a rule and of a validation, in YAML.
#[track_caller]
pub fn refuse_creating(stage: &Stage, objects: &str, refusal: &str) {
    let name = &stage.namespace;
    stage.install(&format!(
        r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ name: {name} }}
spec:
  matchConstraints:
    namespaceSelector: {{ matchLabels: {{ kubernetes.io/metadata.name: {name} }} }}
    resourceRules: [{{ apiGroups: ["*"], apiVersions: [v1], operations: [CREATE], {objects} }}]
  validations: [{{ expression: "false", {refusal} }}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ name: {name} }}
spec: {{ policyName: {name}, validationActions: [Deny] }}
"#
    ));
}
