/// Makes a [`Handler`](crate::Handler) the crate's plugin. Use it once.
///
/// The plugin's name (less a prefix `informlet-plugin-`), version and summary are the crate's
/// `name`, `version` and `description`.
#[macro_export]
macro_rules! export_handler {
    ($plugin:ty) => {
        // A native build exports nothing. This line still checks that the type is a handler, and
        // keeps the compiler from calling it dead code.
        const _: fn($crate::__private::Package) -> ::std::string::String = $crate::__private::describe_handler::<$plugin>;

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct __Exports;
            impl $crate::__private::exports::Exported for __Exports {
                type Plugin = $plugin;
                const PACKAGE: $crate::__private::Package = $crate::__package!();
            }
            type __World = $crate::__private::exports::World<__Exports>;
            $crate::__private::handler::__export_handler_world!(__World with_types_in $crate::__private::handler);
        };
    };
}

/// Makes a [`Filter`](crate::Filter) the crate's plugin, as [`export_handler!`] does a handler.
#[macro_export]
macro_rules! export_filter {
    ($plugin:ty) => {
        const _: fn($crate::__private::Package) -> ::std::string::String = $crate::__private::describe_filter::<$plugin>;

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct __Exports;
            impl $crate::__private::exports::Exported for __Exports {
                type Plugin = $plugin;
                const PACKAGE: $crate::__private::Package = $crate::__package!();
            }
            type __World = $crate::__private::exports::World<__Exports>;
            $crate::__private::filter::__export_filter_world!(__World with_types_in $crate::__private::filter);
        };
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __package {
    () => {
        $crate::__private::Package(
            env!("CARGO_PKG_NAME"),
            env!("CARGO_PKG_VERSION"),
            env!("CARGO_PKG_DESCRIPTION"),
        )
    };
}
