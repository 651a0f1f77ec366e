"""Has one thread in each state that the events tell apart, in the child of a fork if asked."""
import os
import socket
import sys
import threading
import time


def sleeper():
    while not done.is_set():
        time.sleep(0.05)


def receiver(end):
    while end.recv(100):
        pass


def numbers():
    yield from range(20)


def churn(depth):
    return churn(depth - 1) if depth else sorted(numbers(), key=lambda number: -number)


def spinner():
    end = time.thread_time() + 0.5
    while time.thread_time() < end:
        for _ in range(100):
            churn(5)
        exec(compile("churn(400)", "made.py", "exec"))


def main():
    ours, theirs = socket.socketpair()
    threads = [threading.Thread(target=sleeper), threading.Thread(target=receiver, args=(theirs,)),
               threading.Thread(target=spinner)]
    for thread in threads:
        thread.start()
    threads[-1].join()
    ours.sendall(b"x" * 50)
    ours.close()
    done.set()


done = threading.Event()
if "fork" in sys.argv and (child := os.fork()):
    print(child)
    os.wait()
else:
    main()
