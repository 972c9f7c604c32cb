// Command broker runs NATS in a process of its own, so that its CPU time can be told apart.
package main

import (
	"flag"
	"log"

	"github.com/onceward/onceward/internal/devstack"
)

func main() {
	var options devstack.NATSOptions
	flag.StringVar(&options.Dir, "dir", "", "folder for the streams")
	flag.IntVar(&options.Port, "port", 0, "port on loopback")
	flag.Parse()
	if _, err := devstack.StartNATS(options); err != nil {
		log.Fatal(err)
	}
	select {}
}
