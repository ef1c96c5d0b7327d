import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * Runs the benchmark's loads on Redisson. A request is a line holding a verb and key=value words.
 * Its reply is a line holding "ok" and such words, or "error" and a reason.
 */
public final class Peer {
  private List<RedissonClient> clients = List.of();
  private Store store;

  public static void main(String[] args) throws Exception {
    var peer = new Peer();
    var in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; ) {
      try {
        System.out.println("ok " + peer.serve(line.split(" ")));
      } catch (Exception e) {
        System.out.println("error " + e.toString().replace('\n', ' '));
      }
    }
    System.exit(0); // Netty's threads would keep the process alive
  }

  private String serve(String[] words) throws Exception {
    Map<String, String> args = new HashMap<>();
    for (int i = 1; i < words.length; i++) {
      String[] pair = words[i].split("=", 2);
      args.put(pair[0], pair[1]);
    }
    return switch (words[0]) {
      case "version" -> "redisson=" + Redisson.class.getPackage().getImplementationVersion()
          + " java=" + System.getProperty("java.version");
      case "open" -> open(args);
      case "race" -> new Race(clients, store, args).run();
      case "handoff" -> Handoff.run(clients, args.get("name"), Long.parseLong(args.get("nanos")));
      case "close" -> close();
      default -> throw new IllegalArgumentException("unknown request " + words[0]);
    };
  }

  private String open(Map<String, String> args) throws Exception {
    store = new Store(args.get("store"));
    String url = "redis://" + args.get("addr");
    boolean cluster = Boolean.parseBoolean(args.get("cluster"));
    int callers = Integer.parseInt(args.get("callers"));
    clients = IntStream.range(0, Integer.parseInt(args.get("clients"))).parallel().mapToObj(i -> {
      // A connection for each caller from the start, as go-redis has after its warm-up.
      var config = new Config();
      if (cluster) {
        config.useClusterServers().addNodeAddress(url)
            .setMasterConnectionMinimumIdleSize(callers).setSlaveConnectionMinimumIdleSize(0);
      } else {
        config.useSingleServer().setAddress(url).setConnectionMinimumIdleSize(callers);
      }
      return Redisson.create(config);
    }).toList();
    return "";
  }

  // Idle clients would ping and poll during the other contenders' runs.
  private String close() throws Exception {
    clients.parallelStream().forEach(client -> client.shutdown(0, 2, TimeUnit.SECONDS));
    clients = List.of();
    store.close();
    return "";
  }
}
