// Logs in with the official TypeScript client and prints who the server takes it for.
// official.mjs <url> <redirect URL> <browser>. The browser prints the URL that it ends at.
import { execFileSync } from "node:child_process";
import {
  Client,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";

const [url, redirectUrl, browser] = process.argv.slice(2);
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  redirectToAuthorization(page) {
    kept.answer = new URL(execFileSync(browser, [page.href], { encoding: "utf8" })).searchParams;
  },
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => kept[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => {
    kept[name] = value;
  };
}

const newClient = () =>
  new Client({ name: "official", version: "1" }, { versionNegotiation: { mode: "auto" } });
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const first = newTransport();
await newClient()
  .connect(first)
  .catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
await first.finishAuth(kept.answer);

const client = newClient();
await client.connect(newTransport());
console.log((await client.callTool({ name: "whoami", arguments: {} })).structuredContent.subject);
await client.close();
