// A Node client's side of the runner's protocol: seconds in, figures out. Arguments: KIND WIDTH URL|COMMAND…

import { createInterface } from "node:readline";

export const [kind, width, ...target] = process.argv.slice(2);
export const url = target[0].startsWith("http:") ? target[0] : undefined;

export async function serve(client, name) {
  console.log(JSON.stringify({ pid: process.pid }));
  for await (const line of createInterface({ input: process.stdin })) {
    const [start, latencies] = [performance.now(), []];
    const deadline = start + 1000 * Number(line);
    const caller = async (_, b) => {
      for (let began = performance.now(); began < deadline || !latencies.length; ) {
        const a = latencies.length;
        const { structuredContent } = await client.callTool({ name, arguments: { a, b } });
        if (structuredContent.result !== a + b) throw new Error(`a wrong sum for ${a} and ${b}`);
        const now = performance.now();
        latencies.push(now - began);
        began = now;
      }
    };
    await Promise.all(Array.from({ length: Number(width) }, caller));
    const [seconds, calls] = [(performance.now() - start) / 1000, latencies.length];
    const sorted = Float64Array.from(latencies).sort();
    const [p50, p99] = [0.5, 0.99].map((share) => sorted[Math.floor(calls * share)] / 1000);
    console.log(JSON.stringify({ calls, seconds, p50, p99 }));
  }
  await client.close();
}
