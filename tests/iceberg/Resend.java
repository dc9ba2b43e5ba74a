import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;

/**
 * A gateway loses the reply to a commit, a rival commits, and the gateway sends the first one
 * again. Arguments: a table, the catalog's URI, and the URI for the second copy. Prints how many of
 * the two acknowledged commits the table keeps.
 */
public final class Resend {
  private static final HttpClient HTTP =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  private static HttpResponse<byte[]> send(String uri, HttpExchange call, byte[] body) {
    var request =
        HttpRequest.newBuilder(URI.create(uri + call.getRequestURI()))
            .method(call.getRequestMethod(), HttpRequest.BodyPublishers.ofByteArray(body))
            .header("Content-Type", "application/json");
    return HTTP.sendAsync(request.build(), HttpResponse.BodyHandlers.ofByteArray()).join();
  }

  public static void main(String[] args) throws IOException {
    var turns = Map.of("leasegate.turns", "true");
    var rival = new Writer(args[1], args[0], turns);
    var rivals = new AtomicReference<String>();
    var gateway = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    gateway.createContext(
        "/",
        call -> {
          byte[] body = call.getRequestBody().readAllBytes();
          var answer = send(args[1], call, body);
          if (new String(body).contains("add-snapshot") && rivals.get() == null) {
            rivals.set(rival.append());
            answer = send(args[2], call, body);
          }
          int length = answer.body().length;
          call.sendResponseHeaders(answer.statusCode(), length == 0 ? -1 : length);
          call.getResponseBody().write(answer.body());
          call.close();
        });
    gateway.start();

    String through = "http://127.0.0.1:" + gateway.getAddress().getPort();
    String own = new Writer(through, args[0], turns).append();
    var kept = rival.history();
    System.out.println(
        kept.stream().filter(it -> it.equals(own) || it.equals(rivals.get())).count());
    System.exit(0);
  }
}
