// Package broker connects to NATS, and reads a stream through a supervised durable consumer.
package broker

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config"
)

// ErrDisconnected means that the connection is down, and is being tried again.
var ErrDisconnected = errors.New("NATS is not connected")

// Connect fails only for bad settings: a broker that is away is tried for ever.
func Connect(settings config.NATS, log *zap.Logger) (jetstream.JetStream, error) {
	var explained atomic.Bool
	options := []nats.Option{
		nats.Name("onceward"), nats.MaxReconnects(-1), nats.RetryOnFailedConnect(true), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500 * time.Millisecond), nats.PingInterval(5 * time.Second), nats.FlusherTimeout(5 * time.Second),
		// A buffered publish could arrive long after its attempt, outside the duplicate window.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(conn *nats.Conn, err error) {
			if !conn.IsClosed() {
				log.Warn("NATS disconnected", zap.Error(err))
			}
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			if !explained.Swap(true) {
				log.Warn("cannot reach NATS; trying again", zap.Error(err))
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) {
			explained.Store(false)
			log.Info("NATS connected")
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS error", zap.Error(err)) }),
	}
	if settings.Credentials != "" {
		if _, err := os.Stat(settings.Credentials); err != nil {
			// The path is left out, in case the credentials themselves were put in its place.
			return nil, fmt.Errorf("credentials must name a .creds file: %w", errors.Unwrap(err))
		}
		options = append(options, nats.UserCredentials(settings.Credentials))
	}
	if settings.Token != "" {
		options = append(options, nats.Token(string(settings.Token)))
	}
	if tls := settings.TLS; tls != nil {
		options = append(options, nats.Secure())
		if tls.CA != "" {
			options = append(options, nats.RootCAs(tls.CA))
		}
		if tls.Cert != "" {
			options = append(options, nats.ClientCert(tls.Cert, tls.Key))
		}
	}
	conn, err := nats.Connect(string(settings.URL), options...)
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return nil, errors.New("not a NATS URL: write nats://host:4222, with special characters in a password percent-encoded")
	} else if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

// Connected returns nil, or ErrDisconnected with the last known cause.
func Connected(js jetstream.JetStream) error {
	if js.Conn().IsConnected() {
		return nil
	}
	if cause := js.Conn().LastError(); cause != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, cause)
	}
	// Servers leaves out the URLs' credentials.
	return fmt.Errorf("%w: no answer from %s", ErrDisconnected, strings.Join(slices.Sorted(slices.Values(js.Conn().Servers())), ", "))
}
