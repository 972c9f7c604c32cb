package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/testbed/launch"
)

const (
	// DiskFull is the one fault that not every machine allows. See CanFillDisk.
	DiskFull = "disk-full"
	// roomy is a disk's usual size, as a share of the machine's memory.
	roomy = "40%"
)

// disk is the folder of one Postgres server. It can be resized only in a run that has the fault DiskFull.
type disk struct {
	dir     string
	resize  func(size string) error
	unmount func()
}

// CanFillDisk says why this machine cannot have the fault DiskFull. It leaves dir as it was.
func CanFillDisk(dir string) error {
	d, err := mountDisk(dir)
	if err == nil {
		d.unmount()
	}
	return err
}

// fillDisk shrinks the primary's disk to what it holds. Postgres then fails to extend its tables, and stops
// altogether if it needs another segment of its log.
func (s *stage) fillDisk(ctx context.Context, random *rand.Rand) error {
	defer s.outage()()
	d := s.db
	complaints := func() int {
		log, _ := os.ReadFile(d.primary.LogFile()) // Without a log, the wait below fails.
		return bytes.Count(log, []byte("No space left on device"))
	}
	before := complaints()
	err := launch.Retry(ctx, func(ctx context.Context) error {
		var usage syscall.Statfs_t
		if err := syscall.Statfs(d.primaryDisk.dir, &usage); err != nil {
			return err
		}
		err := d.primaryDisk.resize(fmt.Sprint((usage.Blocks - usage.Bfree + 16) * uint64(usage.Bsize)))
		if sleep(ctx, time.Second); err == nil && complaints() == before {
			return errors.New("no write has failed for lack of space")
		}
		return err
	})
	sleep(ctx, between(random, 2*time.Second, 6*time.Second))
	if err := errors.Join(err, d.primaryDisk.resize(roomy)); err != nil {
		return err
	}
	return launch.Retry(ctx, func(once context.Context) error {
		select {
		case <-d.primary.Process().Done():
			if err := d.primary.Start(ctx); err != nil {
				return err
			}
		default:
		}
		return d.streaming(once)
	})
}
