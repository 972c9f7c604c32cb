package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

var _ = register(groupOther, "version", "Print the version.", &versionCmd{})

// stamped is set by `make dist`.
var stamped string

type versionCmd struct {
	verdict
}

func (c *versionCmd) Run(env *environment) error {
	return c.print(env, map[string]string{"version": version(), "go": runtime.Version()}, "%s", versionLine())
}

func versionLine() string {
	return fmt.Sprintf("onceward %s (%s, %s/%s)", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// version falls back on what Go recorded: the checkout's tag or commit, or the version that a program imports.
func version() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/onceward/onceward" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}
