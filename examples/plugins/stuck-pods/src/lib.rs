use informlet_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// How long a Pod may be Pending. The default is 300.
    seconds: Option<u64>,
}

struct StuckPods {
    patience: Duration,
}

impl Handler for StuckPods {
    type Config = Config;
    type Object = Metadata;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        // A Pod that starts leaves the selector. That is a delete, which ends its timer.
        watches
            .add("v1", "Pod")
            .field_selector("status.phase=Pending")
            .fields(["metadata.name"]);
        let patience = Duration::from_secs(config.seconds.unwrap_or(300));
        Ok(Self { patience })
    }

    fn added(&mut self, cx: &mut Context, _: Metadata) -> Result<()> {
        cx.requeue_after(self.patience);
        Ok(())
    }

    fn updated(&mut self, cx: &mut Context, _: Metadata, _: Metadata) -> Result<()> {
        if cx.cause() == Cause::Requeue {
            cx.emit(json!({ "stuck": cx.key() }))?;
        }
        Ok(())
    }
}

export_handler!(StuckPods);

#[cfg(test)]
mod tests {
    use informlet_sdk::testing::Harness;

    use super::*;

    fn pod(name: &str, phase: &str) -> Value {
        let metadata = json!({ "namespace": "shop", "name": name });
        json!({ "kind": "Pod", "metadata": metadata, "status": { "phase": phase } })
    }

    #[test]
    fn only_a_pod_that_stays_pending_is_reported() {
        let mut host = Harness::<StuckPods>::new();
        host.put_all([pod("quick", "Pending"), pod("slow", "Pending")]);
        host.advance(Duration::from_secs(299));
        host.put(pod("quick", "Running"));
        host.advance(Duration::from_secs(3600));
        assert_eq!(host.take_records(), [json!({ "stuck": "shop/slow" })]);
    }
}
