// An agent on the Vercel AI SDK, with its telemetry on. Its scripted model calls each tool once.
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { generateText, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

const provider = new TracerProvider({
  spanProcessors: [new SimpleSpanProcessor({ exporter: new OTLPTraceExporter() })],
});
const answers = {
  search: ({ query }) => ({ results: [{ title: query, rank: 1 }] }),
  describe: ({ query }) => `High water at ${query}`,
  forecast: () => Promise.reject(new RangeError("no forecast")),
};
const inputSchema = z.object({ query: z.string() });
const input = '{"query": "Brest"}';
await generateText({
  model: new MockLanguageModelV3({
    doGenerate: {
      content: Object.keys(answers).map((name) => ({ type: "tool-call", toolCallId: name, toolName: name, input })),
      finishReason: { unified: "tool-calls" },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    },
  }),
  prompt: "a private prompt",
  tools: Object.fromEntries(Object.entries(answers).map(([name, execute]) => [name, tool({ inputSchema, execute })])),
  experimental_telemetry: {
    isEnabled: true,
    tracer: provider.getTracer("ai"),
    functionId: "pilot",
    metadata: { sessionId: "s-1" },
  },
});
await provider.forceFlush();
await provider.shutdown();
