import java.net.*;
import java.util.*;
import java.util.stream.*;

/** Computes, waits, and leans on the JVM's own SIGSEGV handler, for the given milliseconds. */
public class Busy {
    static volatile long sink;

    static long compute(int round) {
        Map<String, List<Integer>> groups = IntStream.range(0, 2000).boxed()
            .collect(Collectors.groupingBy(i -> "group" + (i * round) % 97));
        return groups.keySet().stream().sorted().mapToLong(key -> groups.get(key).size()).sum();
    }

    static int overflow(int depth) {
        return overflow(depth + 1) + 1;
    }

    static int faults(String[] mostlyText) {
        int caught = 0;
        for (String text : mostlyText) {
            try { sink += text.length(); } catch (NullPointerException e) { caught++; }
        }
        return caught;
    }

    static void sleeper() {
        try { Thread.sleep(1_000_000); } catch (InterruptedException e) { throw new Error(e); }
    }

    static void acceptor() {
        try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            server.accept();
        } catch (Exception e) { throw new Error(e); }
    }

    static void background(Runnable work) {
        Thread thread = new Thread(work);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] arguments) {
        background(Busy::sleeper);
        background(Busy::acceptor);
        System.out.println("started");
        String[] texts = new String[5000];
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000;
        for (int round = 1; round <= 200 || System.nanoTime() < end; round++) {
            Arrays.fill(texts, "text");
            texts[7] = round % 100 == 0 ? null : "text";
            if (compute(round) != 2000 || faults(texts) != (round % 100 == 0 ? 1 : 0))
                throw new Error("a wrong result");
            if (round % 200 == 0) {
                try { overflow(0); } catch (StackOverflowError e) { System.gc(); }
            }
        }
        System.out.println("finished");
    }
}
