//! rmcp's server: `server WORK [MODE PORT]`.

use crate::data::{self, Order, Pair, Rows, Seed, Text};
use axum::serve::{Listener, ListenerExt};
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::tool::{InputResponses, ToolCallContext};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::task_manager::{TaskManager, TaskOptions};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, Json, RoleServer, ServerHandler, ServiceExt, model::*, tool};
use serde_json::json;
use std::{collections::HashMap, io, net::SocketAddr, sync::Arc, time::Duration};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::{TlsAcceptor, rustls, server::TlsStream};

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Sum {
    result: i64,
}

#[derive(Default)]
struct Bench {
    tools: ToolRouter<Self>,
    resources: Vec<Resource>,
    texts: HashMap<String, String>,
    image: Vec<u8>,
    tasks: TaskManager,
    changes: tokio::sync::watch::Sender<()>,
}

impl Bench {
    #[tool(description = "Add two integers.")]
    fn add(Parameters(Pair { a, b }): Parameters<Pair>) -> Json<Sum> {
        Json(Sum { result: a + b })
    }

    #[tool]
    fn order(Parameters(order): Parameters<Order>) -> Json<Sum> {
        Json(Sum { result: order.total() })
    }

    #[tool]
    fn rows(Parameters(Seed { a }): Parameters<Seed>) -> Json<Rows> {
        Json(data::rows(a))
    }

    #[tool]
    fn echo(Parameters(Text { text }): Parameters<Text>) -> String {
        text
    }

    #[tool]
    fn image(&self) -> CallToolResult {
        CallToolResult::success(vec![ContentBlock::image(BASE64_STANDARD.encode(&self.image), "image/png")])
    }

    #[tool]
    async fn wait(Parameters(Pair { a, b }): Parameters<Pair>) -> Json<Sum> {
        tokio::time::sleep(Duration::from_millis(10)).await;
        Json(Sum { result: a + b })
    }

    #[tool]
    async fn progress(Parameters(Pair { a, b }): Parameters<Pair>, context: Context) -> Json<Sum> {
        for step in 1..=10 {
            let token = context.meta.get_progress_token().expect("a progress token");
            context
                .peer
                .notify_progress(ProgressNotificationParam::new(token, step.into()).with_total(10.0))
                .await
                .ok();
        }
        Json(Sum { result: a + b })
    }

    #[tool]
    fn ask(
        Parameters(Seed { a }): Parameters<Seed>,
        InputResponses(answers): InputResponses,
    ) -> Answer<CallToolResponse> {
        if let Some(b) = answers.and_then(|answers| answers.get("b")?["content"]["b"].as_i64()) {
            return Ok(CallToolResult::structured(json!({"result": a + b})).into());
        }
        let schema = ElicitationSchema::builder().required_integer("b", 0, i64::MAX).build().expect("a schema");
        let form = ElicitRequestParams::FormElicitationParams {
            meta: None,
            message: "And b?".into(),
            requested_schema: schema,
        };
        let questions = [("b".into(), InputRequest::Elicitation(ElicitRequest::new(form)))];
        Ok(InputRequiredResult::new(Some(questions.into()), None).into())
    }

    #[tool]
    fn task(&self, Parameters(Pair { a, b }): Parameters<Pair>) -> Answer<CallToolResponse> {
        let sum = async move { Ok(CallToolResult::structured(json!({"result": a + b}))) };
        let task = self.tasks.spawn(TaskOptions::new().with_ttl_ms(1000), |_| Box::pin(sum));
        Ok(CallToolResponse::Task(CreateTaskResult::new(task)))
    }

    #[tool]
    fn touch(&self, Parameters(Pair { a, b }): Parameters<Pair>) -> Json<Sum> {
        self.changes.send_replace(());
        Json(Sum { result: a + b })
    }

    fn new(work: &str, size: usize) -> Self {
        let mut bench = Self::default();
        let routes = [
            ToolRoute::new(Self::add_tool_attr(), Self::add),
            ToolRoute::new(Self::order_tool_attr(), Self::order),
            ToolRoute::new(Self::rows_tool_attr(), Self::rows),
            ToolRoute::new(Self::echo_tool_attr(), Self::echo),
            ToolRoute::new(Self::image_tool_attr(), Self::image),
            ToolRoute::new(Self::wait_tool_attr(), Self::wait),
            ToolRoute::new(Self::progress_tool_attr(), Self::progress),
            ToolRoute::new(Self::ask_tool_attr(), Self::ask),
            ToolRoute::new(Self::task_tool_attr(), Self::task),
            ToolRoute::new(Self::touch_tool_attr(), Self::touch),
        ];
        let name = if work == "plain" { "add" } else { work };
        routes.into_iter().filter(|route| route.name() == name).for_each(|route| bench.tools.add_route(route));
        match work {
            "tools" => (0..size).for_each(|n| {
                let mut tool = Self::add_tool_attr();
                tool.name = format!("add{n:04}").into();
                bench.tools.add_route(ToolRoute::new(tool, Self::add));
            }),
            "resources" | "templates" => (0..size).for_each(|n| {
                bench.resources.push(Resource::new(format!("note://n{n}"), format!("n{n}")));
                bench.texts.insert(format!("note://n{n}"), format!("note {n}"));
            }),
            "text" => drop(bench.texts.insert("note://big".into(), "123456789\n".repeat(size / 10))),
            "image" => bench.image = (0..size).map(|n| n as u8).collect(),
            _ => {}
        }
        bench
    }
}

impl ServerHandler for Bench {
    fn get_info(&self) -> ServerConfig {
        let offers = ServerCapabilities::builder().enable_tools().enable_prompts().enable_tasks();
        ServerConfig::new(offers.enable_resources().enable_resources_subscribe().build())
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.tools.get(name).cloned()
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Answer<CallToolResponse> {
        self.tools.call(ToolCallContext::new(self, request, context)).await
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(self.tools.list_all()))
    }

    async fn list_resources(&self, _: Option<PaginatedRequestParams>, _: Context) -> Answer<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(self.resources.clone()))
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, _: Context) -> Answer<ReadResourceResponse> {
        // rmcp leaves templates to the author, so this one knows where its only variable begins.
        let filled =
            || request.uri.rsplit_once('/').and_then(|(note, rest)| Some(format!("{} {rest}", self.texts.get(note)?)));
        let text = self.texts.get(&request.uri).cloned().or_else(filled);
        let text = text.ok_or_else(|| ErrorData::resource_not_found("no such note", None))?;
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, request.uri)]).into())
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Answer<GetPromptResponse> {
        let text = request.arguments.as_ref().and_then(|arguments| arguments.get("text")?.as_str());
        let text = text.ok_or_else(|| ErrorData::invalid_params("text is missing", None))?;
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, format!("Review {text}"))]).into())
    }

    async fn get_task(&self, request: GetTaskParams, _: Context) -> Answer<GetTaskResult> {
        Ok(GetTaskResult::new(self.tasks.get_task(&request.task_id)?))
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let mut changes = self.changes.subscribe();
        while changes.changed().await.is_ok() && context.sink().notify_resource_updated("note://n0").await.is_ok() {}
        Ok(())
    }
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, address) = Listener::accept(&mut self.0).await;
            socket.set_nodelay(true).ok();
            if let Ok(stream) = self.1.accept(socket).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

#[allow(deprecated, reason = "every contender's rustls runs on ring, as Ferrule's does")]
pub async fn run(args: &[String]) -> anyhow::Result<()> {
    let (work, size) = data::work(&args[0]);
    let bench = Arc::new(Bench::new(work, size));
    let [_, mode, port] = args else {
        bench.serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
        return Ok(());
    };
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    let mut config = StreamableHttpServerConfig::default();
    config.json_response = work != "progress";
    let service = StreamableHttpService::new(move || Ok(bench.clone()), Arc::new(sessions), config);
    let app = axum::Router::new().route_service("/mcp", service);
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    if mode == "https" {
        let (cert, key) = (CertificateDer::from_pem_file("cert.pem")?, PrivateKeyDer::from_pem_file("key.pem")?);
        let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(vec![cert], key)?;
        return Ok(axum::serve(Tls(listener, Arc::new(tls).into()), app).await?);
    }
    Ok(axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app).await?)
}
