//! One contract, held against the memory store and against a real Redis.

use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use ferrule::Observer;
use ferrule::store::{self, Heard, Store};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;

const HOUR: Duration = Duration::from_secs(3600);

async fn connected(url: &str, channel: &str) -> (Arc<dyn Store>, UnboundedReceiver<Heard>, JoinHandle<()>) {
    let (store, channels, (sender, mut heard)) =
        (store::open(url).unwrap(), vec![channel.to_owned()], unbounded_channel());
    let connecting = store.clone();
    let task =
        tokio::spawn(
            async move { connecting.connect(channels, Observer::new(move |event| _ = sender.send(event))).await },
        );
    while heard.recv().await != Some(Heard::Connected) {}
    (store, heard, task)
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn contract(url: &str) {
    let ((one, _, _), (two, mut heard, listening)) = (connected(url, "one").await, connected(url, "two").await);
    let field = |name: &str, value: Option<&str>| (name.to_owned(), value.map(str::to_owned));

    one.put("record".into(), vec![field("a", Some("1")), field("b", Some("é\r\n"))], HOUR).await.unwrap();
    two.put("record".into(), vec![field("a", None), field("c", Some(""))], HOUR).await.unwrap();
    let picked = one.pick("record".into(), vec!["a".into(), "b".into(), "c".into()]).await.unwrap();
    assert_eq!(picked, [None, Some("é\r\n".into()), Some(String::new())], "a put changes only its own fields");
    assert_eq!(two.get("record".into(), None).await.unwrap().len(), 2);
    two.delete("record".into()).await.unwrap();
    assert!(one.get("record".into(), Some(HOUR)).await.unwrap().is_empty(), "renewing makes no record");

    one.put("brief".into(), vec![field("a", Some("1"))], HOUR).await.unwrap();
    assert_eq!(two.get("brief".into(), Some(Duration::from_millis(20))).await.unwrap().len(), 1);
    until(async || one.get("brief".into(), None).await.unwrap().is_empty()).await;

    for store in [&one, &two, &one] {
        assert_eq!(store.spend("rate".into(), HOUR, 3 * HOUR).await.unwrap(), None);
    }
    for _ in 0..2 {
        let wait = two.spend("rate".into(), HOUR, 3 * HOUR).await.unwrap().expect("the allowance is used up");
        assert!(wait > HOUR / 2 && wait <= HOUR, "a refusal spends nothing, but the wait is {wait:?}");
    }

    for number in 0..50 {
        assert!(one.publish("two".into(), number.to_string()).await.unwrap());
    }
    for number in 0..50 {
        assert_eq!(heard.recv().await, Some(Heard::Message(number.to_string())));
    }
    assert!(!one.publish("nobody".into(), String::new()).await.unwrap());
    listening.abort();
    until(async || !one.publish("two".into(), String::new()).await.unwrap()).await;
}

async fn holds_for(url: &str) {
    tokio::time::timeout(Duration::from_secs(60), contract(url))
        .await
        .expect("the store never did what was waited for");
}

#[tokio::test]
async fn the_memory_store_keeps_the_contract() {
    holds_for("memory:contract").await;
}

#[tokio::test]
async fn redis_keeps_the_contract() {
    struct Running(Child);
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    match Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--save", "", "--port", &port])
        .stdout(Stdio::null())
        .spawn()
        .map(Running)
    {
        Ok(_running) => holds_for(&format!("redis://127.0.0.1:{port}")).await,
        Err(error) => {
            assert!(std::env::var("CI").as_deref() != Ok("true"), "redis-server cannot be started: {error}");
            // Past the test harness, which hides what a passing test prints.
            std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED the Redis contract: install redis-server\n")
                .unwrap();
        }
    }
}
