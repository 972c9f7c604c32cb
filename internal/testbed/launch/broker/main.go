// Command broker is the NATS server of go.mod as a process that can be killed.
package main

import (
	"flag"
	"log"

	"github.com/nats-io/nats-server/v2/server"
)

func main() {
	file := flag.String("c", "", "the server's configuration file")
	flag.Parse()
	options, err := server.ProcessConfigFile(*file)
	if err != nil {
		log.Fatal(err)
	}
	broker, err := server.NewServer(options)
	if err != nil {
		log.Fatal(err)
	}
	broker.ConfigureLogger()
	broker.Start()
	broker.WaitForShutdown()
}
