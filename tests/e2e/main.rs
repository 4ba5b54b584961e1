//! End-to-end tests of the `informlet` binary, a module per topic.
//!
//! The modules behind the feature `full` need the control plane, the plugins of `tests/plugins`
//! or other programs. `scripts/test` provides those; the rest run in a plain `cargo test`.

mod addresses;
mod blocks;
mod command_line;
mod commands;
mod common;
mod compatibility;
mod connections;
mod credentials;
mod defaults;
mod described;
mod discovery;
mod drop_in_reach;
mod drop_ins;
mod encodings;
mod events;
mod example_jobs;
mod folders;
mod frozen;
mod full_instance;
mod grants;
mod lagging;
mod limits;
mod live_changes;
mod log;
mod manual;
mod modules;
mod neighbours;
mod optional;
mod outages;
mod output;
mod plugin_test;
mod posting;
mod recording;
mod refusals;
mod saved_files;
mod shared_folder;
mod skip_missing;
mod stops;
mod unsound;
mod warnings;
mod watches;

#[cfg(feature = "full")]
mod authoring;
#[cfg(feature = "full")]
mod claims;
#[cfg(feature = "full")]
mod example_plugins;
#[cfg(feature = "full")]
mod jobs;
#[cfg(feature = "full")]
mod jq;
#[cfg(feature = "full")]
mod kubectl;
#[cfg(feature = "full")]
mod languages;
#[cfg(feature = "full")]
mod misbehaving;
#[cfg(feature = "full")]
mod mounts;
#[cfg(feature = "full")]
mod operators;
#[cfg(feature = "full")]
mod outputs;
#[cfg(feature = "full")]
mod ports;
#[cfg(feature = "full")]
mod probe;
#[cfg(feature = "full")]
mod production;
#[cfg(feature = "full")]
mod public_status;
#[cfg(feature = "full")]
mod real_server;
#[cfg(feature = "full")]
mod real_warnings;
#[cfg(feature = "full")]
mod registries;
#[cfg(feature = "full")]
mod restored_etcd;
#[cfg(feature = "full")]
mod retries;
#[cfg(feature = "full")]
mod secrets;
#[cfg(feature = "full")]
mod site;
#[cfg(feature = "full")]
mod state;
#[cfg(feature = "full")]
mod tenants;
