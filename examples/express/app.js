// A Stripe webhook route as Stripe's own guide has it, with one more query: onceward.once.
import express from "express";
import pg from "pg";
import Stripe from "stripe";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on("error", (error) => console.error("an idle connection failed:", error.message));

const app = express();

app.post("/webhooks/stripe", express.raw({ type: "application/json" }), async (request, response) => {
  let event;
  try {
    event = Stripe.webhooks.constructEvent(request.body, request.get("Stripe-Signature"), process.env.STRIPE_SECRET);
  } catch {
    return response.sendStatus(401);
  }

  // A call that comes straight from Stripe has no Idempotency-Key.
  const key = request.get("Idempotency-Key") ?? event.id;
  const client = await pool.connect();
  try {
    await client.query("begin");
    const { rows } = await client.query("select onceward.once($1)", [key]);
    if (rows[0].once && event.type === "payment_intent.succeeded") {
      const payment = event.data.object;
      await client.query("insert into credits (payment, cents) values ($1, $2)", [payment.id, payment.amount]);
    }
    await client.query("commit");
    client.release();
  } catch (error) {
    client.release(error); // This closes the connection, which rolls back.
    throw error;
  }
  response.sendStatus(200);
});

app.listen(process.env.PORT, "127.0.0.1", (error) => {
  if (error) throw error;
  console.log("listening");
});
