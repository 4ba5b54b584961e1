//! A filter that does what an object's label `verdict` says: `drop`, `error` or `panic`.

use informlet_sdk::prelude::*;

struct Picky;

impl Filter for Picky {
    type Config = NoConfig;
    type Object = Metadata;

    fn init(_: NoConfig, setup: &mut FilterSetup) -> Result<Self> {
        setup.fields(["metadata.labels"]);
        Ok(Self)
    }

    fn keep(&mut self, cx: &mut FilterContext, object: Metadata) -> Result<bool> {
        match object.label("verdict") {
            Some("drop") => Ok(false),
            Some("error") => Err(std::io::Error::other("picky cannot decide").into()),
            Some("panic") => panic!("picky choked on {}", cx.key()),
            _ => Ok(true),
        }
    }
}

export_filter!(Picky);
