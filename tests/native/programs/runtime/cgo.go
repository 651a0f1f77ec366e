// Leans on all that Go does with signals and stacks, while C code allocates.
package main

/*
#include <stdlib.h>
__attribute__((noinline)) static void *leak_in_c(size_t size) { char *volatile p = malloc(size); return p; }
*/
import "C"

import (
	"fmt"
	"io"
	"net"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func recovers(pointer *int) (recovered bool) {
	defer func() { recovered = recover() != nil }()
	return *pointer == 0
}

func grow(depth int) int {
	if depth == 0 {
		C.free(C.leak_in_c(100))
		return 0
	}
	return grow(depth-1) + 1
}

func echo() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	go func() {
		connection, err := listener.Accept()
		must(err)
		io.Copy(connection, connection)
	}()
	connection, err := net.Dial("tcp", listener.Addr().String())
	must(err)
	connection.Write([]byte("ping"))
	_, err = io.ReadFull(connection, make([]byte, 4))
	must(err)
}

func main() {
	must(pprof.StartCPUProfile(io.Discard))
	go func() {
		for { // only a signal can stop this for the collector
		}
	}()
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for end := time.Now().Add(400 * time.Millisecond); time.Now().Before(end); {
				if grow(1000) != 1000 || !recovers(nil) {
					panic("a wrong result")
				}
			}
			runtime.GC()
		}()
	}
	group.Wait()
	echo()
	C.leak_in_c(30000000)
	pprof.StopCPUProfile()
	fmt.Println("finished")
}
