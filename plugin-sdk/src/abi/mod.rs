//! The bindings generated from the WIT. No generated type leaves this module.

pub mod exports;
pub(crate) mod imports;
mod reads;

#[allow(missing_docs)]
pub mod handler {
    wit_bindgen::generate!({
        world: "handler",
        pub_export_macro: true,
        export_macro_name: "__export_handler_world",
    });
}

#[allow(missing_docs)]
pub mod filter {
    wit_bindgen::generate!({
        world: "filter",
        pub_export_macro: true,
        export_macro_name: "__export_filter_world",
        with: {
            "informlet:plugin/types@1.2.0": crate::abi::handler::informlet::plugin::types,
            "informlet:plugin/log@1.2.0": crate::abi::handler::informlet::plugin::log,
            "informlet:plugin/metrics@1.2.0": crate::abi::handler::informlet::plugin::metrics,
        },
    });
}
