//! rmcp's client: `client KIND WIDTH URL|COMMAND…`.

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{ClientLifecycleMode, ClientServiceExt, object};

pub async fn run(args: &[String]) -> anyhow::Result<()> {
    let (width, target) = (&args[1], &args[2..]);
    let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = if target[0].starts_with("http:") {
        let mut config = StreamableHttpClientTransportConfig::with_uri(target[0].as_str());
        config.max_concurrent_requests = width.parse()?;
        // Unlike rmcp's default client, this one keeps its connections.
        let transport = StreamableHttpClientTransport::with_client(reqwest::Client::new(), config);
        ().serve_with_lifecycle(transport, modern).await?
    } else {
        let mut command = tokio::process::Command::new(&target[0]);
        command.args(&target[1..]);
        ().serve_with_lifecycle(TokioChildProcess::new(command)?, modern).await?
    };
    let client = std::sync::Arc::new(client);
    let add = move |a: i64, b: i64| {
        let (client, call) =
            (client.clone(), CallToolRequestParams::new("add").with_arguments(object!({"a": a, "b": b})));
        async move { client.call_tool(call).await.ok()?.structured_content?["result"].as_i64() }
    };
    crate::rounds::serve(width, add).await;
    Ok(())
}
