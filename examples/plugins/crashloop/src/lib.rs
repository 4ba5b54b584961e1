use informlet_sdk::prelude::*;

struct Crashloop;

impl Handler for Crashloop {
    type Config = NoConfig;
    type Object = Value;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.add("v1", "Pod").fields([
            "status.containerStatuses.name",
            "status.containerStatuses.state.waiting.reason",
        ]);
        Ok(Self)
    }

    fn added(&mut self, cx: &mut Context, pod: Value) -> Result<()> {
        let containers = pod["status"]["containerStatuses"].as_array();
        for container in containers.into_iter().flatten() {
            if container["state"]["waiting"]["reason"] == "CrashLoopBackOff" {
                cx.emit(json!({ "pod": cx.key(), "container": container["name"] }))?;
            }
        }
        Ok(())
    }
}

export_handler!(Crashloop);
