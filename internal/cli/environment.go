package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/alecthomas/kong"
	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/handler"
)

// defaultConfig is read when there is neither --config nor a running dev.
func defaultConfig() string { return cmp.Or(os.Getenv("ONCEWARD_CONFIG"), "onceward.yaml") }

// environment is what every command may use.
type environment struct {
	flags struct {
		Config  string           `help:"The configuration. Default: that of the dev running in this folder, else $$ONCEWARD_CONFIG, else onceward.yaml." placeholder:"FILE" short:"c"`
		EnvFile []string         `help:"Variables to set, one NAME=value a line. Those that are already set win." placeholder:"FILE" sep:"none"`
		Version kong.VersionFlag `hidden:""`
	}
	stdin    io.Reader
	stdout   io.Writer
	stderr   io.Writer
	bindings handler.Bindings

	variables config.EnvFiles
	logBuffer atomic.Pointer[zapcore.BufferedWriteSyncer]
	closers   []func()
}

// inDev reports whether load gives the configuration of a running dev, and so nothing of value is at stake.
func (env *environment) inDev() bool { return env.flags.Config == "" && runningDev() != nil }

// load reads the configuration that --config means. A running dev's has its real addresses.
func (env *environment) load(need config.Need) (*config.Config, error) {
	return env.loadWith(config.Given{}, need)
}

func (env *environment) loadWith(given config.Given, need config.Need) (*config.Config, error) {
	dev, envFiles := runningDev(), env.flags.EnvFile
	if dev != nil && env.flags.Config == "" {
		envFiles = slices.Concat(dev.EnvFiles, envFiles)
	}
	if err := env.variables.Apply(envFiles); err != nil {
		return nil, err
	}
	if dev != nil && env.flags.Config == "" {
		dev.Listen, dev.AdminListen = cmp.Or(given.Listen, dev.Listen), cmp.Or(given.AdminListen, dev.AdminListen)
		return dev.Load(dev.File, need)
	}
	cfg, err := given.Load(cmp.Or(env.flags.Config, defaultConfig()), need)
	switch _, neverRan := os.Stat(devPostgresDir); {
	case err != nil && dev != nil:
		err = fmt.Errorf("%w\nTo use the dev that runs in this folder, leave out --config", err)
	case err != nil && neverRan == nil:
		err = fmt.Errorf("%w\nTo use the data of this folder's dev, start `onceward dev` first", err)
	}
	return cfg, err
}

// onClose runs a step once the command has returned, the latest first.
func (env *environment) onClose(step func()) { env.closers = append(env.closers, step) }

func (env *environment) close() {
	for _, step := range slices.Backward(env.closers) {
		step()
	}
	env.flushLog()
}
