//! The host beside the real kubectl, on one kubeconfig and one environment.
//!
//! Both list ConfigMaps. Most users here may not, and the refusal says who the server took them for.

mod kubeconfigs;
mod plain_http;
mod plugins;
mod proxies;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use informlet_tests::cluster::TENANT;
use informlet_tests::prelude::*;
use informlet_tests::shared::Shared;
use informlet_tests::tls::{EC_KEY, certificate};
use informlet_tests::workdir::binary;

const CLUSTER: &str = "clusters.0.cluster";
const USER: &str = "users.0.user";
/// The outcome of a kubeconfig that does not lead to the server, or whose credentials it refuses.
const FAILED: &str = "failed";
const TENANT_IN_DEFAULT: &str = "tenant in default";

/// A server, and a folder with the CA whose client certificates it takes.
static SERVER: Shared<(Arc<Cluster>, Workdir)> = Shared::new(|| {
    let dir = Workdir::new();
    certificate(&dir, "ca", &format!("{EC_KEY} -subj /CN=clients"));
    let flag = format!("--client-ca-file={}", dir.path("ca.crt").display());
    (Arc::new(Cluster::start_with(vec![flag])), dir)
});

/// That server, and a test's own folder, which has the CA as `ca.crt` and `ca.key`.
struct Comparison {
    cluster: Arc<Cluster>,
    dir: Workdir,
}

/// One way of running both programs.
#[derive(Default)]
struct Case<'a> {
    args: &'a str,
    env: &'a [(&'a str, &'a str)],
    /// A shell command that runs first, in a mount namespace that only the program shares.
    mounts: &'a str,
}

impl Case<'_> {
    fn run(&self, dir: &Workdir, program: &str, args: &str) -> Finished {
        let mut command = if self.mounts.is_empty() {
            dir.program(program)
        } else {
            let script = format!(r#"{} && exec "$0" "$@""#, self.mounts);
            let unshare = dir.program("unshare");
            unshare.args(["--map-root-user", "--mount", "sh", "-c", &script, program])
        };
        for (name, value) in self.env {
            command = command.env(name, value);
        }
        let args = args.split_whitespace().chain(self.args.split_whitespace());
        command.args(args).finish()
    }
}

/// `listed`, [`FAILED`], or the user and namespace that the server refused, like `tenant in default`.
fn outcome(finished: &Finished) -> String {
    if finished.code == Some(0) {
        return "listed".to_owned();
    }
    let stderr = finished.stderr.replace('\\', "");
    let quoted_after = |word: &str| {
        stderr
            .split(&format!("{word} \""))
            .nth(1)?
            .split('"')
            .next()
    };
    match (quoted_after("User"), quoted_after("in the namespace")) {
        (Some(user), Some(namespace)) => format!("{user} in {namespace}"),
        _ => FAILED.to_owned(),
    }
}

impl Comparison {
    fn start() -> Self {
        let (cluster, authority) = &*SERVER.get();
        let (cluster, dir) = (cluster.clone(), Workdir::new());
        for name in ["ca.crt", "ca.key"] {
            dir.copy(&authority.path(name), name);
        }
        dir.copy(&cluster.certificate(), "server.crt");
        let watch = "[{kind: ConfigMap, namespaces: [.]}]";
        dir.write(
            "here.yaml",
            format!("pipelines: {{list: {{plugin: changes, watch: {watch}}}}}"),
        );
        Self { cluster, dir }
    }

    fn tenant(&self) -> Value {
        self.cluster.kubeconfig_for(self.cluster.addr(), TENANT)
    }

    /// Writes `NAME.crt` and `NAME.key` for the user NAME. `key` is how `openssl req` makes the key.
    fn issue(&self, name: &str, key: &str) {
        let options = format!("{key} -subj /CN={name} -CA ca.crt -CAkey ca.key");
        certificate(&self.dir, name, &options);
    }

    fn read(&self, path: &str) -> String {
        self.dir.read(path).unwrap()
    }

    fn write_script(&self, path: &str, script: &str) {
        self.dir.write(path, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.dir.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn kubectl(&self, case: &Case) -> Finished {
        case.run(&self.dir, "kubectl", "get configmaps")
    }

    fn host(&self, case: &Case) -> Finished {
        let args = "run -c here.yaml --once";
        case.run(&self.dir, binary().to_str().unwrap(), args)
    }

    #[track_caller]
    fn assert_both(&self, case: &Case, expected: &str) {
        for finished in [self.kubectl(case), self.host(case)] {
            assert_eq!(outcome(&finished), expected, "{finished}");
        }
    }

    /// Saves `kubeconfig` where both look by default.
    fn save(&self, kubeconfig: &Value) {
        self.dir.write("home/.kube/config", kubeconfig.to_string());
    }

    #[track_caller]
    fn assert_kubeconfig(&self, kubeconfig: Value, expected: &str) {
        self.save(&kubeconfig);
        self.assert_both(&Case::default(), expected);
    }

    #[track_caller]
    fn assert_user(&self, user: Value, expected: &str) {
        self.assert_kubeconfig(self.tenant().with(USER, user), expected);
    }
}
