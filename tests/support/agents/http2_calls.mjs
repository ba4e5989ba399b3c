// `serve PEM PORT` is an HTTP/2 tool. `call PORT CASE` prints what an agent sees, through HTTPS_PROXY if set.
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";

const { NGHTTP2_ENHANCE_YOUR_CALM, NGHTTP2_REFUSED_STREAM } = http2.constants;
const MEGABYTE = Buffer.alloc(2 ** 20);

async function flood(stream, progress) {
  for (; progress.sent < 400 && !stream.destroyed; progress.sent++) {
    await new Promise((done) => stream.write(MEGABYTE, done));
  }
}

function serve(pem, port) {
  const key = fs.readFileSync(pem);
  const progress = { sent: 0 };
  const refused = new WeakSet();
  const routes = {
    "/ok": (stream) => (stream.respond(), stream.end("ok")),
    "/slow": (stream) => setTimeout(routes["/ok"], 300, stream),
    "/goaway": (stream) => (stream.session.close(), routes["/slow"](stream)),
    "/calm": (stream) => stream.close(NGHTTP2_ENHANCE_YOUR_CALM),
    "/refuse": (stream) => stream.close(NGHTTP2_REFUSED_STREAM),
    "/refuse-once": async (stream) => {
      if (!refused.has(stream.session)) return refused.add(stream.session), routes["/refuse"](stream);
      stream.respond();
      stream.pipe(stream);
    },
    "/trailers": (stream) => {
      stream.respond({}, { waitForTrailers: true });
      stream.on("wantTrailers", () => stream.sendTrailers({ digest: "1" })).end("body");
    },
    "/hints": (stream) => (stream.additionalHeaders({ ":status": 103 }), routes["/ok"](stream)),
    "/early": (stream) => (stream.respond({ ":status": 413 }), stream.end("too large")),
    "/flood": (stream) => ((progress.sent = 0), stream.respond(), flood(stream, progress)),
    "/sent": (stream) => (stream.respond(), stream.end(`${progress.sent}`)),
    "/stall": (stream) => stream.pause(),
  };
  const server = http2.createSecureServer({ key, cert: key });
  server.on("stream", (stream, head) => routes[head[":path"]](stream.on("error", () => {})));
  server.listen(port, "127.0.0.1");
}

async function connect(port) {
  const options = { host: "127.0.0.1", port, ALPNProtocols: ["h2"] };
  if (process.env.HTTPS_PROXY) {
    const proxy = new URL(process.env.HTTPS_PROXY);
    const target = { host: proxy.hostname, port: proxy.port, method: "CONNECT", path: `127.0.0.1:${port}` };
    [, options.socket] = await once(http.request({ ...target, agent: new http.Agent() }).end(), "connect");
  }
  const session = http2.connect(`https://127.0.0.1:${port}`, { createConnection: () => tls.connect(options) });
  await once(session, "connect");
  return session;
}

function post(session, path, { body = "ask", end = true } = {}) {
  const stream = session.request({ ":method": "POST", ":path": path });
  const seen = { body: "" };
  stream.on("response", (head) => (seen.status = head[":status"]));
  stream.on("trailers", (trailers) => (seen.digest = trailers.digest));
  stream.on("data", (data) => (seen.body += data));
  end ? stream.end(body) : stream.write(body);
  return new Promise((done) => {
    stream.on("error", () => done({ reset: stream.rstCode })).on("end", () => setImmediate(done, seen));
  });
}

// Megabytes that the sender got rid of before it was held back, while other calls went on.
async function settled(sent) {
  for (let before = -1; ; await sleep(400)) {
    const now = await sent();
    if (now === before && now > 0) return now;
    before = now;
  }
}

const cases = {
  "/early": (session) => post(session, "/early", { end: false }),
  "agent's goaway": async (session) => {
    const answer = post(session, "/slow");
    await sleep(100);
    session.close();
    return answer;
  },
  crowd: async (session) => {
    const answers = await Promise.all(Array.from({ length: 600 }, () => post(session, "/slow")));
    return answers.filter((answer) => answer.body === "ok").length;
  },
  "slow reader": async (session) => {
    session.setLocalWindowSize(2 ** 30);
    session.request({ ":path": "/flood" }).pause();
    return settled(async () => Number((await post(session, "/sent")).body));
  },
  "slow tool": async (session) => {
    const progress = { sent: 1 };
    flood(session.request({ ":method": "POST", ":path": "/stall" }), progress);
    return settled(() => progress.sent);
  },
  "told to leave": async (session) => {
    await post(session, "/ok");
    const told = once(session, "goaway");
    console.log("ready");
    return (await told)[0];
  },
};

const [role, ...rest] = process.argv.slice(2);
if (role === "serve") {
  serve(...rest);
} else {
  const [port, name] = rest;
  const session = await connect(port);
  console.log(JSON.stringify(await (cases[name] ?? post)(session, name)));
  process.exit();
}
