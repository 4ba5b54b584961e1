//! The image's final stage, around the binary under test, run by podman as a Pod would be.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use informlet_tests::prelude::*;
use informlet_tests::wait::patience;
use informlet_tests::workdir::{Invocation, binary};

use super::tenancy::Tenancy;
use crate::common::*;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const RUN: &str = "run --rm --network host --read-only --cap-drop all --security-opt no-new-privileges \
    --ulimit nofile=1024:1024 --ulimit nproc=1024:1024";

/// With images and containers of its own, in a folder.
struct Podman<'a>(&'a Workdir);

impl Podman<'_> {
    fn command(&self, args: &str) -> Invocation {
        let private = "--root store --runroot run --storage-driver vfs --runtime runc \
            --cgroup-manager cgroupfs --events-backend none";
        let words = private.split_whitespace().chain(args.split_whitespace());
        self.0.program("podman").args(words)
    }
}

impl Drop for Podman<'_> {
    fn drop(&mut self) {
        // A container outlives a podman that is killed.
        let _ = self.command("rm --all --force --time 0").0.output();
    }
}

#[test]
fn the_image_keeps_a_hosts_file_takes_a_dropped_plugin_and_stops_on_sigterm() {
    let (tenancy, dir) = (Tenancy::new(), Workdir::new());
    let podman = Podman(&dir);
    dir.program(repository("deploy/image-root"))
        .args([binary(), dir.path("build/image-root")])
        .patience(patience() * 5)
        .finish()
        .exits(0);
    podman
        .command("build --pull=never --tag informlet --build-context build=build --file")
        .args([repository("deploy/Dockerfile"), dir.path("home")])
        .finish()
        .exits(0);
    podman
        .command(&format!("{RUN} --entrypoint /bin/sh informlet"))
        .finish()
        .exits(127);

    let cluster = &tenancy.cluster;
    let config = DNS.replace("./out", "/out/dns");
    tenancy.grant("informlet", DNS);
    cluster.apply(&node(&tenancy.namespace, "10.0.0.1"));
    dir.write("config/informlet.yaml", config);
    dir.write("account/token", tenancy.token("informlet"));
    dir.write("account/namespace", &tenancy.namespace);
    dir.copy(&cluster.certificate(), "account/ca.crt");
    for folder in ["out", "plugins"] {
        fs::create_dir(dir.path(folder)).unwrap();
    }
    fs::set_permissions(dir.path("out"), Permissions::from_mode(0o777)).unwrap();
    let host = podman
        .command(&format!(
            "{RUN} --name host -e KUBERNETES_SERVICE_HOST=127.0.0.1 -e KUBERNETES_SERVICE_PORT={} \
            -v ./account:{ACCOUNT}:ro -v ./config:/config:ro -v ./plugins:/plugins:ro -v ./out:/out \
            informlet run -c /config/informlet.yaml --plugin-dir /plugins --dir /out --log-level debug",
            cluster.addr().port()
        ))
        .start();
    host.wait_ready();
    let line = format!("10.0.0.1 {}", tenancy.namespace);
    let has_line = |path| host_lines(&dir.read(path).unwrap_or_default()).contains(&line);
    assert!(has_line("out/dns/hosts"));
    assert!(host.logs("compiling").is_empty(), "it is not precompiled");

    let pid = podman
        .command("inspect --format {{.State.Pid}} host")
        .finish();
    let proc = format!("/proc/{}", pid.stdout.trim());
    let status = fs::read_to_string(format!("{proc}/status")).unwrap();
    let last = |key| {
        let line = status.lines().find(|line| line.starts_with(key));
        line.unwrap().split('\t').next_back().unwrap()
    };
    assert_eq!(last("NSpid:"), "1");
    assert_ne!(last("Uid:"), "0");
    let roots = fs::read_to_string(format!("{proc}/root/etc/ssl/certs/ca-certificates.crt"));
    assert!(roots.unwrap().contains("BEGIN CERTIFICATE"));

    // An empty custom section makes it a plugin that the image has not compiled.
    let plugin = [plugins::bundled("hosts"), vec![0, 2, 1, b'x']].concat();
    dir.write("plugins/dropped.wasm", plugin);
    host.wait_until("the dropped plugin's file", || {
        has_line("out/dropped/hosts")
    });
    assert_eq!(host.logs("compiling").len(), 1);
    assert!(host.logs_with(&["compile cache"]).is_empty());

    podman.command("kill --signal TERM host").finish().exits(0);
    assert_eq!(host.wait_exit(), Some(0));
}
