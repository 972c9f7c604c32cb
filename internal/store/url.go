package store

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// driverScheme matches the schemes of JDBC, SQLAlchemy, Django and Ecto.
var driverScheme = regexp.MustCompile(`(?i)^(jdbc:)?(postgres(ql)?|postgis|ecto)(\+\w+)?://`)

// otherSyntax matches another kind of URL, and .NET's strings. pgx would read either as settings for the local server.
var otherSyntax = regexp.MustCompile(`^[^=]*://|^[\w ]+=[^;\s]*;`)

// otherDrivers lists, in lower case, the URL parameters that only tune another driver or its pool.
var otherDrivers = strings.Fields(`
	connection_limit pool_timeout socket_timeout statement_cache_size
	max_connection_lifetime max_idle_connection_lifetime
	pool pool_size checkout_timeout idle_timeout reaping_frequency encoding charset serverversion statement_limit
	conn_max_age uselibpqcompat supa preparethreshold applicationname connecttimeout sockettimeout tcpkeepalive
	keepalives keepalives_idle keepalives_interval keepalives_count fallback_application_name`)

// parseURL also reads the URLs that other drivers and ORMs write, since DATABASE_URL is often shared.
func parseURL(url string) (*pgxpool.Config, error) {
	url = driverScheme.ReplaceAllString(strings.TrimSpace(url), "postgres://")
	if !strings.HasPrefix(url, "postgres://") && otherSyntax.MatchString(url) {
		return nil, errors.New("not a Postgres URL: write postgres://user:password@host:5432/name, with no quotes around it")
	}
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx cannot always find the password in a URL that it failed to parse.
		return nil, errors.New("not a Postgres URL: write postgres://user:password@host:5432/name, with special " +
			"characters in the password percent-encoded. If it has that form, check its parameters: " +
			"sslmode is disable, allow, prefer, require, verify-ca or verify-full")
	}
	params := cfg.ConnConfig.RuntimeParams
	for name, value := range params {
		known, err := translate(cfg.ConnConfig, strings.ToLower(name), value)
		if err != nil {
			return nil, fmt.Errorf("the URL's parameter %s %w", name, err)
		}
		if known {
			delete(params, name)
		}
	}
	return cfg, nil
}

// translate applies another driver's parameter, and reports false for one that is meant for Postgres.
func translate(cfg *pgx.ConnConfig, name, value string) (known bool, err error) {
	on, _ := strconv.ParseBool(value)
	switch name {
	case "schema":
		value = pgx.Identifier{value}.Sanitize()
		fallthrough
	case "currentschema", "schema_search_path":
		// PgBouncer refuses a search_path, so the usual one is left unsaid.
		if strings.Trim(value, `"`) != "public" {
			cfg.RuntimeParams["search_path"] = value
		}
	case "pgbouncer", "prepared_statements":
		if on == (name == "pgbouncer") && cfg.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
			cfg.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		}
	case "ssl", "sslaccept", "sslidentity":
		// To ignore one of these could weaken the connection in silence.
		if value != "false" && value != "accept_invalid_certs" {
			return false, errors.New("belongs to another driver: use sslmode, sslrootcert, sslcert and sslkey instead")
		}
	default:
		return slices.Contains(otherDrivers, name), nil
	}
	return true, nil
}
