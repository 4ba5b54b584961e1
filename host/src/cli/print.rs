//! Text on stdout.

use crate::base::console::Console;
use crate::base::text;
use crate::supervisor::RunFailure;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
}

/// Unlike `println!`, it does not panic when stdout is closed.
pub fn print(text: impl Into<String>) -> anyhow::Result<()> {
    Ok(Console::Stdout.print(text.into()).map_err(RunFailure)?)
}

/// Kubernetes objects as YAML, for `kubectl apply`. They may hold anyone's text.
pub fn print_documents(objects: &[serde_json::Value]) -> anyhow::Result<()> {
    let mut yaml = String::new();
    for object in objects {
        yaml += "---\n";
        yaml += &text::document(&serde_saphyr::to_string(object)?);
    }
    print(yaml)
}

/// Rows in columns. Cells are escaped, since they may hold anyone's text.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut widths: Vec<usize> = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = (*width).max(text::line(cell).chars().count());
        }
    }
    let mut table = String::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line += &format!("{:width$}  ", text::line(cell));
        }
        table += line.trim_end();
        table.push('\n');
    }
    table
}
