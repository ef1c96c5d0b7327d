import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;
import org.redisson.config.ShardedSubscriptionMode;

/**
 * Runs Redisson calls for the Go tests. A request is one line of tab-separated fields: id, client, thread, command
 * and arguments. Its reply is the id, "ok" or "error", and a text. Redisson's owners are threads, so each named thread
 * is a real one, and replies come in any order.
 */
public final class Peer {
  private static final Map<String, RedissonClient> clients = new ConcurrentHashMap<>();
  private static final Map<String, Thread> started = new ConcurrentHashMap<>();

  public static void main(String[] unused) throws IOException {
    Map<String, ExecutorService> threads = new HashMap<>();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      String[] fields = line.split("\t", -1);
      threads.computeIfAbsent(fields[2], name -> Executors.newSingleThreadExecutor()).execute(() -> answer(fields));
    }
    Runtime.getRuntime().halt(0); // the test is gone
  }

  private static void answer(String[] fields) {
    started.put(fields[2], Thread.currentThread());
    String outcome;
    try {
      outcome = "ok\t" + run(fields[1], fields[3], Arrays.copyOfRange(fields, 4, fields.length));
    } catch (Throwable e) {
      outcome = "error\t" + e.toString().replaceAll("\\s", " ");
    }
    System.out.println(fields[0] + "\t" + outcome);
  }

  private static Object run(String client, String command, String[] args) throws Exception {
    switch (command) {
      case "connect":
        clients.put(client, Redisson.create(config(args[0], args[1], Long.parseLong(args[2]))));
        return "";
      case "shutdown": // unlocks nothing, so to Redis it is a crash
        clients.remove(client).shutdown();
        return "";
      case "asleep":
        return asleep(started.get(args[0]));
      case "version":
        return Redisson.class.getProtectionDomain().getCodeSource().getLocation().getPath();
      default:
        return Commands.run(clients.get(client), command, args);
    }
  }

  /** Whether the thread, which may be null, waits for a lock's message. */
  private static boolean asleep(Thread thread) {
    return thread != null
        && thread.getState() == Thread.State.TIMED_WAITING
        && Arrays.stream(thread.getStackTrace()).anyMatch(frame -> frame.getClassName().equals(Semaphore.class.getName()));
  }

  /** Leaves Redisson's defaults alone, except for small pools and patience with a busy machine. */
  private static Config config(String topology, String address, long watchdogMillis) {
    Config config = new Config().setThreads(2).setNettyThreads(2).setCodec(StringCodec.INSTANCE);
    config.setLockWatchdogTimeout(watchdogMillis);
    if (topology.equals("standalone")) {
      config.useSingleServer().setAddress("redis://" + address).setConnectionMinimumIdleSize(2).setTimeout(30_000);
      return config;
    }
    config.useClusterServers()
        .addNodeAddress("redis://" + address)
        .setShardedSubscriptionMode(topology.equals("unsharded") ? ShardedSubscriptionMode.OFF : ShardedSubscriptionMode.AUTO)
        .setMasterConnectionMinimumIdleSize(2)
        .setSlaveConnectionMinimumIdleSize(1)
        .setTimeout(30_000);
    return config;
  }
}
