use std::borrow::Cow;
use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result};

/// The last second of the year 9999, since the epoch.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

/// A moment from 1970 to 9999. It is read and written as Kubernetes does: RFC 3339, in UTC.
///
/// ```
/// use informlet_sdk::prelude::*;
///
/// let created: Time = "2026-03-01T12:00:00Z".parse()?;
/// let expires = created + parse_duration("1h30m")?;
/// assert_eq!(expires.to_string(), "2026-03-01T13:30:00Z");
/// assert_eq!(expires.since(created), Duration::from_secs(5400));
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(Duration);

impl Time {
    /// The start of 1970.
    pub const UNIX_EPOCH: Self = Self(Duration::ZERO);

    /// How long after `earlier` this is. Zero if it is not later.
    pub fn since(self, earlier: Time) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    /// With its fraction of a second.
    #[cfg(not(target_arch = "wasm32"))]
    pub(crate) fn to_precise_string(self) -> String {
        humantime::format_rfc3339_nanos(UNIX_EPOCH + self.0).to_string()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span).min(LATEST))
    }
}

/// Text that is no time is rejected, since a retry would not mend it.
impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let time = humantime::parse_rfc3339(text)
            .map_err(|_| Error::reject("expected a time like 2026-03-01T12:00:00Z"))?;
        Ok(Self(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

/// In whole seconds.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + self.0).fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // The server would also take an offset from UTC, which does not decode.
        json_schema!({ "type": "string", "format": "date-time", "pattern": "Z$" })
    }
}

/// Reads a span like `90s`, `1h30m` or `7d`. Other text is rejected.
pub fn parse_duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).map_err(|_| Error::reject("expected a duration like 1h30m"))
}
