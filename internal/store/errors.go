package store

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// SQLState returns Postgres's code for an error, or "" when the server gave none.
func SQLState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// IsContention reports whether a transaction lost a race for a lock, and so rolled back
// through no fault of its own.
func IsContention(err error) bool {
	switch SQLState(err) {
	case "40001", "40P01", "55P03":
		return true
	}
	return false
}

// IsOutage reports whether an error from Postgres is the fault of the server or the
// connection, not of the statement. After one, a commit may or may not have happened.
func IsOutage(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting || !ok {
		return err != nil
	}
	const diskFull, readOnly = "53100", "25006"
	return refusal.SeverityUnlocalized == "FATAL" || refusal.SeverityUnlocalized == "PANIC" ||
		refusal.Code[:2] == "08" || refusal.Code == diskFull || refusal.Code == readOnly
}
