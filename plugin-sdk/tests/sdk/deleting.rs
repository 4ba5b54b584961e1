//! A delete is only for the state that its plugin was shown.

use informlet_sdk::prelude::*;
use informlet_sdk::testing::Harness;

use crate::script::pod;

/// It is given every state, and deletes a Pod whose `spec.n` is 0.
struct Reaper;

impl Handler for Reaper {
    type Config = NoConfig;
    type Object = Value;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.deliver_every().add("v1", "Pod");
        Ok(Self)
    }

    fn added(&mut self, cx: &mut Context, pod: Value) -> Result<()> {
        if pod["spec"]["n"] == 0 {
            cx.delete_watched(cx.watch(), cx.key())?;
        }
        cx.emit(&pod["spec"])
    }
}

#[test]
fn an_old_state_that_asks_for_a_delete_gives_way_to_the_newest() {
    let builder = Harness::<Reaper>::builder().allow(Grant::Delete);
    let mut host = builder.start().unwrap();
    host.put_all([0, 1, 2].map(|n| pod("shop/a", n)));
    host.advance(Duration::from_secs(1));
    assert!(host.object("Pod", "shop/a").is_some());
    assert_eq!(host.take_records(), [json!({ "n": 2 })]);

    host.put(pod("shop/a", 0));
    assert_eq!(host.object("Pod", "shop/a"), None);
}
