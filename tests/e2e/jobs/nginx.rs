//! The real nginx, with a configuration from three kinds.

use std::io::{Read, Write};
use std::net::TcpStream;

use informlet_tests::prelude::*;
use informlet_tests::process::SIGTERM;
use informlet_tests::server::Listener;
use informlet_tests::{Process, free_port};

use super::{copy_example, local_example};
use crate::common::*;
use crate::site::Site;

const MAX_BODY_SIZE: &str = "nginx.example.com/max-body-size";

/// Its workers end only if it is asked to stop, and not killed.
struct Nginx(Process);

impl Drop for Nginx {
    fn drop(&mut self) {
        self.0.signal(SIGTERM);
        wait_for("nginx to stop", || self.0.ended());
    }
}

/// The status and, after a 200, the body.
fn fetch(front: &str, url: &str) -> Option<String> {
    let (host, path) = url.split_once('/').unwrap_or((url, ""));
    let mut stream = TcpStream::connect(front).ok()?;
    write!(stream, "GET /{path} HTTP/1.0\r\nHost: {host}\r\n\r\n").ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    let status = head.split(' ').nth(1)?;
    Some(if status == "200" { body } else { status }.to_owned())
}

/// The example and nginx, with the Services `one` and `two`, whose backends answer with those names.
struct Routing {
    _nginx: Nginx,
    host: Host,
    site: Site,
    front: String,
    backends: [Listener; 2],
}

impl Routing {
    fn start() -> Self {
        let site = Site::new();
        let front = format!("127.0.0.1:{}", free_port());
        // The API server refuses a loopback address in a slice.
        let on_loopback = "endpoint.addresses[0] | replace('10.0.0.', '127.0.0.')";
        let edits = [("endpoint.addresses[0]", on_loopback)];
        copy_example(&site, "nginx", "nginx.conf.j2", &edits);
        let backends = ["one", "two"].map(|name| {
            let backend =
                Listener::http(move |_, connection| connection.respond(200, &[], name.as_bytes()));
            site.apply(service(name));
            site.apply(slice_to(name, &backend));
            backend
        });
        let edits = [
            ("127.0.0.1:8000", &*front),
            ("debounce: 1s", "debounce: 50ms"),
        ];
        let host = site.start(&local_example("nginx", &edits));
        let args = "-p . -e stderr -c out/nginx.conf -g".split(' ');
        let command = site.dir.program("nginx").args(args).args(["daemon off;"]);
        let nginx = Nginx(Process::spawn_logged(
            command.0,
            &site.dir.path("nginx.log"),
        ));
        let routing = Self {
            _nginx: nginx,
            host,
            site,
            front,
            backends,
        };
        routing.expect("none.test", "404");
        routing
    }

    #[track_caller]
    fn expect(&self, url: &str, answer: &str) {
        let expected = Some(answer.to_owned());
        self.host.wait_eq(|| fetch(&self.front, url), expected);
    }
}

fn slice_to(service: &str, backend: &Listener) -> Value {
    slice(service, service, &["10.0.0.1"]).with("ports.0.port", backend.addr().port())
}

/// Each of `paths` is a type, a path and a Service.
fn rule(host: &str, paths: &[(&str, &str, &str)]) -> Value {
    let paths = paths.iter().map(|(path_type, path, service)| {
        let backend = json!({"service": {"name": service, "port": {"number": 80}}});
        json!({"pathType": path_type, "path": path, "backend": backend})
    });
    json!({"host": host, "http": {"paths": Value::from_iter(paths)}})
}

fn ingress_with(name: &str, rules: &[Value]) -> Value {
    object("Ingress", name).with("spec", json!({"ingressClassName": "nginx", "rules": rules}))
}

fn all_of(host: &str, service: &str) -> Value {
    rule(host, &[("Prefix", "/", service)])
}

#[test]
fn nginx_follows_the_cluster_past_each_bad_ingress_annotation_and_slice() {
    let nginx = Routing::start();
    let site = &nginx.site;
    let annotated = |size: &str| {
        ingress_with("sized", &[all_of("sized.test", "one")])
            .with("metadata.annotations", json!({MAX_BODY_SIZE: size}))
    };
    site.apply(annotated("1m; return 418"));
    let long = format!("/{}", "a".repeat(5000));
    let odd_paths = [
        ("Prefix", "/twice", "one"),
        ("Prefix", "/twice", "one"),
        ("Exact", "/twice", "one"),
        ("Exact", "/twice", "one"),
        ("Prefix", &long, "one"),
        ("ImplementationSpecific", "/a\" { return 418; } #\n(", "one"),
        ("ImplementationSpecific", "/a(+*$", "one"),
        ("Prefix", "/absent", "absent"),
    ];
    let bucket = json!({"resource": {"apiGroup": "example.com", "kind": "Bucket", "name": "b"}});
    let odd_rules = [
        rule("odd.test", &odd_paths),
        all_of("bucket.test", "one").with("http.paths.0.backend", bucket),
        json!({"host": "bare.test"}),
        all_of("", "one"),
    ];
    site.apply(ingress_with("odd", &odd_rules));
    let portless = slice("portless", "one", &["10.0.0.1"]).with("ports", json!([{"name": "http"}]));
    site.apply(portless);

    site.apply(ingress_with("web", &[all_of("web.test", "one")]));
    nginx.expect("web.test", "one");
    nginx.expect("sized.test", "one");
    nginx.expect("odd.test/twice", "one");
    nginx.expect("odd.test/absent", "502");
    let file = || site.dir.read("out/nginx.conf").unwrap();
    assert!(mentions(&file(), &["Skipped", "max-body-size", "a path"]));

    site.apply(annotated("8m"));
    site.apply(slice_to("one", &nginx.backends[1]));
    nginx.expect("web.test", "two");
    let has_size = || file().contains("client_max_body_size 8m;");
    nginx.host.wait_until("the size", has_size);
    site.delete("Service", "one");
    nginx.expect("web.test", "502");
    site.delete("Ingress", "web");
    nginx.expect("web.test", "404");
    assert_eq!(nginx.host.logs("the check failed"), NONE);
}

#[test]
fn the_oldest_ingress_of_the_class_has_a_host() {
    let nginx = Routing::start();
    let site = &nginx.site;
    let created =
        |name: &str| site.get("Ingress", name).unwrap()["metadata"]["creationTimestamp"].take();
    let foreign = ingress_with(
        "foreign",
        &[all_of("web.test", "two"), all_of("foreign.test", "two")],
    );
    site.apply(foreign.with("spec.ingressClassName", "traefik"));
    let classless = |name: &str| {
        object("Ingress", name).with(
            "spec.rules",
            json!([all_of(&format!("{name}.test"), "two")]),
        )
    };
    site.apply(classless("classless"));
    let class = json!({"kubernetes.io/ingress.class": "nginx"});
    site.apply(classless("annotated").with("metadata.annotations", class));
    site.apply(ingress_with("old", &[all_of("web.test", "one")]));

    // It is before the old one by name, and a creation time has only seconds.
    let newer = ingress_with(
        "new",
        &[all_of("web.test", "two"), all_of("new.test", "two")],
    );
    wait_until("a later second", || {
        site.apply(newer.clone());
        let is_later = created("new") != created("old");
        if !is_later {
            site.delete("Ingress", "new");
        }
        is_later
    });
    site.apply(ingress_with("last", &[all_of("last.test", "one")]));
    nginx.expect("last.test", "one");
    for (url, answer) in [
        ("new.test", "two"),
        ("web.test", "one"),
        ("annotated.test", "two"),
        ("foreign.test", "404"),
        ("classless.test", "404"),
    ] {
        nginx.expect(url, answer);
    }
    site.delete("Ingress", "old");
    nginx.expect("web.test", "two");
}

#[test]
fn paths_and_wildcards_match_as_an_ingress_means_them() {
    let nginx = Routing::start();
    let rules = [
        rule(
            "web.test",
            &[("Prefix", "/shop/", "one"), ("Exact", "/shop", "two")],
        ),
        rule(
            "web.test",
            &[("Prefix", "/shop/cart", "two"), ("Prefix", "/a.b", "one")],
        ),
        all_of("*.wild.test", "one"),
    ];
    nginx.site.apply(ingress_with("web", &rules));
    for (url, answer) in [
        ("web.test/shop", "two"),
        ("web.test/shop/", "one"),
        ("web.test/shop/cart/1", "two"),
        ("web.test/shop/carts", "one"),
        ("web.test/shopping", "404"),
        ("web.test/a.b", "one"),
        ("web.test/aXb", "404"),
        ("a.wild.test", "one"),
        ("a.b.wild.test", "404"),
    ] {
        nginx.expect(url, answer);
    }
}
