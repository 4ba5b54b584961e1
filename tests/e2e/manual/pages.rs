//! Finds the repository's files, and reads Markdown as GitHub shows it.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// What is built or fetched, and what is kept as an earlier release had it.
const PASSED_OVER: [&str; 5] = [
    ".git",
    "target",
    "node_modules",
    "tests/frozen",
    "tests/compat",
];

/// Every file below `folder`, sorted. Symbolic links are left out.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, file_type) = (entry.path(), entry.file_type().unwrap());
        if file_type.is_file() {
            found.push(path);
        } else if file_type.is_dir() && !PASSED_OVER.iter().any(|name| path.ends_with(name)) {
            found.extend(files(&path));
        }
    }
    found.sort();
    found
}

#[derive(Default)]
pub struct Page {
    /// The anchor of each heading.
    pub anchors: Vec<String>,
    /// Where each link and image leads, as it is written.
    pub links: Vec<String>,
    /// The language and the text of each fenced block.
    pub blocks: Vec<(String, String)>,
}

impl Page {
    /// `None` unless `path` is a Markdown file.
    pub fn read(path: &Path) -> Option<Self> {
        let is_markdown = path.extension().is_some_and(|it| it == "md");
        is_markdown.then(|| Self::parse(&fs::read_to_string(path).unwrap()))
    }

    fn parse(markdown: &str) -> Self {
        let mut page = Self::default();
        // The text since the start of the last heading or block.
        let mut text = String::new();
        let mut language = None;
        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Html(html) | Event::InlineHtml(html) => page.add_html_links(&html),
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    language = Some(name.into_string());
                    text.clear();
                }
                Event::Text(more) | Event::Code(more) => text.push_str(&more),
                Event::End(TagEnd::Heading(_)) => page.add_heading(&text),
                Event::End(TagEnd::CodeBlock) => {
                    let block = language.take().map(|language| (language, text.clone()));
                    page.blocks.extend(block);
                }
                _ => {}
            }
        }
        page
    }

    fn add_html_links(&mut self, html: &str) {
        for attribute in [" href=\"", " src=\""] {
            let values = html.split(attribute).skip(1);
            let links = values.filter_map(|value| value.split('"').next());
            self.links.extend(links.map(str::to_owned));
        }
    }

    /// A heading that is repeated gets `-1`, `-2` and so on.
    fn add_heading(&mut self, heading: &str) {
        let (mut unique, mut repeats) = (anchor(heading), 0);
        while self.anchors.contains(&unique) {
            repeats += 1;
            unique = format!("{}-{repeats}", anchor(heading));
        }
        self.anchors.push(unique);
    }
}

/// The anchor that GitHub gives a heading.
pub fn anchor(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|c| c.is_alphanumeric() || "-_".contains(c));
    anchor
}
