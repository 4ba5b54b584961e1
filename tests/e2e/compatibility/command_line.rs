//! Commands, arguments and flags, as `-h` shows them.

use super::{Names, assert_none_lost};
use crate::described::{Command, Entry, Section, commands};

#[test]
fn every_command_and_flag_of_the_release_is_still_there() {
    let commands = commands();
    let mut sections = commands[0].sections.iter();
    let general = sections.find(|it| it.heading == "General").unwrap();
    let mut names = Names::new();
    for command in &commands {
        add_command(command, general, &mut names);
    }
    assert_none_lost("command-line.txt", &names);
}

/// `general` is the section that every command repeats, whose flags are listed only once.
fn add_command(command: &Command, general: &Section, names: &mut Names) {
    let (sections, command) = (&command.sections, &command.name);
    names.insert(command.clone());
    let mut arguments = 0;
    for section in sections.iter().filter(|it| it.heading != "Commands") {
        if section == general && command != "informlet" {
            names.insert(format!("{command}: takes the general flags"));
            continue;
        }
        for entry in &section.entries {
            let name = if entry.syntax.starts_with(['<', '[']) {
                arguments += 1;
                format!("{command} ARGUMENT{arguments}")
            } else {
                add_flag(command, &entry.syntax, names)
            };
            add_notes(&name, entry, names);
            names.insert(name);
        }
    }
}

/// Adds the short form of a flag like `-c, --config <FILE>`, and gives the name of the long form.
fn add_flag(command: &str, syntax: &str, names: &mut Names) -> String {
    let (forms, value) = match syntax.split_once(" <") {
        Some((forms, _)) => (forms, " VALUE"),
        None => (syntax, ""),
    };
    let Some((short, long)) = forms.split_once(", ") else {
        return format!("{command} {forms}{value}");
    };
    names.insert(format!("{command} {long}{value}: short {short}"));
    format!("{command} {long}{value}")
}

/// Adds what clap notes in brackets after a description.
fn add_notes(name: &str, entry: &Entry, names: &mut Names) {
    if let Some(variable) = &entry.variable {
        names.insert(format!("{name}: env {variable}"));
    }
    // A default of several words is prose, which may be reworded.
    if let Some(default) = entry.default.as_ref().filter(|it| !it.contains(' ')) {
        names.insert(format!("{name}: default {default}"));
    }
    for value in &entry.values {
        names.insert(format!("{name}: may be {value}"));
    }
}
