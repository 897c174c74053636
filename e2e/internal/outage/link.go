// Package outage has the ways between poolroll and its servers, each of which
// a test can break. All of them are on loopback, and last as long as the test.
package outage

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

const anyPort = "127.0.0.1:0"

// A breaker turns callers away. An outage is measured in those, not in time,
// so that it is felt however slow the machine is.
type breaker struct {
	mu     sync.Mutex
	toFail int
	mended chan struct{}
}

// trip fails so many more callers, and returns a channel that is closed after the last.
func (b *breaker) trip(callers int) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.toFail == 0 {
		b.mended = make(chan struct{})
	}
	b.toFail += callers
	return b.mended
}

func (b *breaker) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.toFail > 0 {
		b.toFail = 0
		close(b.mended)
	}
}

func (b *breaker) fails() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.toFail == 0 {
		return false
	}
	if b.toFail--; b.toFail == 0 {
		close(b.mended)
	}
	return true
}

// Link passes TCP connections on to a server.
type Link struct {
	// Address is the HOST:PORT to connect to.
	Address string

	breaker breaker
	mu      sync.Mutex
	target  string
	// open ends when the link is cut, and takes its connections with it.
	open     context.Context
	closeAll context.CancelFunc
	test     context.Context
}

// NewLink returns a link to the server at a HOST:PORT.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Address: listener.Addr().String(), target: target, test: t.Context()}
	l.open, l.closeAll = context.WithCancel(l.test)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { l.carry(caller) })
		}
	})
	t.Cleanup(func() {
		hangUp(listener)
		running.Wait()
	})
	return l
}

// Point sends new connections to a server that has moved.
func (l *Link) Point(target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.target = target
}

// Cut ends every connection, and so many new ones. The channel is closed after the last.
func (l *Link) Cut(connections int) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeAll()
	l.open, l.closeAll = context.WithCancel(l.test)
	return l.breaker.trip(connections)
}

func (l *Link) carry(caller net.Conn) {
	defer hangUp(caller)
	l.mu.Lock()
	open, target := l.open, l.target
	l.mu.Unlock()
	if l.breaker.fails() {
		return
	}
	server, err := new(net.Dialer).DialContext(open, "tcp", target)
	if err != nil {
		return
	}
	defer hangUp(server)
	open, end := context.WithCancel(open)
	defer end()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Whatever ends one direction ends the connection.
		end()
	}
	go pipe(server, caller)
	go pipe(caller, server)
	<-open.Done()
}

// hangUp closes what may be broken already.
func hangUp(connection io.Closer) { _ = connection.Close() }
