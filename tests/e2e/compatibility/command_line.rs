//! Commands, arguments and flags, as `-h` shows them.

use informlet_tests::prelude::*;

use super::{Names, assert_none_lost};

#[test]
fn every_command_and_flag_of_the_release_is_still_there() {
    let dir = Workdir::new();
    let help = dir.run("-h").exits(0).stdout;
    let general = sections(&help).find(|section| section.starts_with("General:"));
    let mut names = Names::new();
    add_command(&dir, "informlet", general.unwrap(), &mut names);
    assert_none_lost("command-line.txt", &names);
}

/// Adds a command like `informlet plugin`, and all below it. `general` is the section that every
/// command repeats, whose flags are listed only once.
fn add_command(dir: &Workdir, command: &str, general: &str, names: &mut Names) {
    names.insert(command.to_owned());
    let args = command.trim_start_matches("informlet");
    let help = dir.run(&format!("{args} -h")).exits(0).stdout;
    let mut arguments = 0;
    for section in sections(&help) {
        if section == general && command != "informlet" {
            names.insert(format!("{command}: takes the general flags"));
            continue;
        }
        let (heading, body) = section.split_once('\n').unwrap_or_default();
        if !heading.ends_with(':') {
            continue;
        }
        for entry in entries(body) {
            // Two spaces set the description apart.
            let (syntax, description) = entry.split_once("  ").unwrap_or((&entry, ""));
            let name = match heading {
                "Commands:" if syntax == "help" => continue,
                "Commands:" => {
                    add_command(dir, &format!("{command} {syntax}"), general, names);
                    continue;
                }
                _ if syntax.starts_with(['<', '[']) => {
                    arguments += 1;
                    format!("{command} ARGUMENT{arguments}")
                }
                _ => add_flag(command, syntax, names),
            };
            add_notes(&name, description, names);
            names.insert(name);
        }
    }
}

fn sections(help: &str) -> impl Iterator<Item = &str> {
    help.trim_end().split("\n\n")
}

/// The entries of one section, each on one line.
fn entries(section: &str) -> Vec<String> {
    // A flag with no short form is indented by six spaces, and a wrapped description by more.
    const CONTINUATION: &str = "       ";
    let mut entries: Vec<String> = Vec::new();
    for line in section.lines() {
        match entries.last_mut() {
            Some(entry) if line.starts_with(CONTINUATION) => entry.push_str(line),
            _ => entries.push(line.trim_start().to_owned()),
        }
    }
    entries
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
fn add_notes(name: &str, description: &str, names: &mut Names) {
    let note = |label: &str| {
        let (_, rest) = description.split_once(&format!("[{label}: "))?;
        rest.split(']').next()
    };
    if let Some((variable, _)) = note("env").and_then(|env| env.split_once('=')) {
        names.insert(format!("{name}: env {variable}"));
    }
    // A default of several words is prose, which may be reworded.
    if let Some(default) = note("default").filter(|default| !default.contains(' ')) {
        names.insert(format!("{name}: default {default}"));
    }
    if let Some(values) = note("possible values") {
        for value in values.split(", ") {
            names.insert(format!("{name}: may be {value}"));
        }
    }
}
