/* A stack of our own, for borrowed code that may need more than the host's thread has left.
 * Not for hooks or signal handlers. */
#ifndef BASE_ROOMY_STACK_H
#define BASE_ROOMY_STACK_H

struct roomy_stack;

/* NULL if there is no memory. */
struct roomy_stack *roomy_stack_new(void);
void roomy_stack_free(struct roomy_stack *stack);

/* `function` must return, and soon: signals wait for it. */
void roomy_stack_call(struct roomy_stack *stack, void (*function)(void *), void *argument);

/* The bare switch, to any stack. Safe in hooks and signal handlers. */
void cpu_call_on_stack(void *argument, void (*function)(void *), void *stack_top);

#endif
