//! The whole configurations that the reference shows are valid.

use informlet_tests::free_port;
use informlet_tests::prelude::*;

use super::pages::{Page, files};

#[test]
fn each_configuration_in_the_reference_passes_validate() {
    let pages = files(&repository("docs/reference"));
    let pages = pages.iter().filter_map(|path| Page::read(path));
    let mut blocks = Vec::from_iter(pages.flat_map(|page| page.blocks));
    blocks.retain(|(language, text)| language == "yaml" && text.starts_with("pipelines:"));
    assert!(!blocks.is_empty());
    // Nothing listens there, so no registry that an example names is asked.
    let proxy = format!("http://127.0.0.1:{}", free_port());
    for (_, text) in blocks {
        let dir = Workdir::new();
        dir.write("informlet.yaml", &text);
        let validate = dir.informlet("validate --skip-missing -c informlet.yaml");
        let finished = validate.env("HTTPS_PROXY", &proxy).finish();
        assert_eq!(finished.code, Some(0), "\n{text}\n{finished}");
    }
}
