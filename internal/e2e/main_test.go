// Package e2e_test drives the built binary against real Postgres and NATS.
package e2e_test

import (
	"testing"

	"github.com/onceward/onceward/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
