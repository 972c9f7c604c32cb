# Both release 0.1.0 and today's build run this file. It changes only together with dump.sql.
sources:
  shop:
    was: store
    provider: unsigned
    id: body.id
    type: body.type
    ignore: [body.sent_at]
    jetstream: {stream: EVENTS, subject: events.shop}
  feed: {jetstream: {stream: EVENTS, subject: events.feed}}
  typed: {provider: unsigned, id: body.order_id, type: header.X-Event}
  blobs: {provider: unsigned, id: body}
  pairs: {provider: unsigned, id: [body.order, body.status]}
  stale: {provider: unsigned, id: body.id, time: body.at}
  adyen: {provider: adyen, secrets: ["${SECRET}"]}
  bitbucket: {provider: bitbucket, secrets: ["${SECRET}"]}
  clerk: {provider: clerk, secrets: ["${SECRET}"], tolerance: 0}
  cloudevents: {provider: cloudevents, secrets: ["${SECRET}"]}
  github: {provider: github, secrets: ["${SECRET}"]}
  gitlab: {provider: gitlab, secrets: ["${SECRET}"], tolerance: 0}
  hubspot: {provider: hubspot, secrets: ["${SECRET}"], public_url: "https://example.com/webhooks/hubspot", tolerance: 0}
  line: {provider: line, secrets: ["${SECRET}"]}
  linear: {provider: linear, secrets: ["${SECRET}"], tolerance: 0}
  mailgun: {provider: mailgun, secrets: ["${SECRET}"], tolerance: 0}
  meta: {provider: meta, secrets: ["${SECRET}"]}
  omise: {provider: omise, secrets: ["${SECRET}"], tolerance: 0}
  openai: {provider: openai, secrets: ["${SECRET}"], tolerance: 0}
  paddle: {provider: paddle, secrets: ["pdl_ntfset_${SECRET}"], tolerance: 0}
  polar: {provider: polar, secrets: ["${SECRET}"], tolerance: 0}
  postmark: {provider: postmark, secrets: ["hook:${SECRET}"]}
  razorpay: {provider: razorpay, secrets: ["${SECRET}"]}
  resend: {provider: resend, secrets: ["${SECRET}"], tolerance: 0}
  shopify: {provider: shopify, secrets: ["${SECRET}"]}
  slack: {provider: slack, secrets: ["${SECRET}"], tolerance: 0}
  square: {provider: square, secrets: ["${SECRET}"], public_url: "https://example.com/webhooks/square"}
  standard-webhooks: {provider: standard-webhooks, secrets: ["${SECRET}"], tolerance: 0}
  stripe: {provider: stripe, secrets: ["whsec_${SECRET}"], tolerance: 0}
  svix: {provider: svix, secrets: ["${SECRET}"], tolerance: 0}
  telegram: {provider: telegram, secrets: ["${SECRET}"]}
  twilio: {provider: twilio, secrets: ["${SECRET}"], public_url: "https://example.com/webhooks/twilio"}
  woocommerce: {provider: woocommerce, secrets: ["${SECRET}"]}
  zoom: {provider: zoom, secrets: ["${SECRET}"], tolerance: 0}

handlers:
  ledger:
    was: book
    source: shop
    types: [paid, broken]
    retry: {attempts: 1}
    sql: insert into effects (handler, event_id, digest, type) values ('ledger', @id, md5(@payload), @type)
  receipt:
    source: shop
    types: [paid, broken]
    after: ledger
    sql: insert into effects (handler, event_id, digest) values ('receipt', @id, md5(@payload))
  sequence:
    source: shop
    types: [step]
    order_by: body.order
    sql: insert into effects (handler, event_id, digest) values ('sequence', @id, md5(@payload))
  archive:
    source: shop
    types: [paid]
    sql: insert into effects (handler, event_id, digest) values ('archive', @id, md5(@payload))
  charge:
    source: shop
    types: [charge]
    http: {url: "${TARGET}/charge"}
  notify:
    was: tell
    source: shop
    types: [notify]
    retry: {first: 10m}
    http: {url: "${TARGET}/notify"}
  late:
    source: stale
    sql: insert into effects (handler, event_id, digest) values ('late', @id, md5(@payload))

apis:
  pay: {path: /pay, upstream: "${TARGET}"}
  tenants: {path: /tenants, upstream: "${TARGET}", scope: header.X-Tenant}
  users: {path: /users, upstream: "${TARGET}", auth_url: "${TARGET}/whoami"}
