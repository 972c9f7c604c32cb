package app

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testbed"
)

func TestConnectionLimitClosesSilentClientsAndNeverOneMidCall(t *testing.T) {
	t.Parallel()
	entered, finish := make(chan struct{}, 3), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil {
			entered <- struct{}{}
			select {
			case <-finish:
			case <-t.Context().Done():
			}
		}
	}))
	limitConnections(server.Config, 3)
	server.Start()
	t.Cleanup(server.Close)
	send := func(text string) net.Conn {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
		testbed.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		testbed.Must(t, conn.SetDeadline(time.Now().Add(testbed.WaitLimit)))
		_, err = io.WriteString(conn, text)
		testbed.Must(t, err)
		return conn
	}
	const head = "POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 2\r\n\r\n"
	call := func() net.Conn {
		conn := send(head + "{}")
		<-entered
		return conn
	}
	expect := func(who string, conn net.Conn, want string) {
		t.Helper()
		if got, _ := bufio.NewReader(conn).ReadString('\r'); got != want {
			t.Errorf("%s read %q, want %q", who, got, want)
		}
	}

	oldest, mute, stalled := call(), send(""), send(head+"{")
	second, third := call(), call()
	expect("a client that sent nothing", mute, "")
	expect("a client that stopped in its body", stalled, "")
	expect("a newcomer while every connection is at work", send(head+"{}"), "")
	close(finish)
	for _, conn := range []net.Conn{oldest, second, third} {
		expect("a client in mid-call", conn, "HTTP/1.1 200 OK\r")
	}
}
