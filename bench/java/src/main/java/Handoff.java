import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/** The time from one client's unlock to another's entry, taken as in handoff.go. */
final class Handoff {
  static String run(List<RedissonClient> clients, String name, long nanos) throws Exception {
    var reply = new StringBuilder();
    var waiter = Executors.newSingleThreadExecutor();
    try {
      long deadline = System.nanoTime() + nanos;
      do {
        RLock held = clients.get(0).getLock(name);
        held.lockInterruptibly();
        var entered = waiter.submit(() -> {
          RLock lock = clients.get(1).getLock(name);
          lock.lockInterruptibly();
          long now = System.nanoTime();
          lock.unlock();
          return now;
        });
        LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(4_000_000, 5_000_000));
        long released = System.nanoTime();
        held.unlock();
        reply.append(" gap=").append(entered.get(10, TimeUnit.SECONDS) - released);
      } while (System.nanoTime() < deadline);
    } finally {
      waiter.shutdownNow();
    }
    return reply.toString();
  }
}
