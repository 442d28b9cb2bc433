//! rmcp as a contender: `bench-rmcp RUNTIME server|client …`, on one thread or on its default runtime.

mod client;
#[path = "../../../shared/data.rs"]
mod data;
#[path = "../../../shared/rounds.rs"]
mod rounds;
mod server;

use tokio::runtime::Builder;

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let mut runtime = if args[0] == "single" { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let work =
        async move { if args[1] == "client" { client::run(&args[2..]).await } else { server::run(&args[2..]).await } };
    // Spawned, because the thread that blocks is not one of the default runtime's workers.
    runtime.enable_all().build()?.block_on(async { tokio::spawn(work).await? })
}
