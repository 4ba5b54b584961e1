//! Commands and their flags as Markdown.

use super::sentences;
use crate::described::{Command, Entry, Section};
use crate::manual::pages::anchor;

/// A section for each command, and then one for each group of flags that several commands have.
pub fn sections(commands: &[Command]) -> String {
    let mut shared: Vec<&Section> = Vec::new();
    let mut page = String::new();
    for command in commands {
        let Command { name, usage, .. } = command;
        let about = sentences(name, &command.about);
        page += &format!("\n## {name}\n\n{about}\n\n```text\n{name} {usage}\n```\n");
        let (mut rows, mut groups) = (String::new(), Vec::new());
        for section in &command.sections {
            if section.heading == "Commands" {
                page += &subcommands(name, section);
            } else if is_shared(section, commands) {
                let title = title(section);
                groups.push(format!("[{title}](#{})", anchor(&title)));
                shared.extend((!shared.contains(&section)).then_some(section));
            } else {
                rows += &flag_rows(section);
            }
        }
        page += &flag_table(&rows);
        page += &format!("\nMore flags: {}.\n", groups.join(", "));
    }
    for section in shared {
        let table = flag_table(&flag_rows(section));
        page += &format!("\n## {}\n{table}", title(section));
    }
    page
}

/// Whether this is a group with a heading of our own, which several commands have.
fn is_shared(section: &Section, commands: &[Command]) -> bool {
    let users = commands.iter().filter(|it| it.sections.contains(section));
    !["Arguments", "Options"].contains(&section.heading.as_str()) && users.count() > 1
}

fn title(section: &Section) -> String {
    format!("{} options", section.heading.trim_end_matches('s'))
}

fn subcommands(parent: &str, section: &Section) -> String {
    let mut table = "\n| command | what it does |\n|---|---|\n".to_owned();
    for Entry {
        syntax,
        description,
        ..
    } in &section.entries
    {
        let target = anchor(&format!("{parent} {syntax}"));
        table += &format!(
            "| [`{syntax}`](#{target}) | {} |\n",
            sentences(syntax, description)
        );
    }
    table
}

fn flag_table(rows: &str) -> String {
    match rows {
        "" => String::new(),
        _ => format!("\n| flag or argument | meaning | default |\n|---|---|---|\n{rows}"),
    }
}

fn flag_rows(section: &Section) -> String {
    let entries = section.entries.iter();
    let entries = entries.filter(|entry| entry.syntax != "-h, --help");
    entries.map(flag_row).collect()
}

fn flag_row(entry: &Entry) -> String {
    let mut meaning = sentences(&entry.syntax, &entry.description);
    if !entry.values.is_empty() {
        meaning += &format!(" One of `{}`.", entry.values.join("`, `"));
    }
    if let Some(variable) = &entry.variable {
        meaning += &format!(" The variable `{variable}` sets it too.");
    }
    let default = match &entry.default {
        Some(prose) if prose.contains(' ') => prose.clone(),
        Some(value) => format!("`{value}`"),
        None => String::new(),
    };
    let cells = [format!("`{}`", entry.syntax), meaning, default];
    format!(
        "| {} |\n",
        cells.map(|cell| cell.replace('|', "\\|")).join(" | ")
    )
}
