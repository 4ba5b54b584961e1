//! Wrong on purpose: it has no `deleted`, so a Node that is gone stays in its file. The saved
//! output has that fault too, yet `informlet plugin test` finds it.

use std::collections::BTreeSet;

use informlet_sdk::prelude::*;

struct Forgetful(BTreeSet<String>);

impl Handler for Forgetful {
    type Config = NoConfig;
    type Object = Metadata;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.add("v1", "Node").fields(["metadata.name"]);
        Ok(Self(BTreeSet::new()))
    }

    fn added(&mut self, _: &mut Context, node: Metadata) -> Result<()> {
        self.0.insert(node.metadata.name);
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        let lines: String = self.0.iter().map(|name| format!("{name}\n")).collect();
        cx.write_file("nodes", lines)
    }
}

export_handler!(Forgetful);
