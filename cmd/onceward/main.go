// Onceward takes webhooks and JetStream messages, and runs each event's effects once.
package main

import "github.com/onceward/onceward/internal/cli"

func main() { cli.Main(nil) }
