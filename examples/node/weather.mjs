// A weather tool over an HTTP API in the style of Open-Meteo.
//
//     node examples/node/weather.mjs
//
// WEATHER_API and GEOCODING_API point it at other servers than the public ones.

import { Server, ToolError } from "ferrule-mcp";
import { z } from "zod";

const {
  WEATHER_API = "https://api.open-meteo.com/v1/forecast",
  GEOCODING_API = "https://geocoding-api.open-meteo.com/v1/search",
} = process.env;

async function get(api, query, signal) {
  const url = new URL(api);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  const response = await fetch(url, { signal });
  if (!response.ok) throw new ToolError(`The weather service answered ${response.status}.`);
  return response.json();
}

const server = new Server({ name: "weather", version: "1.0.0" });

server.registerTool(
  "forecast",
  {
    description: "The daily forecast for a city, in degrees Celsius and millimetres.",
    inputSchema: z.object({
      city: z.string().min(1).describe("For example, Lisbon"),
      days: z.int().min(1).max(16).default(3),
    }),
    outputSchema: z.object({
      place: z.string(),
      days: z.array(
        z.object({ date: z.string(), low: z.number(), high: z.number(), rain: z.number() }),
      ),
    }),
    annotations: { readOnlyHint: true },
    timeout: 10_000,
    cacheTtl: 10 * 60_000,
  },
  async ({ city, days }, { signal }) => {
    const { results: [place] = [] } = await get(GEOCODING_API, { name: city, count: 1 }, signal);
    if (!place) throw new ToolError(`No city is called ${city}. Try its English name.`);
    const query = {
      latitude: place.latitude,
      longitude: place.longitude,
      daily: "temperature_2m_min,temperature_2m_max,precipitation_sum",
      timezone: "auto",
      forecast_days: days,
    };
    const { daily } = await get(WEATHER_API, query, signal);
    return {
      place: [place.name, place.country].filter(Boolean).join(", "),
      days: daily.time.map((date, day) => ({
        date,
        low: daily.temperature_2m_min[day],
        high: daily.temperature_2m_max[day],
        rain: daily.precipitation_sum[day],
      })),
    };
  },
);

await server.run();
