// Command peer runs one of the programs that Onceward is measured against.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	kind     = flag.String("kind", "", "door, recipe, one-statement, river, river-default, dbos or proxy")
	effect   = flag.String("effect", "sql", "sql, go, http or publish; only River has the last two")
	listen   = flag.String("listen", "", "address to listen on")
	database = flag.String("database", "", "Postgres URL")
	broker   = flag.String("nats", "", "NATS URL")
	consume  = flag.Bool("consume", false, "read the JetStream stream")
	target   = flag.String("target", "", "URL of the http effect, or of the proxy's upstream")
	conns    = flag.Int("conns", 16, "size of the Postgres pool")
	gogc     = flag.Int("gogc", 400, "the garbage collector's target percentage")
	plans    = flag.String("plans", "force_generic_plan", "Postgres's plan_cache_mode, for all but river-default")
)

// event is a delivery whose signature was good.
type event struct {
	ID   string
	Body []byte
}

// peer takes responsibility for events: once accept returns, they may be acknowledged.
type peer struct {
	accept func(context.Context, event) error
	// acceptMany is set where the library has a call for it.
	acceptMany func(context.Context, []event) error
}

func main() {
	flag.Parse()
	debug.SetGCPercent(*gogc)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	go func() { log.Fatal(serve(context.Background())) }()
	<-ctx.Done()
}

func serve(ctx context.Context) error {
	config, err := pgxpool.ParseConfig(*database)
	if err != nil {
		return err
	}
	config.MaxConns = int32(*conns)
	if *kind != "river-default" {
		config.ConnConfig.RuntimeParams["plan_cache_mode"] = *plans
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	nc, err := nats.Connect(*broker)
	if err != nil {
		return err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	handler, err := start(ctx, pool, js)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /", handler)
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	return (&http.Server{Addr: *listen, Handler: mux, ReadHeaderTimeout: time.Minute}).ListenAndServe()
}

func start(ctx context.Context, pool *pgxpool.Pool, js jetstream.JetStream) (http.Handler, error) {
	var p peer
	var err error
	switch *kind {
	case "proxy":
		return newProxy(ctx, pool)
	case "door":
		p.accept = func(context.Context, event) error { return nil }
	case "recipe":
		p, err = newRecipe(ctx, pool, inTransaction)
	case "one-statement":
		p, err = newRecipe(ctx, pool, inOneStatement)
	case "river", "river-default":
		p, err = newRiver(ctx, pool, js, *kind == "river")
	case "dbos":
		p, err = newDBOS(ctx, pool)
	default:
		err = fmt.Errorf("no peer is called %q", *kind)
	}
	if err == nil && *consume {
		err = p.consume(ctx, js)
	}
	return p, err
}

// keepAliveTransport keeps a connection for each caller, where the default keeps two.
func keepAliveTransport() *http.Transport { return &http.Transport{MaxIdleConnsPerHost: 256} }
