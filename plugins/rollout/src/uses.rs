//! Which keys of which ConfigMaps and Secrets a Pod is given.

use std::collections::{BTreeMap, BTreeSet};

use informlet_sdk::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum Kind {
    ConfigMap,
    Secret,
}

/// A ConfigMap or Secret in the workload's namespace.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Source {
    pub kind: Kind,
    pub name: String,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Keys {
    all: bool,
    named: BTreeSet<String>,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Use {
    pub files: Keys,
    pub variables: Keys,
}

pub type Uses = BTreeMap<Source, Use>;

impl Kind {
    pub const ALL: [Self; 2] = [Self::ConfigMap, Self::Secret];

    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }

    /// Its field in a volume, in a variable's `valueFrom`, and in `envFrom`.
    fn fields(self) -> [&'static str; 3] {
        match self {
            Self::ConfigMap => ["configMap", "configMapKeyRef", "configMapRef"],
            Self::Secret => ["secret", "secretKeyRef", "secretRef"],
        }
    }
}

impl Keys {
    pub fn has(&self, key: &str) -> bool {
        self.all || self.named.contains(key)
    }

    fn add(&mut self, key: &Value) {
        self.named.extend(key.as_str().map(str::to_owned));
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The items of this list in each container of a Pod.
fn of_containers<'a>(pod: &'a Value, list: &'static str) -> impl Iterator<Item = &'a Value> {
    let containers = items(&pod["containers"]).iter();
    let containers = containers.chain(items(&pod["initContainers"]));
    containers.flat_map(move |container| items(&container[list]))
}

/// The entry for the object that `reference` names, if it names one.
fn entry<'u>(uses: &'u mut Uses, kind: Kind, reference: &Value) -> Option<&'u mut Use> {
    let name = reference["name"].as_str();
    let name = name.or(reference["secretName"].as_str())?.to_owned();
    Some(uses.entry(Source { kind, name }).or_default())
}

/// Adds what the spec of this Pod uses.
pub fn add(uses: &mut Uses, pod: &Value) {
    let mut mounts = BTreeMap::<_, Vec<_>>::new();
    for mount in of_containers(pod, "volumeMounts") {
        let of_volume = mounts.entry(mount["name"].as_str()).or_default();
        of_volume.push(mount);
    }

    for kind in Kind::ALL {
        let [in_volume, in_variable, in_env_from] = kind.fields();
        for variable in of_containers(pod, "env") {
            let reference = &variable["valueFrom"][in_variable];
            if let Some(used) = entry(uses, kind, reference) {
                used.variables.add(&reference["key"]);
            }
        }
        for from in of_containers(pod, "envFrom") {
            if let Some(used) = entry(uses, kind, &from[in_env_from]) {
                used.variables.all = true;
            }
        }
        for volume in items(&pod["volumes"]) {
            let mounted = mounts.get(&volume["name"].as_str());
            let mounted = mounted.and_then(|mounts| mounted_names(mounts));
            for part in items(&volume["projected"]["sources"])
                .iter()
                .chain([volume])
            {
                let reference = &part[in_volume];
                if let Some(used) = entry(uses, kind, reference) {
                    add_files(
                        &mut used.files,
                        items(&reference["items"]),
                        mounted.as_ref(),
                    );
                }
            }
        }
    }
}

/// The file or folder at the top of a volume that this path is in.
fn top_name(path: &Value) -> Option<&str> {
    let mut names = path.as_str()?.split('/');
    let name = names.find(|name| !["", "."].contains(name))?;
    // `..data` is the kubelet's link to the whole volume.
    (!name.starts_with("..")).then_some(name)
}

/// What the mounts of a volume pick from its top with `subPath`. `None` if one takes it all.
fn mounted_names<'a>(mounts: &[&'a Value]) -> Option<BTreeSet<&'a str>> {
    mounts.iter().map(|it| top_name(&it["subPath"])).collect()
}

fn add_files(files: &mut Keys, items: &[Value], mounted: Option<&BTreeSet<&str>>) {
    match (items, mounted) {
        ([], None) => files.all = true,
        ([], Some(names)) => files.named.extend(names.iter().map(|it| it.to_string())),
        _ => {
            for item in items {
                let name = top_name(&item["path"]).unwrap_or_default();
                if mounted.is_none_or(|names| names.contains(name)) {
                    files.add(&item["key"]);
                }
            }
        }
    }
}
