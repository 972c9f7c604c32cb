//go:build !linux

package chaos

import "errors"

func mountDisk(string) (*disk, error) {
	return nil, errors.New("only Linux mounts a disk without root")
}
