package e2e_test

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testbed"
)

func TestTheDatabaseURLMayHaveAnotherDriversScheme(t *testing.T) {
	t.Parallel()
	server := testbed.Setup{}.New(t, "")
	_, rest, _ := strings.Cut(server.Database, "://")
	for _, scheme := range []string{"jdbc:postgresql", "postgresql+psycopg2", "ecto"} {
		server.Configure("database: '" + scheme + "://" + rest + "'")
		wantWords(t, server.Output("check"), "ready to serve")
	}
	for _, other := range []string{"mysql://" + rest, `"postgres://` + rest + `"`, "Host=127.0.0.1;Port=1;Database=app"} {
		server.Configure("database: '" + other + "'")
		wantWords(t, server.Run("check").Stderr, "not a Postgres URL")
	}
}
