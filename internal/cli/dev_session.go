package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/config"
)

// devDir holds all that dev keeps, under the folder that it runs in.
const devDir = ".onceward"

var (
	devLockFile    = filepath.Join(devDir, "lock")
	devSessionFile = filepath.Join(devDir, "session.json")
)

// devSession tells other commands how to reach a running dev. It counts only while dev holds its lock,
// so the file of a dev that was killed misleads nobody.
type devSession struct {
	config.Given

	File string `json:"file"`
}

// runningDev is nil unless a dev runs in this folder.
func runningDev() *devSession {
	lock, err := os.Open(devLockFile)
	if err != nil {
		return nil
	}
	defer func() { _ = lock.Close() }()
	// A dev that is still starting has no session yet. Falling back on onceward.yaml would aim at another database.
	for errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		var session devSession
		if text, err := os.ReadFile(devSessionFile); err == nil && json.Unmarshal(text, &session) == nil {
			return &session
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}
