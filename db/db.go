// Package db holds all of Onceward's SQL: the migrations, and the queries that sqlc compiles.
package db

import "embed"

// Migrations has a folder for each version, whose files run in order in one transaction.
//
//go:embed migrations
var Migrations embed.FS
