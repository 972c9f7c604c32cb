// Command payments is a small shop. POST /payments charges once for each Idempotency-Key, and
// Stripe's payment_intent.succeeded marks the payment paid once, by webhook or from JetStream.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/worker"
)

//go:embed schema.sql
var schema string

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, schema); err != nil {
		return err
	}
	onceward, err := worker.New(ctx, worker.Options{Config: "onceward.yaml", Pool: pool}, worker.Tx("mark-paid", markPaid))
	if err != nil {
		return err
	}

	// The middleware asks who the customer is before it replays anything.
	once := onceward.Idempotent(worker.API{Name: "shop", User: customer})
	mux := http.NewServeMux()
	mux.Handle("POST /payments", once(http.HandlerFunc(createPayment)))
	mux.Handle("GET /payments/{id}", showPayment(pool))
	mux.Handle("/", onceward.Handler())
	server := &http.Server{Addr: cmp.Or(os.Getenv("SHOP"), "127.0.0.1:8080"), Handler: mux, ReadTimeout: time.Minute}

	// The server drains first, then the handlers.
	work, endWork := context.WithCancel(context.Background())
	defer endWork()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return onceward.Run(work) })
	group.Go(func() error {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		defer endWork()
		<-ctx.Done()
		return server.Shutdown(work)
	})
	return group.Wait()
}
