//! Durations in options, which are written as seconds: `#[serde(deserialize_with = "seconds::required")]`.

use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// Longer times are cut to this, so that adding one to the clock cannot overflow.
pub const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

fn convert<'de, D: Deserializer<'de>>(seconds: f64) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(seconds.min(FOREVER.as_secs_f64()))
        .map_err(|_| D::Error::custom(format!("a time cannot be negative, and this is {seconds}")))
}

pub fn required<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    convert::<D>(f64::deserialize(from)?)
}

pub fn optional<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    Option::<f64>::deserialize(from)?.map(convert::<D>).transpose()
}
