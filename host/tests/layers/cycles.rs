//! No file imports another that imports it in turn, whether directly or by way of others.
//!
//! A name that a `mod.rs` or `lib.rs` re-exports counts as that of the file that defines it. Such a file is
//! one whole with the files below it, so imports between it and them are not counted. Neither are a
//! file's own tests, nor calls of methods, which name no file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::source::{files_in, paths_at, tokens};

/// The names that lead from the crate's root to a file.
type Module<'a> = Vec<&'a str>;

/// The tokens of each file of one crate.
struct Crate<'a>(BTreeMap<Module<'a>, Vec<&'a str>>);

impl<'a> Crate<'a> {
    fn of(files: &'a [(PathBuf, String)]) -> Self {
        let mut modules = BTreeMap::new();
        for (path, code) in files {
            let path = path.to_str().unwrap().trim_end_matches(".rs");
            let names = path.split('/').filter(|it| !["mod", "lib"].contains(it));
            let before_tests = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
            modules.insert(names.collect(), tokens(before_tests));
        }
        Self(modules)
    }

    /// The paths in `module` that follow a token for which `is_wanted` holds.
    fn paths_after(&self, module: &Module<'a>, is_wanted: fn(&str) -> bool) -> Vec<Vec<&'a str>> {
        let tokens = &self.0[module];
        let starts = (1..tokens.len().saturating_sub(1))
            .filter(|&at| is_wanted(tokens[at - 1]) && tokens[at + 1] == "::");
        starts.flat_map(|at| paths_at(&tokens[at..])).collect()
    }

    fn child(&self, module: &Module<'a>, name: &'a str) -> Option<Module<'a>> {
        Some([module, &[name][..]].concat()).filter(|child| self.0.contains_key(child))
    }

    /// The file that `path` leads to from `from`. For a path into another crate, that is `from` itself.
    fn follow(&self, from: &Module<'a>, path: &[&'a str]) -> Module<'a> {
        let mut module = from.clone();
        for (index, &name) in path.iter().enumerate() {
            match (name, self.child(&module, name)) {
                ("crate", _) => module.clear(),
                ("super", _) => module.truncate(module.len().saturating_sub(1)),
                ("self", _) => {}
                (_, Some(child)) => module = child,
                _ if index == 0 => break,
                _ => return self.home_of(name, module),
            }
        }
        module
    }

    /// The file that defines what `module` calls `name`.
    fn home_of(&self, name: &str, module: Module<'a>) -> Module<'a> {
        for path in self.paths_after(&module, |token| token == "use") {
            let (last, before) = path.split_last().unwrap();
            // An inline module, such as a prelude, may import from its own file.
            if *last == name && self.follow(&module, before) != module {
                return self.follow(&module, &path);
            }
            if *last == "*" {
                let source = self.follow(&module, before);
                if self.defines(&source, name) {
                    return source;
                }
            }
        }
        module
    }

    fn defines(&self, module: &Module<'a>, name: &str) -> bool {
        let keywords = ["const", "enum", "fn", "static", "struct", "trait", "type"];
        let mut pairs = self.0[module].windows(2);
        pairs.any(|pair| keywords.contains(&pair[0]) && pair[1] == name)
    }

    fn imports_of(&self, module: &Module<'a>) -> BTreeSet<Module<'a>> {
        let paths = self.paths_after(module, |token| token != "::");
        let reached = paths.iter().map(|path| self.follow(module, path));
        reached
            .filter(|other| !other.starts_with(module) && !module.starts_with(other))
            .collect()
    }
}

/// Each import that is part of a cycle.
fn imports_in_cycles(files: &[(PathBuf, String)]) -> Vec<String> {
    let code = Crate::of(files);
    let imports = BTreeMap::from_iter(code.0.keys().map(|it| (it, code.imports_of(it))));
    let leads_to = |from, goal| {
        let (mut seen, mut ahead) = (BTreeSet::new(), vec![from]);
        while let Some(module) = ahead.pop() {
            if seen.insert(module) {
                ahead.extend(&imports[module]);
            }
        }
        seen.contains(goal)
    };
    let mut found = Vec::new();
    for (&module, others) in &imports {
        for other in others.iter().filter(|other| leads_to(*other, module)) {
            found.push(format!("{} uses {}", module.join("/"), other.join("/")));
        }
    }
    found
}

#[test]
fn no_files_import_each_other() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut crates =
        Vec::from(["host", "plugin-sdk", "plugin-sdk/model", "tests"].map(|it| root.join(it)));
    crates.extend(
        root.join("plugins")
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().path()),
    );
    let mut found = BTreeMap::new();
    for folder in crates {
        let imports = imports_in_cycles(&files_in(&folder.join("src")));
        found.insert(folder, imports);
    }
    found.retain(|_, imports| !imports.is_empty());
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_cycle_is_caught_however_it_is_written() {
    let with_c = |code: &str| {
        let files = [
            ("lib.rs", "mod f;"),
            (
                "f/mod.rs",
                "pub use a::A; pub use b::*; use c::C; struct F;",
            ),
            ("f/a.rs", "use super::{B, F}; pub struct A;"),
            ("f/b.rs", "use super::C; pub struct B;"),
            ("f/c.rs", code),
        ];
        imports_in_cycles(&files.map(|(path, code)| (path.into(), code.to_owned())))
    };
    for code in [
        "use super::a::A;",
        "use super::A;",
        "use crate::f::{F, a::{self}};",
        "fn f() { crate::f::a::A::new(); }",
    ] {
        let cycle = ["f/a uses f/b", "f/b uses f/c", "f/c uses f/a"];
        assert_eq!(with_c(code), cycle, "{code}");
    }
    for code in [
        "use super::F;",
        "use other_crate::a::A;",
        "// super::A",
        "#[cfg(test)]\nmod tests { use crate::f::A; }",
    ] {
        assert_eq!(with_c(code), [""; 0], "{code}");
    }
}
