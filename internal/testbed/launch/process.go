package launch

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/onceward/onceward/internal/devstack"
)

// Start runs a program in the background, with its output appended to the file at log.
func Start(cmd *exec.Cmd, log string) (*devstack.Process, error) {
	output, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	cmd.Stdout, cmd.Stderr = output, output
	return devstack.StartProcess(cmd, syscall.SIGKILL)
}

// Kill ends a process, which may be nil, with SIGKILL.
func Kill(process *devstack.Process) {
	if process != nil {
		process.End(syscall.SIGKILL, WaitLimit)
	}
}

// Tail gives the end of a log, or the reason why it cannot be read.
func Tail(log string) string {
	const length = 6000
	file, err := os.Open(log)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = file.Close() }()
	_, _ = file.Seek(-length, io.SeekEnd) // A shorter file is read whole.
	tail, _ := io.ReadAll(file)
	return string(tail)
}

// FreeAddresses sets each address to a host and port on loopback that nothing else will take.
func FreeAddresses(addresses ...*string) error {
	for _, address := range addresses {
		port, err := devstack.FreePort()
		if err != nil {
			return err
		}
		*address = devstack.Address(port)
	}
	return nil
}
