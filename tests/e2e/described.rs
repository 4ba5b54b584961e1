//! What the binary says of itself: its commands, and the schemas of its configuration and of the
//! bundled plugins' settings.

use std::sync::LazyLock;

use informlet_tests::prelude::*;

/// A command, as `-h` shows it.
pub struct Command {
    /// Like `informlet plugin test`.
    pub name: String,
    pub about: String,
    /// What follows the name, like `[OPTIONS] <PLUGIN>`.
    pub usage: String,
    pub sections: Vec<Section>,
}

#[derive(PartialEq)]
pub struct Section {
    /// Like `Options`.
    pub heading: String,
    pub entries: Vec<Entry>,
}

/// An argument, a flag or a subcommand.
#[derive(PartialEq)]
pub struct Entry {
    /// Like `-c, --config <FILE>`.
    pub syntax: String,
    pub description: String,
    pub default: Option<String>,
    pub variable: Option<String>,
    pub values: Vec<String>,
}

/// `informlet` itself, and then every command below it.
pub fn commands() -> Vec<Command> {
    command_tree(&Workdir::new(), "informlet")
}

fn command_tree(dir: &Workdir, name: &str) -> Vec<Command> {
    let args = name.trim_start_matches("informlet");
    let help = dir.run(&format!("{args} -h")).exits(0).stdout;
    let (about, rest) = help.split_once("Usage: ").unwrap();
    let (usage, rest) = rest.split_once("\n\n").unwrap();
    let usage = usage.split(' ').skip(name.split(' ').count());
    let sections = Vec::from_iter(rest.trim_end().split("\n\n").filter_map(Section::parse));

    let lists = sections.iter().filter(|it| it.heading == "Commands");
    let mut tree = Vec::new();
    for entry in lists.flat_map(|list| &list.entries) {
        tree.extend(command_tree(dir, &format!("{name} {}", entry.syntax)));
    }
    let command = Command {
        name: name.to_owned(),
        about: about.trim().to_owned(),
        usage: Vec::from_iter(usage).join(" "),
        sections,
    };
    tree.insert(0, command);
    tree
}

impl Section {
    fn parse(text: &str) -> Option<Self> {
        // A flag with no short form is indented by six spaces, and a wrapped description by more.
        const CONTINUATION: &str = "\n       ";
        let (heading, body) = text.split_once(":\n")?;
        let body = body.replace(CONTINUATION, "  ");
        let entries = body.lines().map(Entry::parse);
        Some(Self {
            heading: heading.to_owned(),
            entries: entries.filter(|entry| entry.syntax != "help").collect(),
        })
    }
}

impl Entry {
    fn parse(line: &str) -> Self {
        // Two spaces set the description apart.
        let line = line.trim();
        let (syntax, description) = line.split_once("  ").unwrap_or((line, ""));
        let mut description = description.to_owned();
        // Takes out what clap notes in brackets.
        let mut take = |label: &str| {
            let (before, rest) = description.split_once(&format!("[{label}: "))?;
            let (note, after) = rest.split_once(']')?;
            let note = note.to_owned();
            description = format!("{before}{after}");
            Some(note)
        };
        let (default, env, values) = (take("default"), take("env"), take("possible values"));
        let values = values.iter().flat_map(|values| values.split(", "));
        Self {
            syntax: syntax.to_owned(),
            description: description.trim().to_owned(),
            default,
            variable: env.and_then(|env| Some(env.split_once('=')?.0.to_owned())),
            values: values.map(str::to_owned).collect(),
        }
    }
}

/// The JSON Schema of the configuration file.
pub fn configuration_schema() -> Value {
    let printed = Workdir::new().run("schema").exits(0).stdout;
    printed.parse().unwrap()
}

/// What `plugin inspect` says of each bundled plugin. The tests share it, since asking may compile them all.
pub static BUNDLED_PLUGINS: LazyLock<Vec<Value>> = LazyLock::new(inspect_bundled_plugins);

fn inspect_bundled_plugins() -> Vec<Value> {
    let dir = Workdir::new();
    let table = dir.run("plugin list").exits(0).stdout;
    let inspect = |row: &str| {
        let name = row.split(' ').next().unwrap();
        let inspected = dir.run(&format!("plugin inspect {name} -o json"));
        inspected.exits(0).stdout.parse().unwrap()
    };
    table.lines().skip(1).map(inspect).collect()
}

/// The schema that `schema` refers to, with its name. `root` is the whole schema.
pub fn referred<'a>(root: &'a Value, schema: &'a Value) -> Option<(&'a str, &'a Value)> {
    let pointer = schema["$ref"].as_str()?.trim_start_matches('#');
    Some((pointer.rsplit('/').next()?, root.pointer(pointer).unwrap()))
}

/// The schemas that `schema` is made of, or offers as alternatives.
pub fn parts(schema: &Value) -> impl Iterator<Item = &Value> {
    let keywords = ["allOf", "anyOf", "oneOf"].into_iter();
    keywords.flat_map(|keyword| each(&schema[keyword]))
}

/// The values of a keyword that may be absent, hold one value, or hold a list.
pub fn each(keyword: &Value) -> &[Value] {
    match keyword {
        Value::Null => &[],
        Value::Array(values) => values,
        value => std::slice::from_ref(value),
    }
}
