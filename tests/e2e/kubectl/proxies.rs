//! `proxy-url`, and the variables of the environment.

use informlet_tests::forward_proxy::ForwardProxy;
use informlet_tests::tls::TlsFront;

use super::*;

/// Gives the server names that are not `localhost`, since Go sends those through a proxy.
pub const NAMES: &str = "echo 127.0.0.1 api.corp.test > hosts && mount --bind hosts /etc/hosts";

impl Comparison {
    /// `host` is how the kubeconfig names the server.
    fn save_server(&self, host: &str, proxy_url: &str) {
        let server = format!("https://{host}:{}", self.cluster.addr().port());
        let kubeconfig = self
            .tenant()
            .with("clusters.0.cluster.server", server)
            .with("clusters.0.cluster.tls-server-name", "kubernetes")
            .with("clusters.0.cluster.proxy-url", proxy_url);
        self.save(&kubeconfig);
    }

    /// Asserts that both reach the server, through `tunnel` or with `None` directly.
    #[track_caller]
    fn assert_route(&self, proxy: &ForwardProxy, env: &[(&str, &str)], tunnel: Option<&str>) {
        let case = Case {
            env,
            mounts: NAMES,
            ..Case::default()
        };
        for run in [Self::kubectl, Self::host] {
            let finished = run(self, &case);
            assert_eq!(outcome(&finished), TENANT_IN_DEFAULT, "{env:?} {finished}");
            assert_eq!(proxy.take_tunnel().as_deref(), tunnel, "{env:?} {finished}");
        }
    }
}

#[test]
fn each_kind_of_proxy_url_is_used_as_by_kubectl() {
    let both = Comparison::start();
    let proxy = ForwardProxy::to(both.cluster.addr());
    let key = fs::read_to_string(both.cluster.certificate().with_extension("key")).unwrap();
    let secure = TlsFront::start(&(both.read("server.crt") + &key), proxy.addr());
    let (plain, secure) = (proxy.addr(), secure.addr);
    for (url, tunnel) in [
        (format!("http://{plain}"), "connect"),
        (format!("http://me:p%40ss@{plain}/"), "connect me:p@ss"),
        (format!("https://{secure}"), "connect"),
        (format!("socks5://{plain}"), "socks"),
        (format!("socks5://me:p%40ss@{plain}"), "socks me:p@ss"),
    ] {
        for host in ["127.0.0.1", "api.corp.test"] {
            both.save_server(host, &url);
            both.assert_route(&proxy, &[("NO_PROXY", "*")], Some(tunnel));
        }
    }
    both.save_server("127.0.0.1", &format!("ftp://me:hunter2@{plain}"));
    both.assert_both(&Case::default(), FAILED);
    let refused = both.host(&Case::default()).complains(&["proxy-url"]);
    assert!(!refused.stderr.contains("hunter2"));
}

#[test]
fn the_environment_chooses_a_proxy_as_for_kubectl() {
    let both = Comparison::start();
    let proxy = ForwardProxy::to(both.cluster.addr());
    let (address, url) = (proxy.addr().to_string(), format!("http://{}", proxy.addr()));
    let socks = format!("socks5://{address}");
    both.save_server("api.corp.test", "");
    for (env, tunnel) in [
        (&[("HTTPS_PROXY", &*url)][..], Some("connect")),
        (&[("https_proxy", &address)], Some("connect")),
        (
            &[("HTTPS_PROXY", &socks), ("https_proxy", &url)],
            Some("socks"),
        ),
        (
            &[("HTTPS_PROXY", ""), ("https_proxy", &url)],
            Some("connect"),
        ),
        (&[("HTTPS_PROXY", &url), ("no_proxy", "corp.test")], None),
        (&[("HTTP_PROXY", &url), ("ALL_PROXY", &url)], None),
    ] {
        both.assert_route(&proxy, env, tunnel);
    }

    let port = both.cluster.addr().port();
    // To Linux, 0.0.0.0 is this machine too.
    for (host, no_proxy, is_proxied) in [
        ("127.0.0.1", "", false),
        ("api.corp.test", "*", false),
        ("api.corp.test", "other.test, API.Corp.test ,", false),
        ("api.corp.test", ".corp.test", false),
        ("api.corp.test", "*.corp.test", false),
        ("api.corp.test", &format!("corp.test:{port}"), false),
        ("api.corp.test", "corp.test:1", true),
        ("api.corp.test", ".api.corp.test", true),
        ("api.corp.test", "orp.test,api,127.0.0.0/8", true),
        ("api.corp.test", ",,/,:,<local>", true),
        ("0.0.0.0", "0.0.0.0", false),
        ("0.0.0.0", &format!("0.0.0.0:{port}"), false),
        ("0.0.0.0", "10.0.0.0/8,0.0.0.0/8", false),
        ("0.0.0.0", "10.0.0.0/8,::1,0.0.0.0:1", true),
    ] {
        both.save_server(host, "");
        let env = [("HTTPS_PROXY", &*url), ("NO_PROXY", no_proxy)];
        both.assert_route(&proxy, &env, is_proxied.then_some("connect"));
    }
}
