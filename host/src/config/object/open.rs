//! The keys of a pipeline that a Pipeline object may have.
//!
//! Any key that is not listed here is closed, in the CRD and in the host's own check alike. Before you open one,
//! make sure that it reaches nothing of the host's machine, and that it cannot raise a limit.

/// `KindGrant`, which the entries of other grants flatten into their own keys.
const KIND: &[&str] = &["apiVersion", "kind", "namespaces", "resource", "namespaced"];

/// Types, by their names in the configuration's schema, and their open keys.
const OPEN: &[(&str, &[&str])] = &[
    (
        "Pipeline",
        &[
            "plugin",
            "config",
            "watch",
            "filters",
            "allow",
            "resync",
            "debounce",
            "retries",
            "delivery",
            "backlog",
            "concurrency",
            "limits",
            "state",
        ],
    ),
    ("Watch", KIND),
    (
        "Watch",
        &[
            "namespaceSelector",
            "labelSelector",
            "fieldSelector",
            "fields",
            "lookup",
            "finalizer",
        ],
    ),
    ("Filter", &["plugin", "kinds", "config"]),
    ("Limits", &["memory", "timeout", "series"]),
    (
        "Allow",
        &[
            "http",
            "nats",
            "apply",
            "patch",
            "subresources",
            "delete",
            "finalize",
            "events",
            "secrets",
            "secretAnnotations",
            "watch",
        ],
    ),
    (
        "HttpGrant",
        &["url", "headers", "basicAuth", "timeout", "perSecond"],
    ),
    ("BasicAuth", &["username", "password"]),
    (
        "NatsGrant",
        &["url", "subjects", "token", "user", "password", "timeout"],
    ),
    ("KindGrant", KIND),
    ("ApplyEntry", KIND),
    ("ApplyEntry", &["adopt", "roles"]),
    ("PatchEntry", KIND),
    ("PatchEntry", &["fields"]),
    ("SubresourceEntry", KIND),
    ("SubresourceEntry", &["names"]),
];

/// The descriptions of the keys that take less in a Pipeline than in a file, or have another default.
const REWORDED: &[(&str, &str, &str)] = &[
    (
        "Pipeline",
        "plugin",
        "The plugin to run: the name of a bundled one, or `oci://HOST/REPOSITORY:TAG` in a registry that the host opens to tenants.",
    ),
    (
        "Pipeline",
        "config",
        "The plugin's own settings. `informlet plugin inspect PLUGIN` lists them. Any text may be given as `{fromSecret: {name: NAME, key: KEY}}`.",
    ),
    (
        "Pipeline",
        "allow",
        "What the plugin may do besides reading objects and printing. It cannot use the host's disk, commands or xDS server.\nExample: `{events: true}`",
    ),
    (
        "Pipeline",
        "resync",
        "How often the plugin is given every object again, even if nothing has changed. It is at least `1m`.\nDefault: never.",
    ),
    (
        "Pipeline",
        "backlog",
        "With `delivery: every`, how many changes may wait for a slow plugin or webhook. Past that, further changes to an object are merged into its latest state.\nDefault: `10000`, which is also the most.",
    ),
    (
        "Pipeline",
        "concurrency",
        "How many calls to the plugin may run at once, up to the host's limit for tenants. More than one needs a plugin that says it is stateless.\nDefault: `1`, or up to `8` for a plugin that reconciles.",
    ),
    (
        "Pipeline",
        "state",
        "Whether the host remembers what it has delivered, so that after a restart it delivers only what changed.\nDefault: `cluster`, but `none` for a plugin that reconciles.",
    ),
    (
        "Watch",
        "namespaces",
        "The namespaces to watch. `\"*\"` is all of them, and `\".\"` is the Pipeline's own.\nDefault: those that the plugin names, or else the Pipeline's own.",
    ),
    (
        "Filter",
        "plugin",
        "The filter to run: the bundled `filter`, or `oci://HOST/REPOSITORY:TAG`.",
    ),
    (
        "Limits",
        "memory",
        "The most memory that one instance of a plugin may use.\nDefault: the host's limit for a Pipeline, which is also the most.",
    ),
    (
        "Limits",
        "timeout",
        "How long one call to a plugin may take. Waiting for a request or a message does not count.\nDefault: `5s`, which is also the most.",
    ),
    (
        "Limits",
        "series",
        "How many metric series the pipeline's plugins may have, up to 1,000.\nDefault: 100 for each of the pipeline's objects, and at least 1,000.",
    ),
    (
        "Allow",
        "http",
        "Lets the plugin send requests to these URLs, and to paths below them. The plugin knows each only by its name. Each must lie under a URL that the host opens to tenants.\nExample: `{chat: {url: {fromSecret: {name: chat, key: url}}}}`",
    ),
    (
        "Allow",
        "nats",
        "Lets the plugin publish messages to these subjects of NATS JetStream. The plugin knows each server only by its name. The host must open the server and the subjects to tenants.\nExample: `{main: {url: \"nats://nats:4222\", subjects: [\"teams.shop.>\"]}}`",
    ),
    (
        "Allow",
        "watch",
        "Limits what the plugin may read to these kinds and namespaces.\nDefault: every kind but Secrets that the ServiceAccount informlet-tenant may read.",
    ),
    (
        "HttpGrant",
        "headers",
        "Headers that the host adds to each request, by name. A Secret holds the whole value, such as `Bearer abc123`.\nExample: `{Authorization: {fromSecret: {name: chat, key: token}}}`",
    ),
    ("BasicAuth", "password", "The password."),
    (
        "NatsGrant",
        "subjects",
        "The subjects that the plugin may publish to. `*` stands for one token, and `>` for all that follow.\nExample: `[\"teams.shop.>\"]`",
    ),
    ("NatsGrant", "token", "A token to log in with."),
    ("NatsGrant", "password", "The password of `user`."),
];

pub(super) fn is_open(type_name: &str, key: &str) -> bool {
    let mut lists = OPEN.iter();
    lists.any(|(name, keys)| *name == type_name && keys.contains(&key))
}

pub(super) fn reworded(type_name: &str, key: &str) -> Option<&'static str> {
    let mut entries = REWORDED.iter();
    let entry = entries.find(|(name, reworded, _)| (*name, *reworded) == (type_name, key));
    entry.map(|(_, _, description)| *description)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_that_is_opened_or_reworded_is_one_of_the_file() {
        let file = crate::config::schema();
        let has = |name: &str, key: &str| file["$defs"][name]["properties"][key].is_object();
        for (name, keys) in OPEN {
            for key in *keys {
                assert!(has(name, key), "{name}.{key}");
            }
        }
        for (name, key, _) in REWORDED {
            assert!(is_open(name, key), "{name}.{key}");
        }
    }
}
