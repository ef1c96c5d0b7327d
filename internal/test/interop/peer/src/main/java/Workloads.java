import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RIdGenerator;
import org.redisson.api.RLock;

/** Loops that would be too slow, or too polite, if each step came from the test. */
final class Workloads {
  /** The names of the locks for which contention is over. */
  static final Set<String> stopped = ConcurrentHashMap.newKeySet();

  /** Buys up to its quota, while any is left. It reads and then writes, so only the lock keeps the count right. */
  static int buy(RLock lock, RAtomicLong stock, int quota) {
    for (int bought = 0; bought < quota; bought++) {
      lock.lock();
      try {
        long left = stock.get();
        if (left <= 0) {
          return bought;
        }
        stock.set(left - 1);
      } finally {
        lock.unlock();
      }
    }
    return quota;
  }

  /** Takes the lock again and again with no pause, and numbers each turn. */
  static int contend(RLock lock, RAtomicLong turns, long workMillis) throws InterruptedException {
    int taken = 0;
    for (; !stopped.contains(lock.getName()); taken++) {
      lock.lock();
      try {
        turns.incrementAndGet();
        Thread.sleep(workMillis);
      } finally {
        lock.unlock();
      }
    }
    return taken;
  }

  /** Returns the IDs as runs of consecutive numbers: first, last, first, last... */
  static String drawIds(RIdGenerator generator, int count) {
    long last = generator.nextId();
    StringBuilder runs = new StringBuilder().append(last);
    for (int i = 1; i < count; i++) {
      long id = generator.nextId();
      if (id != last + 1) {
        runs.append(' ').append(last).append(' ').append(id);
      }
      last = id;
    }
    return runs.append(' ').append(last).toString();
  }
}
