//! A filter that drops what is marked as hidden. It calls all of the SDK that a filter can, and its
//! test all of the filter's harness.

use informlet_sdk::prelude::*;

struct Visible;

impl Filter for Visible {
    type Config = NoConfig;
    type Object = Metadata;

    fn init(_: NoConfig, setup: &mut FilterSetup) -> Result<Self> {
        log::info(format!("filtering for {}", setup.pipeline().name()));
        setup.fields(["metadata.annotations"]);
        Ok(Self)
    }

    fn keep(&mut self, cx: &mut FilterContext, object: Metadata) -> Result<bool> {
        log::debug(format!(
            "{} {} {} is {} {} {} in {:?}",
            cx.pipeline().name(),
            cx.watch(),
            cx.key(),
            object.api_version,
            object.kind,
            object.metadata.name,
            object.namespace(),
        ));
        cx.add_to_counter(Series::new("judged").label("kind", &object.kind), 1.0)?;
        cx.set_gauge("judging", 1.0)?;
        cx.remove_series("judging")?;
        Ok(object.annotation("hidden").is_none())
    }
}

export_filter!(Visible);

#[cfg(test)]
mod tests {
    use informlet_sdk::testing::FilterHarness;

    use super::*;

    #[test]
    fn a_hidden_object_is_dropped() -> Result<()> {
        let pod = |annotations: Value| {
            let metadata = json!({ "namespace": "a", "name": "b", "annotations": annotations });
            json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata })
        };
        let mut filter = FilterHarness::<Visible>::start(json!({}))?;
        assert_eq!(filter.fields().unwrap(), ["metadata.annotations"]);
        assert!(filter.keep(pod(json!({})))?);
        assert!(!filter.keep(pod(json!({ "hidden": "yes" })))?);
        assert_eq!(
            filter.take_logs()[1].message,
            r#"test Pod a/b is v1 Pod b in Some("a")"#
        );
        assert_eq!(filter.metric("judged", &[("kind", "Pod")]), Some(2.0));
        assert_eq!(filter.metric("judging", &[]), None);
        Ok(())
    }
}
