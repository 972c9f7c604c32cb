package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/dispatch"
)

// Serve is Run with both listeners. It calls ready, if set, once they accept connections.
func (a *App) Serve(ctx context.Context, ready func(listen, admin net.Addr)) error {
	paceCollector(ctx)
	public, err := a.listen(ctx, a.Config.Listen, "listen")
	var private net.Listener
	if err == nil {
		if private, err = a.listen(ctx, a.Config.Admin.Listen, "admin", "listen"); err != nil {
			_ = public.Close()
		}
	}
	if err != nil {
		a.leave(ctx)
		a.close()
		return err
	}

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	doors, console := a.newServer(a.Handler()), a.newServer(a.admin)
	// The console's requests end with the server, or a live view would hold up the exit.
	console.BaseContext = func(net.Listener) context.Context { return running }
	console.WriteTimeout = 0
	for server, listener := range map[*http.Server]net.Listener{doors: public, console: private} {
		go func() { stop(server.Serve(listener)) }()
	}
	a.Log.Info("listening", zap.Stringer("listen", public.Addr()), zap.Stringer("admin", private.Addr()), zap.String("version", a.Version))
	if ready != nil {
		ready(public.Addr(), private.Addr())
	}
	a.run(running, func() { shutDown(context.WithoutCancel(ctx), doors, console) })
	if cause := context.Cause(running); !errors.Is(cause, context.Cause(ctx)) {
		return cause
	}
	return nil
}

func (a *App) listen(ctx context.Context, address string, setting ...string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, a.Config.Locate(fmt.Errorf("%w: stop what is using that address, or set another", err), setting...)
	}
	return listener, nil
}

func (a *App) newServer(handler http.Handler) *http.Server {
	var longestCall time.Duration
	for _, api := range a.Config.APIs {
		longestCall = max(longestCall, time.Duration(api.Timeout))
	}
	errorLog, _ := zap.NewStdLogAt(a.Log, zap.WarnLevel) // The level is valid.
	server := &http.Server{
		Handler: handler, ErrorLog: errorLog,
		MaxHeaderBytes: 32 << 10, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 30 * time.Second,
		WriteTimeout: time.Minute + longestCall,
		// Longer than load balancers keep a connection, so that they are the ones to close it.
		IdleTimeout: 11 * time.Minute,
	}
	limitConnections(server, maxConnections)
	return server
}

func shutDown(ctx context.Context, servers ...*http.Server) {
	ctx, cancel := context.WithTimeout(ctx, dispatch.DrainTimeout)
	defer cancel()
	var closing sync.WaitGroup
	for _, server := range servers {
		closing.Go(func() {
			if server.Shutdown(ctx) != nil {
				_ = server.Close()
			}
		})
	}
	closing.Wait()
}
