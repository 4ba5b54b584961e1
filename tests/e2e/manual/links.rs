//! Links within the repository lead somewhere. Those to other sites are not followed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use informlet_tests::prelude::*;

use super::pages::{Page, files};

const CONTENTS: &str = "docs/README.md";

#[test]
fn every_link_leads_somewhere_and_the_contents_lead_to_every_page() {
    let faults = faults(&repository(""));
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn a_broken_link_and_a_page_that_nothing_leads_to_are_found() {
    let dir = Workdir::new();
    dir.write(
        CONTENTS,
        "# Contents\n[ok](a/one.md#the---once-flag-1) [ok](#contents) [ok](https://example.com/x.md)\n\
         `[code](x.md)`\n\n| a |\n|---|\n| [lost](two.md) |\n",
    );
    dir.write(
        "docs/a/one.md",
        "# The `--once` flag\n# The `--once` flag\n```\n# Code\n```\n\
         [ok](../../run.sh) [lost](#code) ![lost](one.svg) <img src=\"two.svg\">",
    );
    dir.write("docs/alone.md", "[ok](README.md)");
    dir.write("run.sh", "# See docs/a/one.md, and then docs/one.md.");
    assert_eq!(
        faults(&dir.path("")),
        [
            "docs/README.md: two.md: there is no such file",
            "docs/a/one.md: #code: there is no such heading",
            "docs/a/one.md: one.svg: there is no such file",
            "docs/a/one.md: two.svg: there is no such file",
            "docs/alone.md: no links lead here from docs/README.md",
            "run.sh: docs/one.md: there is no such file",
        ]
    );
}

type Pages = BTreeMap<PathBuf, Page>;

/// A line for each fault in the repository at `root`.
fn faults(root: &Path) -> Vec<String> {
    let root = root.canonicalize().unwrap();
    let mut files = files(&root);
    // The pages that this file names are made up.
    files.retain(|file| !file.ends_with(file!()));
    let read = |file: &PathBuf| Some((file.clone(), Page::read(file)?));
    let pages = Pages::from_iter(files.iter().filter_map(read));
    let mut reached = BTreeSet::new();
    reach(&pages, root.join(CONTENTS), &mut reached);

    let mut faults = Vec::new();
    for file in &files {
        let name = file.strip_prefix(&root).unwrap();
        let (links, base) = match pages.get(file) {
            Some(page) => (page.links.clone(), file.clone()),
            // Code names a page as a link at the top of the repository would.
            None => (pages_named_in(file), root.join("README.md")),
        };
        for link in links.iter().filter(|link| is_relative(link)) {
            if let Err(why) = follow(&pages, &base, link) {
                faults.push(format!("{}: {link}: {why}", name.display()));
            }
        }
        if name.starts_with("docs") && pages.contains_key(file) && !reached.contains(file) {
            let name = name.display();
            faults.push(format!("{name}: no links lead here from {CONTENTS}"));
        }
    }
    faults
}

fn is_relative(link: &str) -> bool {
    !link.contains(':')
}

/// The file to which `link` leads from the page `from`.
fn follow(pages: &Pages, from: &Path, link: &str) -> Result<PathBuf, &'static str> {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match path {
        "" => from.to_owned(),
        _ => from.with_file_name("").join(path),
    };
    let target = target.canonicalize().or(Err("there is no such file"))?;
    let has_anchor = |page: &Page| page.anchors.iter().any(|it| it == anchor);
    if !anchor.is_empty() && !pages.get(&target).is_some_and(has_anchor) {
        return Err("there is no such heading");
    }
    Ok(target)
}

/// Adds `file`, and each file that a reader comes to from there.
fn reach(pages: &Pages, file: PathBuf, reached: &mut BTreeSet<PathBuf>) {
    if reached.insert(file.clone())
        && let Some(page) = pages.get(&file)
    {
        for link in &page.links {
            if let Ok(target) = follow(pages, &file, link) {
                reach(pages, target, reached);
            }
        }
    }
}

/// Each `docs/….md` in a file, with its anchor. A file that is not text has none.
fn pages_named_in(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let words = text.split(|c: char| !c.is_alphanumeric() && !"/.#-_".contains(c));
    let paths = words.filter_map(|word| Some(word[word.find("docs/")?..].trim_end_matches('.')));
    let pages = paths.filter(|path| path.contains(".md"));
    pages.map(str::to_owned).collect()
}
