// Ferrule's Node client or host.

import { Client, Host } from "ferrule-mcp";
import { kind, serve, target, url } from "../shared/rounds.js";

if (kind === "host") await serve(await Host.fromConfig("1-floor.json"), "s0__add");
else await serve(await Client.connect(url ?? target), "add");
