import java.util.concurrent.TimeUnit;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/** The calls that a test can make. A lock command takes a kind and a name; any other takes a name. */
final class Commands {
  static Object run(RedissonClient redisson, String command, String[] args) throws Exception {
    String name = args[0];
    return switch (command) {
      case "lock" -> done(() -> lock(redisson, args).lock());
      case "lockFor" -> done(() -> lock(redisson, args).lock(Long.parseLong(args[2]), TimeUnit.MILLISECONDS));
      case "unlock" -> done(() -> lock(redisson, args).unlock());
      case "tryLock" -> lock(redisson, args).tryLock();
      case "forceUnlock" -> lock(redisson, args).forceUnlock();
      case "isLocked" -> lock(redisson, args).isLocked();
      case "holdCount" -> lock(redisson, args).getHoldCount();

      case "lockAndGetToken" -> redisson.getFencedLock(name).lockAndGetToken();
      case "tryLockAndGetToken" -> redisson.getFencedLock(name).tryLockAndGetToken(0, TimeUnit.SECONDS); // with no arguments, it waits
      case "getToken" -> redisson.getFencedLock(name).getToken();

      case "trySetCount" -> redisson.getCountDownLatch(name).trySetCount(Long.parseLong(args[1]));
      case "countDown" -> done(() -> redisson.getCountDownLatch(name).countDown());
      case "getCount" -> redisson.getCountDownLatch(name).getCount();
      case "await" -> done(() -> redisson.getCountDownLatch(name).await());

      case "get" -> redisson.getAtomicLong(name).get();
      case "set" -> done(() -> redisson.getAtomicLong(name).set(Long.parseLong(args[1])));
      case "addAndGet" -> redisson.getAtomicLong(name).addAndGet(Long.parseLong(args[1]));
      case "expire" -> redisson.getAtomicLong(name).expire(java.time.Duration.ofMillis(Long.parseLong(args[1])));
      case "clearExpire" -> redisson.getAtomicLong(name).clearExpire();
      case "compareAndSet" -> redisson.getAtomicLong(name).compareAndSet(Long.parseLong(args[1]), Long.parseLong(args[2]));

      case "tryInit" -> redisson.getIdGenerator(name).tryInit(Long.parseLong(args[1]), Long.parseLong(args[2]));
      case "drawIds" -> Workloads.drawIds(redisson.getIdGenerator(name), Integer.parseInt(args[1]));
      case "buy" -> Workloads.buy(redisson.getLock(name), redisson.getAtomicLong(args[1]), Integer.parseInt(args[2]));
      case "contend" -> Workloads.contend(lock(redisson, args), redisson.getAtomicLong(args[2]), Long.parseLong(args[3]));
      case "stop" -> Workloads.stopped.add(name);
      default -> throw new IllegalArgumentException("unknown command " + command);
    };
  }

  private static RLock lock(RedissonClient redisson, String[] args) {
    return switch (args[0]) {
      case "lock" -> redisson.getLock(args[1]);
      case "fair" -> redisson.getFairLock(args[1]);
      case "fenced" -> redisson.getFencedLock(args[1]);
      case "read" -> redisson.getReadWriteLock(args[1]).readLock();
      case "write" -> redisson.getReadWriteLock(args[1]).writeLock();
      default -> throw new IllegalArgumentException("unknown kind " + args[0]);
    };
  }

  private interface Action {
    void run() throws Exception;
  }

  private static String done(Action action) throws Exception {
    action.run();
    return "";
  }
}
