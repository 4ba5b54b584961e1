//! The configuration that `plugin inspect` proposes: one pipeline, with what its plugin needs and no more.

use super::request::Request;
use super::wanted::{Wanted, Wants, Write};
use super::{Definition, InitAnswer, kinds, needs, watches};
use crate::base::diagnostic::Diagnostics;
use crate::base::text;
use crate::base::yaml::flow;
use crate::grant::{Allow, DefinedIn, Grantee, Resolver, UnmetNeed, nats};

/// Stands for the current namespace, which is that of whichever host runs the pipeline.
const CURRENT_NAMESPACE: &str = "namespace-of-the-host";

/// `plugin` is the handler as the user named it. What only the user knows is a word in capitals.
pub fn propose(
    plugin: &str,
    definition: &Definition,
    answer: &InitAnswer,
) -> Result<String, Diagnostics> {
    let spec = &definition.spec;
    let kinds = kinds::look_up_offline(&spec.config, answer, |_| None);
    let resolver = Resolver {
        kinds: &kinds,
        current_namespace: CURRENT_NAMESPACE,
    };
    let requests = watches::requests(definition, answer, &resolver)?;
    let (wanted, other_needs) = grants_asked(definition, answer, &requests, &resolver)?;
    let allow = [
        lines_of_entries(&wanted, CURRENT_NAMESPACE),
        lines_of_needs(&other_needs),
    ]
    .concat();

    let mut pipeline = vec![format!("plugin: {}", flow::scalar(plugin))];
    let settings = spec.handler.settings.node.as_deref();
    if let Some(settings) = settings.filter(|it| !it.entries().is_empty()) {
        pipeline.push(format!("config: {}", flow::node(settings)));
    }
    if requests.is_empty() {
        pipeline.push("watch: [{ kind: KIND }]".to_owned());
    }
    if !allow.is_empty() {
        pipeline.push("allow:".to_owned());
        pipeline.extend(allow.iter().map(|line| format!("  {line}")));
    }
    let mut file = String::new();
    if answer.has_need("xds") {
        file += "xds: { listen: 127.0.0.1:18000 }\n";
    }
    file += &format!("pipelines:\n  {}:\n", flow::scalar(&spec.name));
    for line in pipeline {
        file += &format!("    {}\n", text::line(&line));
    }
    Ok(file)
}

/// The entries by kind that the plugin asks for, and its other needs.
pub(super) fn grants_asked(
    definition: &Definition,
    answer: &InitAnswer,
    requests: &[Request],
    resolver: &Resolver<'_>,
) -> Result<(Vec<Wanted>, Vec<String>), Diagnostics> {
    let wants = Wants {
        requests,
        resolver,
        origin: &definition.spec.handler.origin,
    };
    let mut wanted = wants.of(answer)?;
    // The plugin has not said which kind it adopts.
    if answer.has_need("apply:adopt") && !answer.asked.apply.iter().any(|it| it.adopt) {
        for entry in &mut wanted {
            if let Write::Apply { adopt, .. } = &mut entry.write {
                *adopt = true;
            }
        }
    }
    let mut other_needs = needs::besides(&wanted, &answer.needs);
    let applied = wanted
        .iter()
        .filter(|it| answer.applied.is_some() && it.key() == "apply");
    let watched = requests.iter().map(|it| &it.resource);
    if watched
        .chain(applied.map(|it| &it.resource))
        .any(|it| it.is_secret())
    {
        other_needs.push("secrets".to_owned());
    }
    Ok((wanted, other_needs))
}

/// The entries of one key are beside each other in `wanted`.
pub(super) fn lines_of_entries(wanted: &[Wanted], current_namespace: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for of_key in wanted.chunk_by(|one, next| one.key() == next.key()) {
        lines.push(format!("{}:", of_key[0].key()));
        for entry in of_key {
            lines.push(format!("  - {}", entry.entry(Some(current_namespace))));
        }
    }
    lines.dedup();
    lines
}

pub(super) fn lines_of_needs(needs: &[String]) -> Vec<String> {
    let arguments = |key: &str| {
        let split = needs.iter().filter_map(|need| need.split_once(':'));
        Vec::from_iter(split.filter(|it| it.0 == key).map(|it| it.1))
    };
    let annotations = arguments("secretAnnotations");
    let mut words = Vec::from_iter(needs.iter().map(String::as_str));
    if !annotations.is_empty() {
        words.push("secrets");
    }
    // A need with an argument, such as `secrets:values`, includes the one without.
    words.retain(|word| arguments(word).is_empty());
    let with_names = ["http:", "nats:", "secretAnnotations:"];
    words.retain(|word| !with_names.iter().any(|start| word.starts_with(start)));
    words.sort_unstable();
    words.dedup();

    let grantee = Grantee {
        pipeline: String::new(),
        defined_in: DefinedIn::ConfigFile,
        tenant: None,
    };
    let mut lines = Vec::new();
    for word in words {
        if let Err(UnmetNeed::Missing(missing)) = Allow::default().check_need(word, &grantee) {
            lines.push(missing.yaml);
        }
    }
    if !annotations.is_empty() {
        lines.push(format!("secretAnnotations: {}", flow::list(annotations)));
    }
    for (key, outline) in [("http", "{ url: URL }"), ("nats", nats::OUTLINE)] {
        let names = arguments(key);
        if !names.is_empty() {
            lines.push(format!("{key}:"));
        }
        let line = |name: &&str| format!("  {}: {outline}", flow::scalar(name));
        lines.extend(names.iter().map(line));
    }
    lines
}
