//! Reads the settings `mode` and `block`.

use informlet_sdk::prelude::*;

const READ: u32 = 0o4;
const WRITE: u32 = 0o2;

pub fn file_options(mode: Option<&str>, block: bool) -> Result<FileOptions> {
    let mut options = FileOptions::new();
    if let Some(mode) = mode {
        options = options.mode(parse_mode(mode)?);
    }
    Ok(if block { options.block() } else { options })
}

/// Whether anyone would choose `bits`: the owner reads, whoever writes also reads, and the owner may
/// do all that the group may, and the group all that others may.
fn is_plausible(bits: u32) -> bool {
    let [owner, group, others] = [bits >> 6, (bits >> 3) & 0o7, bits & 0o7];
    let writes_blind = |rights: u32| rights & (READ | WRITE) == WRITE;
    owner & READ != 0
        && group & !owner == 0
        && others & !group == 0
        && !writes_blind(group)
        && !writes_blind(others)
}

/// A mode is octal. But Helm and JSON turn `0644` into `420`, so digits with no leading zero that can
/// be read both ways are taken only if just one way gives a plausible mode.
fn parse_mode(text: &str) -> Result<u32> {
    let fits = |bits: &u32| *bits <= 0o777;
    let octal = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok();
    let decimal = text.parse().ok().filter(|_| !text.starts_with('0'));
    match (octal.filter(fits), decimal.filter(fits)) {
        (Some(bits), None) => Ok(bits),
        (None, Some(bits)) if is_plausible(bits) => Ok(bits),
        (Some(bits), Some(other)) => match (is_plausible(bits), is_plausible(other)) {
            (true, false) => Ok(bits),
            (false, true) => Ok(other),
            _ => Err(Error::reject(format!(
                "mode: {text} may be 0{bits:o}, or Helm's form of 0{other:o}; write it in quotes with its 0, as \"0{bits:o}\" or \"0{other:o}\""
            ))),
        },
        (None, _) => Err(Error::reject(format!(
            "mode: {text:?} is not octal, such as \"0640\""
        ))),
    }
}
