//! Runs the host's container of a Pod as a process, since the tests have no kubelet.

use std::fs;

use base64::prelude::*;
use informlet_tests::prelude::*;
use informlet_tests::workdir::Invocation;

use super::tenancy::{Tenancy, items, text};

/// The files of a volume, by name. Only a ConfigMap or a Secret has any.
fn files_of(tenancy: &Tenancy, volume: &Value) -> Vec<(String, Vec<u8>)> {
    let (kind, source, name) = match (&volume["configMap"], &volume["secret"]) {
        (Value::Null, Value::Null) => return Vec::new(),
        (source, Value::Null) => ("ConfigMap", source, &source["name"]),
        (_, source) => ("Secret", source, &source["secretName"]),
    };
    let Some(object) = tenancy.get(kind, text(name)) else {
        assert_eq!(source["optional"], true, "the Pod would wait for {volume}");
        return Vec::new();
    };
    let mut files = Vec::new();
    for (key, value) in object["data"].as_object().into_iter().flatten() {
        let renamed = items(&source["items"])
            .iter()
            .find(|item| item["key"] == **key);
        let content = match kind {
            "Secret" => BASE64_STANDARD.decode(text(value)).unwrap(),
            _ => text(value).into(),
        };
        files.push((
            renamed.map_or(&**key, |it| text(&it["path"])).to_owned(),
            content,
        ));
    }
    files
}

pub fn host_container(pod: &Value) -> &Value {
    let mut all = items(&pod["initContainers"])
        .iter()
        .chain(items(&pod["containers"]));
    all.find(|container| container["name"] == "informlet")
        .unwrap()
}

/// The container's command, with its arguments, variables and volumes. `dir` stands for its root, and
/// only paths and addresses are changed to suit that. `pod` is a Pod's spec.
pub fn command_of(tenancy: &Tenancy, pod: &Value, dir: &Workdir) -> Invocation {
    let container = host_container(pod);
    let out = format!("{}", dir.path("out").display());
    fs::create_dir_all(dir.path("plugins")).unwrap();
    for mount in items(&container["volumeMounts"]) {
        let folder = &text(&mount["mountPath"])[1..];
        fs::create_dir_all(dir.path(folder)).unwrap();
        let volume = items(&pod["volumes"])
            .iter()
            .find(|it| it["name"] == mount["name"]);
        for (name, content) in files_of(tenancy, volume.unwrap()) {
            let content = String::from_utf8(content).unwrap();
            let content = content
                .replace("0.0.0.0:18000", "127.0.0.1:0")
                .replace("/out", &out);
            dir.write(&format!("{folder}/{name}"), content);
        }
    }

    let args = items(&container["args"]).iter().map(text);
    let args = args.filter(|it| !it.starts_with("--listen=") && !it.starts_with("--log-format="));
    let mut command = dir.informlet("").args(args.map(|it| it.replace("=/", "=")));
    // It says that this is a Pod. The host still goes by the kubeconfig in `dir`.
    command = command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    for variable in items(&container["env"]) {
        if variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.name" {
            command = command.env(
                text(&variable["name"]),
                format!("pod-{}", fastrand::u32(..)),
            );
        }
        if let Some(value) = variable["value"].as_str() {
            command = command.env(text(&variable["name"]), value.trim_start_matches('/'));
        }
    }
    command
}
