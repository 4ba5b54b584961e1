//! Plugins that no compiler would make, written in WebAssembly text.

use informlet_tests::plugins::{bundled, patched, world_sections};
use informlet_tests::prelude::*;
use informlet_tests::server::Listener;

use crate::common::*;

/// A filter that answers each call with no verdicts. Each field adds to that.
#[derive(Default)]
struct Module<'a> {
    imports: &'a str,
    items: &'a str,
    in_describe: &'a str,
    in_init: &'a str,
    description: Option<Value>,
}

const SPIN: &str = "(loop $again (br $again))";

impl Module<'_> {
    fn build(self) -> Vec<u8> {
        [self.without_types(), world_sections(&bundled("filter"))].concat()
    }

    /// As Go builds one, which leaves it to the host to say what world it is of.
    fn without_types(self) -> Vec<u8> {
        let Module {
            imports,
            items,
            in_describe,
            in_init,
            description,
        } = self;
        let description = description.unwrap_or(json!({"name": "odd"})).to_string();
        // At 0 is what `describe` returns, at 16 what `init` does, and at 48 the empty list.
        let text = format!(
            r#"(module
                {imports}
                (memory (export "memory") 2)
                (data (i32.const 64) "{{}}")
                (data (i32.const 128) {description:?})
                (global $free (mut i32) (i32.const 4096))
                {items}
                (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                    (global.get $free)
                    (global.set $free (i32.and (i32.const -8)
                        (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 8))))))
                (func (export "describe") (result i32)
                    {in_describe}
                    (i32.store (i32.const 0) (i32.const 128))
                    (i32.store (i32.const 4) (i32.const {length}))
                    (i32.const 0))
                (func (export "init") (param i32 i32 i32 i32) (result i32)
                    {in_init}
                    (i32.store (i32.const 20) (i32.const 64))
                    (i32.store (i32.const 24) (i32.const 2))
                    (i32.const 16))
                (func (export "keep") (param i32 i32 i32 i32) (result i32) (i32.const 48)))"#,
            length = description.len(),
        );
        wat::parse_str(text).unwrap()
    }
}

fn filtered_by(dir: &Workdir, module: Module, limits: &str) -> String {
    dir.write("odd.wasm", module.build());
    format!("{FEED}    filters: [{{plugin: ./odd.wasm}}]\n    limits: {{{limits}}}\n")
}

#[track_caller]
fn validate(module: Module, limits: &str) -> Finished {
    let dir = Workdir::new();
    dir.write("informlet.yaml", filtered_by(&dir, module, limits));
    dir.run("validate -c informlet.yaml")
}

#[test]
fn an_endless_loop_while_loading_meets_the_deadline() {
    validate(Module::default(), "timeout: 1s").exits(0);
    let start = format!("(func $start {SPIN}) (start $start)");
    for module in [
        Module {
            items: &start,
            ..Module::default()
        },
        Module {
            in_describe: SPIN,
            ..Module::default()
        },
        Module {
            in_init: SPIN,
            ..Module::default()
        },
    ] {
        validate(module, "timeout: 1s")
            .exits(2)
            .complains(&["odd.wasm", "time limit of 1s"]);
    }
}

#[test]
fn a_call_gets_five_seconds_by_default() {
    validate(
        Module {
            in_init: SPIN,
            ..Module::default()
        },
        "",
    )
    .exits(2)
    .complains(&["5s"]);
}

#[test]
fn the_memory_limit_is_one_sum_over_all_memories_and_tables() {
    let memories = "(memory 800) (memory 800) (memory 800)";
    validate(
        Module {
            items: memories,
            ..Module::default()
        },
        "memory: 256Mi",
    )
    .exits(0);
    for items in [
        memories,
        "(table 9000000 funcref) (table 9000000 funcref) (table 9000000 funcref)",
    ] {
        validate(
            Module {
                items,
                ..Module::default()
            },
            "",
        )
        .exits(2)
        .complains(&["memory", "128 MiB"]);
    }
}

#[test]
fn endless_recursion_is_a_trap_and_not_a_crash() {
    let module = Module {
        items: "(func $again (call $again))",
        in_init: "(call $again)",
        ..Module::default()
    };
    validate(module, "").exits(2).complains(&["stack"]);
}

#[test]
fn a_remote_reference_in_a_schema_is_never_fetched() {
    let (calls, called) = std::sync::mpsc::channel();
    let remote = Listener::http(move |request, connection| {
        calls.send(request.path).unwrap();
        connection.respond(200, &[], b"{}")
    });
    let description = json!({"name": "odd", "config": {"$ref": remote.url() + "/schema.json"}});
    validate(
        Module {
            description: Some(description),
            ..Module::default()
        },
        "",
    )
    .exits(2)
    .complains(&["schema is not valid"]);
    assert_eq!(called.try_recv().ok(), None);
}

#[test]
fn the_wrong_number_of_verdicts_is_a_trap() {
    let (_server, dir) = scripted([config_map("a", "")]);
    let host = dir.start(&filtered_by(&dir, Module::default(), ""));
    host.wait_log(&["plugin trapped", "verdict"]);
    host.stop();
    assert_eq!(feed(&host), NONE);
}

#[test]
fn a_plugin_for_another_version_of_the_contract_gets_a_plain_message() {
    let dir = Workdir::new();
    dir.write("future.wasm", patched(bundled("hosts"), "@1.2.0", "@2.0.0"));
    dir.run("plugin inspect future.wasm")
        .exits(2)
        .complains(&["future.wasm", "2.0.0", "1.2.0"]);
}

#[test]
fn a_module_with_no_types_that_was_built_for_an_older_contract_loads() {
    let module = Module {
        imports: r#"(import "informlet:plugin/log@1.1.0" "write" (func $log (param i32 i32 i32 i32)))"#,
        in_init: "(call $log (i32.const 64) (i32.const 2) (i32.const 64) (i32.const 2))",
        ..Module::default()
    };
    let dir = Workdir::new();
    dir.write("odd.wasm", module.without_types());
    dir.run("plugin inspect odd.wasm").exits(0).prints(&["odd"]);
}

#[test]
fn a_plugin_of_the_wrong_world_gets_a_plain_message() {
    let dir = Workdir::new();
    dir.write("filter-as-handler.yaml", FEED.replace("changes", "filter"));
    dir.write(
        "handler-as-filter.yaml",
        format!("{FEED}    filters: [{{plugin: hosts}}]\n"),
    );
    dir.run("validate -c filter-as-handler.yaml")
        .exits(2)
        .complains(&["is a filter"]);
    dir.run("validate -c handler-as-filter.yaml")
        .exits(2)
        .complains(&["is a handler"]);

    dir.write(
        "module.wasm",
        wat::parse_str(r#"(module (func (export "_start")))"#).unwrap(),
    );
    dir.write("component.wasm", b"\0asm\x0d\0\x01\0");
    for file in ["module.wasm", "component.wasm"] {
        dir.run(&format!("plugin inspect {file}"))
            .exits(2)
            .complains(&[file, "not a plugin", "world"]);
    }
}
