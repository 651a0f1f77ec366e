// Go takes SIGURG, and nearly every other signal, after the agent has started. The collection
// below returns only if SIGURG still preempts the loop.
package main

/*
#include <time.h>
__attribute__((noinline)) void work_in_c(void) {
    struct timespec now;
    do {
        for (volatile int i = 0; i < 100000; i++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while (now.tv_sec == 0 && now.tv_nsec < 300000000);
}
*/
import "C"

import (
	"fmt"
	"runtime"
)

func spin() {
	for {
	}
}

func main() {
	go spin()
	for i := 0; i < 5; i++ {
		runtime.GC()
	}
	C.work_in_c()
	fmt.Println("done")
}
