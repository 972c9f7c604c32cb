// Takes the application through six incidents. Each strikes once after a commit, so that Onceward never
// hears of it, and then before the commits of a burst of payments.
import { app, count, database, onceward, proxy, startAll, stopAll, stripe, until } from "./stage.js";

const burst = 6;

function deploy(status) {
  return {
    name: `${status}s during a deploy`,
    async after() {
      proxy.statusWhenDown = status;
      await app.stop();
      return status;
    },
    before: () => app.stop(),
    repair: () => app.start(),
  };
}

let lock;

const incidents = [
  {
    name: "A bug answers 500",
    after: () => 500,
    before: () => database.query("alter table credits add constraint bug check (false) not valid"),
    repair: () => database.query("alter table credits drop constraint if exists bug"),
  },
  deploy(502),
  deploy(503),
  {
    name: "The application is killed",
    async after() {
      proxy.statusWhenDown = 0;
      await app.stop("SIGKILL");
      return 0;
    },
    // The lock stops the route between its receipt and its effect.
    async before() {
      lock = await database.connect();
      await lock.query("begin; lock table credits");
    },
    async during() {
      const blocked = "select count(*) from pg_locks where relation = 'credits'::regclass and not granted";
      await until("an open transaction", async () => (await count(blocked)) > 0);
      await app.stop("SIGKILL");
      await lock.query("rollback");
      lock.release();
    },
    repair: () => app.start(),
  },
  {
    name: "A wrong route answers 404",
    after: () => 404,
    before: () => (proxy.prefix = "/v2"),
    repair: () => (proxy.prefix = ""),
  },
  {
    name: "A wrong secret answers 401",
    after: () => 401,
    before: () => app.start({ STRIPE_SECRET: "whsec_of_another_endpoint" }),
    repair: () => app.start(),
  },
];

// strike sends payments into a fault, repairs it once a call has failed, and counts the failed calls.
async function strike(incident, payments, during) {
  proxy.failedCalls = 0;
  for (let i = 0; i < payments; i++) await stripe.pay();
  await during?.();
  await until("a call to fail", () => proxy.failedCalls > 0);
  await incident.repair();
  await stripe.pay(); // Once this one is through, calls have resumed.
  const waiting = "select count(*) from onceward.deliveries where not dead";
  await until("Onceward to catch up", async () => (await count(waiting)) === 0);
  return proxy.failedCalls;
}

await startAll();
for (const incident of incidents) {
  proxy.afterCommit = incident.after;
  const after = await strike(incident, 1);
  await incident.before();
  const before = await strike(incident, burst, incident.during);
  console.log(`${incident.name.padEnd(28)} failed calls: ${after} after the commit, ${before} before it`);
}

const credits = await count("select count(*) from credits");
const credited = await count("select count(distinct payment) from credits");
const dead = onceward("dead", "list", "--json").split("\n").filter(Boolean).length;
console.log(`\n${stripe.payments} payments, ${credited} credited, ${credits - credited} twice, ${dead} dead letters`);
await stopAll();
process.exit(credits === stripe.payments && credited === credits && dead === 0 ? 0 : 1);
