package app

import (
	"container/list"
	"net"
	"net/http"
	"sync"
)

const maxConnections = 4096

// connLimit makes room for a new connection by closing the one that has gone longest without
// starting or finishing a request. Refusing the newcomer would let slow clients lock the door.
type connLimit struct {
	limit int

	mu     sync.Mutex
	byAge  list.List
	places map[net.Conn]*list.Element
}

func newConnLimit(limit int) *connLimit {
	return &connLimit{limit: limit, places: map[net.Conn]*list.Element{}}
}

func (l *connLimit) track(conn net.Conn, state http.ConnState) {
	if stalest := l.note(conn, state); stalest != nil {
		_ = stalest.Close()
	}
}

func (l *connLimit) note(conn net.Conn, state http.ConnState) (stalest net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	place, known := l.places[conn]
	switch {
	case state == http.StateNew:
		l.places[conn] = l.byAge.PushBack(conn)
		if l.byAge.Len() > l.limit {
			stalest, _ = l.byAge.Remove(l.byAge.Front()).(net.Conn)
			delete(l.places, stalest)
		}
	case !known:
	case state == http.StateClosed || state == http.StateHijacked:
		l.byAge.Remove(place)
		delete(l.places, conn)
	default:
		l.byAge.MoveToBack(place)
	}
	return stalest
}
