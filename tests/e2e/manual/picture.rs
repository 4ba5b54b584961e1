//! The README's picture is of what the binary prints.

use informlet_tests::prelude::*;

/// Each `<text>` of the picture is a line of the terminal, and a line of `…` is a cut.
#[test]
fn the_readmes_picture_shows_what_the_demo_prints() {
    let picture = std::fs::read_to_string(repository("docs/demo.svg")).unwrap();
    let lines = picture.lines().filter(|line| line.starts_with("<text "));
    let shown = words(&Vec::from_iter(lines.map(text_of)).join("\n"));
    let excerpts = shown.strip_prefix("$ informlet demo").unwrap();

    let printed = words(&Workdir::new().run("demo").exits(0).stdout);
    let mut rest = printed.as_str();
    for excerpt in excerpts.split('…').map(str::trim) {
        let Some((_, after)) = rest.split_once(excerpt) else {
            panic!("docs/demo.svg shows\n{excerpt}\nbut the demo goes on\n{rest}");
        };
        rest = after;
    }
    assert!(rest.len() < printed.len() / 2, "the picture shows little");
}

fn text_of(element: &str) -> &str {
    let (_, content) = element.split_once('>').unwrap();
    content.strip_suffix("</text>").unwrap()
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
