//! Warnings to a chat that has a rate limit.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use informlet_tests::prelude::*;

use super::local_example;
use crate::common::*;
use crate::outputs::endpoint::{Endpoint, body};
use crate::site::Site;

/// Answers 429 to a request that comes sooner than `interval` after the last.
fn rate_limited(interval: Duration) -> Endpoint {
    let last = Mutex::new(None::<Instant>);
    Endpoint::with_status(
        move |request, _| match last.lock().unwrap().replace(request.at) {
            Some(last) if request.at - last < interval => 429,
            _ => 200,
        },
    )
}

#[test]
fn thirty_equal_warnings_are_one_message_and_the_chat_never_has_to_refuse() {
    let (site, chat) = (Site::new(), rate_limited(Duration::from_secs(1)));
    site.dir.write("url", chat.url());
    site.apply(warning(&site.key("old"), "from before the start"));
    let host = site.start(&local_example("warnings", &[]));
    for number in 0..30 {
        site.apply(warning(&site.key(&format!("web-{number}")), "Back-off"));
    }
    site.apply(warning(&site.key("fine"), "Pulled").with("type", "Normal"));
    site.apply(warning(&site.key("db"), "<!channel> can't pull"));
    site.apply(warning(&site.key("mail"), "Unhealthy"));
    host.wait_eq(|| host.records("warnings").len(), 32);

    let texts = summaries(&Vec::from_iter(chat.requests().iter().map(body)), &["text"]);
    let expected = [
        "web-0: Back-off",
        "db: &lt;!channel&gt; can't pull",
        "mail: Unhealthy",
    ];
    assert_eq!(
        texts,
        expected.map(|it| format!("*BackOff* Pod {}", site.key(it)))
    );
    assert_eq!(host.logs("retrying"), NONE);
    assert!(
        host.get("/metrics")
            .body
            .contains("changes_deduplicated_total{pipeline=\"warnings\"} 29")
    );
}

#[test]
fn reloads_keep_to_their_rate_and_the_last_change_gets_one() {
    let ((server, dir), consumer) = (scripted([]), rate_limited(Duration::from_millis(500)));
    let host = dir.start(&format!(
        "{DNS}    reload: {{url: '{}', perSecond: 2}}\n",
        consumer.url()
    ));
    for number in 1..=5 {
        server.apply(node("a", &address(number)));
        host.wait_eq(|| hosts(&dir), [format!("{} a", address(number))]);
    }
    let is_owed = || {
        !dir.read("out/.informlet-owned.dns")
            .unwrap()
            .contains("# reload done")
    };
    host.wait_until("the last reload", || !is_owed());
    assert_eq!(host.logs("reload failed"), NONE);
}
