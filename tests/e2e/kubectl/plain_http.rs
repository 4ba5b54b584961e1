//! What a server is sent that has no TLS.

use informlet_tests::server::Request;

use super::*;

const SECRET: &str = "s3cr3t";
const WARNING: [&str; 2] = [
    "credentials are not sent",
    "give `server` an https:// address",
];

/// Runs kubectl and then the host, and gives how each ended and what each asked of `server`.
fn run_both(server: &ScriptedServer, dir: &Workdir, case: &Case) -> [(Finished, Vec<Request>); 2] {
    let host = binary();
    let programs = [
        ("kubectl", "get --raw /api/v1/nodes"),
        (host.to_str().unwrap(), "run hosts --once"),
    ];
    programs.map(|(program, args)| {
        let earlier = server.requests(|_| true).len();
        let finished = case.run(dir, program, args).exits(0);
        let requests = server.requests(|_| true).split_off(earlier);
        assert!(!requests.is_empty(), "{finished}");
        (finished, requests)
    })
}

#[test]
fn no_kind_of_credential_is_sent_in_the_clear_to_a_server_off_loopback() {
    let (server, dir) = (ScriptedServer::start([]), Workdir::new());
    dir.write("home/.kube/token", SECRET);
    let answer =
        json!({"apiVersion": plugins::V1, "kind": "ExecCredential", "status": {"token": SECRET}});
    let script = format!("touch ran; echo '{answer}'");
    let exec = json!({"apiVersion": plugins::V1, "command": "sh", "args": ["-c", script], "interactiveMode": "Never"});
    let oidc =
        json!({"id-token": SECRET, "client-id": "a", "idp-issuer-url": "https://127.0.0.1:1"});
    let named = format!("http://api.corp.test:{}", server.addr().port());
    let case = Case {
        mounts: proxies::NAMES,
        ..Case::default()
    };
    for user in [
        json!({"token": SECRET}),
        json!({"tokenFile": "token"}),
        json!({"username": "me", "password": SECRET}),
        json!({"exec": exec}),
        json!({"auth-provider": {"name": "oidc", "config": oidc}}),
        json!({"client-certificate-data": base64(SECRET), "client-key-data": base64(SECRET)}),
    ] {
        let kubeconfig = kubeconfig(json!({"server": named}), user.with("as", "bo"));
        dir.write("home/.kube/config", kubeconfig.to_string());
        let [(_, by_kubectl), (host, by_host)] = run_both(&server, &dir, &case);
        for request in by_kubectl.iter().chain(&by_host) {
            assert_eq!(request.header("authorization"), "", "{kubeconfig}");
            assert_eq!(request.header("impersonate-user"), "bo");
        }
        assert!(!host.complains(&WARNING).output().contains(SECRET));
        assert_eq!(dir.read("ran"), None);
    }
}

#[test]
fn a_token_goes_to_loopback_in_the_clear_only_if_no_proxy_is_between() {
    let (server, dir) = (ScriptedServer::start([]), Workdir::new());
    let proxy = informlet_tests::forward_proxy::ForwardProxy::to(server.addr());
    let sent_by_host = |proxy_url: &str| {
        let kubeconfig = server
            .kubeconfig()
            .with("users.0.user.token", SECRET)
            .with("clusters.0.cluster.proxy-url", proxy_url);
        dir.write("home/.kube/config", kubeconfig.to_string());
        let [_, (_, requests)] = run_both(&server, &dir, &Case::default());
        requests[0].header("authorization").to_owned()
    };
    assert_eq!(sent_by_host(""), format!("Bearer {SECRET}"));
    assert_eq!(sent_by_host(&format!("socks5://{}", proxy.addr())), "");
}
