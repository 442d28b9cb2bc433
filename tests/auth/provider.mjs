// A real authorization server on loopback, whose one user, ada, approves everything.
// provider.mjs <port>. Tokens are JWTs, except for a resource whose URL has "localhost" in it.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({
  format: "jwk",
});
const machine = { redirect_uris: [], response_types: [], grant_types: ["client_credentials"] };

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [key] },
  cookies: { keys: ["for tests"] },
  scopes: ["openid", "offline_access", "read", "write"],
  clients: [{ client_id: "machine", client_secret: "s3cret: with/odd+signs", ...machine }],
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, resource) => ({
        scope: "read write",
        accessTokenFormat: resource.includes("localhost") ? "opaque" : "jwt",
      }),
    },
  },
});

async function approve(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "ada", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  const result = { login: { accountId: "ada" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
createServer((request, response) => {
  (request.url.startsWith("/interaction/") ? approve : serve)(request, response);
}).listen(port, "127.0.0.1");
