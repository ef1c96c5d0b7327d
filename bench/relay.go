package main

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
)

// startRelay forwards to target with requests held back by delay, and returns its address.
// Pipelined requests share the delay. redistest's proxy would add twice as much as asked for here:
// it waits once each way, and an idle Go process rounds every timer up to a millisecond.
func startRelay(tb testing.TB, target string, delay time.Duration) string {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, target, delay)
		}
	}()
	return listener.Addr().String()
}

type parcel struct {
	data []byte
	due  time.Time
}

// relay serves one connection until either end closes. That is also how the client learns of an error.
func relay(client net.Conn, target string, delay time.Duration) {
	defer func() { _ = client.Close() }()
	server, err := net.DialTimeout("tcp", target, patience)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	clock, err := newAlarm()
	if err != nil {
		return
	}
	defer clock.close()

	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	parcels := make(chan parcel, 256)
	go func() {
		defer close(parcels)
		buf := make([]byte, 32<<10)
		for {
			n, err := client.Read(buf)
			if err != nil {
				return
			}
			parcels <- parcel{bytes.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range parcels {
		clock.sleep(time.Until(p.due))
		_, _ = server.Write(p.data) // on failure the copy above ends too, and closes the client
	}
}
