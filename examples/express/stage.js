// What surrounds the application in production: Stripe, Onceward, a proxy and a process manager.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import Stripe from "stripe";

const oncewardProgram = process.env.ONCEWARD ?? "onceward";
const secret = process.env.STRIPE_SECRET;

const children = new Set();
let log = "";
process.on("SIGTERM", () => process.exit(1));
process.on("exit", (code) => {
  for (const child of children) child.kill("SIGKILL");
  if (code !== 0) console.error(log.slice(-4000));
});

function start(program, args, env) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text));
  children.add(child);
  child.on("exit", () => children.delete(child));
  return child;
}

async function stop(child, signal) {
  if (children.has(child) && child.kill(signal)) await once(child, "exit");
}

export async function until(what, condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
  }
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

async function freePort() {
  const server = http.createServer();
  const port = await listen(server);
  await once(server.close(), "close");
  return port;
}

const answers = (url) => fetch(url).then((response) => response.status < 500, () => false);

export const database = new pg.Pool({ connectionString: process.env.DATABASE_URL });

export async function count(query) {
  return Number((await database.query(query)).rows[0].count);
}

export const app = {
  port: await freePort(),
  async start(env = {}) {
    await this.stop();
    this.process = start(process.execPath, ["app.js"], { PORT: this.port, PGOPTIONS: "-c role=shop", ...env });
    await until("the application", () => answers(`http://127.0.0.1:${this.port}/`));
  },
  stop(signal = "SIGTERM") {
    return stop(this.process, signal);
  },
};

export const proxy = {
  // These three are how it can go wrong. A status of 0 cuts the connection.
  statusWhenDown: 502,
  prefix: "",
  afterCommit: null,
  failedCalls: 0,

  async serve(request, response) {
    let status = await this.pass(request).catch(() => this.statusWhenDown);
    if (status === 200 && this.afterCommit) {
      const fault = this.afterCommit;
      this.afterCommit = null;
      status = await fault();
    }
    if (request.method === "POST" && status !== 200) this.failedCalls++;
    if (status === 0) response.destroy();
    else response.writeHead(status).end();
  },

  async pass(request) {
    const { method, headers } = request;
    const body = Buffer.concat(await request.toArray());
    const target = `http://127.0.0.1:${app.port}${this.prefix}${request.url}`;
    const [answer] = await once(http.request(target, { method, headers, agent: false }).end(body), "response");
    return answer.resume().statusCode;
  },
};

const settings = {
  LISTEN: `127.0.0.1:${await freePort()}`,
  ADMIN_LISTEN: `127.0.0.1:${await freePort()}`,
  APP_URL: `http://127.0.0.1:${await listen(http.createServer((...call) => proxy.serve(...call)))}`,
};

export function onceward(...args) {
  return execFileSync(oncewardProgram, args, { env: { ...process.env, ...settings }, encoding: "utf8" });
}

export async function startAll() {
  start(oncewardProgram, ["serve"], settings);
  await until("Onceward", () => answers(`http://${settings.LISTEN}/readyz`));
  await database.query(readFileSync("schema.sql", "utf8"));
  await app.start();
}

export async function stopAll() {
  await Promise.all([...children].map((child) => stop(child, "SIGTERM")));
  await database.end();
}

export const stripe = {
  payments: 0,
  // Each event is delivered twice, as Stripe may do.
  async pay() {
    const n = ++this.payments;
    const payload = JSON.stringify({
      id: `evt_${n}`,
      object: "event",
      type: "payment_intent.succeeded",
      created: Math.floor(Date.now() / 1000),
      data: { object: { id: `pi_${n}`, object: "payment_intent", amount: 100 * n } },
    });
    const headers = {
      "Content-Type": "application/json",
      "Stripe-Signature": Stripe.webhooks.generateTestHeaderString({ payload, secret }),
    };
    for (let copy = 0; copy < 2; copy++) {
      const reply = await fetch(`http://${settings.LISTEN}/webhooks/stripe`, { method: "POST", headers, body: payload });
      if (!reply.ok) throw new Error(`Onceward answered ${reply.status}: ${await reply.text()}`);
    }
  },
};
