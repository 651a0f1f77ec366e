/* Lets the agent's threads outlive the main thread of a forked child on musl 1.2.3 and older.
 *
 * A thread of musl ends with libc's list of threads locked, and has told the kernel where to unlock
 * it. Those versions forget to tell it again after a fork. A lone main thread takes no harm, since
 * it ends the process, but with a keeper beside it no thread could ever start or end again.
 *
 * Does nothing on glibc. Makes raw system calls only, so it is safe in hooks. */
#ifndef AGENT_SCHEDULE_THREAD_LIST_H
#define AGENT_SCHEDULE_THREAD_LIST_H

/* For a thread that libc has started, whose address to unlock is the right one. */
void thread_list_find_lock(void);

/* Gives the caller that address if it has none. Waits for thread_list_find_lock if need be. */
void thread_list_arm_caller(void);

/* Unlocks the list if a main thread that was never armed has ended. */
void thread_list_unlock_after_main(void);

#endif
