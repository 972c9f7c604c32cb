package cli

import (
	"encoding/json"
	"errors"
	"fmt"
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
	devPostgresDir = filepath.Join(devDir, "postgres")
	devNATSDir     = filepath.Join(devDir, "nats")
)

// devSession tells other commands how to reach a running dev. It counts only while dev holds its lock,
// so the file of a dev that was killed misleads nobody.
type devSession struct {
	config.Given

	File     string   `json:"file"`
	EnvFiles []string `json:"env_files"`
}

func (s devSession) save() error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return os.WriteFile(devSessionFile, text, 0o600)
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

// claimDevDir holds the folder's lock until the command ends.
func claimDevDir(env *environment, reset bool) error {
	if err := os.MkdirAll(devDir, 0o700); err != nil {
		return fmt.Errorf("%w: run dev in a folder that you may write to", err)
	}
	lock, err := os.Create(devLockFile)
	if err != nil {
		return fmt.Errorf("%w: run dev as the user who ran it here before, or in another folder", err)
	}
	env.onClose(func() { _ = lock.Close() })
	// Other commands hold the lock for an instant when they look for a dev.
	for tries := 1; syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil; tries++ {
		if tries == 20 {
			return errors.New("a dev already runs in this folder: use it with `onceward status`, or stop it first")
		}
		time.Sleep(50 * time.Millisecond)
	}
	stale := []string{devSessionFile}
	if reset {
		stale = append(stale, devPostgresDir, devNATSDir, demoFile)
	}
	for _, path := range stale {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(devDir, ".gitignore"), []byte("*\n"), 0o600)
}
