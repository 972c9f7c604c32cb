database: ${DATABASE_URL}
listen: ${LISTEN:-127.0.0.1:8080}
admin: {listen: "${ADMIN_LISTEN:-127.0.0.1:8081}"}

sources:
  stripe:
    provider: stripe
    secrets: ["${STRIPE_SECRET}"]

handlers:
  app:
    source: stripe
    http:
      url: ${APP_URL:-http://127.0.0.1:3000}/webhooks/stripe
      as: provider
      receipts: true
    # This only keeps the example short. The default first wait is 5 s.
    retry: {first: 100ms}
