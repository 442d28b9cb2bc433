// Plays the client in the scenario that the conformance suite names in the environment.

import { Client } from "ferrule-mcp";

const url = process.argv.at(-1);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");

const grants = {
  "auth/basic-cimd": { clientMetadataUrl: "https://conformance-test.local/client-metadata.json" },
  "auth/client-credentials-basic": { clientCredentials: {} },
  "auth/client-credentials-jwt": {
    clientCredentials: {
      privateKey: context.private_key_pem,
      algorithm: context.signing_algorithm,
    },
  },
  "auth/enterprise-managed-authorization": {
    enterprise: {
      idpTokenEndpoint: context.idp_token_endpoint,
      idpIssuer: context.idp_issuer,
      idpClientId: context.idp_client_id,
      idToken: context.idp_id_token,
    },
  },
  "auth/wif-jwt-bearer": { workload: { assertion: context.valid_jwt } },
};

const oauth = {
  clientId: context.client_id,
  clientSecret: context.client_secret,
  issuer: context.issuer ?? "any",
  tokenStore: "memory",
  // The suite's authorization server approves at once, so its redirect is the browser's last stop.
  onAuthorize: async (request) =>
    (await fetch(request.url, { redirect: "manual" })).headers.get("location"),
  ...grants[scenario],
};

const client = await Client.connect(url, {
  name: "ferrule-conformance",
  version: "1.0.0",
  auth: scenario.startsWith("auth/") ? { oauth } : undefined,
  roots: [],
  onSample: () => ({ role: "assistant", model: "none", content: { type: "text", text: "Yes." } }),
  onElicit: ({ requestedSchema }) => ({
    action: "accept",
    content: requestedSchema.properties.confirmed ? { confirmed: true } : {},
  }),
});

const call = (name, args = {}) => client.callTool({ name, arguments: args });

async function callEach(tools) {
  for (const { name, inputSchema } of tools) {
    await call(name, Object.fromEntries((inputSchema.required ?? []).map((key) => [key, "x"])));
  }
}

const scenarios = {
  initialize() {},
  "request-metadata"() {},
  "json-schema-ref-no-deref"() {},
  tools_call: () => call("add_numbers", { a: 2, b: 3 }),
  "elicitation-sep1034-client-defaults": callEach,
  "sse-retry": callEach,
  "sep-2322-client-request-state": callEach,
  "http-invalid-tool-headers": callEach,
  async "http-custom-headers"() {
    for (const params of context.toolCalls) await client.callTool(params);
  },
  async "http-standard-headers"(tools) {
    await callEach(tools);
    for (const { uri } of (await client.listResources()).resources) {
      await client.readResource({ uri });
    }
    for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name });
  },
  "json-schema-2020-12-preservation"(tools) {
    const { inputSchema } = tools.find(({ name }) => name === "json_schema_2020_12_tool");
    return call("json_schema_echo", { schema: inputSchema });
  },
};

try {
  const play = scenario.startsWith("auth/") ? () => call("test-tool") : scenarios[scenario];
  if (!play) throw new Error(`no such scenario: ${scenario}`);
  await play((await client.listTools()).tools);
} finally {
  await client.close();
}
