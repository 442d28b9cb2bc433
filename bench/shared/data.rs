//! The workloads' types and values, for both Rust contenders.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
pub struct Pair {
    pub a: i64,
    pub b: i64,
}

#[derive(Deserialize, JsonSchema)]
pub struct Seed {
    pub a: i64,
}

#[derive(Deserialize, JsonSchema)]
pub struct Text {
    pub text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Customer {
    name: String,
    email: String,
    vip: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Item {
    sku: String,
    quantity: i64,
    cents: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Order {
    customer: Customer,
    items: Vec<Item>,
}

impl Order {
    pub fn total(&self) -> i64 {
        self.items.iter().map(|item| item.quantity * item.cents).sum()
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Record {
    key: i64,
    name: String,
    email: String,
    score: f64,
    active: bool,
    group: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct Rows {
    rows: Vec<Record>,
}

pub fn rows(start: i64) -> Rows {
    let record = |key| Record {
        key,
        name: format!("user {key}"),
        email: format!("user{key}@example.com"),
        score: key as f64 + 0.5,
        active: key % 2 == 0,
        group: key % 7,
    };
    Rows { rows: (start..start + 200).map(record).collect() }
}

/// Splits `tools:200` into the work and its size.
pub fn work(argument: &str) -> (&str, usize) {
    argument.split_once(':').map_or((argument, 0), |(name, size)| (name, size.parse().expect("a size")))
}
