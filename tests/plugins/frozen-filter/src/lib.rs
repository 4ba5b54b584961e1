//! The source of `tests/frozen/1.0/filter.wasm`. It calls every import, and must go on compiling
//! as it stands.

use informlet_sdk::prelude::*;

struct Frozen;

impl Filter for Frozen {
    type Config = NoConfig;
    type Object = Metadata;

    fn init(_: NoConfig, setup: &mut FilterSetup) -> Result<Self> {
        setup.fields(["metadata.labels"]);
        Ok(Self)
    }

    fn keep(&mut self, cx: &mut FilterContext, object: Metadata) -> Result<bool> {
        log::warn(format!("judging {}", cx.key()));
        cx.add_to_counter("judged_total", 1.0)?;
        cx.set_gauge("judging", 1.0)?;
        cx.remove_series("judging")?;
        Ok(object.label("hidden").is_none())
    }
}

export_filter!(Frozen);
