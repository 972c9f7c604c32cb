package devstack

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// claims holds a UDP socket for each port handed out. It tells other processes that use FreePort
// that the TCP port is spoken for, even while its server restarts.
var claims sync.Map

// FreePort finds a loopback port that stays free for as long as this program runs. It lies below
// the range that the kernel gives to outgoing connections.
func FreePort() (int, error) {
	const first, count = 15_000, 15_000
	for range 100 {
		if port := first + rand.IntN(count); claim(port) {
			return port, nil
		}
	}
	return 0, errors.New("found no free port on 127.0.0.1")
}

// Address gives a port's address on loopback.
func Address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func claim(port int) bool {
	marker, err := net.ListenPacket("udp", Address(port))
	if err != nil {
		return false
	}
	listener, err := net.Listen("tcp", Address(port))
	if err != nil {
		_ = marker.Close()
		return false
	}
	claims.Store(port, marker)
	return listener.Close() == nil && fallsSilent(port)
}

// fallsSilent waits for a closed listener to go. A child process that is just starting holds a
// copy of it until its program is loaded.
func fallsSilent(port int) bool {
	for range 100 {
		conn, err := net.DialTimeout("tcp", Address(port), time.Second)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		} else if err == nil {
			_ = conn.Close()
		}
		time.Sleep(time.Millisecond)
	}
	return false
}

// steadyPort prefers the port that a folder's server had last time, so that its URL keeps working.
func steadyPort(dir string) (int, error) {
	file := filepath.Join(dir, "port")
	text, _ := os.ReadFile(file)
	if port, err := strconv.Atoi(string(text)); err == nil && claim(port) {
		return port, nil
	}
	port, err := FreePort()
	if err != nil {
		return 0, err
	}
	return port, os.WriteFile(file, []byte(strconv.Itoa(port)), 0o600)
}
