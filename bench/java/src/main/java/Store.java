import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;
import java.nio.charset.StandardCharsets;

/**
 * The sale's GET and SET on one blocking socket, as on the Go side. Through Redisson they would
 * cost thread hops that are no part of its lock.
 */
final class Store {
  private final Socket socket;
  private final BufferedReader in;

  Store(String addr) throws IOException {
    String[] parts = addr.split(":");
    socket = new Socket(parts[0], Integer.parseInt(parts[1]));
    socket.setTcpNoDelay(true);
    socket.setSoTimeout(5000);
    in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.US_ASCII));
  }

  void sell(String key) throws IOException {
    long sold = Long.parseLong(call("GET " + key));
    call("SET " + key + " " + (sold + 1));
  }

  private synchronized String call(String command) throws IOException {
    socket.getOutputStream().write((command + "\r\n").getBytes(StandardCharsets.US_ASCII));
    String line = in.readLine();
    if (line == null || line.startsWith("-") || line.equals("$-1")) {
      throw new IOException(command + ": " + line);
    }
    return line.startsWith("$") ? in.readLine() : line;
  }

  void close() throws IOException {
    socket.close();
  }
}
