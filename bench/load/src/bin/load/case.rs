//! One request and the result that it must get.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

#[derive(serde::Deserialize)]
pub struct Case {
    pub method: String,
    pub params: Value,
    /// What the result must contain. Objects may have further members.
    #[serde(default)]
    expect: Value,
    /// The last reply that passed the full check, on either side of its id.
    #[serde(skip)]
    verified: Option<(Vec<u8>, Vec<u8>)>,
}

impl Case {
    /// A reply with the same bytes as a verified one is right too. Comparing costs so little that the generator keeps
    /// up with any server, and adds next to nothing to the time of a large reply.
    pub fn seen(&self, before: &[u8], after: &[u8]) -> bool {
        self.verified.as_ref().is_some_and(|known| known.0 == before && known.1 == after)
    }

    pub fn remember(&mut self, before: &[u8], after: &[u8]) {
        self.verified = Some((before.to_vec(), after.to_vec()));
    }

    pub fn verify(&self, result: &Value) -> Result<()> {
        let right = result["isError"] != true && contains(result, &self.expect);
        ensure!(right, "expected {:.400}, got {:.800}", self.expect.to_string(), result.to_string());
        Ok(())
    }
}

pub fn result_of(message: &[u8]) -> Result<Value> {
    let result =
        serde_json::from_slice(message).ok().and_then(|mut reply: Value| reply.get_mut("result").map(Value::take));
    result.with_context(|| format!("not a result: {:.800}", String::from_utf8_lossy(message)))
}

fn contains(got: &Value, want: &Value) -> bool {
    match (got, want) {
        (Value::Object(got), Value::Object(want)) => {
            want.iter().all(|(key, want)| got.get(key).is_some_and(|got| contains(got, want)))
        }
        (Value::Array(got), Value::Array(want)) => {
            got.len() == want.len() && got.iter().zip(want).all(|(got, want)| contains(got, want))
        }
        (Value::Number(got), Value::Number(want)) => got.as_f64() == want.as_f64(),
        // SDKs differ in how they indent JSON text, and in whether it shows a wrapped value's wrapper.
        (Value::String(got), Value::String(want)) if got != want => {
            let (Ok(got), Ok(want)) = (got.parse::<Value>(), want.parse::<Value>()) else { return false };
            contains(got.get("result").unwrap_or(&got), &want)
        }
        _ => got == want,
    }
}
