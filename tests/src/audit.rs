//! What a real API server was asked by anyone but its administrator.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

/// The audit log of one API server. It has a line for each request, written before that is served.
pub struct Audit(TempDir);

/// One request.
#[derive(Debug)]
pub struct Asked {
    pub user: String,
    /// The user that it acted as, or empty. Only [`Audit::of_answers`] knows it.
    pub impersonated: String,
    pub url: String,
    pub namespace: String,
    /// Like `patch`.
    pub verb: String,
    /// Like `foos/status`. Empty for discovery.
    pub resource: String,
    pub name: String,
    pub is_dry_run: bool,
}

impl Asked {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str()) && !self.is_dry_run
    }
}

impl Default for Audit {
    fn default() -> Self {
        Self::without(&["ResponseStarted", "ResponseComplete"])
    }
}

impl Audit {
    /// Its lines are written as each request is answered: for a watch, at its start and at its end.
    pub fn of_answers() -> Self {
        Self::without(&["RequestReceived"])
    }

    fn without(stages: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": stages,
            "rules": [{"level": "None", "userGroups": ["system:masters"]}, {"level": "Metadata"}],
        });
        fs::write(dir.path().join("policy.json"), policy.to_string()).unwrap();
        Self(dir)
    }

    /// For [`Cluster::start_with`](crate::Cluster::start_with).
    pub fn flags(&self) -> Vec<String> {
        let dir = self.0.path().display();
        vec![
            format!("--audit-policy-file={dir}/policy.json"),
            format!("--audit-log-path={dir}/log"),
        ]
    }

    /// The lines so far, of which the last may be unfinished.
    pub fn text(&self) -> String {
        fs::read_to_string(self.0.path().join("log")).unwrap_or_default()
    }

    pub fn requests(&self) -> Vec<Asked> {
        let asked = |line: Value| {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let object = &line["objectRef"];
            let resource = format!(
                "{}/{}",
                text(&object["resource"]),
                text(&object["subresource"])
            );
            Asked {
                user: text(&line["user"]["username"]),
                impersonated: text(&line["impersonatedUser"]["username"]),
                url: text(&line["requestURI"]),
                namespace: text(&object["namespace"]),
                verb: text(&line["verb"]),
                resource: resource.trim_end_matches('/').to_owned(),
                name: text(&object["name"]),
                is_dry_run: text(&line["requestURI"]).contains("dryRun"),
            }
        };
        let text = self.text();
        text.lines().flat_map(str::parse).map(asked).collect()
    }
}
