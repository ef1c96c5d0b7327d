import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicIntegerArray;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/** Callers that lock and unlock for a fixed time, a thread each. It counts as race.go does. */
final class Race {
  private record Score(long inTime, long total, long worstWait) {}

  private final List<RedissonClient> clients;
  private final Store store;
  private final String name;
  private final String soldKey; // empty without a sale
  private final int callers;
  private final int names;
  private final long nanos;
  private final boolean nested;
  private final boolean linger;
  private final AtomicIntegerArray inside;
  private final CyclicBarrier start;
  private long deadline; // published by the barrier

  Race(List<RedissonClient> clients, Store store, Map<String, String> args) {
    this.clients = clients;
    this.store = store;
    name = args.get("name");
    soldKey = args.get("sold");
    callers = Integer.parseInt(args.get("callers"));
    names = Integer.parseInt(args.get("names"));
    nanos = Long.parseLong(args.get("nanos"));
    nested = Boolean.parseBoolean(args.get("nested"));
    linger = Boolean.parseBoolean(args.get("linger"));
    inside = new AtomicIntegerArray(names);
    start = new CyclicBarrier(clients.size() * callers, () -> deadline = System.nanoTime() + nanos);
  }

  String run() throws Exception {
    List<Callable<Score>> tasks = new ArrayList<>();
    for (int i = 0; i < clients.size() * callers; i++) {
      int caller = i;
      tasks.add(() -> call(clients.get(caller / callers), caller % names));
    }
    var threads = Executors.newCachedThreadPool();
    try {
      var scores = threads.invokeAll(tasks, nanos + TimeUnit.SECONDS.toNanos(15), TimeUnit.NANOSECONDS);
      long[] served = new long[clients.size()];
      long total = 0;
      long worstWait = 0;
      for (int i = 0; i < scores.size(); i++) {
        Score score = scores.get(i).get();
        served[i / callers] += score.inTime;
        total += score.total;
        worstWait = Math.max(worstWait, score.worstWait);
      }
      var reply = new StringBuilder("total=" + total + " worst=" + worstWait);
      for (long count : served) {
        reply.append(" served=").append(count);
      }
      return reply.toString();
    } finally {
      threads.shutdownNow();
    }
  }

  private Score call(RedissonClient client, int index) throws Exception {
    String key = name + index;
    if (nested) {
      client.getLock(key).lockInterruptibly();
    }
    start.await();
    long inTime = 0;
    long total = 0;
    long worstWait = 0;
    for (long asked; (asked = System.nanoTime()) < deadline; total++) {
      RLock lock = client.getLock(key);
      lock.lockInterruptibly();
      if (inside.incrementAndGet(index) != 1) {
        throw new IllegalStateException("two callers held the lock at once");
      }
      long entered = System.nanoTime();
      worstWait = Math.max(worstWait, Math.min(entered, deadline) - asked);
      if (entered < deadline) {
        inTime++;
      }
      if (!soldKey.isEmpty()) {
        store.sell(soldKey);
      } else if (linger) {
        Thread.yield();
      }
      inside.decrementAndGet(index);
      lock.unlock();
    }
    if (nested) {
      client.getLock(key).unlock();
    }
    return new Score(inTime, total, worstWait);
  }
}
