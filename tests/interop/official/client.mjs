// Uses the fixture server through an official TypeScript client, and prints what it saw.
// client.mjs <1|2> <protocol version> <stdio|http|sse> <command as JSON, or URL> <counter key>
const [major, version, transportName, target, key] = process.argv.slice(2);
const info = { name: "official", version: "1" };
const capabilities = { elicitation: { form: {} } };
const answer = () => ({ action: "accept", content: { name: "Ada" } });

async function secondMajor() {
  const sdk = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const mode = version >= "2026" ? "auto" : "legacy";
  const client = new sdk.Client(info, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("elicitation/create", answer);
  return {
    client,
    callTool: (params, options) => client.callTool(params, options),
    transports: { stdio: StdioClientTransport, http: sdk.StreamableHTTPClientTransport },
  };
}

async function firstMajor() {
  const load = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  const client = new (await load("client/index")).Client(info, { capabilities });
  client.setRequestHandler((await load("types")).ElicitRequestSchema, answer);
  return {
    client,
    callTool: (params, options) => client.callTool(params, undefined, options),
    transports: {
      stdio: (await load("client/stdio")).StdioClientTransport,
      http: (await load("client/streamableHttp")).StreamableHTTPClientTransport,
      sse: (await load("client/sse")).SSEClientTransport,
    },
  };
}

function address() {
  if (transportName !== "stdio") return new URL(target);
  const [command, ...args] = JSON.parse(target);
  return { command, args };
}

const { client, callTool, transports } = await (major === "2" ? secondMajor() : firstMajor());
await client.connect(new transports[transportName](address()));
const call = (name, args, options) => callTool({ name, arguments: args }, options);
const text = async (...args) => (await call(...args)).content[0].text;

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const progress = [];
await call(
  "progress",
  { steps: 3, seconds: 0.02 },
  { onprogress: (report) => progress.push(report.progress) },
);
const seen = {
  server: client.getServerVersion().name,
  version: (await call("whoami", {})).structuredContent.protocol_version,
  listed: tools.includes("add"),
  sum: await text("add", { a: 1, b: 2 }),
  structured: (await call("mirror", { value: { list: [1, "é"] } })).structuredContent,
  failed: (await call("fail", { kind: "tool" })).isError,
  first_progress: progress[0],
  resource: (await client.readResource({ uri: "fixture://item/7" })).contents[0].text,
  prompt: (await client.getPrompt({ name: "greet", arguments: { name: "Ada" } })).messages[0]
    .content.text,
  answers: [await text("ask", { key }), await text("ask_blocking", { key: `${key}-blocking` })],
  runs: [await text("counter", { key }), await text("counter", { key: `${key}-blocking` })],
};
await client.close();
console.log(JSON.stringify(seen));
