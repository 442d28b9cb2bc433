// The official TypeScript SDK's client.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { serve, target, url } from "../shared/rounds.js";

const client = new Client(
  { name: "ts", version: "1" },
  { versionNegotiation: { mode: { pin: "2026-07-28" } } },
);
const [command, ...args] = target;
await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url))
    : new StdioClientTransport({ command, args }),
);
await serve(client, "add");
