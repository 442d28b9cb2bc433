// A server whose `verify` throws the token, and a client with a secret. Prints all that either can show.
import { inspect } from "node:util";
import { Client, Server } from "ferrule-mcp";

const [good, bad] = process.argv.slice(2);
function verify(token) {
  if (token !== good) throw new Error(`unknown token ${token}`);
  return { subject: "ada" };
}
const server = new Server({ name: "notes", auth: { verify }, onLog: console.log });
const { url } = await server.listen({ port: 0 });
const client = await Client.connect(url, { auth: { token: good }, headers: { "x-api-key": good } });
const refusal = await Client.connect(url, { auth: { token: bad } }).catch((error) => error);
console.log(inspect([server, client, refusal], { depth: null, showHidden: true }));
await client.close();
await server.close();
