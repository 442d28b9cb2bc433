//! A Rust client's side of the runner's protocol: seconds in, figures out.

use serde_json::json;
use std::time::{Duration, Instant};

/// Keeps `width` calls of `add` in flight for each round, and checks each sum.
pub async fn serve<F: Future<Output = Option<i64>> + Send>(
    width: &str,
    add: impl Fn(i64, i64) -> F + Clone + Send + 'static,
) {
    println!("{}", json!({"pid": std::process::id()}));
    while let Some(Ok(line)) = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await.expect("input") {
        let (length, began) = (Duration::from_secs_f64(line.parse().expect("seconds")), Instant::now());
        let mut callers = tokio::task::JoinSet::new();
        for b in 0..width.parse().expect("a width") {
            let add = add.clone();
            callers.spawn(async move {
                let (mut latencies, mut last) = (Vec::new(), Instant::now());
                while latencies.is_empty() || last - began < length {
                    let a = latencies.len() as i64;
                    assert_eq!(add(a, b).await, Some(a + b));
                    let now = Instant::now();
                    latencies.push(now - std::mem::replace(&mut last, now));
                }
                latencies
            });
        }
        let mut latencies = callers.join_all().await.concat();
        let (calls, seconds) = (latencies.len(), began.elapsed().as_secs_f64());
        let mut quantile = |percent: usize| latencies.select_nth_unstable(calls * percent / 100).1.as_secs_f64();
        println!("{}", json!({"calls": calls, "seconds": seconds, "p50": quantile(50), "p99": quantile(99)}));
    }
}
